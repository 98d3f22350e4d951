//! Stores a hash for each key of a track: of the row that a poller last saw, or of the model that a sink last got.

use std::collections::{BTreeMap, HashMap};

use crate::{
    Result,
    db::{Conn, Rows, Sql},
    key::Key,
};

/// The hash to store for a key whose value is not known.
pub(crate) const UNKNOWN: i64 = 0;

/// What a poller keeps of a row.
pub(crate) struct RowRecord {
    pub(crate) hash: i64,
    /// What else the poller needs to know of the row, as JSON that only the poller reads.
    pub(crate) remains: String,
}

/// Returns the record of each key, in the order of `keys`.
pub(crate) async fn records(
    conn: &mut Conn<'_>,
    track: i64,
    keys: Vec<&str>,
) -> Result<Vec<Option<RowRecord>>> {
    Sql::new(
        "SELECT h.hash, h.remains FROM {keys} k
        LEFT JOIN {pg: LATERAL (SELECT * FROM ensue._row_hashes h WHERE {is_wanted} LIMIT 1) h ON TRUE}
            {sqlite: ensue._row_hashes h ON {is_wanted}}
        ORDER BY k.n",
    )
    .nested("is_wanted", "h.track = {track} AND h.key = k.name")
    .bind("track", track)
    .rows("keys", Rows::default().texts("name", keys))
    .all(conn, |row| {
        let found = row.maybe_named("hash")?.zip(row.maybe_named("remains")?);
        Ok(found.map(|(hash, remains)| RowRecord { hash, remains }))
    })
    .await
}

/// Returns up to `limit` records whose keys come after `after`, in key order.
pub(crate) async fn page(
    conn: &mut Conn<'_>,
    track: i64,
    after: Option<&str>,
    limit: u32,
) -> Result<Vec<(String, RowRecord)>> {
    // No key has a control character, so no key sorts between `after` and `from`.
    let from = after.map(|key| format!("{key}\u{1}")).unwrap_or_default();
    Sql::new("SELECT key, hash, remains FROM ensue._row_hashes WHERE track = {track} AND key >= {from} ORDER BY key LIMIT {limit}")
        .bind("track", track)
        .bind("from", &from)
        .bind("limit", limit)
        .all(conn, |row| {
            Ok((row.named("key")?, RowRecord { hash: row.named("hash")?, remains: row.named("remains")? }))
        })
        .await
}

/// Stores records. Each comes with a flag that says whether its key has a record already, because a plain insert costs
/// half as much as one that may update.
pub(crate) async fn put_records(
    conn: &mut Conn<'_>,
    track: i64,
    records: &BTreeMap<String, (RowRecord, bool)>,
) -> Result<()> {
    const REPLACE: &str =
        "ON CONFLICT (track, key) DO UPDATE SET hash = excluded.hash, remains = excluded.remains";
    for (exists, otherwise) in [(false, ""), (true, REPLACE)] {
        let records = || records.iter().filter(|(_, (_, known))| *known == exists);
        if records().next().is_none() {
            continue;
        }
        let rows = Rows::default()
            .texts("name", records().map(|(key, _)| key.as_str()))
            .ints("hash", records().map(|(_, (record, _))| record.hash))
            .texts("remains", records().map(|(_, (record, _))| &*record.remains));
        let sql = Sql::new(
            "INSERT INTO ensue._row_hashes (track, key, hash, remains)
            SELECT {track}, name, hash, remains FROM {records} g WHERE TRUE {otherwise}",
        );
        sql.bind("track", track).rows("records", rows).verbatim("otherwise", otherwise).execute(conn).await?;
    }
    Ok(())
}

/// Returns the stored hash of each key, in the order of `keys`.
pub(crate) async fn of(conn: &mut Conn<'_>, track: i64, keys: Vec<&str>) -> Result<Vec<Option<i64>>> {
    Sql::new(
        "SELECT (SELECT hash FROM ensue._row_hashes h WHERE h.track = {track} AND h.key = k.name)
        FROM {keys} k ORDER BY k.n",
    )
    .bind("track", track)
    .rows("keys", Rows::default().texts("name", keys))
    .all(conn, |row| row.maybe())
    .await
}

pub(crate) async fn put(conn: &mut Conn<'_>, track: i64, hashes: &HashMap<Key, i64>) -> Result<()> {
    let rows =
        Rows::default().texts("name", hashes.keys().map(|key| &**key)).ints("hash", hashes.values().copied());
    Sql::new(
        "INSERT INTO ensue._row_hashes (track, key, hash) SELECT {track}, name, hash FROM {hashes} g WHERE TRUE
        ON CONFLICT (track, key) DO UPDATE SET hash = excluded.hash",
    )
    .bind("track", track)
    .rows("hashes", rows)
    .execute(conn)
    .await
    .map(drop)
}

pub(crate) async fn remove(conn: &mut Conn<'_>, track: i64, keys: Vec<&str>) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let delete = Sql::delete_each("row_hashes", "track = {track}", "key").bind("track", track);
    delete.rows("given", Rows::default().texts("wanted", keys)).execute(conn).await.map(drop)
}

/// Sets all of a track's hashes to [`UNKNOWN`], and keeps their keys.
pub(crate) async fn mark_unknown(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._row_hashes SET hash = {unknown} WHERE track = {track}");
    sql.bind("track", track).bind("unknown", UNKNOWN).execute(conn).await.map(drop)
}
