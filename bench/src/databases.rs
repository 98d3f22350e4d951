//! Makes, copies and drops the databases that trials run on.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use ensue::Database as _;
use sqlx::{AssertSqlSafe, PgPool, Postgres};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Postgres,
    Sqlite,
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Postgres => "PostgreSQL",
            Self::Sqlite => "SQLite",
        }
    }
}

pub(crate) struct Database {
    pub(crate) url: String,
    pub(crate) kind: Kind,
    name: String,
}

pub(crate) struct Databases {
    admin: PgPool,
    server: String,
    folder: PathBuf,
}

impl Databases {
    pub(crate) async fn open(postgres: &str, folder: PathBuf) -> Result<Self> {
        let (server, _) = postgres.rsplit_once('/').context("the PostgreSQL URL must end in a database")?;
        Ok(Self { admin: Postgres::open(postgres).await?, server: server.to_owned(), folder })
    }

    /// Makes an empty database, or a copy of `original`. It replaces any other database of that name.
    pub(crate) async fn make(&self, kind: Kind, name: &str, original: Option<&Database>) -> Result<Database> {
        let name = format!("ensue_bench_{name}");
        let url = match kind {
            Kind::Postgres => format!("{}/{name}", self.server),
            Kind::Sqlite => format!("sqlite://{}", self.folder.join(&name).display()),
        };
        let database = Database { url, kind, name };
        self.remove(&database).await?;
        match (kind, original) {
            (Kind::Postgres, _) => {
                let template = original.map_or("template1", |original| &original.name);
                self.run(format!("CREATE DATABASE {} TEMPLATE {template} STRATEGY FILE_COPY", database.name))
                    .await?;
            }
            (Kind::Sqlite, Some(original)) => {
                let copy = self.folder.join(&database.name);
                fs::copy(self.folder.join(&original.name), &copy)?;
                fs::File::open(copy)?.sync_all()?;
            }
            (Kind::Sqlite, None) => {}
        }
        Ok(database)
    }

    /// Makes PostgreSQL write its changed pages now, so that this work does not fall into the next trial.
    pub(crate) async fn checkpoint(&self) -> Result<()> {
        self.run("CHECKPOINT".to_owned()).await
    }

    /// Leaves a database as one that has long been in use would be: vacuumed, with statistics, and with nothing in
    /// SQLite's write-ahead log.
    pub(crate) async fn run_maintenance(&self, database: &Database) -> Result<()> {
        match database.kind {
            Kind::Postgres => {
                let pool = Postgres::open(&database.url).await?;
                sqlx::raw_sql("VACUUM ANALYZE").execute(&pool).await?;
                pool.close().await;
            }
            Kind::Sqlite => {
                let pool = sqlx::Sqlite::open(&database.url).await?;
                sqlx::raw_sql("PRAGMA wal_checkpoint(TRUNCATE)").execute(&pool).await?;
                pool.close().await;
            }
        }
        Ok(())
    }

    pub(crate) async fn describe_server(&self) -> Result<String> {
        let settings = "SELECT string_agg(name || ' = ' || current_setting(name), ', ' ORDER BY name) FROM pg_settings
            WHERE name IN ('server_version', 'fsync', 'synchronous_commit', 'shared_buffers', 'max_wal_size')";
        Ok(sqlx::query_scalar(settings).fetch_one(&self.admin).await?)
    }

    async fn remove(&self, Database { kind, name, .. }: &Database) -> Result<()> {
        if *kind == Kind::Postgres {
            return self.run(format!("DROP DATABASE IF EXISTS {name} (FORCE)")).await;
        }
        let files = ["", "-wal", "-shm"].map(|suffix| self.folder.join(format!("{name}{suffix}")));
        Ok(files.iter().filter(|file| file.exists()).try_for_each(fs::remove_file)?)
    }

    async fn run(&self, statement: String) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&self.admin).await?;
        Ok(())
    }
}
