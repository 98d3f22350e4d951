//! The error that serde gives while it reads a section. It never has a value in it.

use std::fmt::{self, Display};

use serde::de::{Error, Expected, Unexpected};

use super::TextMistake;

#[derive(Debug)]
pub(super) enum ReadError {
    /// What is wrong with a value, from code that does not know where the value is.
    Cause(String),
    /// A mistake that has its line and its key.
    Located(TextMistake),
}

impl ReadError {
    pub(super) fn expected(what: impl Display) -> Self {
        Self::Cause(format!("expected {what}"))
    }

    /// Gives the error a place. One that has a place keeps it, since the innermost key is the one at fault.
    pub(super) fn at(self, locate: impl FnOnce(String) -> TextMistake) -> TextMistake {
        match self {
            Self::Cause(cause) => locate(cause),
            Self::Located(mistake) => mistake,
        }
    }
}

/// The last three methods are overridden because serde's own wording would repeat the value, which may be a secret.
impl Error for ReadError {
    fn custom<T: Display>(cause: T) -> Self {
        Self::Cause(cause.to_string())
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }

    fn invalid_value(_: Unexpected, expected: &dyn Expected) -> Self {
        Self::expected(expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::expected(format!("one of {}", expected.join(", ")))
    }
}

impl Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Cause(text) | Self::Located(TextMistake { cause: text, .. })) = self;
        f.write_str(text)
    }
}

impl std::error::Error for ReadError {}
