//! The transactions that may still commit rows with an earlier timestamp. When one ends, a poller reads back to its
//! start.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{advice::blind, reader::Reader, source::Transaction};
use crate::Result;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub(super) struct Unfinished {
    id: String,
    /// It began no earlier than this. That is unknown if it was there at the first look, and the source does not tell.
    pub(super) since: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Whole {
        id: String,
        since: Option<DateTime<Utc>>,
    },
    /// The format of 0.1.0. With no id it counts as ended, and is listed anew if it has not.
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
    /// Returns the time to look back to. It comes before the rows are read, so that a transaction which is not listed
    /// has either committed or begun later.
    pub(super) async fn note_transactions(&mut self, now: DateTime<Utc>) -> Result<DateTime<Utc>> {
        let (overlap, bookmark) = (self.overlap(), &mut self.bookmark);
        let ids = Vec::from_iter(bookmark.unfinished.iter().map(|one| &*one.id));
        let listed = self.source.open_transactions(&ids).await?;
        bookmark.warnings = Vec::from_iter(listed.as_ref().err().copied().map(blind));
        let listed = listed.unwrap_or_default();

        let last_look = bookmark.listed_at.replace(now);
        let (going_on, ended): (Vec<_>, Vec<_>) = std::mem::take(&mut bookmark.unfinished)
            .into_iter()
            .partition(|known| listed.iter().any(|one| one.id == known.id));
        let track = |Transaction { id, start, follows }| {
            let known = going_on.iter().find(|known| known.id == id);
            let own = known.map_or(start.or(last_look), |known| known.since);
            // It may be one of those that have just left the list, in another form.
            let earlier =
                ended.iter().filter(|one| follows.as_ref().is_some_and(|form| one.id.starts_with(form)));
            Unfinished { since: earlier.map(|one| one.since).fold(own, Option::min), id }
        };
        bookmark.unfinished = listed.into_iter().map(track).collect();

        bookmark.owes_sweep |= ended.iter().any(|one| one.since.is_none());
        let mut settled = bookmark.settled.unwrap_or(now - overlap).min(now - overlap);
        // The overlap covers those that were young at the last look.
        let last_look = last_look.unwrap_or(now);
        let starts = ended.iter().filter_map(|one| one.since);
        if let Some(start) = starts.filter(|start| *start < last_look - overlap / 2).min() {
            settled = settled.min(start - overlap);
            bookmark.arrivals.iter_mut().for_each(|arrivals| arrivals.reach_back(last_look - start));
            // That would read a whole day again for each slow transaction.
            self.owes_look_back |= self.last_key.is_none();
        }
        bookmark.settled = Some(settled);
        Ok(settled)
    }
}
