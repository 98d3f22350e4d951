//! An application's own tables, for pollers: in Ensue's database, or in another.
//!
//! Every parameter and every result is text, so that one path serves three drivers and any column type.

mod catalog;
mod fault;
#[cfg(feature = "mysql")]
mod mysql;
mod page;
mod postgres;
mod remedies;
mod snapshot;
mod sqlite;
mod table;
mod timeline;

use std::{str::FromStr, time::Duration};

pub(crate) use catalog::{Column, Description, Index};
use fault::{Fault, Right};
use futures_util::TryStreamExt;
pub(crate) use page::Page;
use page::PageLimits;
pub(crate) use remedies::TriggerRights;
use secrecy::{ExposeSecret, SecretString};
pub(crate) use snapshot::Snapshot;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Row as _, postgres::PgConnectOptions,
    sqlite::SqliteConnectOptions,
};
pub(crate) use table::{SourceRow, Table};
pub(crate) use timeline::{Progress, Range, StampKind, Timeline};

use super::{Dialect, Encoding, Store, UNREADABLE, conn::Driver};
use crate::{Error, Result};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
const QUERY_PATIENCE: Duration = Duration::from_secs(300);

/// The time column of the table that a trigger records deletes in.
pub(crate) const DELETED_AT: &str = "ensue_deleted_at";

type Texts = Vec<Vec<Option<String>>>;

/// How one kind of database spells what a poller asks.
pub(crate) trait Flavor: Send + Sync {
    fn placeholder(&self, number: usize) -> String {
        format!("${number}")
    }

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// Its schema, if it names one, and its own name.
    fn split<'a>(&self, table: &'a str) -> (Option<&'a str>, &'a str) {
        table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name))
    }

    fn quote_table(&self, table: &str) -> String {
        let (schema, name) = self.split(table);
        schema.into_iter().chain([name]).map(|part| self.quote(part)).collect::<Vec<_>>().join(".")
    }

    /// Gives each column's name, its type, its place in the primary key, and NULL if it is a view's.
    fn columns(&self, table: &str) -> Query;

    /// Gives the parts of each index in order: the index's name, the column, and its collation. Then, each NULL for
    /// no: whether the index is unique, is partial, and ends with the primary key unasked.
    fn indexes(&self, table: &str) -> Query;

    /// Gives the names of text columns that hold JSON.
    fn json_columns(&self, _table: &str) -> Option<Query> {
        None
    }

    /// The value as JSON text.
    fn json(&self, column: &Column) -> String;

    /// Has a cell worked out only for the rows that a query gives, and not for all that it sorts.
    fn after_sorting(&self, cell: String) -> String {
        cell
    }

    /// Finishes what `json` gave, where SQL cannot.
    fn tidy(&self, _column: &Column, json: String) -> String {
        json
    }

    /// The value as text, at the database's own precision.
    fn place(&self, column: &Column) -> String;

    /// Makes such text a value again.
    fn unplace(&self, column: &Column, placeholder: &str) -> String;

    /// `(a, b) > (x, y)`, in a form that an index can serve. Each call of `value` adds a parameter.
    fn after(&self, key: &[Column], value: &mut dyn FnMut(usize) -> String) -> String {
        let values: Vec<_> = (0..key.len()).map(value).collect();
        format!("({}) > ({})", table::list(key, |column| column.sql.clone()), values.join(", "))
    }

    fn stamp_kind(&self, column: &Column) -> Option<StampKind>;

    /// One end of a range, from its text.
    fn bound(&self, kind: StampKind, placeholder: &str) -> String;

    /// Gives the database's clock in microseconds, unless that is this process's.
    fn clock(&self) -> Option<&'static str>;

    /// Gives when each open transaction began, in microseconds, and NULL for one that this role cannot see.
    fn open_transactions(&self) -> Option<OpenTransactions>;

    /// The statements after which a connection's reads all see one state. With none, the table is copied.
    fn begin_snapshot(&self) -> Option<&'static [&'static str]>;

    /// Gives the connection's user and its database, if there are users.
    fn identity(&self) -> Option<&'static str>;

    fn grant(&self, right: Right, table: &str, user: &str, _database: Option<&str>) -> String {
        let (user, (schema, _)) = (self.quote(user), self.split(table));
        let usage = schema.map(|schema| format!("GRANT USAGE ON SCHEMA {} TO {user};\n", self.quote(schema)));
        format!(
            "{}GRANT {} ON {} TO {user};",
            usage.unwrap_or_default(),
            right.sql(),
            self.quote_table(table)
        )
    }

    /// Makes the table's record, and triggers that note there each key that is deleted, or changed from or to.
    fn triggers(&self, table: &Table, rights: &TriggerRights) -> String;

    /// Where a trigger runs with its owner's rights, gives the table's schema and the owner of the table. Then, if
    /// the table has a trigger whose rights others can borrow, the schemas of its function and of its record.
    fn trigger_rights(&self, _table: &Table) -> Option<Query> {
        None
    }

    fn outbox(&self, table: &str) -> String;
}

pub(crate) struct OpenTransactions {
    pub(crate) query: &'static str,
    /// Gives a row if the role may see them all.
    pub(crate) right: &'static str,
    pub(crate) grant: &'static str,
    /// If set, the query is to be run only at multiples of this on the clock.
    pub(crate) beat: Option<Duration>,
}

#[derive(Clone, Default)]
pub(crate) struct Query {
    text: String,
    parameters: Vec<String>,
    /// If set, the answer ends with the row that takes it to this many bytes.
    most_bytes: Option<usize>,
}

impl Query {
    fn new(text: impl Into<String>, parameters: Vec<String>) -> Self {
        Self { text: text.into(), parameters, most_bytes: None }
    }
}

impl<T: Into<String>> From<T> for Query {
    fn from(text: T) -> Self {
        Self::new(text, Vec::new())
    }
}

/// Where a poller's table is.
#[derive(Clone)]
pub(crate) struct Address {
    server: Server,
    right: Right,
}

#[derive(Clone)]
enum Server {
    Own,
    Postgres(Box<PgConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
    #[cfg(feature = "mysql")]
    MySql(Box<sqlx::mysql::MySqlConnectOptions>),
}

impl Address {
    pub(crate) const OWN: Self = Self { server: Server::Own, right: Right::Read };

    /// No error repeats the URL.
    pub(crate) fn parse(url: &SecretString, writes: bool) -> Result<Self, String> {
        let url = url.expose_secret().trim();
        let server = match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("postgres" | "postgresql") => {
                PgConnectOptions::from_str(url).map(|options| Server::Postgres(options.into()))
            }
            Some("sqlite") => SqliteConnectOptions::from_str(url)
                .map(|options| Server::Sqlite(options.read_only(!writes).into())),
            #[cfg(feature = "mysql")]
            Some("mysql" | "mariadb") => {
                sqlx::mysql::MySqlConnectOptions::from_str(url).map(|options| Server::MySql(options.into()))
            }
            #[cfg(not(feature = "mysql"))]
            Some("mysql" | "mariadb") => {
                return Err(
                    "its source needs a MySQL client, which this build lacks; build with `--features mysql`"
                        .to_owned(),
                );
            }
            _ => return Err("its source must start with postgres://, mysql:// or sqlite://".to_owned()),
        };
        let right = if writes { Right::Empty } else { Right::Read };
        server.map(|server| Self { server, right }).map_err(|_| {
            "its source is not a valid URL; write special characters in a password as %XX".to_owned()
        })
    }
}

/// One connection to another database, or Ensue's own pool. After an error, open a new one.
pub(crate) struct Source<'a> {
    pub(crate) flavor: &'static dyn Flavor,
    pub(crate) encoding: Encoding,
    link: Link<'a>,
    address: Address,
    /// Set once a snapshot's transaction is open, which all further queries share.
    is_in_snapshot: bool,
    page_limits: PageLimits,
}

enum Link<'a> {
    Own(&'a Store),
    Postgres(sqlx::PgConnection),
    Sqlite(sqlx::SqliteConnection),
    #[cfg(feature = "mysql")]
    MySql(sqlx::MySqlConnection),
}

macro_rules! fetch {
    ($connection:expr, $query:expr) => {
        fetch!($connection, $query, |bytes| String::from_utf8_lossy(bytes).into_owned())
    };
    ($connection:expr, $query:expr, $to_text:expr) => {{
        let statement = $query
            .parameters
            .iter()
            .fold(sqlx::query(AssertSqlSafe($query.text)), |query, text| query.bind(text));
        let (mut rows, mut texts, mut bytes) = (statement.fetch($connection), Texts::new(), 0);
        while let Some(row) = rows.try_next().await? {
            // The rest of a page is still taken from the connection, so that an error in it is this query's.
            if $query.most_bytes.is_some_and(|most| bytes >= most) {
                continue;
            }
            let cells = (0..row.len()).map(|index| row.try_get_unchecked::<Option<&[u8]>, _>(index));
            let cells = cells.map(|cell| Ok(cell?.map($to_text))).collect::<Result<Vec<_>>>()?;
            bytes += page::row_bytes(&cells);
            texts.push(cells);
        }
        Ok::<_, Error>(texts)
    }};
}

impl<'a> Source<'a> {
    /// `table` is what it is opened for.
    pub(crate) async fn open(address: &Address, store: &'a Store, table: &str) -> Result<Self> {
        let connect = async {
            let (flavor, mut link): (&dyn Flavor, _) = match address.server.clone() {
                Server::Own if store.dialect() == Dialect::Postgres => {
                    (&postgres::Postgres, Link::Own(store))
                }
                Server::Own => (&sqlite::Sqlite, Link::Own(store)),
                Server::Postgres(options) => (
                    &postgres::Postgres,
                    Link::Postgres(options.disable_statement_logging().connect().await?),
                ),
                Server::Sqlite(options) => {
                    (&sqlite::Sqlite, Link::Sqlite(options.disable_statement_logging().connect().await?))
                }
                #[cfg(feature = "mysql")]
                Server::MySql(options) => (&mysql::MySql, Link::MySql(mysql::connect(*options).await?)),
            };
            let encoding = match &mut link {
                Link::Own(store) => store.connect_for_chore().await?.encoding().clone(),
                Link::Postgres(connection) => Encoding::of(connection).await?,
                _ => Encoding::Utf8,
            };
            Ok(Self {
                flavor,
                encoding,
                link,
                address: address.clone(),
                is_in_snapshot: false,
                page_limits: PageLimits::default(),
            })
        };
        match tokio::time::timeout(CONNECT_PATIENCE, connect).await {
            Ok(Err(Error::Database(error))) => Err(address.unopened(table, &error)),
            Ok(opened) => opened,
            Err(_) => {
                Err(Error::Unavailable(format!("cannot open its source: no answer in {CONNECT_PATIENCE:?}")))
            }
        }
    }

    async fn attempt(&mut self, query: Query) -> Result<Texts, Fault> {
        let fetch = async {
            match &mut self.link {
                Link::Own(store) => match &mut store.connect_for_chore().await?.driver {
                    Driver::Postgres(link) => fetch_alone(link.connection(), query).await,
                    Driver::Sqlite(link) => fetch!(link.connection(), query),
                },
                Link::Postgres(connection) if self.is_in_snapshot => {
                    fetch!(connection, query, mark_unreadable)
                }
                Link::Postgres(connection) => {
                    match (fetch_alone(connection, query.clone()).await, &self.address.server) {
                        // The server ends a session that waits between polls for longer than its `idle_session_timeout`.
                        (Err(Error::Database(error)), Server::Postgres(options))
                            if postgres::was_idle_too_long(&error) =>
                        {
                            *connection = options.clone().disable_statement_logging().connect().await?;
                            fetch_alone(connection, query).await
                        }
                        (outcome, _) => outcome,
                    }
                }
                Link::Sqlite(connection) => fetch!(connection, query),
                #[cfg(feature = "mysql")]
                Link::MySql(connection) => fetch!(connection, query),
            }
        };
        let silence = || Error::Unavailable(format!("its source gave no answer in {QUERY_PATIENCE:?}"));
        Ok(tokio::time::timeout(QUERY_PATIENCE, fetch).await.map_err(|_| silence())??)
    }
}

/// Runs a query in a transaction of its own, so that the settings that it needs end with it.
async fn fetch_alone(connection: &mut sqlx::PgConnection, query: Query) -> Result<Texts> {
    let begin = AssertSqlSafe(format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", postgres::SETTINGS));
    let mut transaction = connection.begin_with(begin).await?;
    let texts = fetch!(&mut *transaction, query, mark_unreadable)?;
    transaction.commit().await?;
    Ok(texts)
}

/// The replacement character comes first so that a key sorts about where its bytes do.
fn mark_unreadable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.extend([char::REPLACEMENT_CHARACTER, UNREADABLE]);
        }
    }
    text
}
