//! The SQL for a sink's copies. A copy is one generation of a reducer, as one sink has it.

use chrono::{DateTime, Utc};

use crate::{
    Result,
    db::{Conn, Sql},
    hashes,
    runtime::lanes,
};

#[derive(Debug, Clone)]
pub(crate) struct Copy {
    pub(crate) sink: i64,
    pub(crate) id: i64,
    /// The track of the generation that is copied.
    pub(crate) source: i64,
    /// Whether this is the copy that the sink's readers are on record as seeing.
    pub(crate) shown: bool,
    /// The last key that seeding has queued. Seeding queues the keys that the generation had when the copy was created,
    /// and this is `None` once it has finished.
    pub(crate) seeded_to: Option<String>,
    pub(crate) oldest_unsent: Option<DateTime<Utc>>,
}

impl Copy {
    /// Whether the sink has had every change that was made up to this time, or has refused it.
    pub(crate) fn is_caught_up_at(&self, time: DateTime<Utc>) -> bool {
        self.seeded_to.is_none() && self.oldest_unsent.is_none_or(|oldest| oldest > time)
    }

    pub(super) fn bind_in<'a>(&self, sql: Sql<'a>) -> Sql<'a> {
        sql.bind("sink", self.sink).bind("copy", self.id)
    }
}

pub(crate) async fn of(conn: &mut Conn<'_>, sink: i64) -> Result<Vec<Copy>> {
    Sql::new(
        "SELECT id, source, shown, seeded_to,
            (SELECT min(since) FROM ensue._unsent u WHERE u.sink = c.sink AND u.copy = c.id AND u.refusal IS NULL)
                AS oldest_unsent
        FROM ensue._copies c WHERE sink = {sink} ORDER BY id",
    )
    .bind("sink", sink)
    .all(conn, |row| {
        Ok(Copy {
            sink,
            id: row.named("id")?,
            source: row.named("source")?,
            shown: row.named("shown")?,
            seeded_to: row.maybe_named("seeded_to")?,
            oldest_unsent: row.maybe_named("oldest_unsent")?,
        })
    })
    .await
}

pub(crate) async fn create(conn: &mut Conn<'_>, sink: i64, source: i64) -> Result<()> {
    // The generation's lane is locked, so that each fold either commits before the seeding reads, or sees the copy.
    lanes::lock_single(conn, source).await?;
    let id = next_revision(conn, sink).await?;
    let sql = Sql::new(
        "INSERT INTO ensue._copies (sink, id, source, seeded_to) VALUES ({sink}, {id}, {source}, '')",
    );
    sql.bind("sink", sink).bind("id", id).bind("source", source).execute(conn).await.map(drop)
}

/// Returns a revision above all that the sink has had. It follows the clock, so that it is also above those from before
/// Ensue's database was restored or started afresh.
pub(crate) async fn next_revision(conn: &mut Conn<'_>, sink: i64) -> Result<i64> {
    let sql = Sql::new(
        "UPDATE ensue._lanes SET checkpoints = {pg:greatest}{sqlite:max}(checkpoints + 1, {real_now})
        WHERE track = {sink} RETURNING checkpoints",
    );
    sql.bind("sink", sink).value(conn).await
}

pub(crate) async fn mark_shown(conn: &mut Conn<'_>, copy: &Copy) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._copies SET shown = (id = {copy}) WHERE sink = {sink}");
    copy.bind_in(sql).execute(conn).await.map(drop)
}

/// Takes back the record that a copy is shown, so that the sink's worker switches to it again.
pub(crate) async fn ask_for_switch(conn: &mut Conn<'_>, sink: i64) -> Result<()> {
    Sql::new("UPDATE ensue._copies SET shown = FALSE WHERE sink = {sink}")
        .bind("sink", sink)
        .execute(conn)
        .await
        .map(drop)
}

pub(crate) async fn delete(conn: &mut Conn<'_>, copy: &Copy) -> Result<()> {
    // The generation's lane is locked, so that no fold adds unsent keys for the copy after they have been deleted.
    lanes::lock(conn, copy.source).await?;
    copy.bind_in(Sql::new("DELETE FROM ensue._copies WHERE sink = {sink} AND id = {copy}"))
        .execute(conn)
        .await?;
    copy.bind_in(Sql::new("DELETE FROM ensue._unsent WHERE sink = {sink} AND copy = {copy}"))
        .execute(conn)
        .await?;
    Ok(())
}

/// Detaches a sink's copies from their generations, so that the sink makes new copies and gets every model again.
pub(crate) async fn start_again(conn: &mut Conn<'_>, sink: i64) -> Result<()> {
    lanes::revoke_track(conn, sink).await?;
    hashes::mark_unknown(conn, sink).await?;
    let sql = Sql::new("UPDATE ensue._copies SET source = 0 WHERE sink = {sink}");
    sql.bind("sink", sink).execute(conn).await.map(drop)
}
