//! Tracks: each is one pass of an observer over its sequence, with lanes and a queue of its own.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue_model::{Definition, GenerationState};

use super::{
    definitions, lanes,
    registry::observers::{KINDS, Version},
};
use crate::{
    Result,
    db::{
        Conn, Dialect, Row, Sql,
        row::{FromColumn, corrupt},
    },
    filter::Filter,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TrackRole {
    /// The observer's ordinary work, which follows the log with no end. For a reducer, this is the hot generation.
    Live,
    /// A generation that a replay builds.
    Cold,
    /// A generation that a swap has replaced.
    Retired,
    /// A retired generation that a rollback is catching up.
    Returning,
    /// A generation whose rows are being deleted.
    Dropped,
    /// A backfill that has yet to reach its end. Only the process that asked for it runs it.
    Backfilling,
    /// A backfill that has ended. It stays as the record of what was covered, and for its journal.
    Backfilled,
}

impl TrackRole {
    const ALL: [Self; 7] = [
        Self::Live,
        Self::Cold,
        Self::Retired,
        Self::Returning,
        Self::Dropped,
        Self::Backfilling,
        Self::Backfilled,
    ];

    /// What operators call a reducer's generation in this role.
    pub(crate) fn generation_state(self) -> Option<GenerationState> {
        match self {
            Self::Live => Some(GenerationState::Hot),
            Self::Cold => Some(GenerationState::Cold),
            Self::Retired | Self::Returning => Some(GenerationState::Retired),
            Self::Dropped | Self::Backfilling | Self::Backfilled => None,
        }
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Cold => "cold",
            Self::Retired => "retired",
            Self::Returning => "returning",
            Self::Dropped => "dropped",
            Self::Backfilling => "backfilling",
            Self::Backfilled => "backfilled",
        }
    }
}

impl FromColumn for TrackRole {
    fn read(row: &mut Row, index: usize) -> Result<Option<Self>> {
        let Some(word) = String::read(row, index)? else { return Ok(None) };
        let role = Self::ALL.into_iter().find(|role| role.as_str() == word);
        role.map(Some).ok_or_else(|| corrupt(format!("the role `{word}`")))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Track {
    pub(crate) id: i64,
    pub(crate) observer: String,
    pub(crate) generation: u32,
    pub(crate) version: u32,
    /// The rules and upcasts that the track is built under, if it is a generation.
    pub(crate) definition: Definition,
    /// The hash of the definition.
    pub(crate) fingerprint: i64,
    /// Whether this release knows every part of the definition. A later release may have stored more.
    pub(crate) is_definition_known: bool,
    pub(crate) role: TrackRole,
    /// The event types that any release wants beyond the track's cursor.
    pub(crate) events: Filter,
    pub(crate) starts_after: i64,
    pub(crate) ends_at: Option<i64>,
    pub(crate) started_at: DateTime<Utc>,
    /// Whether the track's queue has a message that will run with no help from an operator.
    pub(crate) has_work_queued: bool,
    pub(crate) retired_at: Option<DateTime<Utc>>,
    pub(crate) paused: bool,
    /// The most events a second that the track may run while it catches up.
    pub(crate) rate: Option<u32>,
    /// Whether the track is being held for a moment, either for another generation to reach the same position, or for
    /// its backfill to be cancelled.
    pub(crate) held: bool,
    pub(crate) by_stream: bool,
    /// Whether the track's index from keys to events has holes.
    pub(crate) reindexing: bool,
    pub(crate) swap_order: Option<SwapOrder>,
}

impl Track {
    pub(crate) fn is_projection(&self) -> bool {
        self.definition.projection.is_some()
    }
}

/// An order to make a generation hot when it has caught up.
#[derive(Debug, Clone)]
pub(crate) struct SwapOrder {
    pub(crate) by: String,
    pub(crate) consent: bool,
}

pub(crate) struct NewTrack<'a> {
    pub(crate) observer: &'a str,
    pub(crate) version: &'a Version,
    pub(crate) role: TrackRole,
    pub(crate) starts_after: i64,
    pub(crate) ends_at: Option<i64>,
    pub(crate) lanes: u32,
}

pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<Track>> {
    read_all(conn, "(SELECT definition FROM ensue._definitions d WHERE d.track = t.id)").await
}

/// Reads the tracks without their definitions, whose table a database may lack before it is migrated.
pub(crate) async fn all_unmigrated(conn: &mut Conn<'_>) -> Result<Vec<Track>> {
    read_all(conn, "CAST(NULL AS text)").await
}

async fn read_all(conn: &mut Conn<'_>, definition: &'static str) -> Result<Vec<Track>> {
    Sql::new(
        "SELECT {definition} AS definition, id, observer, generation, version, role, events, starts_after, ends_at, started_at,
            (SELECT TRUE FROM ensue._queue q
            WHERE q.state IN ('waiting', 'running', 'retrying', 'discarded') AND q.track = t.id LIMIT 1)
                AS has_work_queued,
            retired_at, paused, rate, held_until > {real_now} AS held, by_stream, reindexing,
            promoted_by, promotion_consent
        FROM ensue._tracks t WHERE observer IN (SELECT name FROM ensue._observers WHERE kind IN {kinds}) ORDER BY id",
    )
    .verbatim("kinds", &KINDS)
    .nested("definition", definition)
    .all(conn, |row| {
        let swap_order = row.maybe_named("promoted_by")?.zip(row.maybe_named("promotion_consent")?);
        let (definition, fingerprint, is_definition_known) = definitions::parse(row.maybe_named("definition")?);
        Ok(Track {
            fingerprint,
            definition,
            is_definition_known,
            id: row.named("id")?,
            observer: row.named("observer")?,
            generation: row.named("generation")?,
            version: row.named("version")?,
            role: row.named("role")?,
            events: row.named("events")?,
            starts_after: row.named("starts_after")?,
            ends_at: row.maybe_named("ends_at")?,
            started_at: row.named("started_at")?,
            has_work_queued: row.maybe_named("has_work_queued")?.unwrap_or(false),
            retired_at: row.maybe_named("retired_at")?,
            paused: row.named("paused")?,
            rate: row.maybe_named("rate")?,
            held: row.maybe_named("held")?.unwrap_or(false),
            by_stream: row.named("by_stream")?,
            reindexing: row.named("reindexing")?,
            swap_order: swap_order.map(|(by, consent)| SwapOrder { by, consent }),
        })
    })
    .await
}

pub(crate) async fn of(conn: &mut Conn<'_>, observer: &str) -> Result<Vec<Track>> {
    Ok(all(conn).await?.into_iter().filter(|track| track.observer == observer).collect())
}

/// Adds a track with its lanes. Returns its id and its generation.
pub(crate) async fn create(conn: &mut Conn<'_>, new: NewTrack<'_>) -> Result<(i64, u32)> {
    let generation: u32 = Sql::new(
        "UPDATE ensue._observers SET last_generation = last_generation + 1 WHERE name = {observer}
        RETURNING last_generation",
    )
    .bind("observer", new.observer)
    .value(conn)
    .await?;

    let events = serde_json::json!(new.version.events).to_string();
    let id = Sql::new(
        "INSERT INTO ensue._tracks (
            observer, generation, version, role, events, starts_after, ends_at, started_at, by_stream
        )
        VALUES ({observer}, {generation}, {version}, {role}, {events}, {starts_after}, {ends_at}, {now}, {by_stream})
        RETURNING id",
    )
    .bind("observer", new.observer)
    .bind("generation", generation)
    .bind("version", new.version.number)
    .bind("role", new.role.as_str())
    .bind("events", &events)
    .bind("starts_after", new.starts_after)
    .bind("ends_at", new.ends_at)
    .bind("by_stream", new.version.by_stream)
    .value(conn)
    .await?;

    lanes::create(conn, id, new.lanes, new.starts_after, lanes::Tally::default()).await?;
    Ok((id, generation))
}

pub(crate) async fn set_events(conn: &mut Conn<'_>, track: i64, events: &Filter) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._tracks SET events = {events} WHERE id = {track}");
    sql.bind("track", track)
        .bind("events", &serde_json::json!(events).to_string())
        .execute(conn)
        .await
        .map(drop)
}

/// Ends a backfill's track at `cursor`, and deletes its queue rows beyond that.
pub(crate) async fn cut_short(conn: &mut Conn<'_>, track: i64, cursor: i64) -> Result<()> {
    let end = "UPDATE ensue._tracks SET ends_at = {cursor}, role = 'backfilled', held_until = NULL WHERE id = {track}";
    for sql in [end, "DELETE FROM ensue._queue WHERE track = {track} AND position > {cursor}"] {
        Sql::new(sql).bind("track", track).bind("cursor", cursor).execute(conn).await?;
    }
    Ok(())
}

/// Changes a track's role, and clears the pause, rate, promotion and hold that were set for its old role.
pub(crate) async fn set_role(conn: &mut Conn<'_>, track: i64, role: TrackRole) -> Result<()> {
    Sql::new(
        "UPDATE ensue._tracks SET role = {role}, paused = FALSE, rate = NULL, promoted_by = NULL, held_until = NULL,
            retired_at = CASE WHEN {role} IN ('retired', 'returning') THEN coalesce(retired_at, {real_now}) END
        WHERE id = {track}",
    )
    .bind("track", track)
    .bind("role", role.as_str())
    .execute(conn)
    .await
    .map(drop)
}

/// Removes a track and all that the kernel keeps for it.
pub(crate) async fn delete(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    // The lanes are deleted first, so that no worker can add rows to the other tables meanwhile.
    lanes::delete(conn, track).await?;
    let messages = ["queue", "attempts", "edits", "discards", "decisions", "receipts", "claims", "runs"];
    delete_rows(conn, &messages, "track", &[track]).await?;
    delete_rows(
        conn,
        &["wants", "keyings", "backfills", "definitions", "selectors", "replaced_versions", "erased_counts"],
        "track",
        &[track],
    )
    .await?;
    Sql::new("DELETE FROM ensue._tracks WHERE id = {track}")
        .bind("track", track)
        .execute(conn)
        .await
        .map(drop)
}

/// Keeps any track from being added or brought back until the transaction ends. On PostgreSQL this takes the lock that
/// each operator's action takes, without raising the revision.
pub(crate) async fn block_additions(conn: &mut Conn<'_>) -> Result<()> {
    if conn.dialect() == Dialect::Postgres {
        Sql::new("SELECT FROM ensue._revision FOR UPDATE").execute(conn).await?;
    }
    Ok(())
}

/// Deletes the rows of these tables whose `column` holds one of these tracks.
pub(crate) async fn delete_rows(
    conn: &mut Conn<'_>,
    tables: &[&str],
    column: &str,
    tracks: &[i64],
) -> Result<()> {
    for table in tables {
        for &track in tracks {
            let sql = Sql::new("DELETE FROM ensue._{table} WHERE {column} = {track}");
            sql.verbatim("table", table)
                .verbatim("column", column)
                .bind("track", track)
                .execute(conn)
                .await?;
        }
    }
    Ok(())
}

/// Keeps a track from moving for a time. The hold ends by itself, so that an operator who dies meanwhile leaves nothing
/// stuck.
pub(crate) async fn hold(conn: &mut Conn<'_>, track: i64, time: Duration) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._tracks SET held_until = {real_now} + {time} WHERE id = {track}");
    sql.bind("track", track).bind("time", time).execute(conn).await.map(drop)
}
