//! Turns the flags, the environment and the config file into a program that is built on its database.

use std::{
    mem,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
};

use ensue::{
    Builder, Database, Ensue, Error, Registration,
    sqlx::{Pool, sqlite::SqliteConnectOptions},
};

use super::{BoxError, CommandLine, Output, Program, Result, client, commands::DatabaseCommand};
use crate::config::{Config, DatabaseKind, DatabaseUrl};

const DEFAULT_PORT: u16 = 7340;

pub(super) struct Setup {
    pub(super) database: DatabaseUrl,
    pub(super) listen: SocketAddr,
    pub(super) output: Output,
    pub(super) migrates: bool,
    registration: Registration,
    pub(super) config: Config,
    pub(super) config_path: PathBuf,
    /// Whether there is a file at that path. Without one, the config has its defaults.
    pub(super) has_config_file: bool,
    /// Whether the file may name the database, which it may not if a flag or a variable does.
    pub(super) reads_database: bool,
    /// Whether the program has observers besides those of the file. This is known once it has been built.
    pub(super) has_own_code: bool,
}

impl Setup {
    /// For the commands of the test helpers, the database is the client's, whatever else names one, and it may always be
    /// migrated.
    pub(super) fn new(flags: &CommandLine, command: &DatabaseCommand) -> Result<Self> {
        let (path, registration, is_for_tests) =
            (flags.config_path(), command.registration(), command.is_for_tests());
        let needed =
            command.needed_section().map_or(registration.clone(), |name| Registration::Only(name.to_owned()));
        let reads_database = flags.database.is_none() && !is_for_tests;
        let config = Config::read(&path, reads_database, &needed)?;
        if config.is_none() && flags.config.is_some() {
            return Err(format!("there is no config file {}; `init` writes one", path.display()).into());
        }
        let has_config_file = config.is_some();
        let mut config = config.unwrap_or_default();
        let database = choose_database(flags, config.database.take(), is_for_tests)?;
        if is_for_tests {
            config.wiring.allow_migrating();
        }
        let listen = flags.listen.or(config.listen).unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        config.open_loopback.get_or_insert(flags.opens_loopback);
        let migrates = config.wiring.migrates();
        Ok(Self {
            database,
            listen,
            output: flags.output(),
            migrates,
            registration,
            config,
            config_path: path,
            has_config_file,
            reads_database,
            has_own_code: false,
        })
    }

    pub(super) fn check_kind<DB: Database>(&self) -> Result {
        if DB::URL_SCHEMES.iter().any(|scheme| self.database.text.starts_with(scheme)) {
            return Ok(());
        }
        let (wanted, example) = match self.database.kind {
            DatabaseKind::Sqlite => ("PostgreSQL, not SQLite", "postgres://user@host/name"),
            DatabaseKind::Postgres => ("SQLite, not PostgreSQL", "sqlite://ensue.db"),
        };
        Err(format!("this program runs on {wanted}; give --database or the config a URL like {example}")
            .into())
    }

    /// Builds the program. It migrates and registers only as far as the command's `Registration` allows.
    pub(super) async fn build<DB: Database>(&mut self, program: &mut impl Program<DB>) -> Result<Ensue<DB>> {
        if self.registration == Registration::ReadOnly {
            if self.database.kind == DatabaseKind::Sqlite && self.is_new_file()? {
                let url = &self.database.text;
                return Err(format!("there is no database at {url}; `migrate` or `run` creates one").into());
            }
            let (builder, pool) = self.inspect(program).await?;
            let built = builder.build().await;
            if built.is_err() {
                close(&pool).await;
            }
            return built.map_err(|error| self.locate(error));
        }
        let pool = program.open(&self.database.text).await.map_err(|error| match self.database.kind {
            // SQLite's own error does not say that the folder is missing.
            DatabaseKind::Sqlite => self.is_new_file().err().unwrap_or(error),
            DatabaseKind::Postgres => error,
        })?;
        if self.migrates {
            program.migrate(&pool).await?;
        }
        let builder = self.add_config(program.builder(pool).await?);
        builder.build().await.map_err(|error| self.locate(error))
    }

    /// Returns a builder without changing the database, and its pool for the caller to [`close`]. A SQLite file is not
    /// opened in the usual way, since that would create it and put it in WAL mode.
    pub(super) async fn inspect<DB: Database>(
        &mut self,
        program: &mut impl Program<DB>,
    ) -> Result<(Builder<DB>, Pool<DB>)> {
        let url = self.database.text.as_str();
        let pool = match self.database.kind {
            DatabaseKind::Postgres => program.open(url).await?,
            DatabaseKind::Sqlite => {
                let existing = if self.is_new_file()? { "sqlite::memory:" } else { url };
                let pool = Pool::connect(existing).await;
                pool.map_err(|error| format!("cannot open the database {url}: {error}"))?
            }
        };
        Ok((self.add_config(program.builder(pool.clone()).await?), pool))
    }

    /// Whether `build` will create a SQLite file.
    pub(super) fn creates_file(&self) -> bool {
        self.database.kind == DatabaseKind::Sqlite && self.is_new_file().unwrap_or(false)
    }

    /// Adds the file, line and key to a mistake that comes from the config.
    pub(super) fn locate(&self, error: Error) -> BoxError {
        self.config.places.locate_error(error)
    }

    fn add_config<DB: Database>(&mut self, builder: Builder<DB>) -> Builder<DB> {
        self.has_own_code = builder.has_observers();
        if let Some(own_upcasts) = builder.upcast_count() {
            self.config.places.number_upcasts(own_upcasts);
        }
        mem::take(&mut self.config.wiring).add_to(builder).registration(self.registration.clone())
    }

    fn is_new_file(&self) -> Result<bool> {
        let url = &self.database.text;
        let options: SqliteConnectOptions =
            url.parse().map_err(|error| format!("cannot open the database {url}: {error}"))?;
        let file = std::path::absolute(options.get_filename())?;
        match file.parent().filter(|folder| !folder.is_dir()) {
            Some(folder) => {
                Err(format!("cannot open the database {url}: create {}", folder.display()).into())
            }
            None => Ok(!file.exists()),
        }
    }
}

fn choose_database(
    flags: &CommandLine,
    in_config: Option<DatabaseUrl>,
    is_for_tests: bool,
) -> Result<DatabaseUrl> {
    const FLAG: &str = "--database or ENSUE_DATABASE";
    let in_flag = flags.database.as_deref().filter(|_| !is_for_tests).map(str::parse).transpose();
    let in_flag = in_flag.map_err(|cause| format!("{FLAG}: {cause}"))?;
    match (&flags.client, in_flag, in_config) {
        (None, ..) if is_for_tests => {
            Err("only the test helpers for Python and Ruby use this command".into())
        }
        (None, Some(url), _) | (None, None, Some(url)) => Ok(url),
        (None, None, None) => Ok(flags.default_database().parse()?),
        (Some(own), Some(url), _) => client::database::check(own, &url, FLAG, true).map(|()| url),
        (Some(own), None, Some(url)) => {
            client::database::check(own, &url, "`database` in the config", false).map(|()| url)
        }
        (Some(own), None, None) => client::database::url(own),
    }
}

/// Closes the pool, so that SQLite folds its WAL into the file and removes its side files, and PostgreSQL sees each
/// session end cleanly. A connection that is stuck is abandoned after two seconds.
pub(super) async fn close<DB: Database>(pool: &Pool<DB>) {
    let _ = tokio::time::timeout(std::time::Duration::from_secs(2), pool.close()).await;
}
