use std::{env, fs, path::PathBuf};

use ensue::{
    Database,
    sqlx::{self, AssertSqlSafe, Postgres, Sqlite},
};
use serde_json::Value;
use tempfile::TempDir;

use super::{process::Invocation, until};

/// A user's folder, whose config files name an empty database.
pub(crate) struct Project {
    folder: TempDir,
    pub(crate) url: String,
}

/// Evaluates `$body` with a pool of whichever kind the project has.
macro_rules! with_pool {
    ($project:expr, |$pool:ident| $body:expr) => {
        if $project.is_postgres() {
            with_pool!(Postgres, $project, $pool, $body)
        } else {
            with_pool!(Sqlite, $project, $pool, $body)
        }
    };
    ($kind:ty, $project:expr, $pool:ident, $body:expr) => {{
        let $pool = <$kind>::open(&$project.url).await.unwrap();
        let value = $body;
        $pool.close().await;
        value
    }};
}

impl Project {
    pub(crate) fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self::new(format!("sqlite://{}/test.db", folder.path().display()), folder)
    }

    pub(crate) async fn postgres() -> Self {
        let server = env::var("ENSUE_TEST_POSTGRES").expect("ENSUE_TEST_POSTGRES names a throwaway server");
        let name = format!("ensue_cli_{}", fastrand::u64(..));
        let pool = Postgres::open(&server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&pool).await.unwrap();
        pool.close().await;
        Self::new(format!("{}/{name}", server.rsplit_once('/').unwrap().0), TempDir::new().unwrap())
    }

    fn new(url: String, folder: TempDir) -> Self {
        let project = Self { folder, url };
        project.configure("");
        project
    }

    pub(crate) fn is_postgres(&self) -> bool {
        self.url.starts_with("postgres")
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Gives both binaries the database, a free port and, from line 3, this.
    pub(crate) fn configure(&self, rest: &str) {
        let config = format!("database = \"{}\"\nlisten = \"127.0.0.1:0\"\n{rest}", self.url);
        self.write("ensue.toml", &config);
        self.write("ensue-demo.toml", &config);
    }

    pub(crate) fn ensue(&self, arguments: &str) -> Invocation {
        Invocation::new(env!("CARGO_BIN_EXE_ensue"), self.folder.path(), arguments)
    }

    pub(crate) fn demo(&self, arguments: &str) -> Invocation {
        Invocation::new(env!("CARGO_BIN_EXE_ensue-demo"), self.folder.path(), arguments)
    }

    /// Adds to the demo's config alone, for what needs its reducers.
    pub(crate) fn configure_demo(&self, rest: &str) {
        self.write("ensue-demo.toml", &(fs::read_to_string(self.path("ensue.toml")).unwrap() + rest));
    }

    /// A client that sends the token which the project's one running server has generated.
    pub(crate) async fn operator(&self) -> reqwest::Client {
        let token = self.ensue("dashboard --token").await.success();
        let bearer = (reqwest::header::AUTHORIZATION, format!("Bearer {}", token.trim()).parse().unwrap());
        reqwest::Client::builder().no_proxy().default_headers([bearer].into_iter().collect()).build().unwrap()
    }

    /// The observer's part of `status --json`. It is null until a `run` that has just started has migrated and registered.
    pub(crate) async fn observer(&self, name: &str) -> Value {
        let outcome = self.ensue("status --json").await;
        if outcome.code == Some(1) && outcome.stderr.contains("`migrate`") {
            return Value::Null;
        }
        let status = outcome.json();
        let mut observers = status["observers"].as_array().unwrap().iter();
        observers.find(|observer| observer["name"] == name).cloned().unwrap_or_default()
    }

    pub(crate) async fn until_count(&self, name: &str, state: &str, count: u64) {
        until(&format!("{name} has {count} {state}"), async || self.observer(name).await[state] == count)
            .await;
    }

    pub(crate) async fn sql(&self, sql: &str) {
        with_pool!(self, |pool| _ = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&pool).await.unwrap());
    }

    /// The one value that a query gives, as text.
    pub(crate) async fn value(&self, query: &str) -> String {
        let query = AssertSqlSafe(format!("SELECT CAST(({query}) AS text)"));
        with_pool!(self, |pool| sqlx::query_scalar(query).fetch_one(&pool).await.unwrap())
    }

    /// The whole log, in order.
    pub(crate) async fn events(&self) -> Vec<Value> {
        let lines = self.ensue("export").await.success();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// As an application in another language does.
    pub(crate) async fn publish(&self, event_type: &str, stream: &str, data: &str) {
        let values = format!("('{event_type}', '{stream}', '{data}')");
        let start = match self.is_postgres() {
            true => "SELECT ensue.publish",
            false => "INSERT INTO ensue_publish (type, stream, data) VALUES ",
        };
        self.sql(&format!("{start}{values}")).await;
    }

    /// Sets a timer by SQL, for a time in UTC. Its event's stream is the timer's name.
    pub(crate) async fn set_timer(&self, name: &str, event_type: &str, at: &str) {
        let event = format!(r#"'{event_type}', '{name}', '{{"total": 12.50}}'"#);
        let sql = match self.is_postgres() {
            true => format!("SELECT ensue.schedule({event}, at => '{at}+00', timer => '{name}')"),
            false => format!(
                "INSERT INTO ensue_schedule (type, stream, data, at, timer) VALUES ({event}, '{at}', '{name}')"
            ),
        };
        self.sql(&sql).await;
    }
}
