//! Where a poller is. It is committed with each page's events. A page that had none need not be, since reading
//! it again finds the same hashes.

use chrono::{DateTime, Utc};
use ensue_model::OddRows;
use serde::{Deserialize, Serialize};

use super::{
    arrivals::{Arrivals, Latest},
    edits::Edits,
    source::{Progress, Range},
    transactions::Unfinished,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bookmark {
    /// By the source's clock: no row that is stamped before this can still be unread. Set by the first poll.
    pub(crate) settled: Option<DateTime<Utc>>,
    /// When the next look-back is due, or for an outbox when it was last found to be emptied.
    pub(crate) due: Option<DateTime<Utc>>,
    /// Whether an outbox has more rows than the last batch took.
    pub(super) is_overfull: bool,
    /// When the last poll began.
    pub(super) polled: Option<DateTime<Utc>>,
    /// The transactions that were unfinished at the last look, and when that was.
    #[serde(alias = "open")]
    pub(super) unfinished: Vec<Unfinished>,
    pub(super) listed_at: Option<DateTime<Utc>>,
    /// Set by the first poll.
    pub(super) arrivals: Option<Arrivals>,
    /// The columns that the places and the stored hashes go by: the timestamps, and the key.
    pub(super) stamps: Vec<String>,
    pub(super) key: Vec<String>,
    pub(super) key_types: Vec<String>,
    pub(crate) edits: Edits,
    /// Set when something has happened that only a sweep can follow up.
    pub(super) owes_sweep: bool,
    pub(super) look_back: Option<LookBack>,
    pub(crate) sweep: Option<Sweep>,
    /// When the last sweep ended, by Ensue's clock.
    pub(crate) swept_at: Option<DateTime<Utc>>,
    /// The operators' orders that have been taken up.
    pub(crate) obeyed: RequestCounts,
    pub(crate) odd: OddRows,
    /// Why the latest unfit row is that.
    pub(crate) unfit: Option<String>,
    /// What is said of a stored key that the source refused in the last sweep.
    pub(crate) refused_key: Option<String>,
    pub(crate) warnings: Vec<String>,
    /// The columns that are not sent, since their names mark secrets.
    pub(crate) left_out: Vec<String>,
}

impl Bookmark {
    /// Whether it is part of the way through the changes that it has found.
    pub(crate) fn has_backlog(&self) -> bool {
        self.look_back.is_some() || self.is_overfull
    }

    /// Whether an operator could not tell the two apart but by their times.
    pub(super) fn shows_the_same_as(&self, other: &Self) -> bool {
        let flags =
            |one: &Self| (one.settled.is_some(), one.sweep.is_some(), one.swept_at, one.obeyed, one.odd);
        flags(self) == flags(other)
            && (&self.unfit, &self.warnings, &self.left_out)
                == (&other.unfit, &other.warnings, &other.left_out)
            && (&self.edits, self.is_overfull) == (&other.edits, other.is_overfull)
    }
}

/// Each counts the times that it has been asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RequestCounts {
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
    /// If it covers the rows that arrived late, the timestamp that they have then been read up to.
    pub(super) arrived: Option<Latest>,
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
    /// The number of the latest edit when it began.
    pub(super) edit: i64,
    pub(super) odd: OddRows,
    pub(super) withheld: u64,
    pub(super) refused_key: Option<String>,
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
