//! What the kernel knows of erasures: how many erased events each track has passed over, and whether events are changing.

use std::collections::HashMap;

use crate::{
    Result,
    db::{Conn, Sql},
};

/// Adds to the events that a track has passed over. The count is not in the lane's row, because publishers read that
/// table, and so no migration may alter it.
pub(super) async fn count(conn: &mut Conn<'_>, track: i64, count: i64) -> Result<()> {
    let sql = Sql::new(
        "INSERT INTO ensue._erased_counts AS c (track, count) VALUES ({track}, {count})
        ON CONFLICT (track) DO UPDATE SET count = c.count + excluded.count",
    );
    sql.bind("track", track).bind("count", count).execute(conn).await.map(drop)
}

pub(crate) async fn by_track(conn: &mut Conn<'_>) -> Result<HashMap<i64, u64>> {
    let sql = Sql::new("SELECT track, count FROM ensue._erased_counts");
    Ok(sql.all(conn, |row| Ok((row.get()?, row.get()?))).await?.into_iter().collect())
}

/// Returns a number that goes up whenever an erasure changes events. An erasure does that under the operators' lock. So
/// an action that finds the number unchanged under that lock can use the events that it has read before.
pub(crate) async fn rewrites(conn: &mut Conn<'_>) -> Result<i64> {
    Sql::new("SELECT CAST(coalesce(sum(rewrites), 0) AS bigint) FROM ensue._erasures").value(conn).await
}

/// Whether an erasure has yet to finish. It folds models again, and so needs all of the events that its preview saw.
pub(super) async fn is_under_way(conn: &mut Conn<'_>) -> Result<bool> {
    Sql::new("SELECT EXISTS (SELECT 1 FROM ensue._erasures WHERE finished_at IS NULL)").value(conn).await
}
