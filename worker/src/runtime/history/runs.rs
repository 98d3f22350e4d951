//! Stores when the runs that succeeded took place, many to a row, and finds those of one event.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::{FinishedRun, LoggedEvent, record};

use crate::{
    Result,
    db::{Conn, Rows, Sql, sql::micros},
};

/// The number of positions in a block. Rows are stored by their block's number, so this can never change.
pub(super) const BLOCK: i64 = 1000;

const KEPT: Duration = Duration::from_hours(7 * 24);
const ROWS_PER_DELETE: u32 = 5000;

/// Some runs of one track in one block. Times are in microseconds.
pub(super) struct RunsRow {
    pub(super) track: i64,
    pub(super) first: i64,
    pub(super) last: i64,
    pub(super) began_at: i64,
    pub(super) ended_at: i64,
    /// Each run's position, start and length, if they are listed. An inline run has no length.
    pub(super) runs: Option<Vec<(i64, i64, Option<Duration>)>>,
}

/// A listed run as it is stored. Its position and its start are counted from the row's, which keeps them short.
type StoredRun = (i64, i64, Option<i64>);

pub(super) async fn add(conn: &mut Conn<'_>, rows: &[RunsRow]) -> Result<()> {
    let lists = Vec::from_iter(rows.iter().map(|row| {
        let runs = row.runs.as_ref()?.iter();
        let runs = runs
            .map(|(position, began, took)| (position - row.first, began - row.began_at, took.map(micros)));
        Some(serde_json::json!(runs.collect::<Vec<StoredRun>>()).to_string())
    }));
    let columns = Rows::default()
        .ints("track", rows.iter().map(|row| row.track))
        .ints("first", rows.iter().map(|row| row.first))
        .ints("last", rows.iter().map(|row| row.last))
        .ints("began_at", rows.iter().map(|row| row.began_at))
        .ints("ended_at", rows.iter().map(|row| row.ended_at))
        .texts("runs", lists.iter().map(Option::as_deref));
    let sql = Sql::new(
        "INSERT INTO ensue._runs (track, block, first, last, began_at, ended_at, runs)
        SELECT track, g.first / {block}, g.first, g.last, began_at, ended_at, runs FROM {rows} g",
    );
    sql.bind("block", BLOCK).rows("rows", columns).execute(conn).await.map(drop)
}

/// Returns a track's runs of an event, oldest first. A range of unlisted runs may also span events that were not run, so
/// one is given only if the event `is_done` and has no listed run.
pub(crate) async fn of(
    conn: &mut Conn<'_>,
    track: i64,
    event: &LoggedEvent,
    is_done: bool,
) -> Result<Vec<FinishedRun>> {
    let rows = Sql::new(
        "SELECT r.first, began_at, ended_at - began_at AS micros, coalesce(runs, 'null') AS runs FROM ensue._runs r
        WHERE track = {track} AND block = {block} AND r.first <= {position} AND r.last >= {position} ORDER BY id",
    )
    .bind("track", track)
    .bind("block", event.position / BLOCK)
    .bind("position", event.position)
    .all(conn, |row| {
        let (first, began_at): (i64, DateTime<Utc>) = (row.named("first")?, row.named("began_at")?);
        let Some(listed) = row.json_named::<Option<Vec<StoredRun>>>("runs")? else {
            let micros = row.named("micros")?;
            return Ok(vec![record!(FinishedRun { started_at: began_at, micros, is_approximate: true, is_inline: false })]);
        };
        let own = listed.into_iter().filter(|(offset, ..)| first + offset == event.position);
        Ok(Vec::from_iter(own.map(|(_, start, took)| {
            record!(FinishedRun {
                started_at: took.map_or(event.recorded_at, |_| began_at + TimeDelta::microseconds(start)),
                micros: took.unwrap_or(0).unsigned_abs(),
                is_approximate: false,
                is_inline: took.is_none(),
            })
        })))
    });
    let (mut ranges, mut listed): (Vec<_>, Vec<_>) =
        rows.await?.into_iter().flatten().partition(|run| run.is_approximate);
    // A lane that starts again before its checkpoint notes the same inline run twice.
    listed.dedup();
    if listed.is_empty()
        && is_done
        && let Some(mut range) = ranges.pop()
    {
        for earlier in ranges {
            let end = |run: &FinishedRun| run.started_at + TimeDelta::microseconds(run.micros.cast_signed());
            let (start, end) = (range.started_at.min(earlier.started_at), end(&range).max(end(&earlier)));
            (range.started_at, range.micros) =
                (start, (end - start).num_microseconds().unwrap_or(0).unsigned_abs());
        }
        listed.push(range);
    }
    Ok(listed)
}

/// Deletes a batch of old rows, and returns whether there may be more.
pub(crate) async fn prune(conn: &mut Conn<'_>) -> Result<bool> {
    let sql = Sql::new(
        "DELETE FROM ensue._runs WHERE ended_at < {now} - {kept} AND id {pg: = ANY(ARRAY({oldest}))} {sqlite: IN ({oldest})}",
    );
    let sql = sql.nested("oldest", "SELECT id FROM ensue._runs ORDER BY id LIMIT {limit}");
    Ok(sql.bind("kept", KEPT).bind("limit", ROWS_PER_DELETE).execute(conn).await? > 0)
}
