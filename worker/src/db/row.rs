//! Reads the values of a result row, from either database.
//!
//! A row that goes into a struct, or that is long, is read by name, with [`Row::named`]. A short tuple may be read from
//! left to right, with [`Row::get`]. The paths that read events and models page after page use [`Row::next_named`],
//! which goes by position, and checks the name only in debug builds.

use std::{borrow::Cow, str::FromStr, time::Duration};

use chrono::{DateTime, Utc};
use ensue_model::{AuditAction, FailureClass, Handling, Kind, Mode, Remedy};
use serde::de::DeserializeOwned;
use sqlx::{Column as _, Postgres, Row as _, Sqlite, postgres::PgRow, sqlite::SqliteRow};

use crate::{Error, Result, filter::Filter, key::Key};

/// How many columns of a row may be read without their names. Debug builds refuse more, since two values are easily
/// swapped in a long row.
const MOST_UNNAMED_COLUMNS: usize = 4;

/// A result row from either database.
pub(crate) struct Row {
    columns: DriverRow,
    /// The column that the next read by position takes. A read by name does not move it.
    next: usize,
    /// Whether any text that has been read from the row was not UTF-8.
    has_invalid_text: bool,
}

enum DriverRow {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl Row {
    pub(crate) fn postgres(row: PgRow) -> Self {
        Self { columns: DriverRow::Postgres(row), next: 0, has_invalid_text: false }
    }

    pub(crate) fn sqlite(row: SqliteRow) -> Self {
        Self { columns: DriverRow::Sqlite(row), next: 0, has_invalid_text: false }
    }

    /// Reads the column with this name, which must be in lower case. A computed column needs an alias, since the two
    /// databases would name it differently. A `UNION` takes its names from its first `SELECT`.
    pub(crate) fn named<T: FromColumn>(&mut self, name: &str) -> Result<T> {
        required(self.maybe_named(name)?)
    }

    /// Reads the column with this name, which may be NULL.
    pub(crate) fn maybe_named<T: FromColumn>(&mut self, name: &str) -> Result<Option<T>> {
        let index = self.columns.find(name)?;
        // Of two columns with one name, both drivers would silently give the last.
        if cfg!(debug_assertions) && (0..index).any(|earlier| self.columns.name(earlier) == Some(name)) {
            return Err(misread(format!("a query has two columns named `{name}`")));
        }
        T::read(self, index)
    }

    /// Reads the column with this name, which holds JSON.
    pub(crate) fn json_named<T: DeserializeOwned>(&mut self, name: &str) -> Result<T> {
        serde_json::from_str(&self.named::<String>(name)?).map_err(corrupt)
    }

    /// Reads the next column of a short tuple.
    pub(crate) fn get<T: FromColumn>(&mut self) -> Result<T> {
        required(self.maybe()?)
    }

    /// Reads the next column of a short tuple, which may be NULL.
    pub(crate) fn maybe<T: FromColumn>(&mut self) -> Result<Option<T>> {
        if cfg!(debug_assertions) && self.next >= MOST_UNNAMED_COLUMNS {
            return Err(misread(format!(
                "a row of over {MOST_UNNAMED_COLUMNS} columns must be read by name"
            )));
        }
        let index = self.next;
        self.next += 1;
        T::read(self, index)
    }

    /// Reads the next column of a short tuple, which holds JSON.
    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.get::<String>()?).map_err(corrupt)
    }

    /// Reads the next column, which must have this name. It saves the hash look-up that [`Self::named`] makes.
    pub(crate) fn next_named<T: FromColumn>(&mut self, name: &str) -> Result<T> {
        required(self.maybe_next_named(name)?)
    }

    /// Reads the next column, which must have this name, and may be NULL.
    pub(crate) fn maybe_next_named<T: FromColumn>(&mut self, name: &str) -> Result<Option<T>> {
        let index = self.advance(&[name])?;
        T::read(self, index)
    }

    /// Reads the next few columns as texts, without copying them. They must have these names.
    pub(crate) fn next_texts<const N: usize>(
        &mut self,
        names: [&str; N],
    ) -> Result<[Option<Cow<'_, str>>; N]> {
        let first = self.advance(&names)?;
        self.texts_from(first)
    }

    /// Returns whether a text that was read from this row had bytes that are not UTF-8, on PostgreSQL. SQLite never
    /// refuses to give a text, and there a replaced byte does not count as unreadable.
    pub(crate) fn had_unreadable_text(&self) -> bool {
        self.has_invalid_text && matches!(self.columns, DriverRow::Postgres(_))
    }

    /// Moves past the next few columns, and returns the index of the first.
    #[inline]
    fn advance(&mut self, names: &[&str]) -> Result<usize> {
        let first = self.next;
        if cfg!(debug_assertions) {
            for (index, &name) in (first..).zip(names) {
                let found = self.columns.name(index).unwrap_or_default();
                if found != name {
                    return Err(misread(format!("a query has the column `{found}` where `{name}` is read")));
                }
            }
        }
        self.next += names.len();
        Ok(first)
    }

    fn texts_from<const N: usize>(&mut self, first: usize) -> Result<[Option<Cow<'_, str>>; N]> {
        let mut texts = [const { None }; N];
        for (index, text) in (first..).zip(&mut texts) {
            *text = self.columns.decode(index)?.map(to_text);
            self.has_invalid_text |= matches!(text, Some(Cow::Owned(_)));
        }
        Ok(texts)
    }
}

impl DriverRow {
    fn find(&self, name: &str) -> Result<usize> {
        Ok(match self {
            Self::Postgres(row) => row.try_column(name)?.ordinal(),
            Self::Sqlite(row) => row.try_column(name)?.ordinal(),
        })
    }

    fn name(&self, index: usize) -> Option<&str> {
        match self {
            Self::Postgres(row) => row.columns().get(index).map(|column| column.name()),
            Self::Sqlite(row) => row.columns().get(index).map(|column| column.name()),
        }
    }

    fn decode<'r, T>(&'r self, index: usize) -> Result<Option<T>>
    where
        T: sqlx::Decode<'r, Postgres> + sqlx::Decode<'r, Sqlite>,
    {
        Ok(match self {
            Self::Postgres(row) => row.try_get_unchecked(index)?,
            Self::Sqlite(row) => row.try_get_unchecked(index)?,
        })
    }
}

/// Converts bytes to text, and replaces any that are not UTF-8. SQLite stores whatever bytes an application calls text,
/// and one bad event must not block the log.
fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    // The strict check comes first, since it is several times as fast as the lossy conversion.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub(crate) trait FromColumn: Sized {
    fn read(row: &mut Row, index: usize) -> Result<Option<Self>>;
}

impl FromColumn for i64 {
    fn read(row: &mut Row, index: usize) -> Result<Option<Self>> {
        row.columns.decode(index)
    }
}

impl FromColumn for bool {
    fn read(row: &mut Row, index: usize) -> Result<Option<Self>> {
        row.columns.decode(index)
    }
}

impl FromColumn for String {
    fn read(row: &mut Row, index: usize) -> Result<Option<Self>> {
        let [text] = row.texts_from(index)?;
        Ok(text.map(Cow::into_owned))
    }
}

macro_rules! column {
    ($($target:ty: $stored:ty => $convert:expr;)+) => {$(
        impl FromColumn for $target {
            fn read(row: &mut Row, index: usize) -> Result<Option<Self>> {
                <$stored>::read(row, index)?.map(|stored| $convert(stored).map_err(corrupt)).transpose()
            }
        }
    )+};
}

column! {
    u64: i64 => u64::try_from;
    u32: i64 => u32::try_from;
    u16: i64 => u16::try_from;
    DateTime<Utc>: i64 => |micros| DateTime::from_timestamp_micros(micros).ok_or("a time out of range");
    // The difference of two times is negative once the later one has passed, or if the clock went back.
    Duration: i64 => |micros: i64| Ok::<_, &str>(Duration::from_micros(micros.max(0).unsigned_abs()));
    Key: String => |text: String| Ok::<_, &str>(Key::from(text));
    Filter: String => |json: String| serde_json::from_str::<Filter>(&json);
    Kind: String => |word: String| Kind::from_str(&word);
    Remedy: String => |word: String| Remedy::from_str(&word);
    Handling: String => |word: String| Handling::from_str(&word);
    Mode: String => |word: String| Mode::from_str(&word);
    // A later release may know further classes and actions.
    AuditAction: String => |word: String| Ok::<_, &str>(word.parse().unwrap_or(AuditAction::Other));
    FailureClass: String => |word: String| Ok::<_, &str>(word.parse().unwrap_or(FailureClass::Error));

}

fn required<T>(value: Option<T>) -> Result<T> {
    value.ok_or_else(|| corrupt("a NULL"))
}

/// Makes the error for a mistake in how Ensue reads one of its own queries.
fn misread(what: String) -> Error {
    sqlx::Error::Decode(what.into()).into()
}

pub(crate) fn corrupt(what: impl std::fmt::Display) -> Error {
    Error::Decode(format!("Ensue's tables hold something that this release cannot read: {what}"))
}

#[cfg(test)]
mod tests {
    use sqlx::{Connection, SqliteConnection};

    use super::*;

    async fn row(query: &'static str) -> Row {
        let mut connection = SqliteConnection::connect("sqlite::memory:").await.unwrap();
        Row::sqlite(sqlx::query(query).fetch_one(&mut connection).await.unwrap())
    }

    #[tokio::test]
    async fn columns_are_read_by_name_in_any_order() {
        let mut row = row("SELECT 1 AS id, NULL AS key, '[2]' AS list").await;
        assert_eq!(row.json_named::<Vec<i64>>("list").unwrap(), [2]);
        assert_eq!(row.maybe_named::<String>("key").unwrap(), None);
        assert_eq!(row.named::<i64>("id").unwrap(), 1);
        assert!(row.named::<String>("key").unwrap_err().to_string().contains("a NULL"));
        assert!(row.maybe_named::<i64>("absent").unwrap_err().to_string().contains("absent"));
    }

    #[cfg(debug_assertions)]
    #[tokio::test]
    async fn a_name_that_two_columns_have_is_refused() {
        let error = row("SELECT 1 AS id, 2 AS id").await.named::<i64>("id").unwrap_err();
        assert!(error.to_string().contains("two columns named `id`"), "{error}");
    }

    #[cfg(debug_assertions)]
    #[tokio::test]
    async fn a_long_row_is_read_by_position_only_with_the_right_names() {
        let mut row = row("SELECT 0, 1, 2, 3, 5 AS count, 'a' AS source, 'b' AS id").await;
        for index in 0..MOST_UNNAMED_COLUMNS {
            assert_eq!(row.get::<i64>().unwrap(), index as i64);
        }
        assert!(row.get::<i64>().unwrap_err().to_string().contains("must be read by name"));
        assert_eq!(row.next_named::<i64>("count").unwrap(), 5);
        let error = row.next_texts(["id", "source"]).unwrap_err();
        assert!(error.to_string().contains("`source` where `id` is read"), "{error}");
        assert_eq!(row.next_texts(["source", "id"]).unwrap(), [Some("a".into()), Some("b".into())]);
    }
}
