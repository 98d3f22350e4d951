//! What operators have done.

use ensue_model::{AuditEntry, AuditFilter, record};

use crate::{
    Result,
    db::{Conn, Row, Sql},
};

pub(crate) struct AuditRecord<'a> {
    /// What it was done to, if that was one thing.
    pub(crate) name: Option<&'a str>,
    pub(crate) what: &'a str,
    pub(crate) is_swap: bool,
}

pub(crate) async fn add(conn: &mut Conn<'_>, who: &str, record: AuditRecord<'_>) -> Result<()> {
    Sql::new(
        "INSERT INTO ensue._audit (at, is_swap, who, name, what) VALUES ({now}, {is_swap}, {who}, {name}, {what})",
    )
    .bind("is_swap", record.is_swap)
    .bind("who", who)
    .bind("name", record.name)
    .bind("what", record.what)
    .execute(conn)
    .await
    .map(drop)
}

/// Who last paused it.
pub(crate) async fn paused_by(conn: &mut Conn<'_>, name: &str) -> Result<Option<String>> {
    let sql = Sql::new(
        "SELECT who FROM ensue._audit WHERE name = {name} AND what = 'paused ' || name ORDER BY id DESC LIMIT 1",
    );
    sql.bind("name", name).first(conn, Row::get).await
}

/// Newest first.
pub(crate) async fn list(
    conn: &mut Conn<'_>,
    filter: &AuditFilter,
    before: i64,
    limit: u32,
) -> Result<Vec<AuditEntry>> {
    Sql::new(
        "SELECT id, at, who, name, what FROM ensue._audit
        WHERE id < {before} AND ({name} IS NULL OR name = {name}) AND (is_swap OR NOT {swaps})
            AND ({by} IS NULL OR lower(who) = lower({by})
                OR lower(substr(who, 1, length({by}) + 2)) = lower({by}) || ' ('
                OR lower(substr(who, length(who) - length({by}) - 1)) = '(' || lower({by}) || ')')
        ORDER BY id DESC LIMIT {limit}",
    )
    .bind("before", before)
    .bind("name", filter.name.as_deref())
    .bind("by", filter.by.as_deref())
    .bind("swaps", filter.swaps)
    .bind("limit", limit)
    .all(conn, |row| {
        Ok(record!(AuditEntry {
            id: row.get()?,
            at: row.get()?,
            by: row.get()?,
            name: row.maybe()?,
            what: row.get()?,
        }))
    })
    .await
}
