//! Erases what pollers remember of the rows that the chosen events came from.
//!
//! A row's record has its key, so that a delete can be published. If the key is an erased value, the record goes. The
//! poller then takes the row for a new one if it is still in its table. A key that is part of its stream's name stays,
//! since names are not erased. The delete then loses the key only if that is among the erasure's fields, because a
//! receiver needs the key to delete its own copy.

use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use ensue_model::{Consequence, ErasurePlace, Kind};

use super::{
    Pollers,
    changes::{KnownRow, usual_stream},
};
use crate::{
    Result,
    db::Conn,
    erasing::{Erasable, Eraser, ErasureOutcome, ErasureScope, Findings, QuotingColumn, Turn, replace_field},
    event::cloudevent,
    hashes::{self, RowRecord},
    json::{self, Fields},
    log::events,
    runtime::{
        lanes,
        operator::confirmation::{counted, risk},
        registry::observers,
    },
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
            findings.consequences.extend(poller.risks());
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

    fn risks(&self) -> impl Iterator<Item = Consequence> {
        const REMEDY: &str = "first delete the rows, run `sweep`, and let the deletes be delivered";
        let losses = [
            (
                "forgets",
                self.removed.len(),
                "would be published again if still there, and get no delete if gone",
            ),
            ("unkeys", self.changed.len(), "would get a delete that lacks the key"),
        ];
        losses.into_iter().filter(|(_, count, _)| *count > 0).map(|(code, count, effect)| {
            let (name, rows) = (&self.name, counted(count as u64, "row"));
            let text = format!("the poller `{name}` would lose the key of {rows}, which {effect}; {REMEDY}");
            risk(format!("{code}-{name}:{count}"), text)
        })
    }
}

async fn find(scope: &ErasureScope) -> Result<Vec<Remains>> {
    let (conn, mut all) = (&mut scope.engine.store.connect().await?, Vec::new());
    for poller in observers::all(conn).await?.into_iter().filter(|one| one.declared.kind == Kind::Poller) {
        let own =
            scope.chosen.iter().filter(|one| one.is_erased() && one.sequence == poller.declared.sequence);
        let streams = HashSet::<&str>::from_iter(own.filter_map(|one| one.stream.as_deref()));
        let (name, sequence, track) = (poller.declared.name, poller.declared.sequence, poller.live_track);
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
                let without_fields = erase_fields(scope, &known.key_data);
                if (without_fields != known.key_data || scope.values.is_in(&key)) && !stream.contains(&key) {
                    remains.removed.push(key);
                    continue;
                }
                let erased = erase_columns(conn, scope, (&sequence, &stream), without_fields).await?;
                if erased != known.key_data {
                    known.key_data = erased;
                    remains.changed.insert(key, (known.into_record(), true));
                }
            }
            page = hashes::page(conn, track, Some(&last), RECORDS_PER_PAGE).await?;
        }
        all.push(remains);
    }
    Ok(all)
}

/// Gives the erasure's fields their new values in the data for a row's delete.
fn erase_fields(scope: &ErasureScope, key_data: &str) -> String {
    scope.order.fields.iter().fold(key_data.to_owned(), |json, field| {
        replace_field(&json, &field.path, Some(&field.replacement), &mut Vec::new()).unwrap_or(json)
    })
}

/// Sets to null each column that is erased although no field has its name. That is so if a function or an upcast has
/// renamed the column. A column stays if the stream's last event keeps its value.
async fn erase_columns(
    conn: &mut Conn<'_>,
    scope: &ErasureScope,
    (sequence, stream): (&str, &str),
    key_data: String,
) -> Result<String> {
    let is_erased =
        |value: &str| value != "null" && !scope.order.fields.is_empty() && scope.values.is_in(value);
    let columns = Fields::parse(&key_data).unwrap_or_default();
    if !columns.iter().any(|(_, value)| is_erased(value)) {
        return Ok(key_data);
    }
    let version = events::stream_version(conn, sequence, stream).await?;
    let mut kept = HashSet::new();
    if let Some(last) = events::stream(conn, sequence, stream, (version - 1, version), 1).await?.events.pop()
    {
        let last = scope.previewed(&last)?.unwrap_or(last);
        kept.extend(last.json().into_iter().flat_map(json::leaves).map(|(_, leaf)| leaf));
    }
    let goes = |value: &str| is_erased(value) && !kept.contains(value);
    if !columns.iter().any(|(_, value)| goes(value)) {
        return Ok(key_data);
    }
    Ok(cloudevent::object(
        columns.iter().map(|(name, value)| (name, if goes(value) { "null" } else { value })),
    ))
}
