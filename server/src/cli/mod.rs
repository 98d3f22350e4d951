//! The command line: a thin interface to the library's `Operator`.

mod client;
mod commands;
mod consent;
mod generated_token;
mod logging;
mod output;
mod program;
mod reload;
mod setup;
mod stop;
mod traces;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, builder::FalseyValueParser};
pub use client::main;
use commands::Command;
use ensue::{
    Builder, ClientDatabase, Database,
    sqlx::{Pool, Postgres, Sqlite},
};
use logging::LogFormat;
use output::Output;
pub use program::{BoxError, Program};
use setup::Setup;

use crate::config::{DatabaseKind, address};

type Result<T = (), E = BoxError> = std::result::Result<T, E>;

/// Gives a program the whole command line, on the kind of database that its pool names.
///
/// The crate's front page has an example.
pub async fn command_line<DB: Database>(program: impl FnOnce(Pool<DB>) -> Builder<DB>) -> ExitCode {
    CommandLine::parse().run(program::BuilderFn(Some(program))).await
}

/// Ensue's flags and commands. Parse it with [`clap`], alone or flattened into the program's own arguments.
#[derive(Parser)]
#[command(name = "ensue", about = "Runs everything that should follow a write", long_about = None, version)]
#[must_use]
pub struct CommandLine {
    /// The config file, in place of the one in this folder
    #[arg(long, global = true, env = "ENSUE_CONFIG", value_name = "FILE", help_heading = GLOBAL_HEADING)]
    config: Option<PathBuf>,

    /// sqlite://FILE or postgres://USER@HOST/NAME, in place of the config's
    // The URL is a plain string, because clap would print a value that it refuses, password and all. The variable's
    // value is hidden from the help for the same reason.
    #[arg(long, global = true, env = "ENSUE_DATABASE", value_name = "URL", help_heading = GLOBAL_HEADING)]
    #[arg(hide_env_values = true)]
    database: Option<String>,

    /// The dashboard's address, in place of the config's or 127.0.0.1:7340
    #[arg(long, global = true, env = "ENSUE_LISTEN", value_name = "ADDR", help_heading = GLOBAL_HEADING)]
    #[arg(value_parser = address)]
    listen: Option<SocketAddr>,

    /// Print JSON, and ask no questions
    #[arg(long, global = true, env = "ENSUE_JSON", help_heading = GLOBAL_HEADING)]
    #[arg(value_parser = FalseyValueParser::new())]
    json: bool,

    /// How the log on standard error is written
    #[arg(long, global = true, env = "ENSUE_LOG_FORMAT", value_name = "FORMAT", help_heading = GLOBAL_HEADING)]
    #[arg(value_enum, default_value_t, ignore_case = true)]
    log_format: LogFormat,

    #[command(subcommand)]
    command: Option<Command>,

    #[arg(skip = "ensue")]
    name: String,

    #[arg(skip)]
    opens_loopback: bool,

    /// The database of the application that has started this process, if one has.
    #[arg(skip)]
    client: Option<ClientDatabase>,
}

const GLOBAL_HEADING: &str = "Global options";

impl CommandLine {
    /// Makes the defaults `<name>.toml` and `sqlite://<name>.db`, in place of `ensue.toml` and `ensue.db`.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Makes `true` the default of the config's `open_loopback`, for a demo or a test. A config with no user and no
    /// token then lets in [anyone on this machine](crate::Access::loopback), in place of generating a token.
    pub fn open_loopback(self) -> Self {
        Self { opens_loopback: true, ..self }
    }

    /// Whether the user gave a command.
    pub fn has_command(&self) -> bool {
        self.command.is_some()
    }

    /// Does `run` if the user gave no command, in place of showing the help.
    pub fn run_by_default(self) -> Self {
        Self { command: self.command.or_else(|| Some(Command::run())), ..self }
    }

    /// Does the command, for a program that is written for one kind of database.
    pub async fn run<DB: Database>(self, program: impl Program<DB>) -> ExitCode {
        self.run_with(async |command, setup| commands::perform(command, setup, program).await).await
    }

    /// Does the command on the kind of database that the URL names.
    pub async fn run_on_either(self, program: impl Program<Sqlite> + Program<Postgres>) -> ExitCode {
        self.run_with(async |command, setup| match setup.database.kind {
            DatabaseKind::Sqlite => commands::perform::<Sqlite>(command, setup, program).await,
            DatabaseKind::Postgres => commands::perform::<Postgres>(command, setup, program).await,
        })
        .await
    }

    async fn run_with(
        mut self,
        perform: impl AsyncFnOnce(commands::DatabaseCommand, Setup) -> Result,
    ) -> ExitCode {
        let Some(command) = self.command.take() else {
            output::note(Self::command().render_help());
            return ExitCode::from(2);
        };
        let mut traces = None;
        let outcome = async {
            let is_for_tests = matches!(&command, Command::OnDatabase(command) if command.is_for_tests());
            traces = logging::start(self.log_format, is_for_tests)?;
            raise_descriptor_limit();
            match command {
                Command::Dashboard(dashboard) => dashboard.perform(self.listen, self.output()),
                Command::Init => {
                    let database = self.client.is_none().then(|| self.default_database());
                    commands::init(&self.config_path(), database.as_deref(), self.output())
                }
                Command::HashPassword => commands::hash_password(self.output()),
                Command::Completions(completions) => completions.perform(),
                Command::OnDatabase(command) => {
                    let setup = Setup::new(&self, &command)?;
                    perform(command, setup).await
                }
            }
        };
        let outcome = outcome.await;
        if let Some(traces) = traces {
            traces.finish().await;
        }
        match outcome {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                output::note_error(error);
                ExitCode::FAILURE
            }
        }
    }

    fn config_path(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(|| format!("{}.toml", self.name).into())
    }

    fn default_database(&self) -> String {
        format!("sqlite://{}.db", self.name)
    }

    fn output(&self) -> Output {
        Output { json: self.json }
    }
}

/// Raises the limit on open files, whose usual soft value of 1,024 exists only for programs that use `select`. The caps
/// on connections follow from the limit that is in force, so a process that may not raise it still keeps within it.
fn raise_descriptor_limit() {
    const WANTED: u64 = 65_536;
    if let Err(error) = rlimit::increase_nofile_limit(WANTED) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}
