//! The SQL that reads and writes a generation's models.

use ensue_model::{StoredModel, record};
use futures_util::future::BoxFuture;

use super::{collections::table_name, key_events, mirrors};
use crate::{
    Result,
    db::{Conn, PAGE_BYTES, Row, Rows, Sql},
    key::{Key, KeyPrefix},
    runtime::{queue::checkpoint::BatchWrites, tracks::Track},
};

/// The most large models that one query is asked for. The query finds each next key by a pass over all of its keys, so
/// the list must be short.
const LARGE_PER_QUERY: usize = 128;

/// One generation of one reducer.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Collection {
    /// The table's name. It is safe in SQL without quotes, since it is made from a checked name.
    table: String,
    generation: u32,
    track: i64,
}

impl Collection {
    pub(crate) fn of(track: &Track) -> Self {
        Self { table: table_name(&track.observer), generation: track.generation, track: track.id }
    }

    pub(crate) fn sql(&self, text: &'static str) -> Sql<'_> {
        Sql::new(text)
            .verbatim("table", &self.table)
            .bind("generation", self.generation)
            .bind("track", self.track)
    }
}

/// The changes to one generation's models that are committed together.
#[derive(Debug)]
pub(crate) struct ModelWrites {
    collection: Collection,
    /// Each key with its model's JSON and position.
    put: Vec<(Key, String, i64)>,
    deleted: Vec<Key>,
    /// The positions of each key's events, which are added to the index from keys to events.
    pub(crate) positions: Vec<(Key, Vec<i64>)>,
    /// The number of models that are added, less the number that are deleted.
    pub(crate) growth: i64,
}

impl BatchWrites for ModelWrites {
    fn growth(&self) -> i64 {
        self.growth
    }

    fn write<'a>(&'a self, conn: &'a mut Conn<'_>) -> BoxFuture<'a, Result<()>> {
        Box::pin(write(conn, self))
    }
}

impl ModelWrites {
    pub(crate) fn new(collection: Collection) -> Self {
        Self { collection, put: Vec::new(), deleted: Vec::new(), positions: Vec::new(), growth: 0 }
    }

    pub(crate) fn set(&mut self, key: Key, existed: bool, model: Option<String>, position: i64) {
        self.growth += i64::from(model.is_some()) - i64::from(existed);
        match model {
            Some(json) => self.put.push((key, json, position)),
            None => self.deleted.extend(existed.then_some(key)),
        }
    }
}

/// A model's JSON and its position.
pub(crate) type Model = (String, i64);

/// Returns the model, if any, of each key, in the keys' order. It stops once the models come to `most_bytes`, so the
/// result may cover only the first keys.
///
/// A database sends all that a query selects, so the limit must be applied in SQL. A first query gives each model that
/// is within an equal share of `most_bytes`. The larger ones are then read in order while there is room, and at least
/// one of them is always read.
pub(crate) async fn load(
    conn: &mut Conn<'_>,
    collection: &Collection,
    keys: &[&str],
    most_bytes: usize,
) -> Result<Vec<Option<Model>>> {
    // PostgreSQL can tell the size of a compressed value only by unpacking it, so any compressed model counts as large.
    // The subquery's limit keeps it from being planned as a join, which might read the whole generation.
    let small = collection.sql(
        "SELECT k.n, m.position, CASE WHEN {sqlite: octet_length(m.model) <= {small}}
            {pg: pg_column_size(m.model) <= {small} AND pg_column_compression(m.model) IS NULL}
            THEN CAST(m.model AS text) END AS model
        FROM {keys} k LEFT JOIN {sqlite: ensue._{table} m ON {is_wanted}}
            {pg: LATERAL (SELECT * FROM ensue._{table} m WHERE {is_wanted} LIMIT 1) m ON TRUE}",
    );
    let small = small.nested("is_wanted", "m.generation = {generation} AND m.key = k.name");
    let small = small.bind("small", (most_bytes / keys.len().max(1)) as i64);
    let small = small.rows("keys", Rows::default().texts("name", keys.iter().copied()));
    let (mut models, mut large) = (vec![None; keys.len()], Vec::new());
    let found = small.all(conn, |row| {
        Ok((row.next_named::<u32>("n")?, row.maybe_next_named("position")?, row.maybe_next_named("model")?))
    });
    for (number, position, json) in found.await? {
        let place = number as usize - 1;
        large.extend((position.is_some() && json.is_none()).then_some(place));
        models[place] = json.zip(position);
    }
    large.sort_unstable();

    let bytes = |models: &[Option<Model>]| models.iter().flatten().map(|(json, _)| json.len()).sum::<usize>();
    let (mut room, mut rest) = (most_bytes.saturating_sub(bytes(&models)).max(1), &large[..]);
    while !rest.is_empty() && room > 0 {
        let wanted = rest.iter().take(LARGE_PER_QUERY).map(|place| keys[*place]).collect();
        let more = load_large(conn, collection, wanted, room).await?;
        let (places, later) = rest.split_at(more.len());
        (room, rest) = (room.saturating_sub(bytes(&more)), later);
        places.iter().zip(more).for_each(|(place, model)| models[*place] = model);
    }
    models.truncate(rest.first().copied().unwrap_or(keys.len()));
    Ok(models)
}

/// Reads one model after another until they come to `room` bytes. The query is recursive, so that it never touches the
/// remaining models.
async fn load_large(
    conn: &mut Conn<'_>,
    collection: &Collection,
    keys: Vec<&str>,
    room: usize,
) -> Result<Vec<Option<Model>>> {
    const MODEL: &str = "FROM ensue._{table} m WHERE m.generation = {generation} AND m.key = k.name";
    let sql = collection.sql(
        "WITH RECURSIVE page (n, before, model, position) AS (
            SELECT CAST(0 AS bigint), CAST(0 AS bigint), CAST(NULL AS text), CAST(NULL AS bigint)
            UNION ALL
            SELECT k.n, p.before + coalesce(octet_length(p.model), 0),
                (SELECT CAST(m.model AS text) {model}), (SELECT m.position {model})
            FROM page p JOIN {keys} k ON k.n = p.n + 1 WHERE p.before + coalesce(octet_length(p.model), 0) < {room}
        )
        SELECT n, model, position FROM page WHERE n > 0",
    );
    let sql = sql
        .nested("model", MODEL)
        .bind("room", room as i64)
        .rows("keys", Rows::default().texts("name", keys));
    let read = |row: &mut Row| {
        Ok((
            row.next_named::<i64>("n")?,
            row.maybe_next_named("model")?.zip(row.maybe_next_named("position")?),
        ))
    };
    // The rows are sorted in Rust, since the database would copy the models to sort them.
    let mut found = sql.all(conn, read).await?;
    found.sort_by_key(|(number, _)| *number);
    Ok(found.into_iter().map(|(_, model)| model).collect())
}

/// Stores the changes, notes the changed keys for sinks, and adds to the key index. The caller must have locked the
/// generation's lane.
pub(crate) async fn write(conn: &mut Conn<'_>, writes: &ModelWrites) -> Result<()> {
    if !writes.put.is_empty() {
        let rows = Rows::default()
            .texts("name", writes.put.iter().map(|(key, ..)| &**key))
            .texts("model", writes.put.iter().map(|(_, json, _)| json.as_str()))
            .ints("position", writes.put.iter().map(|(.., position)| *position));
        let put = writes.collection.sql(
            "INSERT INTO ensue._{table} (generation, key, model, position)
            SELECT {generation}, name, {pg: model::json} {sqlite: model}, position FROM {models} g WHERE TRUE
            ON CONFLICT (generation, key) DO UPDATE SET model = excluded.model, position = excluded.position",
        );
        put.rows("models", rows).execute(conn).await?;
    }
    if !writes.deleted.is_empty() {
        let Collection { table, generation, .. } = &writes.collection;
        let delete =
            Sql::delete_each(table, "generation = {generation}", "key").bind("generation", *generation);
        let keys = Rows::default().texts("wanted", writes.deleted.iter().map(|key| &**key));
        delete.rows("given", keys).execute(conn).await?;
    }
    let changed = writes.put.iter().map(|(key, ..)| key).chain(&writes.deleted);
    mirrors::note_changed(conn, writes.collection.track, changed.map(|key| &**key).collect()).await?;
    key_events::add(conn, writes.collection.track, &writes.positions).await
}

/// Returns up to `limit` models in key order, starting at the key `from`. The page also ends at [`PAGE_BYTES`], but not
/// before it has `least` models.
pub(crate) async fn page(
    conn: &mut Conn<'_>,
    collection: &Collection,
    from: &str,
    (least, limit): (usize, u32),
) -> Result<Vec<StoredModel>> {
    let keys = collection.sql(
        "SELECT key FROM ensue._{table} WHERE generation = {generation} AND key >= {from} ORDER BY key LIMIT {limit}",
    );
    let keys: Vec<String> = keys.bind("from", from).bind("limit", limit).all(conn, Row::get).await?;
    let keys: Vec<_> = keys.iter().map(String::as_str).collect();
    let mut models = load(conn, collection, &keys, PAGE_BYTES).await?;
    while let Some(missing @ [_, ..]) = keys.get(models.len()..least.min(keys.len())) {
        models.extend(load(conn, collection, missing, PAGE_BYTES).await?);
    }
    let stored = keys.into_iter().zip(models).filter_map(|(key, model)| Some((key.to_owned(), model?)));
    Ok(stored.map(|(key, (json, position))| record!(StoredModel { key, json, position })).collect())
}

/// Returns `limit` of the hot generation's models, or as many as there are, in key order and starting at the key
/// `from`. With a prefix, it gives only the keys that have that. The read is one statement, so a swap cannot come in
/// the middle of it.
pub(crate) async fn hot(
    conn: &mut Conn<'_>,
    reducer: &str,
    (from, prefix): (&str, Option<&KeyPrefix>),
    limit: u32,
) -> Result<Vec<StoredModel>> {
    const MODELS: &str = "SELECT key, CAST(model AS text) AS model, position FROM ensue._{table}
        WHERE generation = (SELECT generation FROM ensue._tracks WHERE observer = {reducer} AND role = 'live')";
    let sql = match prefix {
        None => Sql::new("{models} AND key >= {from} ORDER BY key LIMIT {limit}"),
        // The key that is the prefix itself sorts apart from the longer ones, so it has a look-up of its own.
        Some(KeyPrefix { whole, start, end }) => Sql::new(
            "SELECT * FROM ({models} AND key >= {start} AND key < {end} ORDER BY key LIMIT {limit}) longer
            UNION ALL {models} AND key = {whole} AND key >= {from}
            ORDER BY key LIMIT {limit}",
        )
        .bind("whole", whole)
        .bind("start", from.max(start))
        .bind("end", end),
    };
    sql.nested("models", MODELS)
        .verbatim("table", &table_name(reducer))
        .bind("reducer", reducer)
        .bind("from", from)
        .bind("limit", limit)
        .all(conn, |row| {
            Ok(record!(StoredModel {
                key: row.named("key")?,
                json: row.named("model")?,
                position: row.named("position")?,
            }))
        })
        .await
}

/// Returns the hot generation's model of one key.
pub(crate) async fn of_key(conn: &mut Conn<'_>, reducer: &str, key: &str) -> Result<Option<StoredModel>> {
    Ok(hot(conn, reducer, (key, None), 1).await?.pop().filter(|model| model.key == key))
}
