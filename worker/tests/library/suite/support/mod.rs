//! A fresh database for each test, and the few events and handlers that most of them share.

mod accounts;
mod erasing;
mod postgres;
mod process;
mod receiver;
mod recorder;
mod reducers;
mod server;
mod timers;

pub(crate) use std::time::Duration;
use std::{fmt::Debug, time::Instant};

pub(crate) use accounts::*;
pub(crate) use ensue::{
    Backoff, Builder, Context, Database, DeferralReason, Ensue, Error, Event, Failure, Handler, Metadata,
    Mode, NewEvent, Projection, ProjectionRule, RecordedEvent, Reducer, Start, Upcast,
    model::{Expected, FailureClass, Generation, GenerationState, JournalFilter, ObserverStatus},
    sqlx::{self, AssertSqlSafe, Pool},
    testing::Testing,
};
pub(crate) use erasing::*;
pub(crate) use postgres::*;
pub(crate) use process::WorkerProcess;
pub(crate) use receiver::Receiver;
pub(crate) use recorder::*;
pub(crate) use reducers::*;
pub(crate) use server::Server;
use tempfile::TempDir;
pub(crate) use timers::*;
use tokio::{sync::oneshot, task::JoinHandle};

pub(crate) type Db = super::super::Db;
pub(crate) const ON_POSTGRES: bool = super::super::ON_POSTGRES;

/// Only a test that has already failed waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);

const READ_COMMITTED: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED";

pub(crate) struct World {
    pub(crate) url: String,
    pub(crate) pool: Pool<Db>,
    pub(crate) script: Script,
    /// The test's own name, by which it starts its binary again as a worker.
    name: &'static str,
    pub(crate) folder: TempDir,
}

pub(crate) async fn run(name: &'static str, test: impl AsyncFnOnce(World)) {
    process::become_worker_if_asked().await;
    if std::env::var_os("ENSUE_TEST_LOG").is_some() {
        let _ = tracing_subscriber::fmt().try_init();
    }
    let world = World::new(name).await;
    tokio::time::timeout(PATIENCE * 2, test(world)).await.expect("the test hangs");
}

impl World {
    async fn new(name: &'static str) -> Self {
        let folder = TempDir::new().unwrap();
        let url = new_database(&folder).await;
        let world =
            Self { pool: Db::open(&url).await.unwrap(), url, script: Script::default(), name, folder };
        let counter = if ON_POSTGRES { "bigserial" } else { "INTEGER" };
        world.sql(&EFFECTS_TABLE.replace("COUNTER", counter)).await;
        world
    }

    /// Goes on in an empty database of another PostgreSQL server.
    pub(crate) async fn move_to(&mut self, url: &str) {
        (self.url, self.pool) = (url.to_owned(), Db::open(url).await.unwrap());
        self.sql(&EFFECTS_TABLE.replace("COUNTER", "bigserial")).await;
    }

    /// With a database and a script of its own.
    pub(crate) async fn another(&self) -> Self {
        Self::new(self.name).await
    }

    pub(crate) fn builder(&self) -> Builder<Db> {
        Ensue::builder(self.pool.clone()).state(self.script.clone())
    }

    pub(crate) async fn bare(&self) -> Ensue<Db> {
        self.builder().build().await.unwrap()
    }

    pub(crate) async fn with(&self, handler: Handler<Db>) -> Ensue<Db> {
        self.builder().handler(handler).build().await.unwrap()
    }

    /// Runs a program that it makes from the builder, and returns what that has logged.
    pub(crate) async fn log_of(&self, run: impl AsyncFnOnce(Builder<Db>) + Send + 'static) -> String {
        let (path, url, script) = (self.folder.path().join("log"), self.url.clone(), self.script.clone());
        let file = std::sync::Arc::new(std::fs::File::create(&path).unwrap());
        // With only one subscriber alive, tracing lets another test's thread switch a warning off for everyone.
        let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
        // A subscriber that is not global covers one thread, so the worker gets a runtime with only one.
        let on_one_thread = tokio::task::spawn_blocking(move || {
            let _default =
                tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(file).finish());
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime
                .block_on(async { run(Ensue::builder(Db::open(&url).await.unwrap()).state(script)).await });
        });
        on_one_thread.await.unwrap();
        std::fs::read_to_string(path).unwrap()
    }

    pub(crate) async fn sql(&self, sql: &str) {
        // Under the database's own default, a change to a row could fail for a worker's change to it.
        let may_conflict = ON_POSTGRES && (sql.starts_with("UPDATE") || sql.starts_with("DELETE"));
        let sql = if may_conflict { format!("{READ_COMMITTED}; {sql}") } else { sql.to_owned() };
        sqlx::raw_sql(AssertSqlSafe(own_names(&sql))).execute(&self.pool).await.unwrap();
    }

    pub(crate) async fn number(&self, sql: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(own_names(sql))).fetch_one(&self.pool).await.unwrap()
    }

    pub(crate) async fn texts(&self, sql: &str) -> Vec<String> {
        sqlx::query_scalar(AssertSqlSafe(own_names(sql))).fetch_all(&self.pool).await.unwrap()
    }
}

pub(crate) async fn new_database(folder: &TempDir) -> String {
    if !ON_POSTGRES {
        return format!("sqlite://{}/{}.db", folder.path().display(), fastrand::u64(..));
    }
    new_postgres_database("").await
}

/// An application's transaction that waits for others on the same rows, and does not fail for them.
pub(crate) async fn begin_read_committed(ensue: &Ensue<Db>) -> sqlx::Transaction<'static, Db> {
    let mut transaction = ensue.begin().await.unwrap();
    if ON_POSTGRES {
        sqlx::raw_sql(READ_COMMITTED).execute(&mut *transaction).await.unwrap();
    }
    transaction
}

/// Ensue's tables and views as this database names them.
pub(crate) fn own_names(sql: &str) -> String {
    if ON_POSTGRES { sql.to_owned() } else { sql.replace("ensue.", "ensue_") }
}

/// The design's statement, given its arguments as SQL.
pub(crate) fn publish_by_sql(arguments: &[(&str, &str)]) -> AssertSqlSafe<String> {
    let list = |part: fn(&(&str, &str)) -> String| arguments.iter().map(part).collect::<Vec<_>>().join(", ");
    AssertSqlSafe(if ON_POSTGRES {
        format!("SELECT ensue.publish({})", list(|(name, value)| format!("{name} => {value}")))
    } else {
        let (names, values) = (list(|(name, _)| (*name).to_owned()), list(|(_, value)| (*value).to_owned()));
        format!("INSERT INTO ensue_publish ({names}) VALUES ({values})")
    })
}

/// Waits until `look` gives the expected value.
pub(crate) async fn until<T: PartialEq<E> + Debug, E: Debug>(expected: E, mut look: impl AsyncFnMut() -> T) {
    let began = Instant::now();
    loop {
        let found = look().await;
        if found == expected {
            return;
        }
        assert!(began.elapsed() < PATIENCE, "expected {expected:?}, and still found {found:?}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) async fn status(ensue: &Ensue<Db>, name: &str) -> ObserverStatus {
    ensue.operator().exact_status().await.unwrap().observer(name).unwrap().clone()
}

/// Waiting, running, retrying, held and failed.
pub(crate) async fn queue(ensue: &Ensue<Db>, name: &str) -> [u64; 5] {
    let status = status(ensue, name).await;
    [status.waiting, status.running, status.retrying, status.held, status.failed]
}

pub(crate) async fn ids(ensue: &Ensue<Db>) -> Vec<String> {
    ensue.read(..).await.unwrap().into_iter().map(|event| event.meta.id().to_owned()).collect()
}

/// A worker in this process.
pub(crate) struct Worker {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Worker {
    pub(crate) fn start(ensue: &Ensue<Db>) -> Self {
        let (stop, stopped) = oneshot::channel();
        Self { stop, task: tokio::spawn(ensue.run_until(stopped)) }
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap();
    }

    /// Ends it with no last checkpoint and no handover.
    pub(crate) async fn crash(self) {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
    }
}
