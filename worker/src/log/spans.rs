//! Summaries of the log's blocks, which tell a search by type or time where to look.

use ensue_model::EventFilter;

use super::pruning;
use crate::{
    Result,
    db::{Conn, Rows, Sql, Store},
    filter::Filter,
};

/// The number of positions in a block. Spans are stored by their block's number, so this can never change.
pub(crate) const BLOCK: i64 = 10_000;

/// Returns the last position that is summarised, or that was pruned with all of its block.
pub(crate) async fn end(conn: &mut Conn<'_>, sequence: &str) -> Result<i64> {
    let sql = Sql::new("SELECT coalesce(max(block) + 1, 0) FROM ensue._spans WHERE sequence = {sequence}");
    let blocks = sql.bind("sequence", sequence).value::<i64>(conn).await?;
    Ok(blocks.max(pruning::pruned_to(conn, sequence).await? / BLOCK) * BLOCK)
}

/// Summarises the next block if the log has all of it, and returns whether it did. Any process may call this at any
/// time.
pub(crate) async fn extend(store: &Store, sequence: &str) -> Result<bool> {
    let mut conn = store.connect_for_bookkeeping().await?;
    let after = end(&mut conn, sequence).await?;
    // The block is read before the write begins, since on SQLite a write holds up every other writer.
    let spans: Vec<(String, [i64; 4])> = Sql::new(
        "SELECT {text: type} AS event_type, min(position) AS first, max(position) AS last,
            min(time) AS earliest, max(time) AS latest
        FROM ensue._events
        WHERE sequence = {sequence} AND position > {after} AND position <= {until}
            AND (SELECT head FROM ensue._heads WHERE name = {sequence}) >= {until}
        GROUP BY type",
    )
    .bind("sequence", sequence)
    .bind("after", after)
    .bind("until", after + BLOCK)
    .all(&mut conn, |row| {
        let span = [row.named("first")?, row.named("last")?, row.named("earliest")?, row.named("latest")?];
        Ok((row.named("event_type")?, span))
    })
    .await?;
    drop(conn);
    if spans.is_empty() {
        return Ok(false);
    }

    let types = Rows::default().texts("name", spans.iter().map(|(name, _)| name.as_str()));
    let columns = ["first", "last", "earliest", "latest"].into_iter().enumerate();
    let rows =
        columns.fold(types, |rows, (index, name)| rows.ints(name, spans.iter().map(|(_, span)| span[index])));
    let mut conn = store.connect_to_write().await?;
    let insert = Sql::new(
        "INSERT INTO ensue._spans (block, first, last, earliest, latest, sequence, type)
        SELECT {block}, g.first, g.last, earliest, latest, {sequence}, name FROM {spans} g WHERE TRUE
        ORDER BY name ON CONFLICT DO NOTHING",
    );
    insert
        .bind("block", after / BLOCK)
        .bind("sequence", sequence)
        .rows("spans", rows)
        .execute(&mut conn)
        .await?;
    conn.commit().await.map(|()| true)
}

/// Returns the first and last positions of the latest range that begins below `before` and may hold a matching event.
/// The range lies within one block.
pub(crate) async fn last_candidate_range(
    conn: &mut Conn<'_>,
    sequence: &str,
    filter: &EventFilter,
    before: i64,
) -> Result<Option<(i64, i64)>> {
    let types = Filter::of(filter.event_type.as_deref());
    Sql::new(
        "SELECT min(e.first), max(e.last) FROM ensue._spans e
        WHERE sequence = {sequence} AND block <= {block} AND e.first < {before}
            AND latest >= {since} AND earliest < {until} AND {filter}
        GROUP BY block ORDER BY block DESC LIMIT 1",
    )
    .bind("sequence", sequence)
    .bind("block", before / BLOCK)
    .bind("before", before)
    .bind("since", filter.since.map_or(i64::MIN, |time| time.timestamp_micros()))
    .bind("until", filter.until.map_or(i64::MAX, |time| time.timestamp_micros()))
    .filter(&types)
    .first(conn, |row| Ok((row.get()?, row.get()?)))
    .await
}
