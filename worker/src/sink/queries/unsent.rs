//! The keys that each copy is behind on. A fold adds them as it commits its models, and the sink's worker removes them.

use chrono::{DateTime, Utc};

use super::copies::Copy;
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql},
    key::Key,
    reducer::queries::models::{self, Collection},
};

const KEYS_PER_SEEDING: u32 = 5000;
const BATCH_KEYS: u32 = 1000;
const BATCH_BYTES: usize = 4 * 1024 * 1024;

/// A key that a copy is behind on, with the model that it has now.
pub(crate) struct Unsent {
    pub(crate) key: Key,
    pub(crate) model: Option<String>,
    pub(crate) position: Option<i64>,
    /// The row's count of changes when it was read. It tells whether the model changed again while it was being sent.
    touches: i64,
}

/// Queues the next page of keys for a new copy. They are the keys that the generation has, and those that the sink
/// still has from another generation, which may need deleting.
pub(crate) async fn seed(conn: &mut Conn<'_>, copy: &Copy, collection: &Collection) -> Result<()> {
    let next = collection.sql(
        "SELECT key FROM (
            SELECT key FROM ensue._{table} WHERE generation = {generation} AND key > {after} ORDER BY key LIMIT {seeds}
        ) models UNION SELECT key FROM (
            SELECT key FROM ensue._row_hashes WHERE track = {sink} AND key > {after} ORDER BY key LIMIT {seeds}
        ) sent ORDER BY key LIMIT {seeds}",
    );
    let next = copy.bind_in(next).bind("after", copy.seeded_to.as_deref()).bind("seeds", KEYS_PER_SEEDING);
    let keys: Vec<String> = next.all(conn, Row::get).await?;

    let add = Sql::new(
        "INSERT INTO ensue._unsent (sink, copy, key, since)
        SELECT {sink}, {copy}, name, {real_now} FROM {keys} k WHERE TRUE ORDER BY n ON CONFLICT DO NOTHING",
    );
    let names = Rows::default().texts("name", keys.iter().map(String::as_str));
    copy.bind_in(add).rows("keys", names).execute(conn).await?;

    let last = keys.last().filter(|_| keys.len() == KEYS_PER_SEEDING as usize).map(String::as_str);
    let advance = Sql::new("UPDATE ensue._copies SET seeded_to = {last} WHERE sink = {sink} AND id = {copy}");
    copy.bind_in(advance).bind("last", last).execute(conn).await.map(drop)
}

/// Returns a batch of the keys that have waited longest, with their models. The keys are read before the models, so a
/// change in between leaves its key to be sent again.
pub(crate) async fn oldest(conn: &mut Conn<'_>, copy: &Copy, collection: &Collection) -> Result<Vec<Unsent>> {
    let sql = Sql::new(
        "SELECT key, touches FROM ensue._unsent WHERE sink = {sink} AND copy = {copy} AND refusal IS NULL
        ORDER BY since LIMIT {batch}",
    );
    let waiting: Vec<(Key, i64)> =
        copy.bind_in(sql).bind("batch", BATCH_KEYS).all(conn, |row| Ok((row.get()?, row.get()?))).await?;
    let keys: Vec<_> = waiting.iter().map(|(key, _)| &**key).collect();
    let models = models::load(conn, collection, &keys, BATCH_BYTES).await?;
    let unsent = |((key, touches), model): (_, Option<models::Model>)| {
        let (model, position) = model.unzip();
        Unsent { key, model, position, touches }
    };
    Ok(waiting.into_iter().zip(models).map(unsent).collect())
}

/// Removes the keys that were sent, and marks those that were refused. Each key comes with its refusal, if any.
///
/// A key that has changed again since it was read goes to the back of the line. A key whose row a fold has locked is
/// changing again now, and is left as it is.
pub(crate) async fn settle(conn: &mut Conn<'_>, copy: &Copy, keys: &[(&Unsent, Option<&str>)]) -> Result<()> {
    let given = Rows::default().texts("name", keys.iter().map(|(unsent, _)| &*unsent.key));
    let lock = Sql::new(
        "SELECT (
            SELECT touches FROM ensue._unsent u WHERE sink = {sink} AND copy = {copy} AND u.key = k.name
            {pg: FOR UPDATE SKIP LOCKED}
        ) FROM {keys} k ORDER BY k.n",
    );
    let touches = copy.bind_in(lock).rows("keys", given).all(conn, |row| row.maybe::<i64>()).await?;
    let (mut sent, mut kept) = (Vec::new(), Vec::new());
    for (&(unsent, refusal), touches) in keys.iter().zip(touches) {
        match (touches.map(|touches| touches == unsent.touches), refusal) {
            (None, _) => {}
            (Some(true), None) => sent.push(&*unsent.key),
            (Some(is_unchanged), _) => kept.push((&*unsent.key, refusal.filter(|_| is_unchanged))),
        }
    }

    let delete = copy.bind_in(Sql::delete_each("unsent", "sink = {sink} AND copy = {copy}", "key"));
    delete.rows("given", Rows::default().texts("wanted", sent)).execute(conn).await?;
    if kept.is_empty() {
        return Ok(());
    }
    // Each row exists and is locked, so this upsert only ever updates.
    let update = Sql::new(
        "INSERT INTO ensue._unsent (sink, copy, key, since, refusal)
        SELECT {sink}, {copy}, name, {real_now}, why FROM {kept} k WHERE TRUE
        ON CONFLICT (sink, copy, key) DO UPDATE SET since = excluded.since, refusal = excluded.refusal",
    );
    let kept = Rows::default()
        .texts("name", kept.iter().map(|one| one.0))
        .texts("why", kept.iter().map(|one| one.1));
    copy.bind_in(update).rows("kept", kept).execute(conn).await.map(drop)
}

/// Returns how many keys wait, how many were refused, and the text of one of the refusals.
pub(crate) async fn count(conn: &mut Conn<'_>, copy: &Copy) -> Result<(u64, u64, Option<String>)> {
    let sql = Sql::new(
        "SELECT count(*) - count(refusal), count(refusal), min(refusal) FROM ensue._unsent
        WHERE sink = {sink} AND copy = {copy}",
    );
    copy.bind_in(sql).one(conn, |row| Ok((row.get()?, row.get()?, row.maybe()?))).await
}

/// Returns how many models have waited since `time` or longer, and how many the sink has refused at any time.
pub(crate) async fn count_since(conn: &mut Conn<'_>, sink: i64, time: DateTime<Utc>) -> Result<(u64, u64)> {
    Sql::new("SELECT count(*) FILTER (WHERE refusal IS NULL AND since <= {time}), count(refusal) FROM ensue._unsent
        WHERE sink = {sink}")
        .bind("sink", sink)
        .bind("time", time.timestamp_micros())
        .one(conn, |row| Ok((row.get()?, row.get()?)))
        .await
}

/// Gives a sink's refused keys another try. Returns how many there were.
pub(crate) async fn retry(conn: &mut Conn<'_>, sink: i64) -> Result<u64> {
    let sql = Sql::new("UPDATE ensue._unsent SET refusal = NULL WHERE sink = {sink} AND refusal IS NOT NULL");
    sql.bind("sink", sink).execute(conn).await
}

/// Gives up on a sink's refused keys, until they next change. Returns how many there were.
pub(crate) async fn discard(conn: &mut Conn<'_>, sink: i64) -> Result<u64> {
    let sql = Sql::new("DELETE FROM ensue._unsent WHERE sink = {sink} AND refusal IS NOT NULL");
    sql.bind("sink", sink).execute(conn).await
}
