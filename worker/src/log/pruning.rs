//! How far old events have been deleted, and which are old enough to go next.

use std::time::Duration;

use crate::{
    Result,
    db::{Conn, Sql},
};

/// How many rows one step of pruning looks at.
pub(crate) const BATCH: u32 = 1000;

/// Returns the last position that pruning has passed. An event at or before it remains only if a queue still needs it.
pub(crate) async fn pruned_to(conn: &mut Conn<'_>, sequence: &str) -> Result<i64> {
    let sql = Sql::new("SELECT coalesce(max(pruned_to), 0) FROM ensue._sequences WHERE name = {sequence}");
    sql.bind("sequence", sequence).value(conn).await
}

/// Returns the last position of the next batch to prune after `after`. The batch ends before the first event that is
/// not older than `keep`.
pub(crate) async fn end_of_batch(
    conn: &mut Conn<'_>,
    sequence: &str,
    after: i64,
    keep: Duration,
) -> Result<Option<i64>> {
    let batch: Vec<(i64, bool)> = Sql::new(
        "SELECT position, {now} - recorded_at > {keep} FROM ensue._events
        WHERE sequence = {sequence} AND position > {after} ORDER BY position LIMIT {batch}",
    )
    .bind("sequence", sequence)
    .bind("after", after)
    .bind("keep", keep)
    .bind("batch", BATCH)
    .all(conn, |row| Ok((row.get()?, row.get()?)))
    .await?;
    Ok(batch.into_iter().take_while(|(_, is_old)| *is_old).last().map(|(position, _)| position))
}

/// Deletes every event of a sequence that nothing follows any more. Later events go on from its last position.
pub(crate) async fn delete_all(conn: &mut Conn<'_>, sequence: &str) -> Result<()> {
    for text in [
        "UPDATE ensue._sequences SET pruned_to = (SELECT head FROM ensue._heads WHERE name = {sequence}) WHERE name = {sequence}",
        "DELETE FROM ensue._events WHERE sequence = {sequence} AND position > 0",
        "DELETE FROM ensue._events WHERE sequence = {sequence} AND position IS NULL",
        "DELETE FROM ensue._spans WHERE sequence = {sequence}",
    ] {
        Sql::new(text).bind("sequence", sequence).execute(conn).await?;
    }
    Ok(())
}
