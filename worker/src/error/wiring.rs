//! The error for something that is declared wrongly.

use std::fmt;

use ensue_model::Kind;

use crate::error::Error;

/// What is declared wrongly, which of its settings is at fault, and why.
///
/// ```
/// # fn report(error: ensue::Error) {
/// if let ensue::Error::Wiring(error) = error {
///     println!("look at {}: {error}", error.setting.unwrap_or("the declaration"));
/// }
/// # }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct WiringError {
    /// What kind of thing is at fault.
    pub subject: WiringSubject,
    /// The name of the thing at fault, if it has one. A sink's name is its target, a retention's name is its
    /// sequence, and an upcast's name is its number, from 1.
    pub name: Option<String>,
    /// The reducer's version, if one version is at fault.
    pub version: Option<u32>,
    /// The setting at fault, if there is one. It is named by its key in the config file, such as `batch`, or else by
    /// its builder method. It may be a setting that was not given, and is missing or has a default that does not fit.
    pub setting: Option<&'static str>,
    /// The way from the setting to the part of it that is at fault. Each step is a key, or the number of an item,
    /// counted from 1. For the field `total` that a projection's second rule adds to, the setting is `on`, and the path
    /// is `2`, `add` and `total`.
    pub path: Vec<String>,
    /// The character of the value at which an expression is wrong, from 1.
    pub character: Option<usize>,
    /// What is wrong, and the remedy. It holds no secret.
    pub cause: String,
    /// Whether the message puts the subject and the name before the cause. It does not where the cause has them
    /// already, or where the message is shown beside the name.
    pub(super) has_prefix: bool,
}

/// What kind of thing a [`WiringError`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum WiringSubject {
    /// A handler, reducer, destination, inbound source, poller or sink.
    Kind(Kind),
    /// A [`Retention`](crate::Retention).
    Retention,
    /// An [`Upcast`](crate::Upcast).
    Upcast,
    /// The program's own settings, such as its lease.
    Program,
}

impl WiringError {
    /// Makes an error in one of the program's own settings. It is public for Ensue's server, which has more of them.
    #[doc(hidden)]
    pub fn in_program(setting: &'static str, cause: impl Into<String>) -> Self {
        Self {
            subject: WiringSubject::Program,
            name: None,
            version: None,
            setting: Some(setting),
            path: Vec::new(),
            character: None,
            cause: cause.into(),
            has_prefix: false,
        }
    }
}

impl fmt::Display for WiringError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.subject, self.name.as_ref().filter(|_| self.has_prefix)) {
            (WiringSubject::Kind(kind), Some(name)) => write!(f, "{} `{name}`: ", kind.noun())?,
            (WiringSubject::Retention, Some(name)) => write!(f, "retention `{}`: ", name.escape_debug())?,
            (WiringSubject::Upcast, Some(number)) => write!(f, "upcast {number}: ")?,
            _ => {}
        }
        if let Some(setting) = self.setting.filter(|_| !self.path.is_empty() || self.character.is_some()) {
            let path = String::from_iter(self.path.iter().map(|step| format!(".{step}")));
            write!(f, "{setting}{path}: ")?;
        }
        f.write_str(&self.cause)
    }
}

impl std::error::Error for WiringError {}

impl From<WiringError> for Error {
    fn from(error: WiringError) -> Self {
        Self::Wiring(Box::new(error))
    }
}
