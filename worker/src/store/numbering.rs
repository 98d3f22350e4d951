//! Gives positions to committed events, and tells where each sequence ends.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Conn, Dialect, Sql, history::NewestEvent};
use crate::{Error, Result};

/// After this long, numbering looks at every staged event again. So it finds even those whose positions were lost in
/// a second crash, before any worker had noticed the first.
const TRUSTED_FOR: Duration = Duration::from_secs(30);

/// What this process knows to have been numbered, in PostgreSQL's own words. The migration explains it.
#[derive(Default)]
pub(super) struct Horizon {
    known: Mutex<Option<(String, Instant)>>,
    pub(super) newest_event: NewestEvent,
    /// Set in a process that must write nothing. It leaves staged events as they are.
    is_read_only: AtomicBool,
}

/// What a worker polls for. One query, however many observers there are.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Pulse {
    pub(crate) heads: HashMap<String, i64>,
    pub(crate) revision: i64,
    /// Whether any committed event still waits for a position.
    pub(crate) staged: bool,
    /// Names the server's present run. `None` says that commits may have been lost, and that no lease holds.
    pub(crate) server: Option<String>,
    /// How often the worker has found that the database may have gone back in time. No lane outlasts a change.
    pub(crate) era: u64,
}

impl Pulse {
    /// Whether it lacks something that an earlier one had.
    pub(crate) fn is_behind(&self, earlier: &Self) -> bool {
        self.revision < earlier.revision
            || earlier.heads.iter().any(|(sequence, head)| self.heads.get(sequence).unwrap_or(&0) < head)
    }
}

impl Conn<'_> {
    /// From now on no reader in this process gives out positions.
    pub(crate) fn stop_numbering(&self) {
        self.horizon.is_read_only.store(true, Ordering::Relaxed);
    }

    /// Whether committed events may still lack a position after [`number_all`].
    pub(crate) fn leaves_staged(&self) -> bool {
        self.dialect() == Dialect::Postgres && self.horizon.is_read_only.load(Ordering::Relaxed)
    }
}

impl Horizon {
    pub(super) fn get(&self) -> Option<String> {
        let mut known = self.known.lock();
        known.take_if(|(_, since)| since.elapsed() > TRUSTED_FOR);
        known.as_ref().map(|(horizon, _)| horizon.clone())
    }

    fn set(&self, horizon: String) {
        self.known.lock().get_or_insert_with(|| (String::new(), Instant::now())).0 = horizon;
    }
}

/// The last position in each sequence that has one.
pub(crate) async fn heads(conn: &mut Conn<'_>) -> Result<HashMap<String, i64>> {
    let heads = Sql::new("SELECT name, head FROM ensue._heads").all(conn, |row| Ok((row.get()?, row.get()?)));
    Ok(heads.await?.into_iter().collect())
}

/// The last position in a sequence, once all that was committed before the call has been numbered.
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

/// Takes one step of numbering first, which passes over a sequence that someone else is numbering.
///
/// `seen` is for the caller to keep with its connection. If no transaction has ended since the call before, there
/// can be no news, and PostgreSQL says so without reading a table.
pub(crate) async fn pulse(conn: &mut Conn<'_>, seen: &mut Option<String>) -> Result<Option<Pulse>> {
    let (known, mut latest) = (conn.horizon.get(), None);
    let (before, mut newest_event) = (seen.clone(), None);
    Sql::new(
        "{pg: SELECT *, (SELECT ensue._whereabouts()), NULL::bigint, NULL::bigint FROM ensue._pulse({horizon})
            WHERE pg_current_snapshot()::text IS DISTINCT FROM split_part({seen}, ' ', 2)}
        {sqlite: SELECT '', r.revision, h.name, h.head, CASE WHEN {has_newest_event} THEN '' END, e.serial, e.recorded_at
            FROM ensue._revision r LEFT JOIN ensue._heads h ON TRUE
            LEFT JOIN ensue._events e ON e.serial = (SELECT max(serial) FROM ensue._events)}",
    )
    .newest_event(conn)
    .bind("horizon", known.as_deref())
    .bind("seen", before.as_deref())
    .visit(conn, |row| {
        let pulse: &mut Pulse = latest.get_or_insert_default();
        (*seen, pulse.revision) = (row.maybe()?, row.get()?);
        pulse.heads.extend(row.maybe()?.zip(row.maybe()?));
        pulse.staged = seen.is_none();
        pulse.server = row.maybe::<String>()?.filter(|server| !server.ends_with(':'));
        newest_event = row.maybe()?.zip(row.maybe()?).filter(|_| pulse.server.is_some());
        Ok(ControlFlow::Continue(()))
    })
    .await?;
    if let (Some(_), Some(horizon)) = (&latest, seen) {
        conn.horizon.set(horizon.clone());
    }
    // Two workers of one process may record theirs out of order.
    let mut remembered = conn.horizon.newest_event.0.lock();
    *remembered = newest_event.max(*remembered);
    Ok(latest)
}

/// The last position in a sequence, which gets no more until the transaction ends.
pub(crate) async fn lock_head(conn: &mut Conn<'_>, sequence: &str) -> Result<i64> {
    let lock = Sql::new("SELECT 1 FROM ensue._sequences WHERE name = {sequence} {pg: FOR UPDATE}");
    lock.bind("sequence", sequence).execute(conn).await?;
    Ok(heads(conn).await?.remove(sequence).unwrap_or(0))
}

/// Takes the sequence's lock and claims the next `count` positions. Returns the one before them, or `None`
/// if staged events, which must come first, are too many to number now.
pub(crate) async fn claim_positions(conn: &mut Conn<'_>, sequence: &str, count: i64) -> Result<Option<i64>> {
    let known = conn.horizon.get();
    // From here on a wait for a row, such as an uncommitted duplicate, would stall all numbering.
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
