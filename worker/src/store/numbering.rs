//! Gives positions to committed events, and tells where each sequence ends.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{Conn, Dialect, Sql};
use crate::{Error, Result};

/// After this long, numbering looks at every staged event again. So it finds even those whose positions a server
/// lost in a crash, because its commits were not durable.
const TRUSTED_FOR: Duration = Duration::from_secs(30);

/// What this process knows to have been numbered, in PostgreSQL's own words. The migration explains it.
#[derive(Default)]
pub(super) struct Horizon(Mutex<Option<(String, Instant)>>);

/// What a worker polls for. One query, however many observers there are.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Pulse {
    pub(crate) heads: HashMap<String, i64>,
    pub(crate) revision: i64,
    /// Whether any committed event still waits for a position.
    pub(crate) staged: bool,
}

impl Horizon {
    pub(super) fn get(&self) -> Option<String> {
        let mut known = self.0.lock();
        known.take_if(|(_, since)| since.elapsed() > TRUSTED_FOR);
        known.as_ref().map(|(horizon, _)| horizon.clone())
    }

    fn set(&self, horizon: String) {
        self.0.lock().get_or_insert_with(|| (String::new(), Instant::now())).0 = horizon;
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
    while conn.dialect() == Dialect::Postgres {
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
    let before = seen.clone();
    Sql::new(
        "{pg: SELECT * FROM ensue._pulse({horizon})
            WHERE pg_current_snapshot()::text IS DISTINCT FROM split_part({seen}, ' ', 2)}
        {sqlite: SELECT '', r.revision, h.name, h.head FROM ensue._revision r LEFT JOIN ensue._heads h ON TRUE}",
    )
    .bind("horizon", known.as_deref())
    .bind("seen", before.as_deref())
    .visit(conn, |row| {
        let pulse: &mut Pulse = latest.get_or_insert_default();
        (*seen, pulse.revision) = (row.maybe()?, row.get()?);
        pulse.heads.extend(row.maybe()?.zip(row.maybe()?));
        pulse.staged = seen.is_none();
        Ok(ControlFlow::Continue(()))
    })
    .await?;
    if let (Some(_), Some(horizon)) = (&latest, seen) {
        conn.horizon.set(horizon.clone());
    }
    Ok(latest)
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
