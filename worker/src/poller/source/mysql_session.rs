//! Connects to MySQL or MariaDB, and reads its errors.

use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, MySqlConnection,
    mysql::{MySqlConnectOptions, MySqlDatabaseError},
};

use crate::poller::source::{LOCK_SECONDS, fault::Right, flavor::Flavor, mysql::MySql};

/// The numbers of the errors for a missing right to a database, a table, a column, and the server.
const DENIAL_ERRORS: [u16; 4] = [1044, 1142, 1143, 1227];
/// The numbers of the errors for a lock time-out and for a deadlock.
const LOCK_ERRORS: [u16; 2] = [1205, 1213];

/// Connects, and applies the settings that a poller needs. The connection is the poller's own, so they are set for the
/// whole session.
pub(super) async fn connect(options: MySqlConnectOptions) -> sqlx::Result<MySqlConnection> {
    // These modes are turned off, because under them a stored key would not find its row if the key has a zero date,
    // has padding, or is empty.
    let modes =
        ["NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL", "PAD_CHAR_TO_FULL_LENGTH", "EMPTY_STRING_IS_NULL"];
    let mode =
        modes.iter().fold("@@sql_mode".to_owned(), |sql, mode| format!("replace({sql}, '{mode}', '')"));
    // `max_sort_length` is set because a sort looks only at that many bytes of a key. MariaDB and MySQL have different
    // names for a statement's time-out, so each name is in a comment that only its own server runs.
    let settings = format!(
        "SET SESSION autocommit = 1, sql_select_limit = 18446744073709551615, sql_safe_updates = 0, time_zone = '+00:00',
        sql_mode = concat({mode}, ',ALLOW_INVALID_DATES'), max_sort_length = 4096,
        lock_wait_timeout = {LOCK_SECONDS}, innodb_lock_wait_timeout = {LOCK_SECONDS},
        wait_timeout = 2147483 /*M! , max_statement_time = 0 */ /*!50708 , max_execution_time = 0 */"
    );
    let mut connection = options.disable_statement_logging().connect().await?;
    connection.execute(AssertSqlSafe(settings)).await?;
    connection.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ").await?;
    Ok(connection)
}

pub(super) fn is_denial(error: &sqlx::Error) -> bool {
    is_among(error, &DENIAL_ERRORS)
}

pub(super) fn is_locked(error: &sqlx::Error) -> bool {
    is_among(error, &LOCK_ERRORS)
}

fn is_among(error: &sqlx::Error, numbers: &[u16]) -> bool {
    let error = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
    error.is_some_and(|error| numbers.contains(&error.number()))
}

/// Returns the grant for a user who was not allowed to connect. With no connection, only the error's message names the
/// account, as `… user 'name'@'host' …`.
pub(super) fn grant_for_denial(
    message: &str,
    right: Right,
    table: &str,
    database: Option<&str>,
) -> Option<String> {
    let (before, after) = message.split_once("'@'")?;
    let (user, host) = (before.split_once('\'')?.1, after.split_once('\'')?.0);
    Some(MySql.grant(right, table, &format!("{user}@{host}"), database))
}
