//! Records the signs of a deploy, and lists them with the other changes that charts mark.
//!
//! Programs carry no version number. So a deploy shows only as a worker that starts, or as a declaration that changes.

use std::time::Duration;

use chrono::{DateTime, Utc};
use ensue_model::{AuditAction, Mark, MarkKind, record};

use crate::{
    Result,
    db::{Conn, Sql},
    runtime::Engine,
};

const KEPT: Duration = Duration::from_hours(31 * 24);
const MOST_MARKS: u32 = 500;

pub(crate) async fn add(conn: &mut Conn<'_>, name: Option<&str>, what: &str) -> Result<()> {
    let sql = Sql::new("INSERT INTO ensue._deploys (at, name, what) VALUES ({now}, {name}, {what})");
    sql.bind("name", name).bind("what", what).execute(conn).await.map(drop)
}

pub(crate) async fn note_start(engine: &Engine) {
    let note = async {
        let what = format!("a worker started on {}", gethostname::gethostname().to_string_lossy());
        let mut conn = engine.store.connect_to_write().await?;
        add(&mut conn, None, &what).await?;
        conn.commit().await
    };
    if let Err(error) = note.await {
        tracing::debug!("could not mark this worker's start on the charts: {error}");
    }
}

pub(crate) async fn prune(conn: &mut Conn<'_>) -> Result<()> {
    Sql::new("DELETE FROM ensue._deploys WHERE at < {now} - {kept}")
        .bind("kept", KEPT)
        .execute(conn)
        .await
        .map(drop)
}

/// Returns the latest marks since a time, oldest first. With a name, those of other names are left out.
pub(crate) async fn marks(
    conn: &mut Conn<'_>,
    name: Option<&str>,
    since: DateTime<Utc>,
) -> Result<Vec<Mark>> {
    let marks = Sql::new(
        "SELECT at, NULL AS is_swap, what FROM ensue._deploys
        WHERE at >= {since} AND ({name} IS NULL OR name IS NULL OR name = {name})
        UNION ALL
        SELECT at, is_swap, who || ' ' || what FROM ensue._audit
        WHERE (is_swap OR action = '{switched}') AND at >= {since} AND ({name} IS NULL OR name = {name})
        ORDER BY 1 DESC LIMIT {limit}",
    )
    .verbatim("switched", AuditAction::ModeSwitched.as_str())
    .bind("since", since.timestamp_micros())
    .bind("name", name)
    .bind("limit", MOST_MARKS)
    .all(conn, |row| {
        let kind = match row.maybe_named("is_swap")? {
            None => MarkKind::Deploy,
            Some(true) => MarkKind::Swap,
            Some(false) => MarkKind::Switch,
        };
        Ok(record!(Mark { at: row.named("at")?, kind, what: row.named("what")? }))
    });
    Ok(marks.await?.into_iter().rev().collect())
}
