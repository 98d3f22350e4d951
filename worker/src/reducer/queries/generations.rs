//! The SQL that changes a generation's settings, and that deletes its models.

use super::models::Collection;
use crate::{
    Result,
    db::{Conn, Sql},
    runtime::tracks::{SwapOrder, Track},
};

pub(super) const ROWS_PER_DELETE: u32 = 5000;

pub(crate) async fn set_paused(conn: &mut Conn<'_>, track: i64, paused: bool) -> Result<()> {
    run(conn, track, Sql::new("UPDATE ensue._tracks SET paused = {to} WHERE id = {track}").bind("to", paused))
        .await
}

pub(crate) async fn set_rate(conn: &mut Conn<'_>, track: i64, rate: Option<u32>) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._tracks SET rate = {to} WHERE id = {track}");
    run(conn, track, sql.bind("to", rate.map(i64::from))).await
}

pub(crate) async fn set_swap_order(conn: &mut Conn<'_>, track: i64, order: Option<&SwapOrder>) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._tracks SET promoted_by = {by}, promotion_consent = {consent} WHERE id = {track}",
    )
    .bind("by", order.map(|order| order.by.as_str()))
    .bind("consent", order.is_some_and(|order| order.consent));
    run(conn, track, sql).await
}

/// Records the codes of the consequences that the operator accepted with an order to make the generation hot.
pub(crate) async fn set_accepted(conn: &mut Conn<'_>, track: i64, codes: &[String]) -> Result<()> {
    let sql = Sql::new(
        "INSERT INTO ensue._consents (track, codes) VALUES ({track}, {codes})
        ON CONFLICT (track) DO UPDATE SET codes = excluded.codes",
    );
    run(conn, track, sql.bind("codes", &serde_json::json!(codes).to_string())).await
}

pub(crate) async fn accepted(conn: &mut Conn<'_>, track: i64) -> Result<Vec<String>> {
    let sql = Sql::new("SELECT codes FROM ensue._consents WHERE track = {track}").bind("track", track);
    Ok(sql.first(conn, |row| row.json()).await?.unwrap_or_default())
}

pub(crate) async fn set_reindexing(conn: &mut Conn<'_>, track: i64, reindexing: bool) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._tracks SET reindexing = {to} WHERE id = {track}");
    run(conn, track, sql.bind("to", reindexing)).await
}

pub(crate) async fn mark_behind(conn: &mut Conn<'_>, track: i64) -> Result<()> {
    run(conn, track, Sql::new("UPDATE ensue._lanes SET caught_up = FALSE WHERE track = {track}")).await
}

pub(crate) async fn count_models(conn: &mut Conn<'_>, track: i64, growth: i64) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._lanes SET models = models + {growth} WHERE track = {track}");
    run(conn, track, sql.bind("growth", growth)).await
}

/// Deletes one batch of a generation's models. Returns whether there were any.
pub(crate) async fn delete_models(conn: &mut Conn<'_>, track: &Track) -> Result<bool> {
    let collection = Collection::of(track);
    let sql = collection.sql(
        "DELETE FROM ensue._{table} WHERE generation = {generation} AND key <= (SELECT max(key) FROM (
            SELECT key FROM ensue._{table} WHERE generation = {generation} ORDER BY key LIMIT {rows}
        ) few)",
    );
    Ok(sql.bind("rows", ROWS_PER_DELETE).execute(conn).await? > 0)
}

async fn run(conn: &mut Conn<'_>, track: i64, sql: Sql<'_>) -> Result<()> {
    sql.bind("track", track).execute(conn).await.map(drop)
}
