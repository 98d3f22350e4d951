//! What is kept for each poller: where it is, and how it fares.

use std::collections::HashMap;

use super::{Conn, Sql};
use crate::Result;

pub(crate) struct PollerRow {
    pub(crate) table: String,
    pub(crate) bookmark: Option<String>,
    pub(crate) published: u64,
    pub(crate) error: Option<String>,
}

pub(crate) async fn create(conn: &mut Conn<'_>, track: i64, table: &str) -> Result<()> {
    let sql = Sql::new("INSERT INTO ensue._pollers (track, source_table) VALUES ({track}, {table})");
    sql.bind("track", track).bind("table", table).execute(conn).await.map(drop)
}

/// By track.
pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<HashMap<i64, PollerRow>> {
    let rows = Sql::new("SELECT track, source_table, bookmark, published, error FROM ensue._pollers").all(
        conn,
        |row| {
            let track = row.get()?;
            Ok((
                track,
                PollerRow {
                    table: row.get()?,
                    bookmark: row.maybe()?,
                    published: row.get()?,
                    error: row.maybe()?,
                },
            ))
        },
    );
    Ok(rows.await?.into_iter().collect())
}

pub(crate) async fn advance(conn: &mut Conn<'_>, track: i64, bookmark: &str, published: u32) -> Result<()> {
    Sql::new("UPDATE ensue._pollers SET bookmark = {bookmark}, published = published + {published} WHERE track = {track}")
        .bind("track", track)
        .bind("bookmark", bookmark)
        .bind("published", published)
        .execute(conn)
        .await
        .map(drop)
}

pub(crate) async fn report(conn: &mut Conn<'_>, track: i64, table: &str, error: Option<&str>) -> Result<()> {
    let sql =
        Sql::new("UPDATE ensue._pollers SET source_table = {table}, error = {error} WHERE track = {track}");
    sql.bind("track", track).bind("table", table).bind("error", error).execute(conn).await.map(drop)
}
