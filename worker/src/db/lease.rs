//! The check that lets a transaction commit only while its worker still holds the lane.

use super::{Conn, Sql};
use crate::Result;

/// The right to commit for a lane, until another worker takes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lease {
    pub(crate) lane: i64,
    pub(crate) number: i64,
}

/// Returns whether a lease still holds, on SQLite. PostgreSQL has `ensue._fence` for this, which runs in the round trip
/// that begins the transaction.
pub(super) async fn is_held(conn: &mut Conn<'_>, lease: Lease) -> Result<bool> {
    let sql = Sql::new(
        "SELECT EXISTS (SELECT 1 FROM ensue._lanes WHERE id = {lane} AND lease = {lease}) AND {has_newest_event}",
    );
    sql.lease(lease).newest_event(conn).value(conn).await
}

impl Sql<'_> {
    pub(crate) fn lease(self, lease: Lease) -> Self {
        self.bind("lane", lease.lane).bind("lease", lease.number)
    }
}
