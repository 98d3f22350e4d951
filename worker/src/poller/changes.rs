//! What a page of rows leads to: the events to publish, the records to store, and notes for the status.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Display,
};

use ensue_model::OddRows;
use serde::de::DeserializeOwned;

use super::{
    CompiledPoller, Deletes,
    arrivals::Latest,
    shape::Shape,
    source::{RowFault, SourceRow},
};
use crate::{
    Error, Failure, NewEvent, Result,
    db::UNREADABLE,
    hashes::RowRecord,
    log::Draft,
    names::{check_text, excerpt},
    runtime::Engine,
};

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
    /// Decodes the columns into a Rust value.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.json).map_err(|error| {
            Error::Decode(format!("it does not fit {}: {error}", std::any::type_name::<T>()))
        })
    }
}

/// What a poller stores about a row that it has published, or has hashed in its baseline.
pub(super) struct KnownRow {
    pub(super) hash: i64,
    /// The place that the source finds the row by.
    pub(super) place: Vec<String>,
    /// The data for the row's delete event.
    pub(super) key_data: String,
    /// The row's stream, if a template chose it.
    pub(super) stream: Option<String>,
}

impl KnownRow {
    pub(super) fn read(RowRecord { hash, remains }: RowRecord) -> Result<Self> {
        let (place, key_data, stream) = serde_json::from_str(&remains)
            .map_err(|error| Error::Decode(format!("the record of a row cannot be read: {error}")))?;
        Ok(Self { hash, place, key_data, stream })
    }

    pub(super) fn into_record(self) -> RowRecord {
        let remains = serde_json::to_string(&(self.place, self.key_data, self.stream));
        RowRecord { hash: self.hash, remains: remains.unwrap_or_default() }
    }
}

/// Everything that one page of rows leads to. It is committed in one transaction.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) drafts: Vec<Draft>,
    /// The records to store, by key. Each comes with whether it replaces a stored record.
    pub(super) put: BTreeMap<String, (RowRecord, bool)>,
    /// The keys whose records are to be deleted.
    pub(super) removed: HashSet<String>,
    pub(super) odd: OddRows,
    /// Why the page's last unfit row cannot be published.
    pub(super) unfit: Option<String>,
    /// The warning about the last stored key that the source refused.
    pub(super) refused_key: Option<String>,
    /// How many deletes wait for a confirmation.
    pub(super) withheld: u64,
    /// The latest stamp among the page's rows.
    pub(super) latest: Option<Latest>,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.drafts.is_empty() && self.put.is_empty() && self.removed.is_empty()
    }

    pub(super) fn note_unfit(&mut self, key: &str, cause: impl Display) {
        self.odd.unfit += 1;
        self.unfit = Some(excerpt(&format!("the row `{}` makes no event: {cause}", shown(key)), 1000));
    }

    pub(super) fn note_faults(&mut self, faults: &[RowFault]) {
        for RowFault { place, message, is_key_refused } in faults {
            let key = place.join(", ");
            if *is_key_refused {
                let note = format!(
                    "its source no longer accepts the key `{}`, so that row counts as deleted",
                    shown(&key)
                );
                self.refused_key = Some(excerpt(&format!("{note} ({message})"), 1000));
            } else {
                self.note_unfit(&key, format_args!("its source fails on it ({message})"));
            }
        }
    }
}

/// Makes the events of a poller's rows.
pub(super) struct RowEvents<'a> {
    pub(super) poller: &'a CompiledPoller,
    pub(super) engine: &'a Engine,
    pub(super) shape: &'a Shape,
}

impl RowEvents<'_> {
    /// Adds a changed row's events to `changes`, unless `is_silent` is set. Returns what is to be stored about the row.
    pub(super) fn change(
        &self,
        row: &SourceRow,
        (key, hash): (&str, i64),
        is_silent: bool,
        changes: &mut Changes,
    ) -> Result<KnownRow, Failure> {
        row.check_readable()?;
        self.engine.store.encoding().check("its key", key)?;
        check_text("its stream", &self.usual_stream(key))?;
        let change = RowChange { key: key.to_owned(), is_deleted: false, json: self.shape.data(row) };
        let stream = self
            .poller
            .stream
            .as_ref()
            .map(|template| template.render(&self.draft(self.usual_event(&change))?.event));
        let stream = stream.transpose()?;
        if !is_silent {
            changes.drafts.extend(self.drafts(&change, stream.as_deref())?);
        }
        Ok(KnownRow {
            hash,
            place: self.shape.key_place(row).to_vec(),
            key_data: self.shape.key_data(row),
            stream,
        })
    }

    /// Adds the delete of a row to `changes`. With `needs_confirmation`, which says that an edit of the settings may be
    /// the only reason why the row is missing, the delete is only counted as withheld.
    pub(super) fn delete(&self, key: &str, known: KnownRow, needs_confirmation: bool, changes: &mut Changes) {
        if self.poller.settings.deletes == Some(Deletes::None) {
            changes.removed.insert(key.to_owned());
        } else if needs_confirmation {
            changes.withheld += 1;
        } else if !changes.removed.contains(key) {
            let change = RowChange { key: key.to_owned(), is_deleted: true, json: known.key_data };
            match self.drafts(&change, known.stream.as_deref()) {
                Ok(drafts) => {
                    changes.drafts.extend(drafts);
                    changes.removed.insert(change.key);
                }
                Err(cause) => changes.note_unfit(key, cause),
            }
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
        usual_stream(&self.poller.settings.name, key)
    }

    fn draft(&self, event: NewEvent) -> Result<Draft, Failure> {
        let draft = self.engine.settings.draft(event, &self.poller.settings.sequence)?;
        self.engine.store.encoding().check_event(&draft.event)?;
        Ok(draft.published_by(&self.poller.settings.name))
    }
}

/// Returns the stream of a row's events, unless a template or the poller's function gives another.
pub(super) fn usual_stream(poller: &str, key: &str) -> String {
    format!("{poller}-{key}")
}

fn shown(key: &str) -> String {
    excerpt(key, 100).replace(UNREADABLE, "\u{fffd}")
}
