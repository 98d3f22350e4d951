//! The settings that all programs on a database, and its SQL entry points, must agree on.

use super::{Conn, Sql};
use crate::{Error, Result, limits::EventSize};

pub(crate) async fn max_event_size(conn: &mut Conn<'_>) -> Result<EventSize> {
    let read = Sql::new("SELECT value FROM ensue._settings WHERE name = 'max_event_size'");
    Ok(EventSize(read.value::<u32>(conn).await? as usize))
}

/// Fails if `session_replication_role` is `replica`. PostgreSQL fires no triggers in such a session, and Ensue's leases
/// and counts are kept by triggers.
pub(crate) async fn require_triggers(conn: &mut Conn<'_>) -> Result<()> {
    let is_off =
        Sql::new("SELECT {pg: current_setting('session_replication_role') = 'replica'} {sqlite: FALSE}");
    match is_off.value(conn).await? {
        true => Err(Error::Schema(
            "`session_replication_role` is `replica`, which turns Ensue's triggers off; set it to `origin` for this role"
                .to_owned(),
        )),
        false => Ok(()),
    }
}

pub(crate) async fn set_max_event_size(conn: &mut Conn<'_>, size: EventSize) -> Result<()> {
    let write = Sql::new("UPDATE ensue._settings SET value = {value} WHERE name = 'max_event_size'");
    write.bind("value", size.0 as i64).execute(conn).await.map(drop)
}
