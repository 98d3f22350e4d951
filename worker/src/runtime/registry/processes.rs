//! The heartbeats of the processes that have built a program. They say which releases are live.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::observers::Version;
use crate::{
    Result,
    db::{Conn, Row, Sql},
};

/// What one process has declared.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ProcessDeclaration {
    pub(crate) names: Vec<DeclaredName>,
    pub(crate) max_event_size: Option<usize>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct DeclaredName {
    pub(crate) name: String,
    pub(crate) fingerprint: i64,
    pub(crate) versions: Vec<Version>,
}

pub(crate) async fn alive(conn: &mut Conn<'_>) -> Result<Vec<ProcessDeclaration>> {
    Sql::new("SELECT declared FROM ensue._processes WHERE expires_at > {real_now}").all(conn, Row::json).await
}

pub(crate) async fn beat(
    conn: &mut Conn<'_>,
    id: &str,
    declared: &ProcessDeclaration,
    lasts: Duration,
) -> Result<()> {
    Sql::new(
        "INSERT INTO ensue._processes (id, expires_at, declared) VALUES ({id}, {real_now} + {lasts}, {declared})
        ON CONFLICT (id) DO UPDATE SET expires_at = excluded.expires_at",
    )
    .bind("id", id)
    .bind("lasts", lasts)
    .bind("declared", &serde_json::json!(declared).to_string())
    .execute(conn)
    .await
    .map(drop)
}

/// Removes the process with this id, if one is given, and every process whose heartbeat has lapsed.
pub(crate) async fn retire(conn: &mut Conn<'_>, id: Option<&str>) -> Result<()> {
    let sql = Sql::new("DELETE FROM ensue._processes WHERE id = {id} OR expires_at < {real_now}");
    sql.bind("id", id).execute(conn).await.map(drop)
}
