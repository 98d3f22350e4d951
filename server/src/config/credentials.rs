//! The `[users.*]` and `[tokens.*]` sections, and the other keys that say who gets in.

use std::time::Duration;

use super::{section::Section, values::duration};
use crate::{Credentials, Role};

pub(super) const USER_KEYS: &[&str] = &["password_hash", "role"];
pub(super) const TOKEN_KEYS: &[&str] = &["token", "role"];

pub(super) fn credentials(top: &Section) -> Result<Option<Credentials>, String> {
    let (users, tokens) = (top.entries("users", USER_KEYS)?, top.entries("tokens", TOKEN_KEYS)?);
    if users.is_empty() && tokens.is_empty() {
        return Ok(None);
    }
    if top.flag("open_loopback")? == Some(true) {
        let cause =
            "with a user or a token, every request needs one; remove either this key or those sections";
        return Err(top.mistake("open_loopback", cause));
    }
    let mut all = Credentials::new();
    for (name, user) in users {
        let key = "password_hash";
        let hash = user.text(key)?.ok_or_else(|| user.missing(key, r#""…", from `hash-password`"#))?;
        all = all.user(name, &hash, role(&user)?).map_err(|error| user.mistake(key, error))?;
    }
    for (name, token) in tokens {
        let key = "token";
        let text = token.text(key)?.ok_or_else(|| token.missing(key, r#""${MY_TOKEN}""#))?;
        all = all.token(name, &text, role(&token)?).map_err(|error| token.mistake(key, error))?;
    }
    Ok(Some(all))
}

fn role(section: &Section) -> Result<Role, String> {
    let role = section.parsed("role", |text| match text {
        "viewer" => Ok(Role::Viewer),
        "operator" => Ok(Role::Operator),
        "publisher" => Ok(Role::Publisher),
        _ => Err(r#"expected "viewer", "operator" or "publisher""#.to_owned()),
    });
    role?.ok_or_else(|| section.missing("role", r#""viewer", "operator" or "publisher""#))
}

pub(super) fn lifetime(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err(r#"at zero nobody could stay signed in; try "12h""#.to_owned()),
        lifetime => Ok(lifetime),
    }
}
