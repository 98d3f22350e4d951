//! Erases what pollers remember of the rows that the chosen events came from.
//!
//! A row's record has its key, so that a delete can be published. If the key is an erased value, the record goes. The
//! poller then takes the row for a new one if it is still in its table. A key that is part of its stream's name stays.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use ensue_model::{ErasurePlace, Kind};

use super::{
    Pollers,
    changes::{KnownRow, usual_stream},
};
use crate::{
    Result,
    erasing::{Erasable, Eraser, ErasureOutcome, ErasureScope, Findings, QuotingColumn, Turn, replace_field},
    hashes::{self, RowRecord},
    runtime::{lanes, registry::observers},
};

const RECORDS_PER_PAGE: u32 = 5000;
const BOOKMARK: QuotingColumn =
    QuotingColumn::new("pollers", "bookmark").in_json(&["unfit", "refused_key", "warnings"]);

struct PollerEraser;

impl Erasable for Pollers {
    const ERASER: Option<&'static dyn Eraser> = Some(&PollerEraser);
}

/// The changes to one poller's records.
struct Remains {
    name: String,
    track: i64,
    /// Whether any chosen event is on the stream of one of the poller's rows.
    has_rows: bool,
    changed: BTreeMap<String, (RowRecord, bool)>,
    removed: Vec<String>,
}

#[async_trait]
impl Eraser for PollerEraser {
    fn quoting_columns(&self) -> &'static [QuotingColumn] {
        const { &[BOOKMARK, QuotingColumn::new("pollers", "error")] }
    }

    async fn preview(&self, scope: &mut ErasureScope, findings: &mut Findings) -> Result<()> {
        for poller in find(scope).await?.into_iter().filter(|poller| poller.has_rows) {
            findings.places.add(ErasurePlace::SourceRecords, Some(&poller.name), poller.count());
            findings.out_of_reach.push(format!(
                "The table that the poller `{}` reads keeps its rows, and they may be published again; erase them there first.",
                poller.name
            ));
        }
        Ok(())
    }

    async fn erase(&self, turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
        let engine = turn.scope.engine.clone();
        let quoting = BOOKMARK.find(&mut engine.store.connect().await?, &turn.scope.values).await?;
        for poller in
            find(&turn.scope).await?.into_iter().filter(|poller| poller.count() > 0 || !quoting.is_empty())
        {
            // The poller's worker has records and its bookmark in memory, and would write them back.
            let mut conn = turn.hold.begin().await?;
            lanes::revoke_track(&mut conn, poller.track).await?;
            BOOKMARK.replace(&mut conn, &Vec::from_iter(quoting.clone())).await?;
            hashes::put_records(&mut conn, poller.track, &poller.changed).await?;
            hashes::remove(&mut conn, poller.track, poller.removed.iter().map(String::as_str).collect())
                .await?;
            turn.count(ErasurePlace::SourceRecords, Some(&poller.name), poller.count());
            turn.commit(conn).await?;
        }
        Ok(ErasureOutcome::Done)
    }
}

impl Remains {
    fn count(&self) -> u64 {
        (self.changed.len() + self.removed.len()) as u64
    }
}

async fn find(scope: &ErasureScope) -> Result<Vec<Remains>> {
    let (conn, mut all) = (&mut scope.engine.store.connect().await?, Vec::new());
    for poller in observers::all(conn).await?.into_iter().filter(|one| one.declared.kind == Kind::Poller) {
        let own =
            scope.chosen.iter().filter(|one| one.is_erased() && one.sequence == poller.declared.sequence);
        let streams = HashSet::<&str>::from_iter(own.filter_map(|one| one.stream.as_deref()));
        let (name, track) = (poller.declared.name, poller.live_track);
        let mut remains =
            Remains { name, track, has_rows: false, changed: BTreeMap::new(), removed: Vec::new() };
        let mut page = hashes::page(conn, track, None, RECORDS_PER_PAGE).await?;
        while let Some(last) = page.last().filter(|_| !streams.is_empty()).map(|(key, _)| key.clone()) {
            for (key, record) in page {
                let mut known = KnownRow::read(record)?;
                let stream = known.stream.clone().unwrap_or_else(|| usual_stream(&remains.name, &key));
                if !streams.contains(&*stream) {
                    continue;
                }
                remains.has_rows = true;
                let before = known.key_data.clone();
                for field in &scope.order.fields {
                    let erased = replace_field(
                        &known.key_data,
                        &field.path,
                        Some(&field.replacement),
                        &mut Vec::new(),
                    );
                    known.key_data = erased.unwrap_or(known.key_data);
                }
                let is_erased_key = known.key_data != before || scope.values.is_in(&key);
                if is_erased_key && !stream.contains(&key) {
                    remains.removed.push(key);
                } else if known.key_data != before {
                    remains.changed.insert(key, (known.into_record(), true));
                }
            }
            page = hashes::page(conn, track, Some(&last), RECORDS_PER_PAGE).await?;
        }
        all.push(remains);
    }
    Ok(all)
}
