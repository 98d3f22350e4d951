//! What all programs on a database, and its SQL entry points, must agree on.

use super::{Conn, Sql};
use crate::{Result, limits::EventSize};

pub(crate) async fn max_event_size(conn: &mut Conn<'_>) -> Result<EventSize> {
    let read = Sql::new("SELECT value FROM ensue._settings WHERE name = 'max_event_size'");
    Ok(EventSize(read.value::<u32>(conn).await? as usize))
}

pub(crate) async fn set_max_event_size(conn: &mut Conn<'_>, size: EventSize) -> Result<()> {
    let write = Sql::new("UPDATE ensue._settings SET value = {value} WHERE name = 'max_event_size'");
    write.bind("value", size.0 as i64).execute(conn).await.map(drop)
}
