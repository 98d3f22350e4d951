//! The event types that have guards. An append refuses such an event unless its publisher will run the guard.
//!
//! The table is read by each append, and not from a cache, so a guard holds from the commit that registers it.

use super::Draft;
use crate::{
    Error, Result,
    db::{Conn, Rows, Sql},
    filter::{self, Filter},
};

/// One of the event types or patterns of a guard.
#[derive(Debug)]
pub(crate) struct GuardedType {
    pub(crate) guard: String,
    pub(crate) sequence: String,
    pub(crate) pattern: String,
    /// Whether an event that the guard cannot run on is refused.
    pub(crate) is_strict: bool,
}

impl GuardedType {
    pub(crate) fn covers(&self, sequence: &str, event_type: &str) -> bool {
        self.sequence == sequence && filter::matches(&self.pattern, event_type)
    }

    /// Whether the event has this type, and its publisher will not run the guard.
    pub(crate) fn is_missed_by(&self, draft: &Draft) -> bool {
        let meta = &draft.event.meta;
        self.covers(meta.sequence(), meta.event_type()) && !draft.guards.contains(&self.guard)
    }
}

pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<GuardedType>> {
    Sql::new("SELECT guard, sequence, {text: pattern} AS pattern, is_strict FROM ensue._guards")
        .all(conn, |row| {
            Ok(GuardedType {
                guard: row.named("guard")?,
                sequence: row.named("sequence")?,
                pattern: row.named("pattern")?,
                is_strict: row.named("is_strict")?,
            })
        })
        .await
}

pub(crate) async fn add(
    conn: &mut Conn<'_>,
    (guard, sequence): (&str, &str),
    types: &Filter,
    is_strict: bool,
) -> Result<()> {
    let sql = Sql::new(
        "INSERT INTO ensue._guards (is_strict, guard, sequence, pattern)
        SELECT {is_strict}, {guard}, {sequence}, pattern FROM {patterns} g",
    );
    let sql = sql.bind("is_strict", is_strict).bind("guard", guard).bind("sequence", sequence);
    let patterns = Rows::default().texts("pattern", types.0.iter().map(String::as_str));
    sql.rows("patterns", patterns).execute(conn).await.map(drop)
}

pub(crate) async fn remove(conn: &mut Conn<'_>, guard: &str) -> Result<()> {
    Sql::new("DELETE FROM ensue._guards WHERE guard = {guard}")
        .bind("guard", guard)
        .execute(conn)
        .await
        .map(drop)
}

/// Returns the error for the first event that would miss a strict guard.
pub(super) fn first_refusal<'a>(
    guarded: &[GuardedType],
    mut drafts: impl Iterator<Item = &'a Draft>,
) -> Option<Error> {
    drafts.find_map(|draft| {
        let missed = guarded.iter().find(|one| one.is_strict && one.is_missed_by(draft))?;
        Some(refusal(missed.guard.clone(), draft))
    })
}

pub(super) fn refusal(guard: String, draft: &Draft) -> Error {
    Error::Unguarded { guard, event_type: draft.event.meta.event_type().to_owned() }
}
