//! One query text for both databases.
//!
//! Queries are written for PostgreSQL, and `ensue._` becomes `ensue__` on SQLite. `{name}` stands for whatever
//! was given under that name, `{now}` for the clock that tests can move, and `{real_now}` for the one they
//! cannot. Where the dialects differ, `{pg: …}` and `{sqlite: …}` keep a part for one of them.

mod render;
mod values;

use std::{borrow::Cow, ops::ControlFlow};

use futures_util::{StreamExt, TryStreamExt};
use render::Rendered;
use sqlx::AssertSqlSafe;
use values::Value;
pub(super) use values::{Rows, micros};

use super::{Conn, Row, conn::Driver, row::Column};
use crate::{Result, filter::Filter};

#[must_use]
pub(super) struct Sql<'a> {
    text: Cow<'static, str>,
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
    pub(super) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), parts: Vec::new() }
    }

    /// Deletes the rows of a table that meet `scope`, and whose `column` is in the rows `{given}`.
    ///
    /// PostgreSQL may plan a join, made when the table was small, that reads the whole scope for each row. A
    /// subquery that gives a value is always one look-up.
    pub(super) fn delete_each(table: &str, scope: &str, column: &str) -> Self {
        Self::new(format!(
            "DELETE FROM ensue._{table} WHERE {{pg: ctid = ANY(ARRAY(
                SELECT (SELECT ctid FROM ensue._{table} t WHERE {scope} AND t.{column} = g.wanted) FROM {{given}} g
            ))}} {{sqlite: {scope} AND {column} IN (SELECT wanted FROM {{given}} g)}}"
        ))
    }

    pub(super) fn bind(self, name: &'static str, value: impl Into<Value<'a>>) -> Self {
        self.with(name, Part::Value(value.into()))
    }

    /// Stands for a subquery, which needs an alias.
    pub(super) fn rows(self, name: &'static str, rows: Rows<'a>) -> Self {
        self.with(name, Part::Rows(rows))
    }

    /// `{filter}` stands for a condition on the event with the alias `e`.
    pub(super) fn filter(self, filter: &'a Filter) -> Self {
        self.filter_as("filter", filter)
    }

    pub(super) fn filter_as(self, name: &'static str, filter: &'a Filter) -> Self {
        self.with(name, Part::Filter(filter))
    }

    /// SQL that goes in untouched. Any name of a user's within it must already be quoted.
    pub(super) fn verbatim(self, name: &'static str, sql: &'a str) -> Self {
        self.with(name, Part::Verbatim(sql))
    }

    /// A piece of query text, which may have slots of its own.
    pub(super) fn nested(self, name: &'static str, text: &'static str) -> Self {
        self.with(name, Part::Nested(text))
    }

    /// Runs it, and returns how many rows it changed.
    pub(super) async fn execute(self, conn: &mut Conn<'_>) -> Result<u64> {
        let rendered = Rendered::new(&self, conn)?;
        let text = AssertSqlSafe(rendered.text);
        Ok(match &mut conn.driver {
            Driver::Postgres(link) => {
                sqlx::query_with(text, rendered.postgres).execute(link.connection()).await?.rows_affected()
            }
            Driver::Sqlite(link) => {
                sqlx::query_with(text, rendered.sqlite).execute(link.connection()).await?.rows_affected()
            }
        })
    }

    /// Shows each row to `visit` as it arrives, until that has had enough.
    pub(super) async fn visit(
        self,
        conn: &mut Conn<'_>,
        mut visit: impl FnMut(&mut Row) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let rendered = Rendered::new(&self, conn)?;
        let text = AssertSqlSafe(rendered.text);
        let mut rows = match &mut conn.driver {
            Driver::Postgres(link) => sqlx::query_with(text, rendered.postgres)
                .fetch(link.connection())
                .map_ok(Row::postgres)
                .boxed(),
            Driver::Sqlite(link) => {
                sqlx::query_with(text, rendered.sqlite).fetch(link.connection()).map_ok(Row::sqlite).boxed()
            }
        };
        while let Some(mut row) = rows.try_next().await? {
            if visit(&mut row)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn all<T>(
        self,
        conn: &mut Conn<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let found = &mut all;
        self.visit(conn, move |row| {
            found.push(read(row)?);
            Ok(ControlFlow::Continue(()))
        })
        .await?;
        Ok(all)
    }

    /// For a read that looks in the queue or the receipts once for each of many rows. A plan made while such a table
    /// was nearly empty would scan it each time, however large it has grown since.
    pub(super) async fn all_by_index<T>(
        self,
        conn: &mut Conn<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut conn = conn.without_scans().await?;
        let all = self.all(&mut conn, read).await;
        conn.settle(all).await
    }

    /// Reads to the end even so: a statement outside a transaction commits only after its last row.
    pub(super) async fn first<T>(
        self,
        conn: &mut Conn<'_>,
        read: impl Fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(conn, read).await?.into_iter().next())
    }

    pub(super) async fn one<T>(self, conn: &mut Conn<'_>, read: impl Fn(&mut Row) -> Result<T>) -> Result<T> {
        Ok(self.first(conn, read).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub(super) async fn value<T: Column>(self, conn: &mut Conn<'_>) -> Result<T> {
        self.one(conn, Row::get).await
    }

    /// Runs several statements that have no parameters, as they are.
    pub(super) async fn script(conn: &mut Conn<'_>, script: String) -> Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        match &mut conn.driver {
            Driver::Postgres(link) => _ = sqlx::Executor::execute(link.connection(), script).await?,
            Driver::Sqlite(link) => _ = sqlx::Executor::execute(link.connection(), script).await?,
        }
        Ok(())
    }

    fn with(mut self, name: &'static str, part: Part<'a>) -> Self {
        self.parts.push((name, part));
        self
    }
}
