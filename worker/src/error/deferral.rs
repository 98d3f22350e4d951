//! The reasons for which a publish leaves a sync handler's event to a worker.

use std::fmt;

/// Why a sync handler could not run inline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeferralReason {
    /// An earlier event of the stream is unfinished.
    Backlog,
    /// The publishing process does not have the handler.
    NotInThisProcess,
    /// An operator has paused the handler.
    Paused,
    /// The handler orders events by a key of its own, which a publisher cannot lock.
    OwnKey,
    /// The handler returned [`Failure::later`](crate::Failure::later).
    AskedForLater,
}

impl fmt::Display for DeferralReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Backlog => "an earlier event of the stream is unfinished",
            Self::NotInThisProcess => "this process does not have the handler",
            Self::Paused => "it is paused",
            Self::OwnKey => "it orders by a key of its own, and a publisher locks only the stream",
            Self::AskedForLater => "it asked to be called later",
        })
    }
}

impl DeferralReason {
    /// Returns what a publisher can do about a refusal for this reason, as the end of a sentence.
    pub(super) fn remedy(&self) -> &'static str {
        match self {
            Self::Backlog => "; let a worker finish it, or retry or discard it if it is in the journal",
            _ => "",
        }
    }
}
