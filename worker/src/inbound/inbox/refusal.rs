//! The answer to an inbound request that was refused.

use std::fmt;

use ensue_model::RefusalCause;

/// The reason why a request stored nothing. It is safe to show to the sender.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The HTTP status to answer with.
    pub status: u16,
    /// The cause that the refusal is counted under.
    pub cause: RefusalCause,
    /// The cause in words.
    pub detail: String,
}

impl Refusal {
    pub(in crate::inbound) fn new(cause: RefusalCause, detail: impl fmt::Display) -> Self {
        let status = match cause {
            RefusalCause::Unauthorized | RefusalCause::Stale => 401,
            RefusalCause::UnknownRoute => 404,
            RefusalCause::Method => 405,
            RefusalCause::TooLarge => 413,
            RefusalCause::Encoding => 415,
            RefusalCause::Invalid => 422,
            RefusalCause::Busy | RefusalCause::Paused | RefusalCause::NotStored => 503,
            _ => 400,
        };
        Self { status, cause, detail: detail.to_string() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Refusal {}
