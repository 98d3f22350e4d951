//! The SQL for backfills: the record of what each was asked to cover, and the counts of events for planning one.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use crate::{
    Result,
    db::{Conn, Rows, Sql},
    filter::Filter,
    runtime::{
        track_plan::{Coverage, Times, TrackPlan},
        tracks::Track,
    },
};

/// What is stored for one track of a backfill. A track that release 0.1.0 began has no record.
pub(crate) struct BackfillRecord {
    pub(crate) number: u32,
    pub(crate) plan: TrackPlan,
    pub(crate) events: u64,
    pub(crate) ended_at: Option<DateTime<Utc>>,
    pub(crate) cancelled: bool,
    /// How many events have finished beyond the track's cursor, including those whose receipts it inherited.
    receipts: u64,
}

impl BackfillRecord {
    /// Returns how many events the track has run itself, given how many finished ones its cursor has `passed`.
    pub(crate) fn done(&self, passed: i64) -> u64 {
        (passed.unsigned_abs() + self.receipts).saturating_sub(self.plan.inherited)
    }
}

#[derive(Default)]
pub(crate) struct CoverageCounts {
    pub(crate) events: u64,
    /// How many of the events other tracks cover too.
    pub(crate) covered: u64,
}

/// Returns every backfill's records, by the id of their track.
pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<HashMap<i64, BackfillRecord>> {
    let sql = Sql::new(
        "SELECT track, number, plan, events, ended_at, cancelled,
            (SELECT count(*) FROM ensue._receipts r WHERE r.track = b.track) AS receipts
        FROM ensue._backfills b",
    );
    let rows = sql.all(conn, |row| {
        let record = BackfillRecord {
            number: row.named("number")?,
            plan: row.json_named("plan")?,
            events: row.named("events")?,
            ended_at: row.maybe_named("ended_at")?,
            cancelled: row.named("cancelled")?,
            receipts: row.named("receipts")?,
        };
        Ok((row.named("track")?, record))
    });
    Ok(rows.await?.into_iter().collect())
}

pub(crate) async fn add(
    conn: &mut Conn<'_>,
    track: i64,
    number: u32,
    plan: &TrackPlan,
    events: u64,
) -> Result<()> {
    Sql::new("INSERT INTO ensue._backfills (track, number, plan, events) VALUES ({track}, {number}, {plan}, {events})")
        .bind("track", track)
        .bind("number", number)
        .bind("plan", &serde_json::json!(plan).to_string())
        .bind("events", events as i64)
        .execute(conn)
        .await
        .map(drop)
}

pub(crate) async fn end(conn: &mut Conn<'_>, track: i64, cancelled: bool) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._backfills SET ended_at = {now}, cancelled = {cancelled} WHERE track = {track}",
    );
    sql.bind("track", track).bind("cancelled", cancelled).execute(conn).await.map(drop)
}

const MATCHING: &str =
    "e.sequence = {sequence} AND e.position > {after} AND e.position <= {until} AND {filter}
    AND e.time >= {since} AND e.time < {before}";

/// Counts the matching events in `wanted`, and those of them that `others` cover too.
///
/// An event also counts as covered if one of the `ended` tracks has a receipt for it, because a cancelled backfill may
/// have finished events beyond its end.
pub(crate) async fn count(
    conn: &mut Conn<'_>,
    (sequence, filter): (&str, &Filter),
    wanted: Coverage,
    (others, ended): (&[Coverage], &[i64]),
) -> Result<CoverageCounts> {
    let others: Vec<_> =
        others.iter().filter(|other| other.after < wanted.until && wanted.after < other.until).collect();
    let rows = Rows::default()
        .ints("low", others.iter().map(|other| other.after))
        .ints("high", others.iter().map(|other| other.until))
        .ints("earliest", others.iter().map(|other| micros(other.times).0))
        .ints("too_late", others.iter().map(|other| micros(other.times).1));
    const IS_COVERED: &str = "EXISTS (
        SELECT 1 FROM others o WHERE e.position > o.low AND e.position <= o.high AND e.time >= o.earliest AND e.time < o.too_late
    )";
    Sql::new(
        "WITH others AS MATERIALIZED (SELECT * FROM {others} g)
        SELECT count(*) AS events, count(*) FILTER (WHERE {is_covered} OR e.serial IN (
            SELECT serial FROM ensue._receipts WHERE track IN (SELECT id FROM {ended} g)
        )) AS covered FROM ensue._events e WHERE {matching}",
    )
    .nested("is_covered", if others.is_empty() { "FALSE" } else { IS_COVERED })
    .rows("others", rows)
    .rows("ended", Rows::default().ints("id", ended.iter().copied()))
    .covering(sequence, filter, wanted)
    .one(conn, |row| Ok(CoverageCounts { events: row.named("events")?, covered: row.named("covered")? }))
    .await
}

/// Counts the events in `wanted` whose message an operator has edited for this observer, and those whose message an
/// operator has discarded.
pub(crate) async fn count_edited_and_discarded(
    conn: &mut Conn<'_>,
    observer: &str,
    (sequence, filter): (&str, &Filter),
    wanted: Coverage,
) -> Result<[u64; 2]> {
    let mut counts = [0; 2];
    for (count, table) in counts.iter_mut().zip(["edits", "discards"]) {
        let sql = Sql::new(
            "SELECT count(DISTINCT r.position) FROM ensue._{table} r CROSS JOIN ensue._events e
            WHERE r.track IN (SELECT id FROM ensue._tracks WHERE observer = {observer}) AND e.position = r.position
                AND {matching}",
        );
        *count = sql
            .verbatim("table", table)
            .bind("observer", observer)
            .covering(sequence, filter, wanted)
            .value(conn)
            .await?;
    }
    Ok(counts)
}

impl<'a> Sql<'a> {
    /// Fills the slot `{matching}` with the test of whether the event `e` matches the filter and lies in `wanted`.
    fn covering(self, sequence: &'a str, filter: &'a Filter, wanted: Coverage) -> Self {
        let (since, before) = micros(wanted.times);
        self.nested("matching", MATCHING)
            .filter(filter)
            .bind("sequence", sequence)
            .bind("after", wanted.after)
            .bind("until", wanted.until)
            .bind("since", since)
            .bind("before", before)
    }
}

fn micros((since, before): Times) -> (i64, i64) {
    (
        since.map_or(i64::MIN, |time| time.timestamp_micros()),
        before.map_or(i64::MAX, |time| time.timestamp_micros()),
    )
}

/// Returns the number that operators know a track's backfill by. A backfill that release 0.1.0 began has no record, and
/// uses its track's generation.
pub(crate) fn number(records: &HashMap<i64, BackfillRecord>, track: &Track) -> u32 {
    records.get(&track.id).map_or(track.generation, |record| record.number)
}
