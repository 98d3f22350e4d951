//! The rows of lanes, and the SQL that takes, releases and revokes the leases on them.

use std::{iter::Sum, ops::AddAssign};

use super::activity;
use crate::{
    Error, Result,
    db::{Conn, Dialect, Lease, Row, Rows, Sql},
};

#[derive(Debug, Clone)]
pub(crate) struct Lane {
    pub(crate) lease: Lease,
    pub(crate) track: i64,
    pub(crate) share: Share,
    pub(crate) cursor: i64,
    /// Whether the cursor has ever reached the end of the log, as the lane found it.
    pub(crate) caught_up: bool,
    pub(crate) worker: Option<String>,
    /// A count that goes up with each checkpoint, and when the lease is revoked. A checkpoint is written only if the
    /// count is the one that its worker expects.
    pub(crate) checkpoints: i64,
    /// How many workers in a row have died while they held the lane.
    pub(crate) crashes: u32,
    /// The position of the event that was running alone at both of the last two crashes, if it was the same one.
    pub(crate) culprit: Option<i64>,
    pub(crate) tally: Tally,
    /// How fast the cursor is moving, in positions a second.
    pub(crate) pace: u64,
    pub(crate) trouble: Option<String>,
}

/// A lane's share of its track's keys: those whose hash leaves the remainder `number` when divided by `out_of`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Share {
    pub(crate) number: i64,
    pub(crate) out_of: i64,
}

impl Share {
    pub(crate) fn has(self, hash: i64) -> bool {
        hash % self.out_of == self.number
    }
}

/// Counts of what a lane has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub(crate) done: i64,
    pub(crate) inline: i64,
    pub(crate) skipped: i64,
    /// This count is stored for the whole track, and so is 0 in a lane that has been read from its row.
    pub(crate) erased: i64,
    pub(crate) models: i64,
    pub(crate) failures: i64,
    pub(crate) runs: i64,
    pub(crate) run_micros: i64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.done += other.done;
        self.inline += other.inline;
        self.skipped += other.skipped;
        self.erased += other.erased;
        self.models += other.models;
        self.failures += other.failures;
        self.runs += other.runs;
        self.run_micros += other.run_micros;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

const COLUMNS: &str = "id, lease, track, number, out_of, cursor, caught_up, worker, checkpoints, crashes, \
    CASE WHEN suspect = accused THEN suspect END AS culprit, \
    done, inline, skipped, models, failures, runs, run_micros, pace, trouble";

/// The SQL for a lane's next lease number. The number follows the clock, so that a database which has gone back in time
/// never gives out a lost number again.
const NEXT_LEASE: &str = "{pg:greatest}{sqlite:max}(lease + 1, {real_now})";

pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<Lane>> {
    let sql = Sql::new("SELECT {columns} FROM ensue._lanes ORDER BY track, number");
    sql.verbatim("columns", COLUMNS).all(conn, read).await
}

/// Returns a track's lanes, and locks them until the transaction ends.
pub(crate) async fn lock(conn: &mut Conn<'_>, track: i64) -> Result<Vec<Lane>> {
    let sql =
        Sql::new("SELECT {columns} FROM ensue._lanes WHERE track = {track} ORDER BY number {pg: FOR UPDATE}");
    sql.verbatim("columns", COLUMNS).bind("track", track).all(conn, read).await
}

/// Adds a track's lanes. The first lane starts with the `carried` tally, which is that of any lanes that these replace.
pub(crate) async fn create(
    conn: &mut Conn<'_>,
    track: i64,
    count: u32,
    cursor: i64,
    carried: Tally,
) -> Result<()> {
    Sql::new(
        "INSERT INTO ensue._lanes (track, number, out_of, cursor, done, inline, failures, runs, run_micros)
        SELECT {track}, number, {count}, {cursor},
            share * {done}, share * {inline}, share * {failures}, share * {runs}, share * {run_micros}
        FROM (SELECT n, number, CASE number WHEN 0 THEN 1 ELSE 0 END AS share FROM {numbers} g) l ORDER BY n",
    )
    .bind("track", track)
    .bind("count", count)
    .bind("cursor", cursor)
    .tally(carried)
    .rows("numbers", Rows::default().ints("number", 0..i64::from(count)))
    .execute(conn)
    .await
    .map(drop)
}

/// Ends the transactions that are open under the leases of a track's lanes.
pub(crate) async fn evict(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    if conn.dialect() == Dialect::Postgres {
        let evict = Sql::new("SELECT ensue._evict(id) FROM ensue._lanes WHERE track = {track}");
        evict.bind("track", track).execute(conn).await?;
    }
    Ok(())
}

pub(crate) async fn delete(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    evict(conn, track).await?;
    Sql::new("DELETE FROM ensue._lanes WHERE track = {track}")
        .bind("track", track)
        .execute(conn)
        .await
        .map(drop)
}

/// Takes a lane, unless it has changed hands since it was seen, or another live worker has it.
pub(crate) async fn take(conn: &mut Conn<'_>, seen: Lease, worker: &str) -> Result<Option<Lane>> {
    let free = Sql::new(
        "SELECT {columns} {pg:, ensue._evict(id)} FROM ensue._lanes l
        WHERE id = {lane} AND lease = {lease} AND NOT EXISTS (
            SELECT 1 FROM ensue._workers w WHERE w.id = l.worker AND w.id <> {worker} AND w.expires_at > {real_now}
        )",
    );
    let free = free.verbatim("columns", COLUMNS).lease(seen).bind("worker", worker).first(conn, read).await?;
    let Some(before) = free else { return Ok(None) };

    // A lane that still names a worker was not handed over, so that worker died with it.
    let taken = Sql::new(
        "UPDATE ensue._lanes SET worker = {worker}, lease = {next_lease},
            crashes = crashes + CASE WHEN worker IS NULL THEN 0 ELSE 1 END,
            accused = coalesce(suspect, accused), suspect = NULL, trouble = NULL
        WHERE id = {lane} AND lease = {lease} RETURNING {columns}",
    );
    let taken = taken.verbatim("columns", COLUMNS).nested("next_lease", NEXT_LEASE).lease(seen);
    let taken = taken.bind("worker", worker).first(conn, read).await?;
    let Some(lane) = taken else { return Ok(None) };
    super::queue::requeue_running(conn, lane.track, lane.share).await?;
    Ok(Some(Lane { culprit: before.culprit, ..lane }))
}

pub(crate) async fn release(conn: &mut Conn<'_>, lane: &Lane) -> Result<()> {
    super::queue::requeue_running(conn, lane.track, lane.share).await?;
    let sql = Sql::new("UPDATE ensue._lanes SET {released} WHERE id = {lane}");
    sql.released().lease(lane.lease).execute(conn).await.map(drop)
}

/// Takes every lane from its worker, as [`revoke`] does. The next worker to take a lane makes its running messages due.
pub(crate) async fn revoke_all(conn: &mut Conn<'_>) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._lanes SET {released}, checkpoints = checkpoints + 1");
    sql.released().execute(conn).await.map(drop)
}

/// Returns the one lane of a generation, a poller or a sink, and locks it until the transaction ends.
pub(crate) async fn lock_single(conn: &mut Conn<'_>, track: i64) -> Result<Lane> {
    let lane = lock(conn, track).await?.pop();
    lane.ok_or_else(|| Error::Refused("that generation has just been dropped".to_owned()))
}

/// Takes a lane from its worker, which starts again from the last checkpoint. A worker whose transaction is already
/// past the lease fence finds the count of checkpoints changed, and writes nothing.
pub(crate) async fn revoke(conn: &mut Conn<'_>, lane: &Lane) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._lanes SET checkpoints = checkpoints + 1 WHERE id = {lane}");
    sql.lease(lane.lease).execute(conn).await?;
    release(conn, lane).await
}

/// Ends the open transactions of a track's lanes, and takes the lanes from their workers.
pub(crate) async fn revoke_track(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    super::registry::observers::raise_revision(conn).await?;
    evict(conn, track).await?;
    for lane in lock(conn, track).await? {
        revoke(conn, &lane).await?;
    }
    Ok(())
}

pub(crate) async fn set_trouble(conn: &mut Conn<'_>, lease: Lease, trouble: Option<&str>) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._lanes SET trouble = {trouble} WHERE id = {lane}");
    sql.lease(lease).bind("trouble", trouble).execute(conn).await.map(drop)
}

/// Adds to what a track has done outside its lanes' own work.
pub(crate) async fn count_done(conn: &mut Conn<'_>, track: i64, count: u64) -> Result<()> {
    let tally = Tally { done: count as i64, ..Tally::default() };
    let sql = Sql::new(
        "UPDATE ensue._lanes SET done = done + {done} WHERE track = {track} AND number = 0 RETURNING id",
    );
    match sql.bind("track", track).tally(tally).first(conn, Row::get).await? {
        Some(lane) => activity::add(conn, lane, tally).await,
        None => Ok(()),
    }
}

/// Records which event is about to run alone, or that none is running.
pub(crate) async fn set_running_alone(
    conn: &mut Conn<'_>,
    lease: Lease,
    position: Option<i64>,
) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._lanes SET suspect = {position} WHERE id = {lane}");
    sql.lease(lease).bind("position", position).execute(conn).await.map(drop)
}

impl Sql<'_> {
    pub(super) fn tally(self, tally: Tally) -> Self {
        self.bind("done", tally.done)
            .bind("inline", tally.inline)
            .bind("skipped", tally.skipped)
            .bind("models", tally.models)
            .bind("failures", tally.failures)
            .bind("runs", tally.runs)
            .bind("run_micros", tally.run_micros)
    }

    fn released(self) -> Self {
        self.nested(
            "released",
            "worker = NULL, suspect = NULL, trouble = NULL, pace = 0, lease = {next_lease}",
        )
        .nested("next_lease", NEXT_LEASE)
    }
}

fn read(row: &mut Row) -> Result<Lane> {
    Ok(Lane {
        lease: Lease { lane: row.named("id")?, number: row.named("lease")? },
        track: row.named("track")?,
        share: Share { number: row.named("number")?, out_of: row.named("out_of")? },
        cursor: row.named("cursor")?,
        caught_up: row.named("caught_up")?,
        worker: row.maybe_named("worker")?,
        checkpoints: row.named("checkpoints")?,
        crashes: row.named("crashes")?,
        culprit: row.maybe_named("culprit")?,
        tally: Tally {
            done: row.named("done")?,
            inline: row.named("inline")?,
            skipped: row.named("skipped")?,
            erased: 0,
            models: row.named("models")?,
            failures: row.named("failures")?,
            runs: row.named("runs")?,
            run_micros: row.named("run_micros")?,
        },
        pace: row.named("pace")?,
        trouble: row.maybe_named("trouble")?,
    })
}
