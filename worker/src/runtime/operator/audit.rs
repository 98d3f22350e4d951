//! Writes and reads the audit, which records what operators have done.

use ensue_model::{AuditAction, AuditEntry, AuditFilter, record};

use crate::{
    Result,
    db::{Conn, Row, Sql},
};

pub(crate) async fn add(
    conn: &mut Conn<'_>,
    who: &str,
    action: AuditAction,
    name: Option<&str>,
    what: &str,
) -> Result<()> {
    Sql::new(
        "INSERT INTO ensue._audit (at, action, is_swap, who, name, what)
         VALUES ({now}, {action}, {is_swap}, {who}, {name}, {what})",
    )
    .bind("action", action.as_str())
    .bind("is_swap", matches!(action, AuditAction::Swapped | AuditAction::RolledBack))
    .bind("who", who)
    .bind("name", name)
    .bind("what", what)
    .execute(conn)
    .await
    .map(drop)
}

/// Returns who last paused the thing with this name.
/// It goes by the sentence, since an entry that release 0.1.0 adds after the migration has no action.
pub(crate) async fn paused_by(conn: &mut Conn<'_>, name: &str) -> Result<Option<String>> {
    let sql = Sql::new(
        "SELECT who FROM ensue._audit WHERE name = {name} AND what = 'paused ' || name ORDER BY id DESC LIMIT 1",
    );
    sql.bind("name", name).first(conn, Row::get).await
}

/// Returns the matching entries whose ids are below `before`, newest first.
pub(crate) async fn list(
    conn: &mut Conn<'_>,
    filter: &AuditFilter,
    before: i64,
    limit: u32,
) -> Result<Vec<AuditEntry>> {
    Sql::new(
        "SELECT id, at, who, name, action, what FROM ensue._audit
        WHERE id < {before} AND ({name} IS NULL OR name = {name}) AND (is_swap OR NOT {swaps})
            AND ({action} IS NULL OR action = {action})
            AND ({by} IS NULL OR lower(who) = lower({by})
                OR lower(substr(who, 1, length({by}) + 2)) = lower({by}) || ' ('
                OR lower(substr(who, length(who) - length({by}) - 1)) = '(' || lower({by}) || ')')
        ORDER BY id DESC LIMIT {limit}",
    )
    .bind("before", before)
    .bind("name", filter.name.as_deref())
    .bind("by", filter.by.as_deref())
    .bind("action", filter.action.map(AuditAction::as_str))
    .bind("swaps", filter.swaps)
    .bind("limit", limit)
    .all(conn, |row| {
        Ok(record!(AuditEntry {
            id: row.named("id")?,
            at: row.named("at")?,
            by: row.named("who")?,
            name: row.maybe_named("name")?,
            action: row.named("action")?,
            what: row.named("what")?,
        }))
    })
    .await
}
