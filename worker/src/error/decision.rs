//! The error of a decision, which keeps the type of the user's own.

use std::fmt;

use super::Error;

/// Why a [decision](crate::Ensue::decide) published nothing.
#[derive(Debug)]
pub enum DecisionError<E> {
    /// Your function returned this error.
    Refused(E),
    /// The stream could not be loaded, or the events could not be published.
    Failed(Error),
}

impl<E> From<Error> for DecisionError<E> {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl<E: fmt::Display> fmt::Display for DecisionError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(refusal) => refusal.fmt(f),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl<E: fmt::Debug + fmt::Display> std::error::Error for DecisionError<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Refused(_) => None,
            Self::Failed(error) => Some(error),
        }
    }
}
