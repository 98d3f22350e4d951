//! Tracks the source's open transactions, which may still commit rows with an old timestamp. When such a transaction
//! ends, the poller reads back to its start.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{advice::hidden_transactions_warning, reader::Reader, source::Transaction};
use crate::Result;

/// A transaction that was open when the source's transactions were last listed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub(super) struct Unfinished {
    id: String,
    /// The earliest time at which the transaction may have begun. This is unknown if the transaction was already in the
    /// poller's first list, and the source does not give its start.
    pub(super) since: Option<DateTime<Utc>>,
}

/// The formats in which a bookmark may hold an [`Unfinished`].
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Whole {
        id: String,
        since: Option<DateTime<Utc>>,
    },
    /// The format of 0.1.0. It has no id, so the transaction counts as ended, and is listed anew if it is still open.
    Start(DateTime<Utc>),
}

impl From<Stored> for Unfinished {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Whole { id, since } => Self { id, since },
            Stored::Start(start) => Self { id: String::new(), since: Some(start) },
        }
    }
}

impl Reader<'_> {
    /// Lists the source's open transactions, and moves the cursor back to cover those that have ended since the last
    /// list. Returns the time that the next look-back must read from.
    ///
    /// This must be called before the rows are read. A transaction that is not in the list has then either committed,
    /// so that its rows are visible, or begun later.
    pub(super) async fn note_transactions(&mut self, now: DateTime<Utc>) -> Result<DateTime<Utc>> {
        let (overlap, bookmark) = (self.overlap(), &mut self.bookmark);
        let ids = Vec::from_iter(bookmark.unfinished.iter().map(|one| &*one.id));
        let listed = self.source.open_transactions(&ids).await?;
        bookmark.warnings = Vec::from_iter(listed.as_ref().err().copied().map(hidden_transactions_warning));
        let listed = listed.unwrap_or_default();

        let last_listed_at = bookmark.listed_at.replace(now);
        let (going_on, ended): (Vec<_>, Vec<_>) = std::mem::take(&mut bookmark.unfinished)
            .into_iter()
            .partition(|known| listed.iter().any(|one| one.id == known.id));
        let track = |Transaction { id, start, follows }| {
            let known = going_on.iter().find(|known| known.id == id);
            let own = known.map_or(start.or(last_listed_at), |known| known.since);
            // A transaction gets a new id when it changes form, as when it is prepared. So this one may be any of those
            // of its earlier form that have just left the list, and it takes the earliest of their starts.
            let earlier =
                ended.iter().filter(|one| follows.as_ref().is_some_and(|form| one.id.starts_with(form)));
            Unfinished { since: earlier.map(|one| one.since).fold(own, Option::min), id }
        };
        bookmark.unfinished = listed.into_iter().map(track).collect();

        // If an ended transaction's start is unknown, its rows may have any stamp, and only a sweep can find them.
        bookmark.owes_sweep |= ended.iter().any(|one| one.since.is_none());
        let mut settled = bookmark.settled.unwrap_or(now - overlap).min(now - overlap);
        // The overlap already covers a transaction that was under half an overlap old at the last list.
        let last_listed_at = last_listed_at.unwrap_or(now);
        let starts = ended.iter().filter_map(|one| one.since);
        if let Some(start) = starts.filter(|start| *start < last_listed_at - overlap / 2).min() {
            settled = settled.min(start - overlap);
            bookmark.arrivals.iter_mut().for_each(|arrivals| arrivals.reach_back(last_listed_at - start));
            // Where stamps are whole days, the look-back is not brought forward, since each slow transaction would then
            // have a whole day's rows read again.
            self.owes_look_back |= self.last_key.is_none();
        }
        bookmark.settled = Some(settled);
        Ok(settled)
    }
}
