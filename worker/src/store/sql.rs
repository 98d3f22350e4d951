//! One query text for both databases.
//!
//! Queries are written for PostgreSQL, and `ensue._` becomes `ensue__` on SQLite. `{name}` stands for whatever
//! was given under that name, `{now}` for the clock that tests can move, and `{real_now}` for the one they
//! cannot. Where the dialects differ, `{pg: …}` and `{sqlite: …}` keep a part for one of them.

use std::{borrow::Cow, fmt::Write, ops::ControlFlow, time::Duration};

use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt};
use serde::Serialize;
use sqlx::{Arguments, AssertSqlSafe, postgres::PgArguments, sqlite::SqliteArguments};

use super::{Conn, Dialect, Row, conn::Driver, row::Column};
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
}

#[derive(Clone)]
pub(super) enum Value<'a> {
    Int(Option<i64>),
    Bool(bool),
    Text(Option<&'a str>),
}

/// Many rows in one parameter, to select from like a table. The column `n` numbers them in order.
#[derive(Default)]
pub(super) struct Rows<'a>(Vec<(&'static str, Cells<'a>)>);

enum Cells<'a> {
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<&'a str>>),
}

impl<'a> Sql<'a> {
    pub(super) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), parts: Vec::new() }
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
        self.with("filter", Part::Filter(filter))
    }

    /// SQL that goes in untouched. Any name of a user's within it must already be quoted.
    pub(super) fn verbatim(self, name: &'static str, sql: &'a str) -> Self {
        self.with(name, Part::Verbatim(sql))
    }

    /// Runs it, and returns how many rows it changed.
    pub(super) async fn execute(self, conn: &mut Conn<'_>) -> Result<u64> {
        let rendered = self.render(conn)?;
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
        let rendered = self.render(conn)?;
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
            Driver::Postgres(link) => drop(sqlx::Executor::execute(link.connection(), script).await?),
            Driver::Sqlite(link) => drop(sqlx::Executor::execute(link.connection(), script).await?),
        }
        Ok(())
    }

    fn with(mut self, name: &'static str, part: Part<'a>) -> Self {
        self.parts.push((name, part));
        self
    }

    fn render(self, conn: &Conn<'_>) -> Result<Rendered> {
        let mut rendered = Rendered {
            dialect: conn.dialect(),
            skew: conn.skew,
            now: Utc::now().timestamp_micros(),
            text: String::with_capacity(self.text.len() * 2),
            postgres: PgArguments::default(),
            sqlite: SqliteArguments::default(),
        };
        rendered.push_template(&self.text, &self.parts).map_err(sqlx::Error::Encode)?;
        Ok(rendered)
    }
}

type Encoded = Result<(), sqlx::error::BoxDynError>;

struct Rendered {
    dialect: Dialect,
    skew: i64,
    now: i64,
    text: String,
    postgres: PgArguments,
    sqlite: SqliteArguments,
}

impl Rendered {
    fn push_template(&mut self, mut template: &str, parts: &[(&str, Part<'_>)]) -> Encoded {
        while let Some((before, rest)) = template.split_once('{') {
            let (slot, after) = split_at_closing_brace(rest).ok_or("a query has an unclosed brace")?;
            self.push_text(before);
            match (slot.split_once(':'), self.dialect) {
                (Some(("pg", part)), Dialect::Postgres) | (Some(("sqlite", part)), Dialect::Sqlite) => {
                    self.push_template(part, parts)?;
                }
                (Some(_), _) => {}
                (None, _) if slot == "now" => self.push_now(self.skew)?,
                (None, _) if slot == "real_now" => self.push_now(0)?,
                (None, _) => match parts.iter().find(|(name, _)| *name == slot) {
                    Some((_, Part::Value(value))) => self.push_value(value)?,
                    Some((_, Part::Rows(rows))) => self.push_rows(rows)?,
                    Some((_, Part::Filter(filter))) => self.push_filter(filter)?,
                    Some((_, Part::Verbatim(sql))) => self.text.push_str(sql),
                    None => return Err(format!("a query was given no `{slot}`").into()),
                },
            }
            template = after;
        }
        self.push_text(template);
        Ok(())
    }

    fn push_text(&mut self, text: &str) {
        match self.dialect {
            Dialect::Postgres => self.text.push_str(text),
            Dialect::Sqlite => self.text.push_str(&text.replace("ensue._", "ensue__")),
        }
    }

    fn push_now(&mut self, skew: i64) -> Encoded {
        match self.dialect {
            Dialect::Postgres => {
                self.text.push_str("(ensue._now() + ");
                self.push_postgres(skew)?;
                self.text.push(')');
                Ok(())
            }
            // SQLite runs in this process, so the database's clock is ours.
            Dialect::Sqlite => self.push_sqlite(self.now + skew),
        }
    }

    fn push_value(&mut self, value: &Value<'_>) -> Encoded {
        match (self.dialect, value) {
            (Dialect::Postgres, Value::Int(int)) => self.push_postgres(int),
            (Dialect::Postgres, Value::Bool(bool)) => self.push_postgres(bool),
            (Dialect::Postgres, Value::Text(text)) => self.push_postgres(text),
            (Dialect::Sqlite, Value::Int(int)) => self.push_sqlite(int),
            (Dialect::Sqlite, Value::Bool(bool)) => self.push_sqlite(bool),
            (Dialect::Sqlite, Value::Text(text)) => self.push_sqlite(text),
        }
    }

    fn push_rows(&mut self, rows: &Rows<'_>) -> Encoded {
        if self.dialect == Dialect::Sqlite {
            self.text.push_str("(SELECT key + 1 AS n");
            for (index, (name, _)) in rows.0.iter().enumerate() {
                write!(self.text, ", value ->> {index} AS {name}")?;
            }
            self.text.push_str(" FROM json_each(");
            self.push_sqlite(serde_json::to_string(rows)?)?;
            return Ok(self.text.write_str("))")?);
        }
        self.text.push_str("(SELECT * FROM unnest(");
        for (index, (_, cells)) in rows.0.iter().enumerate() {
            self.text.push_str(if index > 0 { ", " } else { "" });
            match cells {
                Cells::Ints(ints) => self.push_postgres(ints)?,
                Cells::Texts(texts) => self.push_postgres(texts)?,
            }
        }
        self.text.push_str(") WITH ORDINALITY AS given (");
        self.text.extend(rows.0.iter().flat_map(|(name, _)| [*name, ", "]));
        Ok(self.text.write_str("n))")?)
    }

    fn push_filter(&mut self, filter: &Filter) -> Encoded {
        self.text.push_str("(FALSE");
        for pattern in &filter.0 {
            // Not LIKE, which has wildcards of its own and on SQLite ignores case.
            let text = match pattern.strip_suffix('*') {
                Some(prefix) => {
                    write!(self.text, " OR substr(e.type, 1, {}) = ", prefix.chars().count())?;
                    prefix
                }
                None => {
                    self.text.push_str(" OR e.type = ");
                    pattern
                }
            };
            self.push_value(&text.into())?;
        }
        Ok(self.text.write_str(")")?)
    }

    fn push_postgres<'t, T>(&mut self, value: T) -> Encoded
    where
        T: sqlx::Encode<'t, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>,
    {
        self.postgres.add(value)?;
        Ok(self.postgres.format_placeholder(&mut self.text)?)
    }

    fn push_sqlite<'t, T>(&mut self, value: T) -> Encoded
    where
        T: sqlx::Encode<'t, sqlx::Sqlite> + sqlx::Type<sqlx::Sqlite>,
    {
        self.sqlite.add(value)?;
        Ok(self.sqlite.format_placeholder(&mut self.text)?)
    }
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 1;
    let end = text.find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

impl<'a> Rows<'a> {
    pub(super) fn ints<T: Into<Option<i64>>>(
        mut self,
        name: &'static str,
        cells: impl IntoIterator<Item = T>,
    ) -> Self {
        self.0.push((name, Cells::Ints(cells.into_iter().map(Into::into).collect())));
        self
    }

    pub(super) fn texts<T: Into<Option<&'a str>>>(
        mut self,
        name: &'static str,
        cells: impl IntoIterator<Item = T>,
    ) -> Self {
        self.0.push((name, Cells::Texts(cells.into_iter().map(Into::into).collect())));
        self
    }
}

/// An array of arrays, for SQLite to take apart.
impl Serialize for Rows<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Cell<'a> {
            Int(Option<i64>),
            Text(Option<&'a str>),
        }

        let row = |index: usize| -> Option<Vec<Cell<'_>>> {
            let cells = self.0.iter().map(|(_, cells)| match cells {
                Cells::Ints(ints) => ints.get(index).copied().map(Cell::Int),
                Cells::Texts(texts) => texts.get(index).copied().map(Cell::Text),
            });
            cells.collect::<Option<Vec<_>>>().filter(|row| !row.is_empty())
        };
        serializer.collect_seq((0..).map_while(row))
    }
}

/// A duration as the tables hold it. A century is as good as for ever, and cannot overflow a sum.
pub(super) fn micros(duration: Duration) -> i64 {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    duration.min(CENTURY).as_micros() as i64
}

macro_rules! value_from {
    ($($given:ty => $convert:expr;)+) => {$(
        impl<'a> From<$given> for Value<'a> {
            fn from(given: $given) -> Self {
                $convert(given)
            }
        }
    )+};
}

value_from! {
    i64 => |int| Value::Int(Some(int));
    u32 => |int: u32| Value::Int(Some(int.into()));
    Option<i64> => Value::Int;
    Duration => |duration| Value::Int(Some(micros(duration)));
    bool => Value::Bool;
    &'a str => |text| Value::Text(Some(text));
    &'a String => |text: &'a String| Value::Text(Some(text));
    Option<&'a str> => Value::Text;
}
