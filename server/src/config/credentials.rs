//! The `[users.*]` and `[tokens.*]` sections.

use serde::Deserialize;

use super::{
    TextMistake,
    fields::{FromText, ParsedText},
    keys::Group,
    section::Section,
};
use crate::{Credentials, Role};

pub(super) const USERS: Group = Group::of::<UserKeys>("users");
pub(super) const TOKENS: Group = Group::of::<TokenKeys>("tokens");

const ROLES: &str = r#""viewer", "operator", "eraser" or "publisher""#;

#[derive(Deserialize)]
struct UserKeys {
    password_hash: Option<String>,
    role: ParsedText<Role>,
}

#[derive(Deserialize)]
struct TokenKeys {
    token: Option<String>,
    role: ParsedText<Role>,
}

pub(super) fn credentials(
    top: &Section,
    open_loopback: Option<bool>,
) -> Result<Option<Credentials>, TextMistake> {
    let (users, tokens) = (top.entries(&USERS)?, top.entries(&TOKENS)?);
    if users.is_empty() && tokens.is_empty() {
        return Ok(None);
    }
    if open_loopback == Some(true) {
        let cause =
            "with a user or a token, every request needs one; remove either this key or those sections";
        return Err(top.mistake("open_loopback", cause));
    }
    let mut all = Credentials::new();
    for (name, section) in users {
        let keys: UserKeys = section.read()?;
        let hash = section.required("password_hash", keys.password_hash, r#""…", from `hash-password`"#)?;
        let role = section.required("role", keys.role.0, ROLES)?;
        all = all.user(name, &hash, role).map_err(|error| section.mistake("password_hash", error))?;
    }
    for (name, section) in tokens {
        let keys: TokenKeys = section.read()?;
        let token = section.required("token", keys.token, r#""${MY_TOKEN}""#)?;
        let role = section.required("role", keys.role.0, ROLES)?;
        all = all.token(name, &token, role).map_err(|error| section.mistake("token", error))?;
    }
    Ok(Some(all))
}

impl FromText for Role {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "viewer" => Ok(Self::Viewer),
            "operator" => Ok(Self::Operator),
            "eraser" => Ok(Self::Eraser),
            "publisher" => Ok(Self::Publisher),
            _ => Err(format!("expected {ROLES}")),
        }
    }
}
