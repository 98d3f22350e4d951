//! Gives positions to committed events, and tells where each sequence ends.

use std::{collections::HashMap, ops::ControlFlow};

use crate::{
    Error, Result,
    db::{Conn, Dialect, Sql},
};

/// The result of a worker's poll of the log. A poll is one query, however many observers there are.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct LogHeads {
    /// The last position in each sequence.
    pub(crate) by_sequence: HashMap<String, i64>,
    /// A number that goes up with each operator's action.
    pub(crate) revision: i64,
    /// Whether any committed event still waits for a position.
    pub(crate) staged: bool,
    /// The name of the server's present run. `None` means that commits may have been lost, and that no lease holds.
    pub(crate) server: Option<String>,
    /// How many times the worker has found that the database may have gone back in time. Every lane stops when this
    /// changes.
    pub(crate) rewind_count: u64,
}

impl LogHeads {
    /// Returns the last position in a sequence, or 0 if it has no events.
    pub(crate) fn of(&self, sequence: &str) -> i64 {
        self.by_sequence.get(sequence).copied().unwrap_or(0)
    }

    /// Returns whether the revision or any head is lower than in an earlier poll.
    pub(crate) fn is_behind(&self, earlier: &Self) -> bool {
        self.revision < earlier.revision
            || earlier.by_sequence.iter().any(|(sequence, head)| self.of(sequence) < *head)
    }
}

/// Returns the last position in each sequence that has one.
pub(crate) async fn heads(conn: &mut Conn<'_>) -> Result<HashMap<String, i64>> {
    let heads = Sql::new("SELECT name, head FROM ensue._heads").all(conn, |row| Ok((row.get()?, row.get()?)));
    Ok(heads.await?.into_iter().collect())
}

/// Returns the last position in a sequence, once all that was committed before the call has been numbered.
pub(crate) async fn settled_head(conn: &mut Conn<'_>, sequence: &str) -> Result<i64> {
    number_all(conn).await?;
    Ok(heads(conn).await?.remove(sequence).unwrap_or(0))
}

/// Gives a position to every event that was committed before the call. It is not for use inside a transaction,
/// which would keep the sequences' locks, and might yet roll back.
pub(crate) async fn number_all(conn: &mut Conn<'_>) -> Result<()> {
    while conn.dialect() == Dialect::Postgres && !conn.leaves_staged() {
        let known = conn.horizon.get();
        let step = Sql::new("SELECT ensue._number_all({horizon}, TRUE)").bind("horizon", known.as_deref());
        match step.one(conn, |row| row.maybe()).await {
            Ok(Some(horizon)) => {
                conn.horizon.set(horizon);
                break;
            }
            Ok(None) => {}
            // Where the server's default is REPEATABLE READ, a step that waited for another has an old snapshot.
            Err(error) if matches!(error, Error::Conflict(_)) || error.is_unique_violation() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Polls the log for its heads and the revision. On PostgreSQL it first takes one step of numbering, which skips any
/// sequence that someone else is numbering.
///
/// `seen` is the horizon of the previous poll, which the caller keeps with its connection. If no transaction has ended
/// since that poll, nothing can have changed. PostgreSQL then reads no table, and the result is `None`. On SQLite
/// it is the count of [hints](hint).
pub(crate) async fn poll(conn: &mut Conn<'_>, seen: &mut Option<String>) -> Result<Option<LogHeads>> {
    let (known, mut latest) = (conn.horizon.get(), None);
    let (before, mut newest_event) = (seen.clone(), None);
    Sql::new(
        "{pg: SELECT *, (SELECT ensue._whereabouts()) AS server, NULL::bigint AS serial, NULL::bigint AS recorded_at
            FROM ensue._pulse({horizon})
            WHERE pg_current_snapshot()::text IS DISTINCT FROM split_part({seen}, ' ', 2)}
        {sqlite: SELECT (SELECT CAST(count AS text) FROM ensue._hints) AS horizon,
             r.revision, h.name, h.head, CASE WHEN {has_newest_event} THEN '' END AS server,
                e.serial, e.recorded_at
            FROM ensue._revision r LEFT JOIN ensue._heads h ON TRUE
            LEFT JOIN ensue._events e ON e.serial = (SELECT max(serial) FROM ensue._events)}",
    )
    .newest_event(conn)
    .bind("horizon", known.as_deref())
    .bind("seen", before.as_deref())
    .visit(conn, |row| {
        let heads: &mut LogHeads = latest.get_or_insert_default();
        (*seen, heads.revision) = (row.maybe_named("horizon")?, row.named("revision")?);
        heads.by_sequence.extend(row.maybe_named("name")?.zip(row.maybe_named("head")?));
        heads.staged = seen.is_none();
        // The name ends at its colon on a standby, and on a server that no worker has accepted yet.
        heads.server = row.maybe_named::<String>("server")?.filter(|server| !server.ends_with(':'));
        let newest = row.maybe_named("serial")?.zip(row.maybe_named("recorded_at")?);
        newest_event = newest.filter(|_| heads.server.is_some());
        Ok(ControlFlow::Continue(()))
    })
    .await?;
    if let (Some(_), Some(horizon)) = (&latest, seen) {
        conn.horizon.set(horizon.clone());
    }
    conn.horizon.note_newest_event(newest_event);
    Ok(latest)
}

/// Makes the workers' polls notice this transaction, although it may add no event. On PostgreSQL they notice every one.
pub(crate) async fn hint(conn: &mut Conn<'_>) -> Result<()> {
    if conn.dialect() == Dialect::Sqlite {
        Sql::new("UPDATE ensue._hints SET count = count + 1").execute(conn).await?;
    }
    Ok(())
}

/// Locks a sequence and returns its last position. The sequence gets no more positions until the transaction ends.
pub(crate) async fn lock_head(conn: &mut Conn<'_>, sequence: &str) -> Result<i64> {
    let lock = Sql::new("SELECT 1 FROM ensue._sequences WHERE name = {sequence} {pg: FOR UPDATE}");
    lock.bind("sequence", sequence).execute(conn).await?;
    Ok(heads(conn).await?.remove(sequence).unwrap_or(0))
}

/// Takes the sequence's lock and claims the next `count` positions. Returns the position before them. Staged events
/// must be numbered first, so it returns `None` if there are too many of those to number now.
pub(crate) async fn claim_positions(conn: &mut Conn<'_>, sequence: &str, count: i64) -> Result<Option<i64>> {
    let known = conn.horizon.get();
    // The query sets a short lock time-out. Once the sequence is locked, a wait for a row, such as an uncommitted
    // duplicate, would stall all numbering.
    Sql::new(
        "{pg: SELECT CASE WHEN NOT more THEN new_head END, set_config('lock_timeout', '50ms', TRUE)
            FROM ensue._number({sequence}, ensue._snapshot_of({horizon}), TRUE)}
        {sqlite: INSERT INTO ensue._sequences AS s (name, head) VALUES ({sequence}, {count})
            ON CONFLICT (name) DO UPDATE SET head = s.head + excluded.head RETURNING head - {count}}",
    )
    .bind("sequence", sequence)
    .bind("horizon", known.as_deref())
    .bind("count", count)
    .one(conn, |row| row.maybe())
    .await
}
