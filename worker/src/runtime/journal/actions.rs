//! The SQL that retries, discards and edits messages for an operator.

use ensue_model::{JournalFilter, Remedy};

use super::Selection;
use crate::{
    Result,
    db::{Conn, Sql},
    runtime::queue::{claims::Claim, undeployed::MAY_BE_RETRIED},
};

/// Retries or discards the selected messages, and returns how many there were.
///
/// Either way they become due, with a fresh allowance of attempts. Discarded messages go to their lanes too, since only
/// a lane can free what is held behind them. A discard leaves alone the messages that a lane has claimed.
pub(crate) async fn retry_or_discard(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
    claims: &[Claim],
    remedy: Remedy,
    operation: i64,
) -> Result<u64> {
    let types = selection.types();
    let supersede = Sql::new(
        "UPDATE ensue._operations AS p SET superseded = superseded + taken.messages FROM (
            SELECT q.operation, count(*) AS messages
            {from_matching} AND {is_covered} AND q.operation IS NOT NULL GROUP BY q.operation
        ) taken WHERE p.id = taken.operation",
    );
    let is_covered = match (remedy, claims) {
        (Remedy::Retry, _) => MAY_BE_RETRIED,
        (Remedy::Discard, []) => "TRUE",
        (Remedy::Discard, _) => "q.id NOT IN {claimed}",
    };
    supersede
        .nested("is_covered", is_covered)
        .claimed(claims)
        .matching(selection, &types)
        .execute(conn)
        .await?;
    let count = Sql::new(
        "UPDATE ensue._queue SET state = {next}, attempts = 0, due_at = {now}, operation = {operation}
        WHERE id {pg: = ANY(ARRAY({covered}))} {sqlite: IN ({covered})}",
    )
    .nested("covered", "SELECT q.id {from_matching} AND {is_covered}")
    .nested("is_covered", is_covered)
    .claimed(claims)
    .matching(selection, &types)
    .bind("next", if remedy == Remedy::Retry { "waiting" } else { "discarded" })
    .bind("operation", operation)
    .execute(conn)
    .await?;
    if remedy == Remedy::Discard {
        let note = Sql::new(
            "INSERT INTO ensue._discards (track, position)
            SELECT track, position FROM ensue._queue WHERE operation = {operation} ON CONFLICT DO NOTHING",
        );
        note.bind("operation", operation).execute(conn).await?;
    }
    Ok(count)
}

/// Whether a lane has claimed any of the matching messages. A retrying message also counts while its retry is running.
pub(crate) async fn has_claimed(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
    claims: &[Claim],
) -> Result<bool> {
    let states = match selection {
        Selection::Retrying(_) => "IN ('retrying', 'running') AND q.attempts > 0",
        Selection::Failed(_) | Selection::Held(_) => selection.state(),
    };
    Sql::new("SELECT EXISTS (SELECT 1 {from_matching} AND q.id IN {claimed})")
        .claimed(claims)
        .matching_in(states, selection, &selection.types())
        .value(conn)
        .await
}

pub(crate) async fn has_unclaimed(
    conn: &mut Conn<'_>,
    selection: Selection<'_>,
    claims: &[Claim],
) -> Result<bool> {
    let sql = Sql::new("SELECT EXISTS (SELECT 1 {from_matching} AND q.id NOT IN {claimed})");
    sql.claimed(claims).matching(selection, &selection.types()).value(conn).await
}

/// Ends the wait of the matching messages that are retrying.
pub(crate) async fn make_due(conn: &mut Conn<'_>, filter: &JournalFilter) -> Result<u64> {
    let selection = Selection::Retrying(filter);
    Sql::new(
        "UPDATE ensue._queue SET due_at = {pg: least}{sqlite: min}(due_at, {now})
        WHERE state || '' = 'retrying' AND id {pg: = ANY(ARRAY({retrying}))} {sqlite: IN ({retrying})}",
    )
    .nested("retrying", "SELECT q.id {from_matching}")
    .matching(selection, &selection.types())
    .execute(conn)
    .await
}

pub(crate) async fn add_edit(conn: &mut Conn<'_>, message: i64, data: &str, who: &str) -> Result<()> {
    let count = Sql::new("UPDATE ensue._queue SET edits = edits + 1 WHERE id = {message}");
    count.bind("message", message).execute(conn).await?;
    let add = Sql::new(
        "INSERT INTO ensue._edits (track, position, number, at, who, data)
        SELECT track, position, edits, {now}, {who}, {data} FROM ensue._queue WHERE id = {message}",
    );
    add.bind("message", message).bind("who", who).bind("data", data).execute(conn).await.map(drop)
}
