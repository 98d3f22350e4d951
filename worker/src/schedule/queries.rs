//! The SQL for each schedule's row, which says how far its ticks have come.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, Utc};
use ensue_model::{SkippedTicks, record};

use crate::{
    Result,
    db::{Conn, Row, Sql, row::corrupt},
};

const COLUMNS: &str = "track, next_tick, changed_at, last_tick, published, skipped, last_skip";

#[derive(Default)]
pub(super) struct ScheduleRow {
    pub(super) next_tick: Option<DateTime<Utc>>,
    pub(super) changed_at: Option<DateTime<Utc>>,
    pub(super) last_tick: Option<DateTime<Utc>>,
    pub(super) published: u64,
    pub(super) skipped: u64,
    pub(super) last_skip: Option<SkippedTicks>,
}

impl ScheduleRow {
    /// Moves on to the tick `next`, having skipped this many of those from the row's next tick.
    pub(super) fn advance(&mut self, next: Option<DateTime<Utc>>, skipped: u64, now: DateTime<Utc>) {
        if let Some(since) = std::mem::replace(&mut self.next_tick, next).filter(|_| skipped > 0) {
            self.skipped += skipped;
            self.last_skip = Some(record!(SkippedTicks {
                count: skipped,
                since,
                at: now,
                is_due_to_change: self.changed_at == Some(now)
            }));
        }
    }
}

pub(super) async fn all(conn: &mut Conn<'_>) -> Result<HashMap<i64, ScheduleRow>> {
    let rows = Sql::new("SELECT {columns} FROM ensue._schedules")
        .verbatim("columns", COLUMNS)
        .all(conn, |row| Ok((row.named("track")?, read(row)?)));
    Ok(rows.await?.into_iter().collect())
}

/// Returns a schedule's row, and locks it until the transaction ends.
pub(super) async fn lock(conn: &mut Conn<'_>, track: i64) -> Result<ScheduleRow> {
    let sql = Sql::new("SELECT {columns} FROM ensue._schedules WHERE track = {track} {pg: FOR UPDATE}");
    sql.verbatim("columns", COLUMNS).bind("track", track).one(conn, read).await
}

/// Returns how long it is until a schedule's next tick, if it has one.
pub(super) async fn next_tick_in(conn: &mut Conn<'_>, track: i64) -> Result<Option<Duration>> {
    let sql = Sql::new("SELECT next_tick - {now} FROM ensue._schedules WHERE track = {track}");
    Ok(sql.bind("track", track).first(conn, Row::maybe).await?.flatten())
}

pub(super) async fn put(conn: &mut Conn<'_>, track: i64, row: &ScheduleRow) -> Result<()> {
    let last_skip = row.last_skip.as_ref().map(|skip| serde_json::json!(skip).to_string());
    Sql::new(
        "INSERT INTO ensue._schedules (track, next_tick, changed_at, last_tick, published, skipped, last_skip)
         VALUES ({track}, {next_tick}, {changed_at}, {last_tick}, {published}, {skipped}, {last_skip})
         ON CONFLICT (track) DO UPDATE SET next_tick = excluded.next_tick, changed_at = excluded.changed_at,
            last_tick = excluded.last_tick, published = excluded.published, skipped = excluded.skipped,
            last_skip = excluded.last_skip",
    )
    .bind("track", track)
    .bind("next_tick", row.next_tick.map(|tick| tick.timestamp_micros()))
    .bind("changed_at", row.changed_at.map(|time| time.timestamp_micros())).bind("last_tick", row.last_tick.map(|tick| tick.timestamp_micros()))
    .bind("published", row.published as i64)
    .bind("skipped", row.skipped as i64)
    .bind("last_skip", last_skip.as_deref())
    .execute(conn)
    .await
    .map(drop)
}

fn read(row: &mut Row) -> Result<ScheduleRow> {
    let last_skip = row.maybe_named::<String>("last_skip")?.map(|json| serde_json::from_str(&json));
    Ok(ScheduleRow {
        next_tick: row.maybe_named("next_tick")?,
        changed_at: row.maybe_named("changed_at")?,
        last_tick: row.maybe_named("last_tick")?,
        published: row.named("published")?,
        skipped: row.named("skipped")?,
        last_skip: last_skip.transpose().map_err(corrupt)?,
    })
}
