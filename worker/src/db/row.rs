use std::{borrow::Cow, str::FromStr, time::Duration};

use chrono::{DateTime, Utc};
use ensue_model::{AuditAction, FailureClass, Handling, Kind, Mode, Remedy};
use serde::de::DeserializeOwned;
use sqlx::{Postgres, Row as _, Sqlite, postgres::PgRow, sqlite::SqliteRow};

use crate::{Error, Result, filter::Filter, key::Key};

/// A result row from either database, read from left to right.
pub(crate) struct Row {
    columns: DriverRow,
    next: usize,
    /// Whether a text that has been read from it was not UTF-8.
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

    /// The next column.
    pub(crate) fn get<T: FromColumn>(&mut self) -> Result<T> {
        self.maybe()?.ok_or_else(|| corrupt("a NULL"))
    }

    /// The next column, which may be NULL.
    pub(crate) fn maybe<T: FromColumn>(&mut self) -> Result<Option<T>> {
        T::read(self)
    }

    /// The next column, which holds JSON.
    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        serde_json::from_str(&self.get::<String>()?).map_err(corrupt)
    }

    /// The next few columns, without a copy.
    pub(crate) fn texts<const N: usize>(&mut self) -> Result<[Option<Cow<'_, str>>; N]> {
        let mut texts = [const { None }; N];
        for text in &mut texts {
            *text = self.columns.decode(self.next)?.map(to_text);
            self.has_invalid_text |= matches!(text, Some(Cow::Owned(_)));
            self.next += 1;
        }
        Ok(texts)
    }

    /// SQLite never refuses to give a text, and there a replaced byte does not count.
    pub(crate) fn had_unreadable_text(&self) -> bool {
        self.has_invalid_text && matches!(self.columns, DriverRow::Postgres(_))
    }

    fn decode<T>(&mut self) -> Result<Option<T>>
    where
        T: for<'r> sqlx::Decode<'r, Postgres> + for<'r> sqlx::Decode<'r, Sqlite>,
    {
        self.next += 1;
        self.columns.decode(self.next - 1)
    }
}

impl DriverRow {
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

/// SQLite stores whatever bytes an application calls text, and one bad event must not block the log.
fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    // The strict check is several times as fast.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub(crate) trait FromColumn: Sized {
    fn read(row: &mut Row) -> Result<Option<Self>>;
}

impl FromColumn for i64 {
    fn read(row: &mut Row) -> Result<Option<Self>> {
        row.decode()
    }
}

impl FromColumn for bool {
    fn read(row: &mut Row) -> Result<Option<Self>> {
        row.decode()
    }
}

impl FromColumn for String {
    fn read(row: &mut Row) -> Result<Option<Self>> {
        let [text] = row.texts()?;
        Ok(text.map(Cow::into_owned))
    }
}

macro_rules! column {
    ($($target:ty: $stored:ty => $convert:expr;)+) => {$(
        impl FromColumn for $target {
            fn read(row: &mut Row) -> Result<Option<Self>> {
                <$stored>::read(row)?.map(|stored| $convert(stored).map_err(corrupt)).transpose()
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

pub(crate) fn corrupt(what: impl std::fmt::Display) -> Error {
    Error::Decode(format!("Ensue's tables hold something that this release cannot read: {what}"))
}
