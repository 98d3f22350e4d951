//! Turns a query into one database's text and arguments.

use std::fmt::Write;

use chrono::Utc;
use sqlx::{Arguments, postgres::PgArguments, sqlite::SqliteArguments};

use super::{
    Part, Rows, Sql, check,
    syntax::{Piece, next_piece},
    values::{Cells, Value},
};
use crate::{
    Result,
    db::{Dialect, Encoding},
    filter::Filter,
};

type Encoded = Result<(), sqlx::error::BoxDynError>;

pub(super) struct Rendered {
    dialect: Dialect,
    encoding: Encoding,
    skew: i64,
    now: i64,
    pub(super) text: String,
    pub(super) postgres: PgArguments,
    pub(super) sqlite: SqliteArguments,
}

impl Rendered {
    /// Renders a query for one dialect. `skew` is how far a test has moved the clock, in microseconds.
    pub(super) fn new(sql: &Sql<'_>, dialect: Dialect, encoding: &Encoding, skew: i64) -> sqlx::Result<Self> {
        if cfg!(debug_assertions) {
            check::everything(sql.text, sql).map_err(|mistake| sqlx::Error::Encode(mistake.into()))?;
        }
        let mut rendered = Self {
            dialect,
            encoding: encoding.clone(),
            skew,
            now: Utc::now().timestamp_micros(),
            text: String::with_capacity(sql.text.len() * 2),
            postgres: PgArguments::default(),
            sqlite: SqliteArguments::default(),
        };
        rendered.push_template(sql.text, sql).map_err(sqlx::Error::Encode)?;
        Ok(rendered)
    }

    fn push_template(&mut self, mut template: &str, sql: &Sql<'_>) -> Encoded {
        while let Some(piece) = next_piece(&mut template)? {
            match piece {
                Piece::Plain(text) => self.push_text(text),
                Piece::Branch(dialect, body) if dialect == self.dialect => self.push_template(body, sql)?,
                Piece::Branch(_, body) => check::tags(body)?,
                Piece::Readable(body) => self.push_template(&self.encoding.readable(body), sql)?,
                Piece::Now => self.push_now(self.skew)?,
                Piece::RealNow => self.push_now(0)?,
                Piece::Slot(name) => match sql.part(name)? {
                    Part::Value(value) => self.push_value(value)?,
                    Part::Rows(rows) => self.push_rows(rows)?,
                    Part::Filter(filter) => self.push_filter(filter)?,
                    Part::Verbatim(text) => self.text.push_str(text),
                    Part::Nested(fragment) => self.push_template(fragment, sql)?,
                },
            }
        }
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
            (Dialect::Postgres, Value::Text(text)) => {
                let text = text.map(|text| self.encoding.escape(text));
                self.push_postgres(text.as_deref())
            }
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
                Cells::Texts(texts) if self.encoding.is_limited() => {
                    let escape =
                        |text: &Option<&str>| text.map(|text| self.encoding.escape(text).into_owned());
                    self.push_postgres(Vec::from_iter(texts.iter().map(escape)))?
                }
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
            // A prefix is not matched with LIKE, which has wildcards of its own and on SQLite ignores case.
            let prefix = pattern.strip_suffix('*');
            match (prefix, self.dialect) {
                // PostgreSQL does not use `substr`, since a prefix's length there depends on the database's encoding.
                (Some(_), Dialect::Postgres) => self.text.push_str(" OR pg_catalog.starts_with(e.type, "),
                (Some(prefix), Dialect::Sqlite) => {
                    write!(self.text, " OR (substr(e.type, 1, {}) = ", prefix.chars().count())?
                }
                (None, _) => self.text.push_str(" OR (e.type = "),
            }
            self.push_value(&prefix.unwrap_or(pattern).into())?;
            self.text.push(')');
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
