//! Where a poller is. It is committed with each page's events. A page that had none need not be, since reading
//! it again finds the same hashes.

use chrono::{DateTime, Utc};
use ensue_model::OddRows;
use serde::{Deserialize, Serialize};

use crate::store::source::{Progress, Range};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bookmark {
    /// By the source's clock: no row that is stamped before this can still be unread. Set by the first poll.
    pub(crate) settled: Option<DateTime<Utc>>,
    /// When the last poll began.
    pub(super) polled: Option<DateTime<Utc>>,
    /// When the transactions began that were open, and old, at the last poll.
    pub(super) open: Vec<DateTime<Utc>>,
    /// The columns that the places and the stored hashes go by: the timestamps, and the key.
    pub(super) stamps: Vec<String>,
    pub(super) key: Vec<String>,
    pub(super) look_back: Option<LookBack>,
    pub(crate) sweep: Option<Sweep>,
    /// When the last sweep ended, by Ensue's clock.
    pub(crate) swept_at: Option<DateTime<Utc>>,
    /// The operators' orders that have been taken up.
    pub(crate) obeyed: Orders,
    pub(crate) odd: OddRows,
    /// Why the latest unfit row is that.
    pub(crate) unfit: Option<String>,
    pub(crate) warnings: Vec<String>,
}

impl Bookmark {
    /// Whether an operator could not tell the two apart but by their times.
    pub(super) fn shows_the_same_as(&self, other: &Self) -> bool {
        let shown = |one: &Self| {
            let flags = (one.settled.is_some(), one.sweep.is_some());
            (flags, one.swept_at, one.obeyed, one.odd, one.unfit.clone(), one.warnings.clone())
        };
        shown(self) == shown(other)
    }
}

/// Each counts the times that it has been asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Orders {
    pub(crate) polls: i64,
    pub(crate) sweeps: i64,
    pub(crate) resends: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LookBack {
    pub(super) began: DateTime<Utc>,
    /// What is left to read, the next last.
    pub(super) scans: Vec<Scan>,
    pub(super) progress: Progress,
    pub(super) rows: u64,
    pub(super) odd: OddRows,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Scan {
    /// By the timestamp column, or by its fallback, which is the second.
    Stamped(usize, Range),
    Unstamped,
    /// After the greatest key, where stamps are whole days and so do not tell which rows are new.
    Appended,
    /// The triggers' table.
    Noted(Range),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sweep {
    pub(super) purpose: Purpose,
    pub(super) stage: Stage,
    pub(super) odd: OddRows,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Purpose {
    #[default]
    Compare,
    /// Stores hashes, and publishes nothing. Rows that may have been written since this time are left to a poll.
    Baseline(Option<DateTime<Utc>>),
    /// Also publishes unchanged rows: those stamped since this time, or all.
    Resend(Option<DateTime<Utc>>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// Through the table, after this key.
    Rows(Option<Vec<String>>),
    /// Through the stored hashes, after this one, for rows that are gone.
    Hashes(Option<String>),
}

impl Default for Stage {
    fn default() -> Self {
        Self::Rows(None)
    }
}
