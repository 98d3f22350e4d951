//! The users and tokens that a server accepts, and the checks on them.

use std::{collections::HashMap, fmt, time::Duration};

use argon2::{Algorithm, Argon2, Params, PasswordHash, PasswordVerifier};
use ensue::{Result, WiringError};

use super::{Digest, Identity, Role, digest, hex, random_secret};

/// Guesses at a token are not counted, so it must be too long to guess.
const SHORTEST_TOKEN: usize = 16;
const LONGEST_NAME: usize = 100;

/// Named users and API tokens, for [`Access::credentials`](crate::Access::credentials).
///
/// ```no_run
/// use std::env::var;
///
/// use ensue_server::{Access, Credentials, Role};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let credentials = Credentials::new()
///     .user("ada", &var("ADA_PASSWORD_HASH")?, Role::Operator)?
///     .token("shop", &var("SHOP_TOKEN")?, Role::Publisher)?;
/// let access = Access::credentials(credentials);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Credentials {
    users: Vec<(Identity, PasswordHash)>,
    tokens: HashMap<Digest, Identity>,
    pub(super) session_lifetime: Duration,
    /// Whether these credentials are just one generated token. Only such a token can sign a browser in.
    pub(super) is_generated: bool,
}

impl Credentials {
    /// Returns credentials with no users and no tokens.
    pub fn new() -> Self {
        Self {
            users: Vec::new(),
            tokens: HashMap::new(),
            session_lifetime: Duration::from_hours(12),
            is_generated: false,
        }
    }

    /// Returns credentials for one operator with a new token, and that token. They are for a server whose config has no
    /// users and no tokens.
    pub(crate) fn generate() -> Result<(Self, String), getrandom::Error> {
        let token = random_secret()?;
        let tokens = HashMap::from([(digest(&token), Identity::new("operator", Role::Eraser))]);
        Ok((Self { tokens, is_generated: true, ..Self::new() }, token))
    }

    /// Adds someone who signs in with a password. The hash is Argon2, as the command `hash-password` prints it.
    pub fn user(mut self, name: impl Into<String>, password_hash: &str, role: Role) -> Result<Self> {
        let identity = checked_identity("users", name.into(), role)?;
        let refuse =
            |why| Err(WiringError::in_program("users", format!("the user `{}` {why}", identity.name)).into());
        let Some(hash) = PasswordHash::new(password_hash).ok().filter(is_complete_argon2) else {
            return refuse(
                "needs an Argon2 hash, which starts with `$argon2id$`; make one with `hash-password`",
            );
        };
        if self.users.iter().any(|(other, _)| other.name == identity.name) {
            return refuse("is there twice; remove one");
        }
        self.users.push((identity, hash));
        Ok(self)
    }

    /// Adds a token of at least 16 characters, which a program sends as `Authorization: Bearer …`.
    pub fn token(mut self, name: impl Into<String>, token: &str, role: Role) -> Result<Self> {
        let identity = checked_identity("tokens", name.into(), role)?;
        let refuse = |why: String| {
            let cause = format!("the token `{}` {why}; make one with `openssl rand -hex 32`", identity.name);
            Err(WiringError::in_program("tokens", cause).into())
        };
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return refuse(format!("needs at least {SHORTEST_TOKEN} ASCII characters, and no space"));
        }
        if let Some(other) = self.tokens.get(&digest(token)) {
            return refuse(format!("is the same as `{}`", other.name));
        }
        self.tokens.insert(digest(token), identity);
        Ok(self)
    }

    /// Sets how long a session lasts, after which its user must sign in again. The default is 12 hours.
    pub fn session_lifetime(self, session_lifetime: Duration) -> Self {
        Self { session_lifetime, ..self }
    }

    pub(super) fn has_users(&self) -> bool {
        !self.users.is_empty()
    }

    /// Returns the user of this name, and a hash of a session's secret with that user's role and password hash. A change of
    /// either thus ends the user's sessions, and write access to the database is not enough to forge one.
    ///
    /// A generated token is left out of the hash, since it changes at each start. So anyone who can write to the database
    /// can give themselves its session.
    pub(super) fn proof_of_session(&self, name: &str, secret: &str) -> Option<(&Identity, String)> {
        let generated = self.tokens.values().filter(|_| self.is_generated).map(|identity| (identity, None));
        let users = self.users.iter().map(|(identity, hash)| (identity, Some(hash)));
        let (user, hash) = users.chain(generated).find(|(identity, _)| identity.name == name)?;
        let hash = hash.map(ToString::to_string).unwrap_or_default();
        Some((user, hex(&digest(&format!("{secret} {:?} {hash} {name}", user.role)))))
    }

    /// Returns the names of those who can sign in with these credentials, and are gone or different in the later ones.
    pub(super) fn changed_in<'a>(&'a self, later: &'a Self) -> impl Iterator<Item = &'a str> {
        let generated = self.tokens.values().filter(|_| self.is_generated);
        let names = self
            .users
            .iter()
            .map(|(identity, _)| identity)
            .chain(generated)
            .map(|identity| identity.name.as_str());
        names.filter(|name| self.proof_of_session(name, "") != later.proof_of_session(name, ""))
    }

    /// Returns how many users there are, and how many tokens.
    pub(crate) fn counts(&self) -> (usize, usize) {
        (self.users.len(), self.tokens.len())
    }

    pub(super) fn bearer_of(&self, token: &str) -> Option<&Identity> {
        self.tokens.get(&digest(token))
    }

    /// Returns the user who has this name and password.
    ///
    /// The check is slow by design. For an unknown name it hashes the password against the first user's hash, which
    /// takes as long, so that names cannot be found by timing.
    pub(super) fn verify(&self, name: &str, password: &str) -> Option<&Identity> {
        let user = self.users.iter().find(|(identity, _)| identity.name == name);
        let (_, hash) = user.or(self.users.first())?;
        Argon2::default().verify_password(password.as_bytes(), hash).ok()?;
        user.map(|(identity, _)| identity)
    }
}

impl Default for Credentials {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("users", &Vec::from_iter(self.users.iter().map(|(identity, _)| identity)))
            .field("tokens", &self.tokens.values())
            .finish_non_exhaustive()
    }
}

fn checked_identity(setting: &'static str, name: String, role: Role) -> Result<Identity> {
    if name.is_empty() || name.len() > LONGEST_NAME || name.trim() != name || name.contains(char::is_control)
    {
        let cause = format!(
            "{name:?} is not a valid name: use 1 to {LONGEST_NAME} bytes of plain text, with no space at either end"
        );
        return Err(WiringError::in_program(setting, cause).into());
    }
    Ok(Identity { name, role })
}

/// Whether this is a complete Argon2 hash. Any other hash would be accepted at start-up, and then match no password.
fn is_complete_argon2(hash: &PasswordHash) -> bool {
    hash.hash.is_some()
        && Algorithm::try_from(hash.algorithm.as_str()).is_ok()
        && Params::try_from(hash).is_ok()
}
