//! One query text for both databases.
//!
//! Queries are written for PostgreSQL, and `ensue._` becomes `ensue__` on SQLite. `{name}` stands for whatever
//! was given under that name, `{now}` for the clock that tests can move, and `{real_now}` for the one they
//! cannot. Where the dialects differ, `{pg: …}` and `{sqlite: …}` keep a part for one of them.
//! `{text: …}` is for reading a text that came from outside, and so may not be [readable](super::Encoding::readable).
//!
//! Any other tag is an error. A template is a constant, and what varies goes in by [`Sql::nested`] or
//! [`Sql::verbatim`]. Each template, branch and fragment closes its own parentheses, so that it can be read alone.
//! Debug builds check that, and that the other dialect's slots have values too.

mod check;
mod render;
mod syntax;
#[cfg(test)]
mod tests;
mod values;

use std::ops::ControlFlow;

use futures_util::{StreamExt, TryStreamExt};
use sqlx::{AssertSqlSafe, Either, Executor};

use self::{render::Rendered, syntax::QueryMistake, values::Value};
use super::{Conn, Row, conn::Driver, row::FromColumn, session::TransactionKind};
use crate::{Error, Result, filter::Filter};
pub(crate) use values::{Rows, micros};

#[must_use]
pub(crate) struct Sql<'a> {
    text: &'static str,
    parts: Vec<(&'static str, Part<'a>)>,
}

enum Part<'a> {
    Value(Value<'a>),
    Rows(Rows<'a>),
    Filter(&'a Filter),
    Verbatim(&'a str),
    Nested(&'static str),
}

impl<'a> Sql<'a> {
    pub(crate) fn new(text: &'static str) -> Self {
        Self { text, parts: Vec::new() }
    }

    /// Deletes the rows of a table that meet `scope`, and whose `column` is in the rows `{given}`.
    ///
    /// The statement avoids a join on PostgreSQL. A plan for a join that was made when the table was small may read the
    /// whole scope for each given row. A scalar subquery is always one look-up.
    pub(crate) fn delete_each(table: &'a str, scope: &'static str, column: &'a str) -> Self {
        let sql = Self::new(
            "DELETE FROM ensue._{table} WHERE {pg: ctid = ANY(ARRAY(
                SELECT (SELECT ctid FROM ensue._{table} t WHERE {scope} AND t.{column} = g.wanted) FROM {given} g
            ))} {sqlite: {scope} AND {column} IN (SELECT wanted FROM {given} g)}",
        );
        sql.verbatim("table", table).nested("scope", scope).verbatim("column", column)
    }

    pub(crate) fn bind(self, name: &'static str, value: impl Into<Value<'a>>) -> Self {
        self.with(name, Part::Value(value.into()))
    }

    /// Fills a slot with a subquery that gives these rows. The template must give the subquery an alias.
    pub(crate) fn rows(self, name: &'static str, rows: Rows<'a>) -> Self {
        self.with(name, Part::Rows(rows))
    }

    /// Fills the slot `{filter}` with a condition on the type of the event that has the alias `e`.
    pub(crate) fn filter(self, filter: &'a Filter) -> Self {
        self.filter_as("filter", filter)
    }

    pub(crate) fn filter_as(self, name: &'static str, filter: &'a Filter) -> Self {
        self.with(name, Part::Filter(filter))
    }

    /// Fills a slot with SQL that goes in untouched. Any name in it that comes from a user must already be quoted.
    pub(crate) fn verbatim(self, name: &'static str, sql: &'a str) -> Self {
        self.with(name, Part::Verbatim(sql))
    }

    /// Fills a slot with a further template, which may have slots of its own.
    pub(crate) fn nested(self, name: &'static str, text: &'static str) -> Self {
        self.with(name, Part::Nested(text))
    }

    /// Runs the statement, and returns how many rows it changed.
    pub(crate) async fn execute(self, conn: &mut Conn<'_>) -> Result<u64> {
        let mut changed = 0;
        let count = |changed: &mut u64, part| {
            if let Either::Left(rows) = part {
                *changed += rows;
            }
            Ok(ControlFlow::Continue(()))
        };
        self.run(conn, &mut changed, count, |changed| {
            *changed = 0;
            true
        })
        .await?;
        Ok(changed)
    }

    /// Passes each row to `visit` as it arrives, until `visit` returns `Break`.
    pub(crate) async fn visit(
        self,
        conn: &mut Conn<'_>,
        mut visit: impl FnMut(&mut Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let show = move |has_begun: &mut bool, part| {
            let Either::Right(mut row) = part else { return Ok(ControlFlow::Continue(())) };
            *has_begun = true;
            visit(&mut row)
        };
        self.run(conn, &mut false, show, |has_begun| !*has_begun).await
    }

    pub(crate) async fn all<T>(
        self,
        conn: &mut Conn<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let add = move |all: &mut Vec<T>, part| {
            if let Either::Right(mut row) = part {
                all.push(read(&mut row)?);
            }
            Ok(ControlFlow::Continue(()))
        };
        self.run(conn, &mut all, add, |all| {
            all.clear();
            true
        })
        .await?;
        Ok(all)
    }

    /// Works like [`Self::all`], but outside a transaction it makes PostgreSQL prefer indexes. It is for a read that
    /// looks in the queue or the receipts once for each of many rows. A plan that was made while such a table was
    /// nearly empty would scan the table each time, however large it has grown since.
    pub(crate) async fn all_by_index<T>(
        self,
        conn: &mut Conn<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut conn = conn.set_up_for(TransactionKind::Lookup).await?;
        let all = self.all(&mut conn, read).await;
        conn.settle(all).await
    }

    /// Returns the first row. It still reads all of the rows, because a statement outside a transaction commits only
    /// after its last row.
    pub(crate) async fn first<T>(
        self,
        conn: &mut Conn<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(conn, read).await?.into_iter().next())
    }

    pub(crate) async fn one<T>(self, conn: &mut Conn<'_>, read: impl Fn(&mut Row) -> Result<T>) -> Result<T> {
        Ok(self.first(conn, read).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub(crate) async fn value<T: FromColumn>(self, conn: &mut Conn<'_>) -> Result<T> {
        self.one(conn, Row::get).await
    }

    /// Runs several statements that have no parameters, without rendering them. Outside a transaction, they run under
    /// the session's own settings.
    pub(crate) async fn script(conn: &mut Conn<'_>, script: String) -> Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        let outcome = match &mut conn.driver {
            Driver::Postgres(link) => link.connection().execute(script).await.map(drop),
            Driver::Sqlite(link) => link.connection().execute(script).await.map(drop),
        };
        outcome.map_err(Error::from).inspect_err(|error| conn.shared.note_error(error))
    }

    /// Runs the statement, and gives `take` each row and then the count of changed rows.
    ///
    /// On PostgreSQL, a statement outside a transaction runs under the server's defaults, unless those are known to be
    /// unsuitable. If it then fails in a way that the defaults may have caused, it has had no effect, so it runs again
    /// in a transaction with Ensue's settings. Before that, `start_again` resets `state`, or returns `false` to forbid
    /// the second run.
    async fn run<S>(
        &self,
        conn: &mut Conn<'_>,
        state: &mut S,
        mut take: impl FnMut(&mut S, Either<u64, Row>) -> Result<ControlFlow<()>>,
        start_again: fn(&mut S) -> bool,
    ) -> Result<()> {
        let is_under_defaults = conn.is_under_defaults();
        if !(is_under_defaults && conn.shared.defaults().need_overriding) {
            match self.run_as_is(conn, state, &mut take).await {
                Err(error) if is_under_defaults && error.may_come_from_settings() && start_again(state) => {}
                outcome => return outcome,
            }
        }
        // This future is large and seldom needed, so it is boxed to keep the usual path's future small.
        Box::pin(async move {
            let mut conn = conn.set_up_for(TransactionKind::Statement).await?;
            let outcome = self.run_as_is(&mut conn, state, &mut take).await;
            conn.settle(outcome).await
        })
        .await
    }

    async fn run_as_is<S>(
        &self,
        conn: &mut Conn<'_>,
        state: &mut S,
        take: &mut impl FnMut(&mut S, Either<u64, Row>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let Rendered { text, postgres, sqlite, .. } =
            Rendered::new(self, conn.dialect(), conn.encoding(), conn.skew)?;
        let text = AssertSqlSafe(text);
        let mut parts = match &mut conn.driver {
            Driver::Postgres(link) => link
                .connection()
                .fetch_many(sqlx::query_with(text, postgres))
                .map_ok(|part| part.map_either(|done| done.rows_affected(), Row::postgres))
                .boxed(),
            Driver::Sqlite(link) => link
                .connection()
                .fetch_many(sqlx::query_with(text, sqlite))
                .map_ok(|part| part.map_either(|done| done.rows_affected(), Row::sqlite))
                .boxed(),
        };
        while let Some(part) = parts.next().await {
            let part = part.map_err(Error::from).inspect_err(|error| conn.shared.note_error(error))?;
            if take(state, part)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn part(&self, slot: &str) -> Result<&Part<'a>, QueryMistake> {
        let found = self.parts.iter().find(|(name, _)| *name == slot);
        found.map(|(_, part)| part).ok_or_else(|| QueryMistake::EmptySlot(slot.to_owned()))
    }

    fn with(mut self, name: &'static str, part: Part<'a>) -> Self {
        self.parts.push((name, part));
        self
    }
}
