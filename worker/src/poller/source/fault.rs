//! Classifies a source's errors, and words them with what would fix them.

use sqlx::{postgres::PgDatabaseError, sqlite::SqliteError};

use super::{Address, Source, SourceQuery, Texts, address::Server};
use crate::{Error, Result, db::database::cause, poller::wiring::wiring_error};

const UNTIL_RELEASED: &str = "it goes on when the other session releases the lock";

/// Why a query failed. Each `String` is the database's own message.
pub(super) enum Fault {
    /// The user lacks a right.
    Denied(String),
    /// The cause may be the value of one row or one key.
    Invalid(String),
    /// Another session holds a lock that the query needs.
    Locked(String),
    /// The database refused the query for any other reason.
    Refused(String),
    /// Row-level security applies to the query.
    Policy(String),
    Other(Error),
}

/// What a poller must be allowed to do with its table.
#[derive(Clone, Copy)]
pub(crate) enum Right {
    Read,
    /// The right that the poller of an outbox needs.
    ReadAndDelete,
}

impl Right {
    pub(super) fn sql(self) -> &'static str {
        match self {
            Self::Read => "SELECT",
            Self::ReadAndDelete => "SELECT, DELETE",
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::ReadAndDelete => "read and delete from",
        }
    }

    fn missing(self, table: &str, message: &str, grant: Option<String>) -> Error {
        let remedy = grant.map(|sql| format!(". Allow it with:\n{sql}")).unwrap_or_default();
        Error::Unavailable(format!("it may not {} `{table}` ({message}){remedy}", self.verb()))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Conflict(message) => Self::Locked(message),
            #[cfg(feature = "mysql")]
            Error::Database(error) if super::mysql_session::is_locked(&error) => Self::Locked(cause(&error)),
            Error::Database(error) if is_policy(&error) => Self::Policy(cause(&error)),
            Error::Database(error) if is_invalid(&error) => Self::Invalid(cause(&error)),
            Error::Database(error) if is_denial(&error) => Self::Denied(cause(&error)),
            Error::Database(error) if is_lost(&error) => Self::Other(Error::Unavailable(format!(
                "the connection to its source was lost ({}); it connects again by itself",
                message(&error)
            ))),
            Error::Database(error) => Self::Refused(cause(&error)),
            other => Self::Other(other),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Locked(message) => {
                Self::Unavailable(format!("its source is locked ({message}); {UNTIL_RELEASED}"))
            }
            Fault::Policy(message) => wiring_error(
                "row_security",
                format!(
                    "row-level security may hide rows from it, which would look deleted ({message}); \
                    give its role BYPASSRLS, \
                    or set `row_security = true` if it is meant to see only what the policies show"
                ),
            ),
            Fault::Denied(message) | Fault::Invalid(message) | Fault::Refused(message) => {
                Self::Unavailable(format!("cannot read its source ({message})"))
            }
            Fault::Other(error) => error,
        }
    }
}

impl Source<'_> {
    /// Runs a query. Outside a snapshot, each query has a transaction of its own, and so sees all that has been
    /// committed.
    pub(crate) async fn texts(&mut self, query: impl Into<SourceQuery>) -> Result<Texts> {
        Ok(self.attempt(query.into()).await?)
    }

    /// Runs a query that needs the poller's right to a table. An error names the table, and any grant that is missing.
    pub(super) async fn texts_about(&mut self, table: &str, query: impl Into<SourceQuery>) -> Result<Texts> {
        match self.attempt(query.into()).await {
            Ok(texts) => Ok(texts),
            Err(fault) => Err(self.explain(table, fault).await),
        }
    }

    pub(super) async fn explain(&mut self, table: &str, fault: Fault) -> Error {
        let right = self.address.right;
        match fault {
            Fault::Denied(message) => right.missing(table, &message, self.grant(table).await),
            Fault::Invalid(message) | Fault::Refused(message) => {
                Error::Unavailable(format!("cannot {} `{table}` ({message})", right.verb()))
            }
            Fault::Locked(message) => {
                Error::Unavailable(format!("`{table}` is locked ({message}); {UNTIL_RELEASED}"))
            }
            Fault::Policy(message) if matches!(right, Right::ReadAndDelete) => wiring_error(
                "row_security",
                format!(
                    "row-level security may keep it from reading or deleting rows of `{table}` ({message}); \
                    give its role BYPASSRLS, or set `row_security = true` if policies let it do both"
                ),
            ),
            other => other.into(),
        }
    }

    /// Returns the SQL that gives this connection's user the poller's right to a table, if the database has users.
    pub(crate) async fn grant(&mut self, table: &str) -> Option<String> {
        let row = self.texts(self.flavor.identity()?).await.ok()?.pop()?;
        let [user, database] = row.try_into().ok()?;
        Some(self.flavor.grant(self.address.right, table, &user?, database.as_deref()))
    }

    /// Tries to read a table that the catalog does not describe, and returns the grant for it if the read is denied.
    ///
    /// MySQL describes no table that the user has no right to, and does not say whether the table exists. MariaDB
    /// describes no table that is locked.
    pub(crate) async fn grant_if_hidden(&mut self, table: &str) -> Result<Option<String>> {
        let query = format!("SELECT '' FROM {} WHERE FALSE", self.flavor.quote_table(table));
        match self.attempt(query.into()).await {
            Err(Fault::Denied(_)) => Ok(self.grant(table).await),
            Err(fault @ (Fault::Locked(_) | Fault::Other(_))) => Err(self.explain(table, fault).await),
            _ => Ok(None),
        }
    }
}

impl Address {
    #[cfg_attr(not(feature = "mysql"), expect(unused_variables))]
    pub(super) fn open_error(&self, table: &str, error: &sqlx::Error) -> Error {
        let message = message(error);
        let why = match &self.server {
            Server::Sqlite(options) => {
                let file = options.get_filename();
                let file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
                match file.try_exists() {
                    Ok(false) => format!("there is no file {}; correct the path", file.display()),
                    _ => format!("{message}: {}", file.display()),
                }
            }
            // MySQL lets no user connect to a database in which they have no right at all.
            #[cfg(feature = "mysql")]
            Server::MySql(options) if is_denial(error) => {
                let grant = super::mysql_session::grant_for_denial(
                    &message,
                    self.right,
                    table,
                    options.get_database(),
                );
                return self.right.missing(table, &message, grant);
            }
            _ => message,
        };
        Error::Unavailable(format!("cannot open its source: {why}"))
    }
}

fn message(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            "the server hung up, as on a restart or a KILL".to_owned()
        }
        _ => cause(error),
    }
}

fn is_lost(error: &sqlx::Error) -> bool {
    /// PostgreSQL's class for a session that the server ends.
    const ENDED: &str = "57P";

    let code = error.as_database_error().and_then(|error| error.code());
    matches!(error, sqlx::Error::Io(_)) || code.is_some_and(|code| code.starts_with(ENDED))
}

/// Returns whether row-level security caused the error. Only the server's routine tells, since the error's code is that
/// of any missing right, and its message may be in any language.
fn is_policy(error: &sqlx::Error) -> bool {
    let error = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
    error.is_some_and(|error| error.routine() == Some("check_enable_rls"))
}

/// Returns whether the error is one that a value can cause, and that would come again for the same value.
fn is_invalid(error: &sqlx::Error) -> bool {
    /// The SQL standard's classes for a subquery with too many rows, a bad value, a broken constraint, an error in a
    /// function, and a limit. `P0` is PL/pgSQL's `RAISE`, `45` is MySQL's `SIGNAL`, and `XX001` is corrupt data.
    const CLASSES: [&str; 10] = ["21", "22", "23", "2F", "38", "39", "45", "54", "P0", "XX001"];
    /// SQLite's general error, which its functions give, and the one for a value that is too large.
    const SQLITE_CODES: [&str; 2] = ["1", "18"];

    let Some((error, code)) = error.as_database_error().and_then(|error| Some((error, error.code()?))) else {
        return false;
    };
    match error.try_downcast_ref::<SqliteError>() {
        Some(_) => SQLITE_CODES.contains(&&*code),
        None => CLASSES.iter().any(|class| code.starts_with(class)),
    }
}

fn is_denial(error: &sqlx::Error) -> bool {
    const POSTGRES_INSUFFICIENT_PRIVILEGE: &str = "42501";

    #[cfg(feature = "mysql")]
    if super::mysql_session::is_denial(error) {
        return true;
    }
    let code = error.as_database_error().and_then(|error| error.code());
    code.as_deref() == Some(POSTGRES_INSUFFICIENT_PRIVILEGE)
}
