//! The stream of the last Kafka record that each inbound source has stored for a key.

use std::collections::BTreeMap;

use crate::{
    Result,
    db::{Conn, Rows, Sql},
};

/// Returns each key's stream, in the keys' order.
pub(crate) async fn of(conn: &mut Conn<'_>, track: i64, keys: &[&str]) -> Result<Vec<Option<String>>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    Sql::new(
        "SELECT (SELECT stream FROM ensue._record_streams r WHERE r.track = {track} AND r.key = k.name)
        FROM {keys} k ORDER BY k.n",
    )
    .bind("track", track)
    .rows("keys", Rows::default().texts("name", keys.iter().copied()))
    .all(conn, |row| row.maybe())
    .await
}

/// Sets each key's stream, and removes the keys that have none. Such a key usually has no row to delete, but finding
/// that out would take a query too.
pub(crate) async fn set(
    conn: &mut Conn<'_>,
    track: i64,
    streams: &BTreeMap<&str, Option<String>>,
) -> Result<()> {
    let (kept, removed): (Vec<_>, Vec<_>) = streams.iter().partition(|(_, stream)| stream.is_some());
    if !kept.is_empty() {
        let rows = Rows::default()
            .texts("name", kept.iter().map(|(key, _)| **key))
            .texts("stream", kept.iter().map(|(_, stream)| stream.as_deref()));
        let upsert = Sql::new(
            "INSERT INTO ensue._record_streams AS r (track, key, stream) SELECT {track}, name, stream FROM {streams} g WHERE TRUE
            ON CONFLICT (track, key) DO UPDATE SET stream = excluded.stream WHERE r.stream <> excluded.stream",
        );
        upsert.bind("track", track).rows("streams", rows).execute(conn).await?;
    }
    if !removed.is_empty() {
        let keys = Rows::default().texts("wanted", removed.iter().map(|(key, _)| **key));
        let delete = Sql::delete_each("record_streams", "track = {track}", "key");
        delete.bind("track", track).rows("given", keys).execute(conn).await?;
    }
    Ok(())
}

/// Returns the track and the key of each row, of any source, whose key and stream pass a test.
pub(crate) async fn quoting(
    conn: &mut Conn<'_>,
    test: impl Fn(&str, &str) -> bool,
) -> Result<Vec<(i64, String)>> {
    let mut found = Vec::new();
    let rows = Sql::new("SELECT track, key, stream FROM ensue._record_streams").visit(conn, |row| {
        let (track, key, stream): (i64, String, String) = (row.get()?, row.get()?, row.get()?);
        found.extend(test(&key, &stream).then_some((track, key)));
        Ok(std::ops::ControlFlow::Continue(()))
    });
    rows.await.map(|()| found)
}

pub(crate) async fn clear(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    let delete = Sql::new("DELETE FROM ensue._record_streams WHERE track = {track}");
    delete.bind("track", track).execute(conn).await.map(drop)
}
