//! Writes a lane's progress, as one checkpoint in one transaction.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use ensue_model::{FailureClass, Mode};
use futures_util::future::BoxFuture;

use super::{RowState, claims, receipts};
use crate::{
    Error, RecordedEvent, Result,
    db::{Conn, Rows, Sql, sql::micros},
    json,
    key::Key,
    runtime::{
        activity, definitions,
        lanes::{Lane, Tally},
    },
};

#[derive(Debug, Default)]
pub(crate) struct Checkpoint {
    pub(crate) cursor: i64,
    pub(crate) caught_up: bool,
    /// Whether the lane has run for long enough to show that none of its events is killing its workers.
    pub(crate) clears_crashes: bool,
    pub(crate) tally: Tally,
    pub(crate) pace: u32,
    /// The queue rows to add or change, by position.
    pub(crate) rows: BTreeMap<i64, QueueRow>,
    /// The positions of the queue rows to delete, because their messages are finished.
    pub(crate) finished_rows: Vec<i64>,
    /// The positions of the events that need a record of whether they were left out, each with the answer.
    pub(crate) decisions: Vec<(i64, bool)>,
    /// The keys whose first message, if it is held, may now run.
    pub(crate) freed_keys: Vec<Key>,
    /// The positions that the lane claims from now on, if that has changed.
    pub(crate) claims: Option<BTreeSet<i64>>,
    pub(crate) attempts: Vec<FailedAttempt>,
    pub(crate) new_receipts: Vec<i64>,
    /// The serials of the receipts to delete, because they are no longer needed.
    pub(crate) spent_receipts: Vec<i64>,
    pub(crate) writes: Option<Box<dyn BatchWrites>>,
}

impl Checkpoint {
    /// Whether writing this checkpoint would change anything for a lane whose row is `lane`.
    pub(crate) fn changes(&self, lane: &Lane) -> bool {
        let Self {
            cursor,
            caught_up,
            clears_crashes,
            tally,
            pace: _,
            rows,
            finished_rows,
            decisions,
            freed_keys,
            claims,
            attempts,
            new_receipts,
            spent_receipts,
            writes,
        } = self;
        (*cursor, *caught_up, *tally) != (lane.cursor, lane.caught_up, Tally::default())
            || *clears_crashes
            || claims.is_some()
            || writes.is_some()
            || !(rows.is_empty() && finished_rows.is_empty() && freed_keys.is_empty() && attempts.is_empty())
            || !(new_receipts.is_empty() && spent_receipts.is_empty() && decisions.is_empty())
    }
}

/// What a run has built in memory, to be written in the transaction that moves the cursor past its events.
pub(crate) trait BatchWrites: std::fmt::Debug + Send + Sync {
    /// Returns by how much these writes raise the track's count of models.
    fn growth(&self) -> i64;

    fn write<'a>(&'a self, conn: &'a mut Conn<'_>) -> BoxFuture<'a, Result<()>>;
}

#[derive(Debug, PartialEq)]
pub(crate) struct QueueRow {
    pub(crate) key: Option<Key>,
    pub(crate) hash: i64,
    pub(crate) attempts: u32,
    pub(crate) state: RowState,
}

#[derive(Debug, PartialEq)]
pub(crate) struct FailedAttempt {
    pub(crate) position: i64,
    pub(crate) took: Duration,
    /// When the run ended, if there was one. The checkpoint that records it comes a little later.
    pub(crate) ended: Option<Instant>,
    pub(crate) event_type: String,
    pub(crate) class: FailureClass,
    pub(crate) message: String,
    pub(crate) cause: String,
    pub(crate) status: Option<u16>,
    pub(crate) answer: Option<String>,
    pub(crate) backtrace: Option<Box<str>>,
}

impl FailedAttempt {
    /// Makes the attempt that is recorded for an event which this release has no code for.
    pub(crate) fn undeployed(event: &RecordedEvent) -> Self {
        let event_type = event.meta.event_type().to_owned();
        let cause = format!("it waits for a release that handles `{event_type}`");
        Self::without_a_run(event.position(), event_type, FailureClass::Undeployed, cause)
    }

    fn without_a_run(position: i64, event_type: String, class: FailureClass, cause: String) -> Self {
        let took = Duration::ZERO;
        Self {
            position,
            took,
            ended: None,
            event_type,
            class,
            message: cause.clone(),
            cause,
            status: None,
            answer: None,
            backtrace: None,
        }
    }
}

/// Returns a hash that is the same for all failures of one type, class and cause. It is never 0, which the table of
/// counts uses for its totals by state.
pub(crate) fn cluster(event_type: &str, class: FailureClass, cause: &str) -> i64 {
    json::hash_parts([&*json::quote(event_type), class.as_str(), cause].into_iter()) | 1
}

/// Writes the checkpoint that follows `lane`. `is_in_doubt` says that an earlier try may have been committed.
pub(crate) async fn write(
    conn: &mut Conn<'_>,
    lane: &Lane,
    checkpoint: &Checkpoint,
    is_in_doubt: bool,
) -> Result<()> {
    if !advance_lane(conn, lane, checkpoint).await? {
        // The lane's count of checkpoints is not the expected one. That is fine if an earlier try wrote this very
        // checkpoint. Otherwise the lane was revoked, or the database has lost checkpoints.
        let is_written = is_in_doubt && is_already_written(conn, lane, checkpoint).await?;
        return if is_written { Ok(()) } else { Err(Error::LeaseLost) };
    }
    activity::add(conn, lane.lease.lane, checkpoint.tally).await?;
    let track = lane.track;
    if checkpoint.tally.erased > 0 {
        crate::runtime::erased::count(conn, track, checkpoint.tally.erased).await?;
    }
    if !checkpoint.finished_rows.is_empty() {
        let positions = Rows::default().ints("wanted", checkpoint.finished_rows.iter().copied());
        let delete = Sql::delete_each("queue", "track = {track}", "position").bind("track", track);
        delete.rows("given", positions).execute(conn).await?;
    }
    if !checkpoint.decisions.is_empty() {
        definitions::note_decisions(conn, track, &checkpoint.decisions).await?;
    }
    if !checkpoint.rows.is_empty() {
        put_rows(conn, track, checkpoint).await?;
    }
    if !checkpoint.freed_keys.is_empty() {
        free_keys(conn, track, &checkpoint.freed_keys).await?;
    }
    if let Some(positions) = &checkpoint.claims {
        claims::set(conn, lane, positions).await?;
    }
    if !checkpoint.attempts.is_empty() {
        add_attempts(conn, track, &checkpoint.attempts).await?;
    }
    if !checkpoint.new_receipts.is_empty() {
        receipts::add(conn, track, &checkpoint.new_receipts, Mode::Async).await?;
    }
    if !checkpoint.spent_receipts.is_empty() {
        receipts::remove(conn, track, &checkpoint.spent_receipts).await?;
    }
    if let Some(writes) = &checkpoint.writes {
        writes.write(conn).await?;
    }
    Ok(())
}

/// Sends to the journal the messages of a track that would run with no help from an operator. No worker may hold its
/// lanes.
pub(crate) async fn fail_unfinished(
    conn: &mut Conn<'_>,
    sequence: &str,
    track: i64,
    cause: &str,
) -> Result<()> {
    let found = Sql::new(
        "SELECT q.position, q.key, q.hash, q.attempts, {text: e.type} AS type
        FROM ensue._queue q CROSS JOIN ensue._events e
        WHERE q.state IN ('waiting', 'running', 'retrying') AND q.track = {track}
            AND e.sequence = {sequence} AND e.position = q.position
            AND (SELECT TRUE FROM ensue._receipts r WHERE r.track = {track} AND r.serial = e.serial) IS NULL",
    )
    .bind("track", track)
    .bind("sequence", sequence)
    .all(conn, |row| {
        let (position, event_type) = (row.named("position")?, row.named("type")?);
        let attempt =
            FailedAttempt::without_a_run(position, event_type, FailureClass::Error, cause.to_owned());
        let (key, hash, attempts) = (row.maybe_named("key")?, row.named("hash")?, row.named("attempts")?);
        Ok(((position, QueueRow { key, hash, attempts, state: RowState::Failed }), attempt))
    });
    let (rows, attempts) = found.await?.into_iter().unzip();
    let checkpoint = Checkpoint { rows, attempts, ..Checkpoint::default() };
    put_rows(conn, track, &checkpoint).await?;
    add_attempts(conn, track, &checkpoint.attempts).await
}

/// Updates the lane's row. Returns false, and changes nothing, if its count of checkpoints is not the expected one.
async fn advance_lane(conn: &mut Conn<'_>, lane: &Lane, checkpoint: &Checkpoint) -> Result<bool> {
    let changed = Sql::new(
        "UPDATE ensue._lanes SET cursor = {cursor}, caught_up = {caught_up}, checkpoints = checkpoints + 1,
            done = done + {done}, inline = inline + {inline}, skipped = skipped + {skipped},
            models = models + {models}, failures = failures + {failures}, runs = runs + {runs},
            run_micros = run_micros + {run_micros}, pace = {pace},
            crashes = CASE WHEN {clears_crashes} THEN 0 ELSE crashes END,
            accused = CASE WHEN {clears_crashes} THEN NULL ELSE accused END
        WHERE id = {lane} AND checkpoints = {checkpoints}",
    )
    .bind("lane", lane.lease.lane)
    .bind("checkpoints", lane.checkpoints)
    .bind("cursor", checkpoint.cursor)
    .bind("caught_up", checkpoint.caught_up)
    .bind("clears_crashes", checkpoint.clears_crashes)
    .bind("pace", checkpoint.pace)
    .tally(checkpoint.tally)
    .execute(conn)
    .await?;
    Ok(changed == 1)
}

/// Whether the lane's row is as this checkpoint would leave it.
async fn is_already_written(conn: &mut Conn<'_>, lane: &Lane, checkpoint: &Checkpoint) -> Result<bool> {
    Sql::new(
        "SELECT EXISTS (
            SELECT 1 FROM ensue._lanes
            WHERE id = {lane} AND lease = {lease} AND checkpoints = {checkpoints} + 1 AND cursor = {cursor}
        )",
    )
    .bind("lane", lane.lease.lane)
    .bind("lease", lane.lease.number)
    .bind("checkpoints", lane.checkpoints)
    .bind("cursor", checkpoint.cursor)
    .value(conn)
    .await
}

async fn put_rows(
    conn: &mut Conn<'_>,
    track: i64,
    Checkpoint { rows, attempts, .. }: &Checkpoint,
) -> Result<()> {
    let last_attempts: HashMap<_, _> = attempts.iter().map(|attempt| (attempt.position, attempt)).collect();
    let failures = || rows.keys().map(|position| last_attempts.get(position));
    let states = || {
        rows.values().map(|row| match row.state {
            RowState::Waiting => ("waiting", Some(0)),
            RowState::Running => ("running", None),
            RowState::Retrying(wait) => ("retrying", Some(micros(wait))),
            RowState::Held => ("held", None),
            RowState::Failed => ("failed", None),
        })
    };
    let rows = Rows::default()
        .ints("position", rows.keys().copied())
        .ints("hash", rows.values().map(|row| row.hash))
        .ints("attempts", rows.values().map(|row| i64::from(row.attempts)))
        .ints("wait", states().map(|(_, wait)| wait))
        .texts("state", states().map(|(state, _)| state))
        .ints(
            "cluster",
            failures().map(|attempt| attempt.map(|one| cluster(&one.event_type, one.class, &one.cause))),
        )
        .texts("type", failures().map(|attempt| Some(attempt?.event_type.as_str())))
        .texts("class", failures().map(|attempt| Some(attempt?.class.as_str())))
        .texts("cause", failures().map(|attempt| Some(attempt?.cause.as_str())))
        .texts("name", rows.values().map(|row| row.key.as_deref()));
    Sql::new(
        "INSERT INTO ensue._queue AS q (
            track, position, hash, attempts, due_at, state, key, type, class, cause, cluster, failed_at
        )
        SELECT {track}, position, hash, attempts, {now} + wait, state, name, type, class, cause, cluster,
            CASE WHEN class IS NOT NULL THEN {now} END
        FROM {rows} g WHERE TRUE ORDER BY n
        ON CONFLICT (track, position) DO UPDATE
        SET attempts = excluded.attempts, due_at = excluded.due_at, state = excluded.state, key = excluded.key,
            type = coalesce(excluded.type, q.type), cluster = coalesce(excluded.cluster, q.cluster),
            class = coalesce(excluded.class, q.class), cause = coalesce(excluded.cause, q.cause),
            failed_at = coalesce(excluded.failed_at, q.failed_at)",
    )
    .bind("track", track)
    .rows("rows", rows)
    .execute(conn)
    .await
    .map(drop)
}

/// Makes due the first message of each key, if that is held.
pub(crate) async fn free_keys(conn: &mut Conn<'_>, track: i64, keys: &[Key]) -> Result<()> {
    // The state is tested as an expression so that no plan starts from all the held rows.
    Sql::new(
        "UPDATE ensue._queue SET state = 'waiting', due_at = {now} WHERE state || '' = 'held' AND id IN (
            SELECT (SELECT id FROM ensue._queue q WHERE q.track = {track} AND q.key = k.name ORDER BY position LIMIT 1)
            FROM {keys} k
        )",
    )
    .bind("track", track)
    .rows("keys", Rows::default().texts("name", keys.iter().map(|key| &**key)))
    .execute(conn)
    .await
    .map(drop)
}

async fn add_attempts(conn: &mut Conn<'_>, track: i64, attempts: &[FailedAttempt]) -> Result<()> {
    let rows = Rows::default()
        .ints("position", attempts.iter().map(|attempt| attempt.position))
        .ints("micros", attempts.iter().map(|attempt| micros(attempt.took)))
        .ints("age", attempts.iter().map(|attempt| attempt.ended.map_or(0, |ended| micros(ended.elapsed()))))
        .ints("status", attempts.iter().map(|attempt| attempt.status.map(i64::from)))
        .texts("class", attempts.iter().map(|attempt| attempt.class.as_str()))
        .texts("message", attempts.iter().map(|attempt| attempt.message.as_str()))
        .texts("answer", attempts.iter().map(|attempt| attempt.answer.as_deref()))
        .texts("backtrace", attempts.iter().map(|attempt| attempt.backtrace.as_deref()));
    Sql::new(
        "INSERT INTO ensue._attempts (track, position, at, micros, status, class, message, answer, backtrace)
        SELECT {track}, position, {now} - g.age, micros, status, class, message, answer, backtrace
        FROM {attempts} g ORDER BY n",
    )
    .bind("track", track)
    .rows("attempts", rows)
    .execute(conn)
    .await
    .map(drop)
}
