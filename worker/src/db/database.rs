//! The [`Database`] trait, which opens a pool and hides its database's type from the rest of the library.

use std::{str::FromStr, time::Duration};

use sqlx::{
    ConnectOptions, Connection, Pool, Postgres, Sqlite,
    postgres::{PgConnectOptions, PgPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions},
};

use super::{
    conn::{Driver, Link},
    pool::AnyPool,
};
use crate::{Error, Result, names::may_spill_password};

/// A database that can hold Ensue's log: [`Postgres`] or [`Sqlite`].
pub trait Database: sqlx::Database + sealed::Erase {
    /// Opens a pool with settings that suit Ensue, for a program that has none yet.
    ///
    /// A SQLite file is created if it is missing, and put in WAL mode. Errors never show the password.
    fn open(url: &str) -> impl Future<Output = Result<Pool<Self>>> + Send;
}

mod sealed {
    use super::{AnyPool, Driver, Pool};

    /// Converts between the typed pools and connections that users see and the untyped ones that the library uses.
    pub trait Erase: sqlx::Database {
        fn erase_pool(pool: Pool<Self>) -> AnyPool;
        fn erase(connection: &mut Self::Connection) -> Driver<'_>;
        fn restore(driver: Driver<'_>) -> Option<&mut Self::Connection>;
    }
}

macro_rules! erase {
    ($database:ident) => {
        impl sealed::Erase for $database {
            fn erase_pool(pool: Pool<Self>) -> AnyPool {
                AnyPool::$database(pool)
            }

            fn erase(connection: &mut Self::Connection) -> Driver<'_> {
                Driver::$database(Link::Borrowed(connection))
            }

            fn restore(driver: Driver<'_>) -> Option<&mut Self::Connection> {
                match driver {
                    Driver::$database(Link::Borrowed(connection)) => Some(connection),
                    _ => None,
                }
            }
        }
    };
}

erase!(Postgres);
erase!(Sqlite);

impl Database for Postgres {
    async fn open(url: &str) -> Result<Pool<Self>> {
        const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

        // A URL that does not parse cannot have its password picked out, so none of it is shown.
        let unshown = |cause: String| {
            unreachable("at that URL", format!("{cause}; write special characters in a password as %XX"))
        };
        let options = PgConnectOptions::from_str(url).map_err(|error| unshown(error.to_string()))?;
        let options = options.disable_statement_logging();
        let shown = format!(
            "postgres://{}@{}:{}/{}",
            options.get_username(),
            options.get_host(),
            options.get_port(),
            options.get_database().unwrap_or_default()
        );
        let failed =
            |cause| if may_spill_password(url) { unshown(cause) } else { unreachable(&shown, cause) };
        // One connection is tried directly, since a pool would keep trying, and then report a time-out in place of the
        // cause.
        match tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await {
            Ok(Ok(connection)) => connection.close().await?,
            Ok(Err(error)) => return Err(failed(cause(&error))),
            Err(_) => return Err(failed(format!("no answer in {CONNECT_TIMEOUT:?}"))),
        }
        Ok(PgPoolOptions::new()
            .max_connections(20)
            .acquire_timeout(CONNECT_TIMEOUT)
            .connect_lazy_with(options))
    }
}

impl Database for Sqlite {
    async fn open(url: &str) -> Result<Pool<Self>> {
        const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

        let options = SqliteConnectOptions::from_str(url)
            .map_err(|error| unreachable(url, cause(&error)))?
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .busy_timeout(BUSY_TIMEOUT)
            .disable_statement_logging();
        let (pool, began) = (SqlitePoolOptions::new().test_before_acquire(false), std::time::Instant::now());
        loop {
            match pool.clone().connect_with(options.clone()).await {
                // SQLite's switch of a new file to WAL mode does not wait for another process that is doing the same.
                Err(error)
                    if error.as_database_error().is_some_and(crate::error::codes::is_conflict)
                        && began.elapsed() < BUSY_TIMEOUT =>
                {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                opened => return opened.map_err(|error| unreachable(url, cause(&error))),
            }
        }
    }
}

fn unreachable(database: &str, cause: String) -> Error {
    Error::Unreachable { database: database.to_owned(), cause }
}

pub(crate) fn cause(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().to_owned(),
        sqlx::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    }
}
