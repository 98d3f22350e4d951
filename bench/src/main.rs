//! The benchmarks. `scripts/bench` starts a PostgreSQL and runs this; `docs/performance.md` gives the method.
//!
//! A *trial* is one measurement, in a process of its own. A *section* runs trials in rounds, checks what they
//! report, and prints a table.

mod databases;
mod events;
mod outcome;
mod sections;
mod series;
mod session;
mod spread;
mod trials;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Parser;

/// The same allocator as the `ensue` binary has.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    /// Runs the benchmarks, and prints their tables as Markdown
    Run(session::Options),
    /// Takes one measurement, and prints it as JSON. The peers are called in the same way
    Trial { work: trials::Work, database: String, events: PathBuf },
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = run(Command::parse()).await else { return ExitCode::SUCCESS };
    // The error is printed here, because one that `main` returned would be followed by a backtrace that buries it.
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn run(command: Command) -> Result<()> {
    match command {
        Command::Run(options) => sections::run(session::Session::open(options).await?).await,
        Command::Trial { work, database, events } => {
            println!("{}", serde_json::to_string(&trials::run(work, &database, &events).await?)?);
            Ok(())
        }
    }
}
