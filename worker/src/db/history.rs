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

/// The condition that the SQLite file still has the newest event that this process has seen. An event that is missing
/// may only have been pruned. Pruning leaves the counter of serials as it is, so the counter tells that from a restore.
const HAS_NEWEST_EVENT: &str = "({newest} IS NULL OR coalesce(
    (SELECT recorded_at = {newest_at} FROM ensue._events WHERE serial = {newest}),
    (SELECT seq >= {newest} FROM sqlite_sequence WHERE name = 'ensue._events'),
    FALSE
))";

impl Sql<'_> {
    /// Fills the slot `{has_newest_event}`, for SQLite. It stands for whether the file still has the newest event that
    /// this process has seen.
    pub(crate) fn newest_event(self, conn: &Conn<'_>) -> Self {
        let (serial, recorded_at) = conn.horizon.newest_event.0.lock().unzip();
        self.nested("has_newest_event", HAS_NEWEST_EVENT)
            .bind("newest", serial)
            .bind("newest_at", recorded_at)
    }
}

/// Records PostgreSQL's present server as the one on which leases hold, and returns whether it was not yet on record.
/// If so, the caller revokes every lease in the same transaction. On SQLite this does nothing.
pub(crate) async fn accept_server(conn: &mut Conn<'_>) -> Result<bool> {
    if conn.dialect() == Dialect::Sqlite {
        return Ok(false);
    }
    Sql::new("DELETE FROM ensue._servers WHERE location <> ensue._location()").execute(conn).await?;
    let add =
        Sql::new("INSERT INTO ensue._servers VALUES (ensue._location(), {real_now}) ON CONFLICT DO NOTHING");
    Ok(add.execute(conn).await? > 0)
}

/// Forgets the newest event that this process has seen. Call it only once no lease is left that relies on that event.
pub(crate) fn forget(conn: &Conn<'_>) {
    *conn.horizon.newest_event.0.lock() = None;
}
