//! Moves an outbox table's rows, which are events, to the log.
//!
//! Each row is deleted once it is in the log, so there is no cursor for a late commit to fall behind. A crash between
//! the publish and the delete only makes a duplicate, which the log drops by its id.

use std::collections::HashMap;

use chrono::Utc;

use super::{
    changes::Changes,
    reader::Reader,
    shape::Columns,
    source::{RowPage, RowSelection, Source, SourceRow, Table},
    wiring::wiring_error,
};
use crate::{Error, Failure, NewEvent, Result, json, log::Draft};

const REQUIRED_COLUMNS: [&str; 4] = ["id", "type", "stream", "data"];
const OPTIONAL_COLUMNS: [&str; 2] = ["correlation_id", "causation_id"];

/// Looks up an outbox table, and checks that it has the columns and the kind of key that an outbox needs.
pub(super) async fn table(source: &mut Source<'_>, name: &str, key: &[String]) -> Result<Table> {
    let columns = Columns::of(source, name).await?;
    let mut table = columns.keyed(source, key, "key")?;
    if table.indexes.is_some() && !table.has_unique_key() {
        return Err(wiring_error(
            "key",
            "its key has no unique index, so it could delete rows that it has not published; add one",
        ));
    }
    // The key cannot be the event's id. A random id would shuffle a stream's events. An id that is a counter may start
    // again in an emptied table, and new events would then look like repeats.
    if table.key.iter().any(|column| column.name == "id") {
        let why = "its key gives the events' order, so it must be a rising column apart from `id`; add one, and name it in `key`";
        return Err(wiring_error("key", why));
    }
    for name in REQUIRED_COLUMNS
        .into_iter()
        .chain(OPTIONAL_COLUMNS.into_iter().filter(|name| columns.get(name).is_some()))
    {
        columns.include(&mut table, name, "table")?;
    }
    Ok(table)
}

impl Reader<'_> {
    /// Moves one batch to the log. Returns whether more may be waiting.
    pub(super) async fn empty_outbox(&mut self) -> Result<bool> {
        let settings = &self.poller.settings;
        let table = table(&mut self.source, &settings.table, &settings.key).await?;
        // Reading always begins at the start of the table, so that a row which has just committed goes before later
        // rows of its stream. For the same reason, one query lists all of a batch's keys, however many pages their rows
        // take. The loop goes on to a further batch only if every row of this one is unfit.
        let (mut changes, mut has_sent, mut after) = (Changes::default(), false, None);
        loop {
            let places = table.places(&mut self.source, after.as_deref(), settings.batch).await?;
            let mut rest = &Vec::from_iter(places.iter().map(Vec::as_slice))[..];
            while !rest.is_empty() {
                let (found, count) = table.look_up_page(&mut self.source, rest).await?;
                let rows = in_order(found, &rest[..count], &mut changes);
                has_sent |= self.move_rows(&table, &rows, &mut changes).await?;
                rest = &rest[count..];
            }
            after = places.last().filter(|_| places.len() == settings.batch as usize).cloned();
            if after.is_none() || has_sent {
                break;
            }
        }
        (self.bookmark.odd, self.bookmark.unfit) = (changes.odd, None);
        self.bookmark.is_overfull = after.is_some();
        if after.is_none() || self.bookmark.due.is_none() {
            self.bookmark.due = Some(Utc::now());
        }
        self.commit(changes).await?;
        Ok(after.is_some())
    }

    /// Publishes and deletes the rows that make events, and returns whether any did. The rest are noted in `unfit`.
    async fn move_rows(&mut self, table: &Table, rows: &[SourceRow], unfit: &mut Changes) -> Result<bool> {
        let (settings, most) = (&self.poller.settings, self.context.engine.settings.max_event_size);
        let (mut changes, mut sent) = (Changes::default(), Vec::new());
        for row in rows {
            let draft = || {
                row.check_readable()?;
                let draft = Draft::new(event(table, row), &settings.sequence, &settings.name, most)?;
                self.context.engine.store.encoding().check_event(&draft.event)?;
                Ok::<_, Failure>(draft.published_by(&settings.name))
            };
            match draft() {
                Ok(draft) => {
                    changes.drafts.push(draft);
                    sent.push(row);
                }
                Err(cause) => unfit.note_unfit(&row.place.join(", "), cause),
            }
        }
        self.commit(changes).await?;
        self.delete_rows(table, &sent).await?;
        Ok(!sent.is_empty())
    }

    /// Deletes published rows, and checks that they are gone. A policy, a rule or a trigger can make a delete do
    /// nothing, with no error.
    async fn delete_rows(&mut self, table: &Table, rows: &[&SourceRow]) -> Result<()> {
        let places: Vec<_> = rows.iter().map(|row| &*row.place).collect();
        table.delete(&mut self.source, &places).await?;
        // The value after the key is the event's id, which tells a published row from a new row that has taken its key.
        let id = table.key.len();
        let left = table.look_up(&mut self.source, &places, RowSelection::new(id + 1, None)).await?.rows;
        let was_sent = |left: &&SourceRow| rows.iter().any(|row| row.values[..=id] == left.values);
        let Some(row) = left.iter().find(was_sent) else { return Ok(()) };
        Err(Error::Unavailable(format!(
            "it has published the row `{}` of `{}`, but its delete left the row there; \
            see that no row-level security policy, rule or trigger keeps it from deleting",
            row.place.join(", "),
            table.name
        )))
    }
}

/// Puts rows in the order of their places. A key that has no row is noted in `unfit`.
fn in_order(mut found: RowPage, places: &[&[String]], unfit: &mut Changes) -> Vec<SourceRow> {
    unfit.note_faults(&found.faults);
    let mut rows: HashMap<_, _> = found.rows.drain(..).map(|row| (row.place.clone(), row)).collect();
    let take = |place: &&[String]| {
        let row = rows.remove(*place);
        if row.is_none() && !found.may_hide(place) {
            unfit.note_unfit(&place.join(", "), "it cannot be found again by its key");
        }
        row
    };
    places.iter().filter_map(take).collect()
}

fn event(table: &Table, row: &SourceRow) -> NewEvent {
    let json = |name: &str| {
        let index = table.values.iter().position(|column| column.name == name)?;
        Some(&row.values[index]).filter(|json| *json != "null").map(|json| (&table.values[index], json))
    };
    let text = |name| json(name).map(|(_, json)| json::text(json));
    let mut event = NewEvent::new(text("type").unwrap_or_default()).id(text("id").unwrap_or_default());
    (event.stream, event.correlation_id, event.causation_id) =
        (text("stream"), text("correlation_id"), text("causation_id"));
    match json("data") {
        Some((column, json)) if column.holds_json() => event.json(json),
        Some((_, text)) => event.json(json::text(text)),
        None => event,
    }
}
