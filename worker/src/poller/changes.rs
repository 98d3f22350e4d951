//! Compares rows with what was last published of them, and makes the events.

use std::collections::{BTreeMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::OddRows;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Wired,
    bookmark::Purpose,
    shape::Shape,
    stamps::Stamp,
    twins::{SHARED_KEY, Sorted},
};
use crate::{
    Error, Failure, NewEvent, Result,
    log::Draft,
    names::{check_text, excerpt},
    observer::Post,
    store::{
        hashes::{self, RowRecord},
        source::{Source, SourceRow},
    },
};

/// Clocks differ a little, so a row must be this far ahead to count as being in the future.
const CLOCK_SLACK: TimeDelta = TimeDelta::minutes(1);
/// After so many, the commit of the page before gets to send its next statement.
const ROWS_TO_A_TURN: usize = 50;

/// A changed or deleted row, for [`Poller::map`](crate::Poller::map).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RowChange {
    /// The row's key.
    pub key: String,
    /// Whether the row is gone. Then `json` has only the columns of its key.
    pub is_deleted: bool,
    /// The columns that are sent, as a JSON object.
    pub json: String,
}

impl RowChange {
    /// The columns as a Rust value.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.json).map_err(|error| {
            Error::Decode(format!("it does not fit {}: {error}", std::any::type_name::<T>()))
        })
    }
}

/// What is kept of a row beside its hash, to ask for it and to publish its delete: its place, its key as data, and
/// its stream unless that is the usual one.
#[derive(Serialize, Deserialize)]
struct Remains(Vec<String>, String, Option<String>);

/// What one page leads to. It is committed whole.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) drafts: Vec<Draft>,
    /// Each with whether it replaces one.
    pub(super) put: BTreeMap<String, (RowRecord, bool)>,
    pub(super) removed: HashSet<String>,
    pub(super) odd: OddRows,
    pub(super) unfit: Option<String>,
}

pub(super) struct Comparison<'a> {
    pub(super) poller: &'a Wired,
    pub(super) post: &'a Post,
    pub(super) shape: &'a Shape,
}

impl Comparison<'_> {
    /// Of rows that have just been read. `now` is by the source's clock.
    pub(super) async fn rows(
        &self,
        source: &mut Source<'_>,
        rows: Vec<SourceRow>,
        purpose: Purpose,
        now: DateTime<Utc>,
    ) -> Result<Changes> {
        let (shape, mut changes) = (self.shape, Changes::default());
        let Sorted { rows, shared_keys } = shape.sort_out_twins(source, rows).await?;
        shared_keys.iter().for_each(|key| changes.note_unfit(key, &Failure::from(SHARED_KEY)));
        let keys: Vec<_> = rows.iter().map(|row| shape.key(row)).collect();
        for (index, ((row, key), known)) in rows.iter().zip(&keys).zip(self.known(&keys).await?).enumerate() {
            if index % ROWS_TO_A_TURN == ROWS_TO_A_TURN - 1 {
                tokio::task::yield_now().await;
            }
            let stamp = shape.stamp(row, self.poller.zone);
            let is_future = matches!(stamp, Stamp::At(at) if at > now + CLOCK_SLACK);
            if !shape.is_present(row) {
                known.into_iter().for_each(|known| self.delete(key, &known, &mut changes));
                continue;
            }
            changes.odd.null += u64::from(stamp == Stamp::Null);
            changes.odd.unreadable += u64::from(stamp == Stamp::Unreadable);
            changes.odd.future += u64::from(is_future);

            let (hash, is_since) = (shape.hash(row), |time| matches!(stamp, Stamp::At(at) if at >= time));
            let is_due = match purpose {
                Purpose::Resend(since) if since.is_none_or(is_since) => true,
                Purpose::Baseline(Some(time)) if is_since(time - shape.grain(row)) && !is_future => false,
                _ => known.as_ref().is_none_or(|known| known.hash != hash),
            };
            if is_due {
                match self.record(row, key, matches!(purpose, Purpose::Baseline(_)), &mut changes) {
                    Ok(remains) => {
                        _ = changes.put.insert(key.clone(), (RowRecord { hash, remains }, known.is_some()))
                    }
                    Err(cause) => changes.note_unfit(key, &cause),
                }
            }
        }
        Ok(changes)
    }

    /// Of the keys that triggers have noted. The table has the last word on each, and `rows` are those that it has.
    pub(super) async fn notes(
        &self,
        source: &mut Source<'_>,
        notes: &[SourceRow],
        rows: Vec<SourceRow>,
        now: DateTime<Utc>,
    ) -> Result<Changes> {
        let (shape, mut changes) = (self.shape, Changes::default());
        let found: HashSet<_> = rows.iter().map(|row| shape.key(row)).collect();
        let gone: Vec<_> =
            notes.iter().map(|note| shape.key(note)).filter(|key| !found.contains(key)).collect();
        for (key, known) in gone.iter().zip(self.known(&gone).await?) {
            known.into_iter().for_each(|known| self.delete(key, &known, &mut changes));
        }
        // Their odd timestamps are counted where the table itself is read.
        let Changes { drafts, put, removed, unfit, odd: _ } =
            self.rows(source, rows, Purpose::Compare, now).await?;
        changes.drafts.extend(drafts);
        changes.removed.extend(removed);
        Ok(Changes { put, unfit: unfit.or(changes.unfit), ..changes })
    }

    /// Of keys that may be gone. The table has the last word, so a row that has come back is left alone.
    pub(super) async fn absences(
        &self,
        source: &mut Source<'_>,
        suspects: Vec<(String, RowRecord)>,
    ) -> Result<Changes> {
        let places: Vec<_> =
            suspects.iter().filter_map(|(_, known)| remains(known)).map(|remains| remains.0).collect();
        let (table, places) = (&self.shape.table, Vec::from_iter(places.iter().map(Vec::as_slice)));
        let found = table.having(source, &places, &table.key).await?;
        let found: HashSet<_> = found.iter().map(|row| self.shape.key(row)).collect();
        let mut changes = Changes::default();
        for (key, known) in suspects.iter().filter(|(key, _)| !found.contains(key)) {
            self.delete(key, known, &mut changes);
        }
        Ok(changes)
    }

    async fn known(&self, keys: &[String]) -> Result<Vec<Option<RowRecord>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        // A key that cannot be stored has no record, and PostgreSQL could not even be asked about some.
        let keys = keys.iter().map(|key| if key.contains('\0') { "\u{1}" } else { key }).collect();
        hashes::records(&mut self.post.engine.store.connect_for_chore().await?, self.post.track.id, keys)
            .await
    }

    /// Adds a row's events, and returns what is to be kept of it.
    fn record(
        &self,
        row: &SourceRow,
        key: &str,
        is_silent: bool,
        changes: &mut Changes,
    ) -> Result<String, Failure> {
        row.check_readable()?;
        self.post.engine.store.encoding().check("its key", key)?;
        check_text("its stream", &self.usual_stream(key))?;
        let change = RowChange { key: key.to_owned(), is_deleted: false, json: self.shape.data(row) };
        let own_stream = self
            .poller
            .stream
            .as_ref()
            .map(|template| template.render(&self.draft(self.usual_event(&change))?.event));
        let own_stream = own_stream.transpose()?;
        if !is_silent {
            changes.drafts.extend(self.drafts(&change, own_stream.as_deref())?);
        }
        let place = self.shape.key_place(row).to_vec();
        Ok(serde_json::to_string(&Remains(place, self.shape.key_data(row), own_stream))?)
    }

    fn delete(&self, key: &str, known: &RowRecord, changes: &mut Changes) {
        let Some(Remains(_, json, stream)) = remains(known).filter(|_| !changes.removed.contains(key)) else {
            return;
        };
        let change = RowChange { key: key.to_owned(), is_deleted: true, json };
        let drafts = if self.poller.settings.deletes.is_some() {
            self.drafts(&change, stream.as_deref())
        } else {
            Ok(Vec::new())
        };
        match drafts {
            Ok(drafts) => {
                changes.drafts.extend(drafts);
                changes.removed.insert(change.key);
            }
            Err(cause) => changes.note_unfit(key, &cause),
        }
    }

    fn drafts(&self, change: &RowChange, own_stream: Option<&str>) -> Result<Vec<Draft>, Failure> {
        let events = match &self.poller.settings.map {
            Some(map) => Failure::catch(|| map(change))?,
            None => vec![self.usual_event(change)],
        };
        let stream = || own_stream.map_or_else(|| self.usual_stream(&change.key), str::to_owned);
        let on_stream = |mut event: NewEvent| {
            event.stream.get_or_insert_with(stream);
            self.draft(event)
        };
        events.into_iter().map(on_stream).collect()
    }

    fn usual_event(&self, change: &RowChange) -> NewEvent {
        let settings = &self.poller.settings;
        NewEvent::new(if change.is_deleted { &settings.deleted_type } else { &settings.changed_type })
            .json(&change.json)
    }

    fn usual_stream(&self, key: &str) -> String {
        format!("{}-{key}", self.poller.settings.name)
    }

    fn draft(&self, event: NewEvent) -> Result<Draft, Failure> {
        let draft = self.post.engine.settings.draft(event, &self.poller.settings.sequence)?;
        self.post.engine.store.encoding().check_event(&draft.event)?;
        Ok(draft)
    }
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.drafts.is_empty() && self.put.is_empty() && self.removed.is_empty()
    }

    pub(super) fn note_unfit(&mut self, key: &str, cause: &Failure) {
        self.odd.unfit += 1;
        self.unfit = Some(excerpt(&format!("the row `{}` makes no event: {cause}", excerpt(key, 100)), 1000));
    }
}

fn remains(record: &RowRecord) -> Option<Remains> {
    serde_json::from_str(&record.remains).ok()
}
