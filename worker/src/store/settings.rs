//! What all programs on a database, and its SQL entry points, must agree on.

use super::{Sql, Store};
use crate::{Result, limits::EventSize};

/// Stores the limit if one is given, and returns the one that then holds.
pub(crate) async fn max_event_size(store: &Store, wanted: Option<EventSize>) -> Result<EventSize> {
    let read = Sql::new("SELECT value FROM ensue._settings WHERE name = 'max_event_size'");
    let stored = EventSize(read.value::<u32>(&mut store.connect().await?).await? as usize);
    let Some(wanted) = wanted.filter(|wanted| *wanted != stored) else { return Ok(stored) };
    let mut conn = store.connect_to_write().await?;
    let write = Sql::new("UPDATE ensue._settings SET value = {value} WHERE name = 'max_event_size'");
    write.bind("value", wanted.0 as i64).execute(&mut conn).await?;
    conn.commit().await.map(|()| wanted)
}
