//! A poller's progress, which is stored as JSON. The names of the fields and variants here are part of that format.
//!
//! The bookmark is committed with each page's events. After a page with no changes it need not be, because reading that
//! page again would find the same hashes.

use chrono::{DateTime, Utc};
use ensue_model::OddRows;
use serde::{Deserialize, Serialize};

use super::{
    arrivals::{Arrivals, Latest},
    edits::Edits,
    source::{Range, ScanProgress},
    transactions::Unfinished,
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bookmark {
    /// The poller's cursor, on the source's clock. No row that is stamped before this time can still be unread. It is
    /// `None` until the first poll.
    pub(crate) settled: Option<DateTime<Utc>>,
    /// When the next look-back is due. For an outbox, it is when the poller last reached the end of the table.
    pub(crate) due: Option<DateTime<Utc>>,
    /// Whether an outbox has more rows than the last batch took.
    pub(super) is_overfull: bool,
    /// When the last poll began.
    pub(super) polled: Option<DateTime<Utc>>,
    /// The source's transactions that were unfinished when they were last listed.
    #[serde(alias = "open")]
    pub(super) unfinished: Vec<Unfinished>,
    /// When the source's transactions were last listed.
    pub(super) listed_at: Option<DateTime<Utc>>,
    /// How far the check for rows that arrive late has come. It is `None` until the first poll.
    pub(super) arrivals: Option<Arrivals>,
    /// The name and type of each timestamp column. If they change, `look_back` and `arrivals` are no longer valid.
    pub(super) stamps: Vec<String>,
    /// The names of the key's columns, which the stored hashes go by.
    pub(super) key: Vec<String>,
    /// The name and type of each of the key's columns. If they change, the places in this bookmark are no longer valid.
    pub(super) key_types: Vec<String>,
    pub(crate) edits: Edits,
    /// Whether something has happened that only a sweep can follow up, such as an edit of the filter.
    pub(super) owes_sweep: bool,
    pub(super) look_back: Option<LookBack>,
    pub(crate) sweep: Option<Sweep>,
    /// When the last sweep ended, by Ensue's clock.
    pub(crate) swept_at: Option<DateTime<Utc>>,
    /// How many of the operators' requests have been taken up.
    pub(crate) obeyed: RequestCounts,
    pub(crate) odd: OddRows,
    /// Why the latest unfit row cannot be published.
    pub(crate) unfit: Option<String>,
    /// The warning about a stored key that the source refused in the last sweep.
    pub(crate) refused_key: Option<String>,
    pub(crate) warnings: Vec<String>,
    /// The columns that are not sent, since their names mark secrets.
    pub(crate) left_out: Vec<String>,
}

impl Bookmark {
    /// Returns whether the poller is only part of the way through the changes that it has found.
    pub(crate) fn has_backlog(&self) -> bool {
        self.look_back.is_some() || self.is_overfull
    }

    /// Returns whether the two bookmarks would look the same to an operator, apart from their times.
    pub(super) fn shows_the_same_as(&self, other: &Self) -> bool {
        let flags =
            |one: &Self| (one.settled.is_some(), one.sweep.is_some(), one.swept_at, one.obeyed, one.odd);
        flags(self) == flags(other)
            && (&self.unfit, &self.warnings, &self.left_out)
                == (&other.unfit, &other.warnings, &other.left_out)
            && (&self.edits, self.is_overfull) == (&other.edits, other.is_overfull)
    }
}

/// How many times operators have asked for each action.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RequestCounts {
    pub(crate) polls: i64,
    pub(crate) sweeps: i64,
    pub(crate) resends: i64,
}

/// A look-back that is under way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct LookBack {
    pub(super) began: DateTime<Utc>,
    /// The scans that are left to read, with the next one last.
    pub(super) scans: Vec<Scan>,
    pub(super) progress: ScanProgress,
    pub(super) rows: u64,
    pub(super) odd: OddRows,
    /// If this look-back covers the rows that arrived late, the stamp up to which they will have been read when it
    /// ends.
    pub(super) arrived: Option<Latest>,
}

/// One part of what a poll reads.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Scan {
    /// The rows in a range of a timestamp column. The index is 0 for the main column, and 1 for its fallback.
    Stamped(usize, Range),
    /// The rows whose timestamp columns are all NULL.
    Unstamped,
    /// The rows after the greatest key. Quick polls read these where stamps are whole days, which do not tell which
    /// rows are new.
    Appended,
    /// The keys in a range of the trigger table.
    Noted(Range),
}

/// A sweep that is under way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sweep {
    pub(super) purpose: Purpose,
    pub(super) stage: Stage,
    /// The number of the latest edit of the settings when the sweep began.
    pub(super) edit: i64,
    pub(super) odd: OddRows,
    pub(super) withheld: u64,
    pub(super) refused_key: Option<String>,
}

/// What a reading does with its rows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Purpose {
    /// The reading publishes the rows that have changed.
    #[default]
    Compare,
    /// The reading stores hashes, and publishes nothing. If a time is given, rows that may have been written since then
    /// get no hash, so that a poll publishes them.
    Baseline(Option<DateTime<Utc>>),
    /// The reading also publishes unchanged rows: those stamped since the given time, or else all of them.
    Resend(Option<DateTime<Utc>>),
}

/// How far a sweep has come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Stage {
    /// The sweep is reading the table, and goes on after this place.
    Rows(Option<Vec<String>>),
    /// The sweep is going through the stored hashes to find rows that are gone, and goes on after this key.
    Hashes(Option<String>),
}

impl Default for Stage {
    fn default() -> Self {
        Self::Rows(None)
    }
}
