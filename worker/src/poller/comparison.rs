//! Compares rows with the records of what was last published about them.

use std::collections::HashSet;

use chrono::{DateTime, Utc};

use super::{
    bookmark::Purpose,
    changes::{Changes, KnownRow, RowEvents},
    duplicate_keys::SHARED_KEY,
    edits::Edits,
    reader::Reader,
    shape::Shape,
    source::{RowPage, Source, SourceRow},
    stamps::{Stamp, Zones},
};
use crate::{
    Result,
    hashes::{self, RowRecord},
};

/// A comparison yields after this many rows, so that the commit of the page before, which shares its task, can send its
/// next statement.
const ROWS_PER_YIELD: usize = 50;

pub(super) struct RowComparison<'r, 'a> {
    source: &'r mut Source<'a>,
    shape: &'r Shape,
    zones: &'r Zones,
    edits: &'r Edits,
    events: RowEvents<'r>,
    track: i64,
    changes: Changes,
}

impl<'a> Reader<'a> {
    pub(super) fn comparison<'r>(&'r mut self, shape: &'r Shape) -> RowComparison<'r, 'a> {
        RowComparison {
            source: &mut self.source,
            shape,
            zones: &self.zones,
            edits: &self.bookmark.edits,
            events: RowEvents { poller: self.poller, engine: &self.context.engine, shape },
            track: self.context.track.id,
            changes: Changes::default(),
        }
    }
}

impl RowComparison<'_, '_> {
    /// Compares a page of rows that have just been read. `now` is the time on the source's clock.
    pub(super) async fn rows(
        mut self,
        page: RowPage,
        purpose: Purpose,
        now: DateTime<Utc>,
    ) -> Result<Changes> {
        let shape = self.shape;
        self.changes.note_faults(&page.faults);
        let rows = shape.one_row_per_place(self.source, page.rows, &mut self.changes).await?;
        let keys: Vec<_> = rows.iter().map(|row| shape.key(row)).collect();
        let known = self.known(&keys).await?;
        let holders = self.other_holders(&rows, &known).await?;

        let mut departed = Vec::new();
        for (index, ((row, key), known)) in rows.iter().zip(&keys).zip(known).enumerate() {
            if index % ROWS_PER_YIELD == ROWS_PER_YIELD - 1 {
                tokio::task::yield_now().await;
            }
            self.changes.latest = self.changes.latest.max(shape.latest(row, self.zones, now));
            let is_held = |(held, place): &(String, Vec<_>)| held == key && place != shape.key_place(row);
            let is_taken = holders.iter().any(is_held) || self.changes.put.contains_key(key);
            match (shape.is_present(row), is_taken) {
                (true, false) => self.present_row(row, key, known, purpose, now),
                (true, true) => self.changes.note_unfit(key, SHARED_KEY),
                (false, false) => departed.extend(known.map(|known| (row, key, known))),
                (false, true) => {}
            }
        }

        departed.retain(|(_, key, _)| !self.changes.put.contains_key(*key));
        let rows = Vec::from_iter(departed.iter().map(|(row, ..)| *row));
        let by_edit = self.edits.may_explain(shape, self.source, &rows).await?;
        for ((_, key, known), is_by_edit) in departed.into_iter().zip(by_edit) {
            self.events.delete(key, known, is_by_edit, &mut self.changes);
        }
        Ok(self.changes)
    }

    /// Compares the keys on a page of the trigger table. A noted key counts as deleted only if the polled table has no
    /// row for it now. `found` has the rows that the polled table does have for those keys.
    pub(super) async fn noted_keys(
        mut self,
        notes: &[SourceRow],
        found: RowPage,
        now: DateTime<Utc>,
    ) -> Result<Changes> {
        let shape = self.shape;
        let there: HashSet<_> = found.rows.iter().map(|row| shape.key(row)).collect();
        let gone = notes.iter().filter(|note| !found.may_hide(shape.key_place(note)));
        let gone: Vec<_> = gone.map(|note| shape.key(note)).filter(|key| !there.contains(key)).collect();
        for (key, known) in gone.iter().zip(self.known(&gone).await?) {
            let Some(known) = known else { continue };
            self.events.delete(key, known, self.edits.has_origin_changed(), &mut self.changes);
        }
        // The odd stamps of these rows are not counted here, because the scans of the polled table count them.
        Ok(Changes { odd: Default::default(), ..self.rows(found, Purpose::Compare, now).await? })
    }

    /// Looks up stored keys in the table, and deletes those that it no longer has. A row that has come back is left
    /// alone.
    pub(super) async fn stored_keys(mut self, suspects: Vec<(String, RowRecord)>) -> Result<Changes> {
        let read = |(key, record)| Ok((key, KnownRow::read(record)?));
        let suspects = suspects.into_iter().map(read).collect::<Result<Vec<(String, _)>>>()?;
        let (table, places) =
            (&self.shape.table, Vec::from_iter(suspects.iter().map(|(_, known)| &*known.place)));
        let found = table.look_up(self.source, &places, table.keys_alone()).await?;
        self.changes.note_faults(&found.faults);
        let there: HashSet<_> = found.rows.iter().map(|row| self.shape.key(row)).collect();
        for (key, known) in suspects {
            if !there.contains(&key) && !found.may_hide(&known.place) {
                self.events.delete(&key, known, self.edits.has_origin_changed(), &mut self.changes);
            }
        }
        Ok(self.changes)
    }

    /// Compares one row that is present, and adds any events and any new record for it to the changes.
    fn present_row(
        &mut self,
        row: &SourceRow,
        key: &str,
        known: Option<KnownRow>,
        purpose: Purpose,
        now: DateTime<Utc>,
    ) {
        let (shape, zones, changes) = (self.shape, self.zones, &mut self.changes);
        let (stamp, hash) = (shape.stamp(row, zones), shape.hash(row));
        let is_future = zones.is_future(stamp, now);
        changes.odd.null += u64::from(stamp == Stamp::Null);
        changes.odd.unreadable += u64::from(stamp == Stamp::Unreadable);
        changes.odd.future += u64::from(is_future);

        let is_same =
            known.as_ref().is_some_and(|known| known.hash == hash || shape.had_hash(row, known.hash));
        let is_due = match purpose {
            Purpose::Resend(since) if since.is_none_or(|since| zones.may_be_since(stamp, since)) => true,
            Purpose::Baseline(Some(time))
                if zones.may_be_since(stamp, time - shape.resolution(row)) && !is_future =>
            {
                false
            }
            _ => !is_same,
        };
        if is_due {
            match self.events.change(row, (key, hash), matches!(purpose, Purpose::Baseline(_)), changes) {
                Ok(kept) => {
                    changes.put.insert(key.to_owned(), (kept.into_record(), known.is_some()));
                    return;
                }
                Err(cause) => changes.note_unfit(key, cause),
            }
        }
        // The row makes no event, but its record may still need a new hash or place. A sweep reads the rows before it
        // looks up the stored places, so this keeps the sweep from looking for a row at a place that it has left.
        let Some(mut known) = known else { return };
        let (hash, place) = (if is_same { hash } else { known.hash }, shape.key_place(row));
        if known.hash != hash || known.place != place {
            (known.hash, known.place) = (hash, place.to_vec());
            changes.put.insert(key.to_owned(), (known.into_record(), true));
        }
    }

    /// For each row whose key is on record at another place, looks for a row that is still at that other place. Returns
    /// the key and the place of each row that it finds.
    ///
    /// This is needed whatever the indexes say, because two values can make the same key, as the number `1` and the
    /// text `'1'` do.
    async fn other_holders(
        &mut self,
        rows: &[SourceRow],
        known: &[Option<KnownRow>],
    ) -> Result<Vec<(String, Vec<String>)>> {
        let (shape, table) = (self.shape, &self.shape.table);
        let stored = rows.iter().zip(known).filter_map(|(row, known)| Some((row, &*known.as_ref()?.place)));
        let places: Vec<_> =
            stored.filter(|(row, place)| *place != shape.key_place(row)).map(|(_, place)| place).collect();
        let mut found = table.look_up(self.source, &places, table.keys_alone()).await?.rows;
        found.retain(|row| places.contains(&&*row.place));
        Ok(found.into_iter().map(|row| (shape.key(&row), row.place)).collect())
    }

    /// Returns the stored record of each key, in the keys' order.
    async fn known(&mut self, keys: &[String]) -> Result<Vec<Option<KnownRow>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        // A key with a NUL cannot be stored, and PostgreSQL would refuse a query for it. So another key that can have
        // no record is looked up instead.
        let keys = keys.iter().map(|key| if key.contains('\0') { "\u{1}" } else { key }).collect();
        let conn = &mut self.events.engine.store.connect_for_bookkeeping().await?;
        let records = hashes::records(conn, self.track, keys).await?;
        records.into_iter().map(|record| record.map(KnownRow::read).transpose()).collect()
    }
}
