//! Tells a database's errors apart by their codes.

use sqlx::{error::DatabaseError, postgres::PgDatabaseError, sqlite::SqliteError};

pub(crate) fn is_conflict(error: &dyn DatabaseError) -> bool {
    const SQLITE_BUSY: i32 = 5;
    const SQLITE_LOCKED: i32 = 6;

    // PostgreSQL's codes stand for a serialization failure, a deadlock and a lock time-out.
    matches!(postgres_code(error), Some("40001" | "40P01" | "55P03"))
        || matches!(sqlite_code(error), Some(SQLITE_BUSY | SQLITE_LOCKED))
}

pub(super) fn is_cancelled(error: &dyn DatabaseError) -> bool {
    postgres_code(error) == Some("57014")
}

pub(super) fn is_full_disk(error: &dyn DatabaseError) -> bool {
    const SQLITE_FULL: i32 = 13;

    postgres_code(error) == Some("53100") || sqlite_code(error) == Some(SQLITE_FULL)
}

pub(super) fn postgres_code(error: &dyn DatabaseError) -> Option<&str> {
    Some(error.try_downcast_ref::<PgDatabaseError>()?.code())
}

pub(super) fn sqlite_code(error: &dyn DatabaseError) -> Option<i32> {
    error.try_downcast_ref::<SqliteError>()?;
    // The low byte of an extended code is its primary code.
    Some(error.code()?.parse::<i32>().ok()? & 0xff)
}
