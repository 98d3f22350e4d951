//! Runs Ensue under faults, and checks its promises. `docs/guarantees.md` gives the method.
//!
//! The *conductor* starts every other process, and injects the faults. Publishers, the receiver and a reader each keep
//! a *record* in a file. The *checker* sees only those files and the database's tables.

mod checker;
mod conductor;
mod events;
mod people;
mod program;
mod publisher;
mod record;
mod release;
mod sql;
mod timers;

use std::process::ExitCode;

use clap::Parser;
use ensue_server::CommandLine;
use sqlx::{Postgres, Sqlite};

#[derive(Parser)]
enum Command {
    /// Runs everything, and then the checker
    Run(conductor::Options),
    /// Tests each promise against the records of a run
    Check(checker::Options),
    /// One of the application's processes
    Publish(publisher::Options),
    /// A worker or the dashboard
    Program(Box<CommandLine>),
}

#[tokio::main]
async fn main() -> ExitCode {
    // The error is printed here, because one that `main` returned would be followed by a backtrace that buries it.
    run(Command::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let is_postgres = |url: &str| url.starts_with("postgres");
    match command {
        Command::Run(options) if options.sqlite => conductor::run::<Sqlite>(options).await?,
        Command::Run(options) => conductor::run::<Postgres>(options).await?,
        Command::Check(options) if is_postgres(&options.database) => {
            checker::run::<Postgres>(options).await?
        }
        Command::Check(options) => checker::run::<Sqlite>(options).await?,
        Command::Publish(options) if is_postgres(&options.database) => {
            publisher::run::<Postgres>(options).await?
        }
        Command::Publish(options) => publisher::run::<Sqlite>(options).await?,
        Command::Program(command_line) => {
            return Ok(command_line.run_on_either(program::Bank::default()).await);
        }
    }
    Ok(ExitCode::SUCCESS)
}
