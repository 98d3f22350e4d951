//! The row of each erasure, with its plan and its progress.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use ensue_model::{Erasure, ErasureOrder, ErasureStep, UpcastDefinition, record};
use serde::{Deserialize, Serialize};

use super::{Deletion, Places};
use crate::{
    Result,
    db::{Conn, Row, Sql},
};

/// What was confirmed. It may hold personal data, and so is kept only for as long as it is needed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) order: ErasureOrder,
    /// The steps that gave today's shape when the order was given.
    pub(crate) upcasts: Vec<UpcastDefinition>,
    pub(crate) cutoff: Option<DateTime<Utc>>,
    pub(crate) deletions: BTreeMap<i64, Deletion>,
    /// For each name, the keys that are built again although none of their states changes.
    pub(crate) unchanged_keys: BTreeMap<String, BTreeSet<String>>,
    /// A random text, so that the key which takes the place of an erased one says nothing about that.
    pub(crate) salt: String,
}

/// How far an erasure has come. It is written with each of the erasure's transactions, and holds no personal data.
#[derive(Serialize, Deserialize)]
pub(crate) struct ErasureProgress {
    pub(crate) step: ErasureStep,
    pub(crate) fields: Vec<String>,
    pub(crate) places: Places,
    pub(crate) previewed: Places,
    pub(crate) out_of_reach: Vec<String>,
    /// The number of the latest round. Each round erases the events that have been chosen since the one before.
    pub(crate) round: i64,
    /// The position up to which each sequence has been searched.
    pub(crate) searched: BTreeMap<String, i64>,
    /// When the latest batch of rejected messages was erased.
    pub(crate) rejected_erased_at: Option<DateTime<Utc>>,
    /// What each track's feature has noted of its own progress.
    pub(crate) by_track: BTreeMap<i64, serde_json::Value>,
    /// Whether a SQLite file has been rewritten, so that only its write-ahead log is left to empty.
    pub(crate) is_vacuumed: bool,
}

const COLUMNS: &str = "id, who, started_at, advanced_at, finished_at, waits_for, progress";

pub(crate) async fn create(
    conn: &mut Conn<'_>,
    who: &str,
    plan: &Plan,
    progress: &ErasureProgress,
) -> Result<i64> {
    Sql::new(
        "INSERT INTO ensue._erasures (started_at, advanced_at, who, plan, progress)
        VALUES ({now}, {now}, {who}, {plan}, {progress}) RETURNING id",
    )
    .bind("who", who)
    .bind("plan", &serde_json::json!(plan).to_string())
    .bind("progress", &serde_json::json!(progress).to_string())
    .value(conn)
    .await
}

/// Returns the erasures that have not finished, oldest first.
pub(crate) async fn unfinished(conn: &mut Conn<'_>) -> Result<Vec<Erasure>> {
    let sql = Sql::new("SELECT {columns} FROM ensue._erasures WHERE finished_at IS NULL ORDER BY id");
    sql.verbatim("columns", COLUMNS).all(conn, read).await
}

/// Returns up to `limit` erasures, newest first, from the id `from` back.
pub(crate) async fn latest(conn: &mut Conn<'_>, from: i64, limit: u32) -> Result<Vec<Erasure>> {
    let sql =
        Sql::new("SELECT {columns} FROM ensue._erasures WHERE id <= {from} ORDER BY id DESC LIMIT {limit}");
    sql.verbatim("columns", COLUMNS).bind("from", from).bind("limit", limit).all(conn, read).await
}

fn read(row: &mut Row) -> Result<Erasure> {
    let ErasureProgress { step, fields, places, previewed, out_of_reach, .. } = row.json_named("progress")?;
    Ok(record!(Erasure {
        id: row.named("id")?,
        by: row.named("who")?,
        started_at: row.named("started_at")?,
        advanced_at: row.named("advanced_at")?,
        finished_at: row.maybe_named("finished_at")?,
        waits_for: row.maybe_named("waits_for")?,
        step,
        fields,
        places: places.0,
        previewed: previewed.0,
        out_of_reach,
    }))
}
