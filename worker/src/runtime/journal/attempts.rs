//! Reads the failed attempts at one message.

use std::time::Duration;

use ensue_model::{Attempt, record};

use crate::{
    Result,
    db::{Conn, Rows, Sql},
};

const ATTEMPTS_SHOWN: u32 = 50;

/// Returns a message's latest attempts, with the oldest of them first.
pub(crate) async fn of(conn: &mut Conn<'_>, track: i64, position: i64) -> Result<Vec<Attempt>> {
    let mut attempts = Sql::new(
        "SELECT at, micros, class, message, status, answer, backtrace FROM ensue._attempts
        WHERE track = {track} AND position = {position} ORDER BY id DESC LIMIT {limit}",
    )
    .bind("track", track)
    .bind("position", position)
    .bind("limit", ATTEMPTS_SHOWN)
    .all(conn, |row| {
        Ok(record!(Attempt {
            at: row.named("at")?,
            micros: row.named("micros")?,
            class: row.named("class")?,
            message: row.named("message")?,
            status: row.maybe_named("status")?,
            answer: row.maybe_named("answer")?,
            backtrace: row.maybe_named("backtrace")?,
        }))
    })
    .await?;
    attempts.reverse();
    Ok(attempts)
}

/// How long ago the first of a message's `latest` attempts got one of these statuses, or zero if none did.
pub(crate) async fn time_since_first_answer(
    conn: &mut Conn<'_>,
    track: i64,
    position: i64,
    latest: u32,
    statuses: &[u16],
) -> Result<Duration> {
    Sql::new(
        "SELECT coalesce({now} - min(at), 0) FROM (
            SELECT at, status FROM ensue._attempts WHERE track = {track} AND position = {position}
            ORDER BY id DESC LIMIT {latest}
        ) a WHERE a.status IN (SELECT wanted FROM {statuses} g)",
    )
    .bind("track", track)
    .bind("position", position)
    .bind("latest", latest)
    .rows("statuses", Rows::default().ints("wanted", statuses.iter().copied().map(i64::from)))
    .value(conn)
    .await
}
