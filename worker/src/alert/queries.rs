//! The SQL for alerts, and for the row that has their settings and the time of the last check.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue_model::{Alert, Concern, record};

use super::thresholds::AllThresholds;
use crate::{
    Result,
    db::{Conn, Row, Sql},
};

const COLUMNS: &str =
    "id, fault, stream, concern, since, raised_at, clear_since, resolved_at, silenced_until";
/// How long a resolved alert stays in the list.
const KEPT: Duration = Duration::from_secs(90 * 24 * 3600);

/// A fault that is being watched, or the alert that it has become.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct AlertRow {
    /// This is `None` until the row is stored.
    pub(super) id: Option<i64>,
    pub(super) fault: String,
    pub(super) stream: String,
    pub(super) concern: Concern,
    pub(super) since: DateTime<Utc>,
    pub(super) raised_at: Option<DateTime<Utc>>,
    pub(super) clear_since: Option<DateTime<Utc>>,
    pub(super) resolved_at: Option<DateTime<Utc>>,
    pub(super) silenced_until: Option<DateTime<Utc>>,
}

#[derive(Default)]
pub(super) struct StoredSettings {
    pub(super) thresholds: AllThresholds,
    pub(super) dashboard_url: Option<String>,
}

impl AlertRow {
    /// Makes the row of a fault that has just been seen. Its stream is unique beyond this database, since a pager merges
    /// the alerts that have the same one.
    pub(super) fn new(fault: String, concern: Concern, since: DateTime<Utc>) -> Self {
        Self {
            id: None,
            fault,
            stream: format!("alert-{}", uuid::Uuid::now_v7()),
            concern,
            since,
            raised_at: None,
            clear_since: None,
            resolved_at: None,
            silenced_until: None,
        }
    }

    /// Returns the alert, if the row has become one.
    pub(super) fn into_alert(self, now: DateTime<Utc>) -> Option<Alert> {
        let Self { id, concern, since, raised_at, resolved_at, silenced_until, .. } = self;
        let silenced_until = silenced_until.filter(|until| *until > now);
        Some(record!(Alert { id: id?, concern, since, raised_at: raised_at?, resolved_at, silenced_until }))
    }
}

/// Takes the turn to check for faults, unless a process has had it within this time. It fails on a database that takes
/// no writes, whoever's turn it is.
pub(super) async fn take_turn(conn: &mut Conn<'_>, interval: Duration) -> Result<bool> {
    // A check that seems to lie in the future is from before the clock was set back.
    let sql = Sql::new(
        "UPDATE ensue._alerting SET checked_at = {real_now} WHERE abs({real_now} - checked_at) >= {interval}",
    );
    Ok(sql.bind("interval", interval).execute(conn).await? > 0)
}

pub(super) async fn settings(conn: &mut Conn<'_>) -> Result<StoredSettings> {
    Sql::new("SELECT thresholds, coalesce(dashboard_url, served_at) AS dashboard_url FROM ensue._alerting")
        .one(conn, read_settings)
        .await
}

/// Returns the settings, and makes every other change to the alerts wait until the transaction ends.
pub(super) async fn lock(conn: &mut Conn<'_>) -> Result<StoredSettings> {
    Sql::new("SELECT thresholds, coalesce(dashboard_url, served_at) AS dashboard_url FROM ensue._alerting {pg: FOR UPDATE}")
        .one(conn, read_settings)
        .await
}

pub(super) async fn set_served_at(conn: &mut Conn<'_>, url: &str) -> Result<()> {
    Sql::new("UPDATE ensue._alerting SET served_at = {url}").bind("url", url).execute(conn).await.map(drop)
}

pub(super) async fn set_settings(
    conn: &mut Conn<'_>,
    thresholds: &AllThresholds,
    url: Option<&str>,
) -> Result<()> {
    Sql::new("UPDATE ensue._alerting SET thresholds = {thresholds}, dashboard_url = {url}")
        .bind("thresholds", &serde_json::json!(thresholds).to_string())
        .bind("url", url)
        .execute(conn)
        .await
        .map(drop)
}

pub(super) async fn count_open(conn: &mut Conn<'_>) -> Result<u64> {
    Sql::new("SELECT count(*) FROM ensue._alerts WHERE resolved_at IS NULL AND raised_at IS NOT NULL")
        .value(conn)
        .await
}

/// Returns the open alerts, and the faults that have yet to become alerts.
pub(super) async fn unresolved(conn: &mut Conn<'_>) -> Result<Vec<AlertRow>> {
    rows(conn, Sql::new("SELECT {columns} FROM ensue._alerts WHERE resolved_at IS NULL ORDER BY id")).await
}

/// Returns the alerts whose ids are below `before`, newest first. `is_open` selects only the open or the resolved ones.
pub(super) async fn list(
    conn: &mut Conn<'_>,
    is_open: Option<bool>,
    before: i64,
    limit: u32,
) -> Result<Vec<AlertRow>> {
    let state = match is_open {
        None => "TRUE",
        Some(true) => "resolved_at IS NULL",
        Some(false) => "resolved_at IS NOT NULL",
    };
    let sql = Sql::new(
        "SELECT {columns} FROM ensue._alerts WHERE raised_at IS NOT NULL AND {state} AND id < {before}
        ORDER BY id DESC LIMIT {limit}",
    );
    rows(conn, sql.verbatim("state", state).bind("before", before).bind("limit", limit)).await
}

pub(super) async fn find(conn: &mut Conn<'_>, id: i64) -> Result<Option<AlertRow>> {
    let sql = Sql::new("SELECT {columns} FROM ensue._alerts WHERE id = {id} AND raised_at IS NOT NULL");
    Ok(rows(conn, sql.bind("id", id)).await?.pop())
}

/// Returns the faults that are silenced now.
pub(super) async fn silenced(conn: &mut Conn<'_>) -> Result<Vec<String>> {
    Sql::new("SELECT DISTINCT fault FROM ensue._alerts WHERE silenced_until > {now}")
        .all(conn, Row::get)
        .await
}

/// Sets or ends the silence of a fault, in each of its alerts.
pub(super) async fn silence(conn: &mut Conn<'_>, fault: &str, until: Option<DateTime<Utc>>) -> Result<()> {
    let sql = Sql::new(
        "UPDATE ensue._alerts SET silenced_until = {until} WHERE fault = {fault} AND raised_at IS NOT NULL",
    );
    sql.bind("fault", fault).bind("until", micros(until)).execute(conn).await.map(drop)
}

/// Stores a row, and gives it its id if it is new.
pub(super) async fn put(conn: &mut Conn<'_>, row: &mut AlertRow) -> Result<()> {
    let concern = serde_json::json!(row.concern).to_string();
    let sql = match row.id {
        None => Sql::new(
            "INSERT INTO ensue._alerts (fault, stream, since, concern, raised_at, clear_since, resolved_at)
            VALUES ({fault}, {stream}, {since}, {concern}, {raised_at}, {clear_since}, {resolved_at}) RETURNING id",
        )
        .bind("fault", &row.fault)
        .bind("stream", &row.stream)
        .bind("since", row.since.timestamp_micros()),
        Some(id) => Sql::new(
            "UPDATE ensue._alerts
            SET concern = {concern}, raised_at = {raised_at}, clear_since = {clear_since}, resolved_at = {resolved_at}
            WHERE id = {id} RETURNING id",
        )
        .bind("id", id),
    };
    let sql = sql.bind("concern", &concern).bind("raised_at", micros(row.raised_at));
    let sql = sql.bind("clear_since", micros(row.clear_since)).bind("resolved_at", micros(row.resolved_at));
    row.id = Some(sql.value(conn).await?);
    Ok(())
}

pub(super) async fn delete(conn: &mut Conn<'_>, row: &AlertRow) -> Result<()> {
    Sql::new("DELETE FROM ensue._alerts WHERE id = {id}").bind("id", row.id).execute(conn).await.map(drop)
}

/// Deletes the alerts that were resolved long ago, unless they hold a silence.
pub(super) async fn prune(conn: &mut Conn<'_>) -> Result<()> {
    let sql = Sql::new(
        "DELETE FROM ensue._alerts WHERE resolved_at < {now} - {kept} AND coalesce(silenced_until, 0) < {now}",
    );
    sql.bind("kept", KEPT).execute(conn).await.map(drop)
}

fn micros(time: Option<DateTime<Utc>>) -> Option<i64> {
    time.map(|time| time.timestamp_micros())
}

fn read_settings(row: &mut Row) -> Result<StoredSettings> {
    Ok(StoredSettings {
        thresholds: row.json_named("thresholds")?,
        dashboard_url: row.maybe_named("dashboard_url")?,
    })
}

/// Reads a query's rows. One whose cause only a later release knows is left out, and so is left to that release.
async fn rows(conn: &mut Conn<'_>, sql: Sql<'_>) -> Result<Vec<AlertRow>> {
    let rows = sql.verbatim("columns", COLUMNS).all(conn, |row| {
        let Ok(concern) = serde_json::from_str(&row.named::<String>("concern")?) else { return Ok(None) };
        Ok(Some(AlertRow {
            id: Some(row.named("id")?),
            fault: row.named("fault")?,
            stream: row.named("stream")?,
            concern,
            since: row.named("since")?,
            raised_at: row.maybe_named("raised_at")?,
            clear_since: row.maybe_named("clear_since")?,
            resolved_at: row.maybe_named("resolved_at")?,
            silenced_until: row.maybe_named("silenced_until")?,
        }))
    });
    Ok(rows.await?.into_iter().flatten().collect())
}
