//! The SQL for each poller's row in Ensue's database: its bookmark, its latest error, and what operators have asked of
//! it.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::bookmark::{Bookmark, RequestCounts};
use crate::{
    Result,
    db::{Conn, Row, Sql},
};

pub(crate) struct PollerRow {
    pub(crate) table: String,
    pub(crate) bookmark: Bookmark,
    pub(crate) published: u64,
    pub(crate) error: Option<String>,
    pub(crate) asked: RequestCounts,
    confirmed_edit: i64,
}

impl PollerRow {
    /// Returns how many deletes wait for an operator's confirmation.
    pub(crate) fn withheld_deletes(&self) -> u64 {
        let edits = &self.bookmark.edits;
        if edits.number == self.confirmed_edit { 0 } else { edits.withheld }
    }
}

pub(crate) async fn create(conn: &mut Conn<'_>, track: i64, table: &str) -> Result<()> {
    let sql = Sql::new("INSERT INTO ensue._pollers (track, source_table) VALUES ({track}, {table})");
    sql.bind("track", track).bind("table", table).execute(conn).await.map(drop)
}

/// Returns every poller's row, by the id of its track.
pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<HashMap<i64, PollerRow>> {
    let sql = Sql::new(
        "SELECT track, source_table, bookmark, published, error, polls, sweeps, resends, confirmed_edit
        FROM ensue._pollers",
    );
    let rows = sql.all(conn, |row| {
        let poller = PollerRow {
            table: row.named("source_table")?,
            bookmark: row.json_named("bookmark")?,
            published: row.named("published")?,
            error: row.maybe_named("error")?,
            asked: read_counts(row)?,
            confirmed_edit: row.named("confirmed_edit")?,
        };
        Ok((row.named("track")?, poller))
    });
    Ok(rows.await?.into_iter().collect())
}

/// All that operators have asked of a poller.
pub(crate) struct Requests {
    pub(crate) orders: RequestCounts,
    /// The time that the latest request to resend rows starts from.
    pub(crate) resend_since: Option<DateTime<Utc>>,
    /// The number of the latest edit of the poller's settings whose deletes are confirmed.
    pub(crate) confirmed_edit: i64,
}

pub(crate) async fn requests(conn: &mut Conn<'_>, track: i64) -> Result<Requests> {
    let sql = Sql::new(
        "SELECT polls, sweeps, resends, resend_since, confirmed_edit FROM ensue._pollers WHERE track = {track}",
    );
    let read = |row: &mut Row| {
        Ok(Requests {
            orders: read_counts(row)?,
            resend_since: row.maybe_named("resend_since")?,
            confirmed_edit: row.named("confirmed_edit")?,
        })
    };
    sql.bind("track", track).one(conn, read).await
}

/// Confirms the deletes of the edit with this number, and asks for the sweep that will publish them.
pub(crate) async fn confirm_edit(conn: &mut Conn<'_>, track: i64, number: i64) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._pollers SET confirmed_edit = {number}, sweeps = sweeps + 1 WHERE track = {track}",
    );
    sql.bind("track", track).bind("number", number).execute(conn).await.map(drop)
}

pub(crate) async fn ask(
    conn: &mut Conn<'_>,
    track: i64,
    more: RequestCounts,
    resend_since: Option<DateTime<Utc>>,
) -> Result<()> {
    Sql::new(
        "UPDATE ensue._pollers SET polls = polls + {polls}, sweeps = sweeps + {sweeps}, resends = resends + {resends},
            resend_since = CASE WHEN {resends} > 0 THEN {since} ELSE resend_since END
        WHERE track = {track}",
    )
    .bind("track", track)
    .bind("polls", more.polls)
    .bind("sweeps", more.sweeps)
    .bind("resends", more.resends)
    .bind("since", resend_since.map(|since| since.timestamp_micros()))
    .execute(conn)
    .await
    .map(drop)
}

pub(crate) async fn advance(
    conn: &mut Conn<'_>,
    track: i64,
    bookmark: &Bookmark,
    published: u32,
) -> Result<()> {
    Sql::new("UPDATE ensue._pollers SET bookmark = {bookmark}, published = published + {published} WHERE track = {track}")
        .bind("track", track)
        .bind("bookmark", &serde_json::json!(bookmark).to_string())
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

fn read_counts(row: &mut Row) -> Result<RequestCounts> {
    Ok(RequestCounts {
        polls: row.named("polls")?,
        sweeps: row.named("sweeps")?,
        resends: row.named("resends")?,
    })
}
