//! Reads an application's own tables for pollers, in Ensue's database or in another.
//!
//! Every parameter and every result is text, so that the same code serves three drivers and any column type. This file
//! has the connection, and [`Flavor`] has the SQL that differs between databases.

mod address;
mod catalog;
mod fault;
mod flavor;
mod lookup;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "mysql")]
mod mysql_session;
mod page;
mod postgres;
pub(crate) mod setup_sql;
mod snapshot;
mod sqlite;
mod table;
mod time;
mod timeline;

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row as _};

use self::{
    address::Server,
    fault::Fault,
    flavor::{AddParameter, Flavor},
    page::PageLimits,
};
use crate::{
    Error, Result,
    db::{Dialect, Encoding, Store, UNREADABLE, conn::Driver},
    runtime::stalls::StallWatch,
};
pub(crate) use address::Address;
pub(crate) use catalog::{Column, Description, TableIndex};
pub(crate) use page::{RowFault, RowPage, SourceRow};
pub(crate) use setup_sql::{StampForm, TriggerRights};
pub(crate) use snapshot::Snapshot;
pub(crate) use table::{RowSelection, Table};
pub(crate) use time::Transaction;
pub(crate) use timeline::{Range, ScanProgress, StampKind, Timeline};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A query that has had no answer for this long is shown in the status as trouble. The query may only be slow, so it
/// goes on until [`QUERY_TIMEOUT`].
const SLOW_QUERY_TIME: Duration = Duration::from_secs(15);
const QUERY_TIMEOUT: Duration = Duration::from_secs(300);
/// How long a query waits for another session's lock.
const LOCK_SECONDS: u32 = 10;

/// The name of the trigger table's timestamp column.
pub(crate) const DELETED_AT: &str = "ensue_deleted_at";

/// A query's result, as rows of cells. Each cell is text or NULL.
type Texts = Vec<Vec<Option<String>>>;

#[derive(Clone, Default)]
pub(crate) struct SourceQuery {
    text: String,
    parameters: Vec<String>,
    /// If this is set, the result ends with the row that takes it to this many bytes.
    max_bytes: Option<usize>,
}

impl SourceQuery {
    fn new(text: impl Into<String>, parameters: Vec<String>) -> Self {
        Self { text: text.into(), parameters, max_bytes: None }
    }

    /// Adds a condition with `AND`. The closure writes the condition, and is passed a function that adds a parameter.
    fn and(&mut self, flavor: &dyn Flavor, condition: impl FnOnce(AddParameter) -> String) {
        let condition = condition(&mut |parameter| {
            self.parameters.push(parameter.to_owned());
            flavor.placeholder(self.parameters.len())
        });
        self.text += &format!(" AND ({condition})");
    }
}

impl<T: Into<String>> From<T> for SourceQuery {
    fn from(text: T) -> Self {
        Self::new(text, Vec::new())
    }
}

/// The database that has a poller's table: one connection to another database, or Ensue's own pool. After an error,
/// open a new `Source`.
pub(crate) struct Source<'a> {
    pub(crate) flavor: &'static dyn Flavor,
    pub(crate) encoding: Encoding,
    /// The watch that shows in the status when a query has had no answer for a long time.
    pub(crate) stall_watch: Option<Arc<StallWatch>>,
    link: SourceConnection<'a>,
    address: Address,
    /// Whether a snapshot's transaction is open, which all further queries then share.
    is_in_snapshot: bool,
    page_limits: PageLimits,
}

enum SourceConnection<'a> {
    Own(&'a Store),
    Postgres(sqlx::PgConnection),
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "mysql")]
    MySql(sqlx::MySqlConnection),
}

macro_rules! fetch {
    ($connection:expr, $query:expr) => {{
        let statement = $query
            .parameters
            .iter()
            .fold(sqlx::query(AssertSqlSafe($query.text)), |query, text| query.bind(text));
        let (mut rows, mut texts, mut bytes) = (statement.fetch($connection), Texts::new(), 0);
        while let Some(row) = rows.try_next().await? {
            // Rows past the limit are still taken from the connection, so that an error among them is reported for this
            // query and not for the next.
            if $query.max_bytes.is_some_and(|most| bytes >= most) {
                continue;
            }
            let cells = (0..row.len()).map(|index| row.try_get_unchecked::<Option<&[u8]>, _>(index));
            let cells = cells.map(|cell| Ok(cell?.map(mark_unreadable))).collect::<Result<Vec<_>>>()?;
            bytes += page::row_bytes(&cells);
            texts.push(cells);
        }
        Ok::<_, Error>(texts)
    }};
}

impl<'a> Source<'a> {
    /// Connects to the source. `table` is used only to say which grant is missing, if the source denies access.
    pub(crate) async fn open(address: &Address, store: &'a Store, table: &str) -> Result<Self> {
        let connect = async {
            let (flavor, mut link): (&dyn Flavor, _) = match address.server.clone() {
                Server::Own if store.dialect() == Dialect::Postgres => {
                    (&postgres::Postgres, SourceConnection::Own(store))
                }
                Server::Own => (&sqlite::Sqlite, SourceConnection::Own(store)),
                Server::Postgres(options) => (
                    &postgres::Postgres,
                    SourceConnection::Postgres(options.disable_statement_logging().connect().await?),
                ),
                Server::Sqlite(options) => (
                    &sqlite::Sqlite,
                    SourceConnection::Sqlite(options.disable_statement_logging().connect().await?),
                ),
                #[cfg(feature = "mysql")]
                Server::MySql(options) => {
                    (&mysql::MySql, SourceConnection::MySql(mysql_session::connect(*options).await?))
                }
            };
            let encoding = match &mut link {
                SourceConnection::Own(store) => store.connect_for_bookkeeping().await?.encoding().clone(),
                SourceConnection::Postgres(connection) => Encoding::of(connection).await?,
                _ => Encoding::Utf8,
            };
            Ok(Self {
                flavor,
                encoding,
                stall_watch: None,
                link,
                address: address.clone(),
                is_in_snapshot: false,
                page_limits: PageLimits::default(),
            })
        };
        match tokio::time::timeout(CONNECT_TIMEOUT, connect).await {
            Ok(Err(Error::Database(error))) => Err(address.open_error(table, &error)),
            Ok(opened) => opened,
            Err(_) => {
                Err(Error::Unavailable(format!("cannot open its source: no answer in {CONNECT_TIMEOUT:?}")))
            }
        }
    }

    /// Runs a query with a time-out, and returns any error as a [`Fault`] for the caller to act on.
    async fn attempt(&mut self, query: SourceQuery) -> Result<Texts, Fault> {
        let (stall_watch, mut fetch) = (self.stall_watch.clone(), pin!(self.fetch(query)));
        if let Ok(outcome) = tokio::time::timeout(SLOW_QUERY_TIME, &mut fetch).await {
            return Ok(outcome?);
        }
        let cause =
            format!("no answer has come for over {SLOW_QUERY_TIME:?}; it is down, cut off or very slow");
        stall_watch.iter().for_each(|watch| watch.note(Some(&Error::Unavailable(cause.clone()))));
        let outcome = tokio::time::timeout(QUERY_TIMEOUT - SLOW_QUERY_TIME, fetch).await;
        stall_watch.iter().for_each(|watch| watch.note(None));
        let given_up = |_| Error::Unavailable(format!("its source gave no answer in {QUERY_TIMEOUT:?}"));
        Ok(outcome.map_err(given_up)??)
    }

    async fn fetch(&mut self, query: SourceQuery) -> Result<Texts> {
        let address = &self.address;
        match &mut self.link {
            SourceConnection::Own(store) => match &mut store.connect_for_bookkeeping().await?.driver {
                Driver::Postgres(link) => fetch_in_transaction(link.connection(), address, query).await,
                Driver::Sqlite(link) => fetch!(link.connection(), query),
            },
            SourceConnection::Postgres(connection) if self.is_in_snapshot => {
                let outcome = async { fetch!(&mut *connection, query) }.await;
                if outcome.is_err() {
                    // If this rollback fails too, the next query reports the error.
                    let _ = sqlx::raw_sql(postgres::RESUME_SNAPSHOT).execute(connection).await;
                }
                outcome
            }
            SourceConnection::Postgres(connection) => {
                match (fetch_in_transaction(connection, address, query.clone()).await, &address.server) {
                    // The server ends a session that waits between polls for longer than its `idle_session_timeout`, so
                    // the query is tried again on a new connection.
                    (Err(Error::Database(error)), Server::Postgres(options))
                        if postgres::was_idle_too_long(&error) =>
                    {
                        *connection = options.clone().disable_statement_logging().connect().await?;
                        fetch_in_transaction(connection, address, query).await
                    }
                    (outcome, _) => outcome,
                }
            }
            SourceConnection::Sqlite(connection) => fetch!(connection, query),
            #[cfg(feature = "mysql")]
            SourceConnection::MySql(connection) => fetch!(connection, query),
        }
    }
}

/// Runs a query in a transaction of its own, so that the settings that it needs end with it.
async fn fetch_in_transaction(
    connection: &mut sqlx::PgConnection,
    address: &Address,
    query: SourceQuery,
) -> Result<Texts> {
    let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", postgres::settings(address));
    let mut transaction = connection.begin_with(AssertSqlSafe(begin)).await?;
    let texts = fetch!(&mut *transaction, query)?;
    transaction.commit().await?;
    Ok(texts)
}

/// Decodes bytes as UTF-8, with [`UNREADABLE`] in place of any that are invalid.
fn mark_unreadable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.push(UNREADABLE);
        }
    }
    text
}
