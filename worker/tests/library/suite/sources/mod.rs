//! Pollers of another database: one of the same kind as Ensue's, MariaDB, and MySQL.

use ensue::{
    Poller,
    model::PollerStatus,
    sqlx::{Connection, Row},
};
use serde_json::Value;

use super::support::*;

/// Declares tests that take a [`Source`] beside their world.
macro_rules! on_each_source {
    ($($name:ident),+ $(,)?) => {
        mod same_kind {
            use super::{Source, World, run};
            $(async fn $name(world: World) {
                let source = Source::like(&world).await;
                super::$name(world, source).await;
            })+
            tests![$($name),+];
        }

        on_mysql![$($name),+];
    };
}

/// The same, for what needs users or connections, which SQLite lacks.
macro_rules! on_each_server {
    ($($name:ident),+ $(,)?) => {
        mod postgres {
            use super::{Source, World, run};
            $(async fn $name(world: World) {
                super::$name(world, Source::on_server("ENSUE_TEST_POSTGRES").await).await;
            })+
            declare_tests![ignore = "needs PostgreSQL: make test-servers"; $($name),+];
        }

        on_mysql![$($name),+];
    };
}

macro_rules! on_mysql {
    ($($name:ident),+) => {
        on_mysql![mariadb, "ENSUE_TEST_MARIADB"; $($name),+];
        on_mysql![mysql, "ENSUE_TEST_MYSQL"; $($name),+];
    };
    ($server:ident, $variable:literal; $($name:ident),+) => {
        #[cfg(feature = "mysql")]
        mod $server {
            use super::{Source, World, run};
            $(async fn $name(world: World) {
                super::$name(world, Source::on_server($variable).await).await;
            })+
            declare_tests![ignore = "needs MariaDB and MySQL: make test-servers"; $($name),+];
        }
    };
}

mod bad_rows;
mod baseline;
mod bulk;
mod changes;
mod checks;
mod defaults;
mod key_types;
mod keys;
mod large;
mod lateness;
mod operation;
mod policies;
mod settings;
mod stamp_triggers;
mod triggers;
mod values;
mod waits;

const STAMP_ADVICE: &str = "an update that leaves `updated_at` alone";

/// A connection to an application's database.
struct Source {
    url: String,
    link: Link,
}

enum Link {
    Sqlite(sqlx::SqliteConnection),
    Postgres(sqlx::PgConnection),
    #[cfg(feature = "mysql")]
    MySql(sqlx::MySqlConnection),
}

impl Source {
    async fn like(world: &World) -> Self {
        Self::open(new_database(&world.folder).await).await
    }

    /// In a new database.
    async fn on_server(variable: &str) -> Self {
        if variable == "ENSUE_TEST_POSTGRES" {
            return Self::open(new_postgres_database("").await).await;
        }
        let server =
            std::env::var(variable).unwrap_or_else(|_| panic!("{variable} names a throwaway server"));
        let (name, mut admin) =
            (format!("ensue_test_{}", fastrand::u64(..)), Self::open(server.clone()).await);
        admin.sql(&format!("CREATE DATABASE {name}")).await;
        let mut source = Self::open(format!("{server}/{name}")).await;
        source.sql("SET sql_mode = 'STRICT_TRANS_TABLES,ANSI_QUOTES'").await;
        source
    }

    async fn open(url: String) -> Self {
        let link = match &url[..5] {
            "sqlit" => {
                Link::Sqlite(sqlx::SqliteConnection::connect(&format!("{url}?mode=rwc")).await.unwrap())
            }
            #[cfg(feature = "mysql")]
            "mysql" => Link::MySql(sqlx::MySqlConnection::connect(&url).await.unwrap()),
            _ => Link::Postgres(sqlx::PgConnection::connect(&url).await.unwrap()),
        };
        Self { url, link }
    }

    /// The one of these that is for its kind: SQLite, PostgreSQL, or MariaDB and MySQL.
    fn pick<T>(&self, [sqlite, postgres, mysql]: [T; 3]) -> T {
        match &self.url[..5] {
            "sqlit" => sqlite,
            "postg" => postgres,
            _ => mysql,
        }
    }

    async fn is_mariadb(&mut self) -> bool {
        self.pick([false, false, true]) && self.sql("SELECT version()").await[0].contains("MariaDB")
    }

    /// `STAMP` is the usual type for a time, and `NOW` the time. It returns each row's first column.
    async fn sql(&mut self, sql: &str) -> Vec<String> {
        let sql = sql.replace("STAMP", self.pick(["TEXT", "timestamptz", "datetime(6)"]));
        let now = self.pick(["strftime('%Y-%m-%d %H:%M:%f', 'now')", "now()", "now(6)"]);
        self.raw_sql(&sql.replace("NOW", now)).await
    }

    async fn raw_sql(&mut self, sql: &str) -> Vec<String> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        macro_rules! firsts {
            ($link:ident) => {
                sql.fetch_all($link).await.unwrap().iter().map(|row| row.get_unchecked(0)).collect()
            };
        }
        match &mut self.link {
            Link::Sqlite(link) => firsts!(link),
            Link::Postgres(link) => firsts!(link),
            #[cfg(feature = "mysql")]
            Link::MySql(link) => firsts!(link),
        }
    }

    async fn insert(&mut self, table: &str, rows: impl Iterator<Item = String>) {
        self.sql(&format!("INSERT INTO {table} VALUES ({})", rows.collect::<Vec<_>>().join("), ("))).await;
    }

    /// With these many rows, long unchanged.
    async fn items(&mut self, rows: u32) -> Poller {
        self.sql("CREATE TABLE items (id bigint PRIMARY KEY, name text, views bigint, updated_at STAMP)")
            .await;
        self.insert("items", (1..=rows).map(|id| format!("{id}, 'old', 0, '2020-01-01 00:00:00'"))).await;
        self.poller("items").watch(["name"])
    }

    /// Runs the SQL that `check` prints, which must leave it nothing more to say.
    async fn follow(&mut self, world: &World, poller: &Poller) {
        for advice in advice(world, poller).await.unwrap() {
            self.sql(sql_of(&advice)).await;
        }
        assert_eq!(advice(world, poller).await.unwrap(), [""; 0]);
    }

    /// SQLite has no users, so there it is the file, opened to read.
    fn url_of(&self, user: &str) -> String {
        match self.url.split_once("//").zip(self.url.split_once('@')) {
            Some(((scheme, _), (_, rest))) => format!("{scheme}//{user}@{rest}"),
            None => format!("{}?mode=ro", self.url),
        }
    }

    fn poller(&self, name: &str) -> Poller {
        Poller::new(name).source(&self.url).every(Duration::from_millis(50)).sweep(None)
    }
}

async fn program(world: &World, poller: Poller) -> Ensue<Db> {
    world.builder().lease(Duration::from_millis(500)).poller(poller).build().await.unwrap()
}

async fn poller_status(ensue: &Ensue<Db>) -> PollerStatus {
    ensue.operator().status().await.unwrap().pollers.remove(0)
}

async fn published(ensue: &Ensue<Db>) -> u64 {
    poller_status(ensue).await.published
}

/// The events that one more round of polling makes.
async fn next_events(ensue: &Ensue<Db>) -> Vec<RecordedEvent> {
    let before = published(ensue).await as usize;
    ensue.drain().await.unwrap();
    assert_eq!(poller_status(ensue).await.trouble, None);
    ensue.read(..).await.unwrap().split_off(before)
}

/// Each as its type and its stream.
async fn news(ensue: &Ensue<Db>) -> Vec<String> {
    let line = |event: RecordedEvent| format!("{} {}", event.meta.event_type(), event.meta.stream().unwrap());
    next_events(ensue).await.into_iter().map(line).collect()
}

/// Different rows have no promised order, since a quick poll may find a new row while a look-back is under way.
async fn sorted_news(ensue: &Ensue<Db>) -> Vec<String> {
    let mut news = news(ensue).await;
    news.sort();
    news
}

async fn news_of_a_sweep(ensue: &Ensue<Db>) -> Vec<String> {
    ensue.operator().sweep(&poller_status(ensue).await.name).await.unwrap();
    news(ensue).await
}

async fn sorted_streams(ensue: &Ensue<Db>) -> Vec<String> {
    let mut streams = Vec::from_iter(
        ensue.read(..).await.unwrap().into_iter().filter_map(|event| event.meta.stream().map(str::to_owned)),
    );
    streams.sort();
    streams
}

fn data(event: &RecordedEvent) -> Value {
    event.decode().unwrap()
}

/// What `check` says of a poller, but for the trigger that it prints for nearly every table.
async fn advice(world: &World, poller: &Poller) -> Result<Vec<String>, String> {
    let mut advice = all_advice(world, poller).await?;
    advice.retain(|line| !line.starts_with(STAMP_ADVICE));
    Ok(advice)
}

async fn all_advice(world: &World, poller: &Poller) -> Result<Vec<String>, String> {
    let outcome = world.builder().poller(poller.clone()).check_connections().await.remove(0).outcome;
    outcome.map_err(|error| error.to_string())
}

/// Advice is a line, and then SQL.
fn sql_of(advice: &str) -> &str {
    advice.split_once('\n').unwrap().1
}
