//! The counts of messages, which triggers keep, so that nobody need read a long queue to know its size.

use std::{collections::HashMap, ops::ControlFlow};

use crate::{
    Result,
    db::{Conn, Dialect, Sql},
};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct QueueCounts {
    pub(crate) waiting: u64,
    pub(crate) running: u64,
    pub(crate) retrying: u64,
    pub(crate) held: u64,
    pub(crate) failed: u64,
}

pub(crate) async fn by_track(conn: &mut Conn<'_>) -> Result<HashMap<i64, QueueCounts>> {
    let mut tracks = HashMap::<i64, QueueCounts>::new();
    Sql::new("SELECT track, state, CAST(sum(count) AS bigint) FROM ensue._counts WHERE cluster = 0 GROUP BY track, state")
        .visit(conn, |row| {
            let counts = tracks.entry(row.get()?).or_default();
            match (row.get::<String>()?.as_str(), row.get()?) {
                ("waiting", count) => counts.waiting = count,
                ("running", count) => counts.running = count,
                ("retrying", count) => counts.retrying = count,
                ("held", count) => counts.held = count,
                ("failed", count) => counts.failed = count,
                _ => {}
            }
            Ok(ControlFlow::Continue(()))
        })
        .await?;
    Ok(tracks)
}

/// On PostgreSQL, merges the rows that changes have added into one row for each count. While one worker does this, the
/// others skip it.
///
/// The advisory lock has the same first key as the locks of the lanes and of the schema. Its second key is -1, because
/// the lanes count from 1 and the schema has 0.
pub(crate) async fn merge(conn: &mut Conn<'_>) -> Result<()> {
    let merge = Sql::new(
        "WITH changes AS (
            DELETE FROM ensue._counts WHERE (SELECT pg_try_advisory_xact_lock(1701737333, -1))
                AND cluster = ANY(ARRAY(SELECT DISTINCT cluster FROM ensue._counts WHERE NOT merged))
            RETURNING *
        )
        INSERT INTO ensue._counts (cluster, track, state, count, merged, type, class, cause)
        SELECT cluster, track, state, sum(count), TRUE, min(type), min(class), min(cause) FROM changes
        GROUP BY cluster, track, state HAVING sum(count) <> 0",
    );
    if conn.dialect() == Dialect::Postgres {
        merge.execute(conn).await?;
    }
    Ok(())
}
