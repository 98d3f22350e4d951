//! Tells whether the database still has all that this process has seen of it.
//!
//! PostgreSQL can lose commits only when its server changes, starts or crashes, and its fence checks for those. A
//! SQLite file can be restored in place, so there a process remembers the newest event that it has seen.

use parking_lot::Mutex;

use super::{Conn, Dialect, Sql};
use crate::Result;

/// On SQLite, the serial of the newest event that this process has seen, and when that was recorded.
#[derive(Default)]
pub(crate) struct NewestEvent(pub(super) Mutex<Option<(i64, i64)>>);

/// Pruning deletes an event too, but it leaves the counter of serials as it is.
const HAS_NEWEST_EVENT: &str = "({newest} IS NULL OR coalesce(
    (SELECT recorded_at = {newest_at} FROM ensue._events WHERE serial = {newest}),
    (SELECT seq >= {newest} FROM sqlite_sequence WHERE name = 'ensue._events'),
    FALSE
))";

impl Sql<'_> {
    /// On SQLite, `{has_newest_event}` stands for whether the file still has it.
    pub(crate) fn newest_event(self, conn: &Conn<'_>) -> Self {
        let (serial, recorded_at) = conn.horizon.newest_event.0.lock().unzip();
        self.nested("has_newest_event", HAS_NEWEST_EVENT)
            .bind("newest", serial)
            .bind("newest_at", recorded_at)
    }
}

/// Accepts the database as it is now, and says whether it had to. The caller then revokes every lease, in the same
/// transaction.
pub(crate) async fn accept_server(conn: &mut Conn<'_>) -> Result<bool> {
    if conn.dialect() == Dialect::Sqlite {
        return Ok(false);
    }
    Sql::new("DELETE FROM ensue._servers WHERE location <> ensue._location()").execute(conn).await?;
    let add =
        Sql::new("INSERT INTO ensue._servers VALUES (ensue._location(), {real_now}) ON CONFLICT DO NOTHING");
    Ok(add.execute(conn).await? > 0)
}

/// For when no lease is left that rests on what the process had seen.
pub(crate) fn forget(conn: &Conn<'_>) {
    *conn.horizon.newest_event.0.lock() = None;
}
