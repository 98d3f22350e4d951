//! One run of the benchmarks: its sizes, its logs, and how it starts a trial.

use std::{collections::HashMap, path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    databases::{Database, Databases, Kind},
    outcome::Outcome,
    sections::Section,
    series::{EventFile, Series},
    trials::Work,
};

/// How many times fewer events a tiny run has.
const TINY_DIVISOR: u32 = 2000;
/// How long a trial may take before it counts as hung. This is far longer than any trial takes.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(1800);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A throwaway PostgreSQL on this machine, which is left with several large databases
    #[arg(long, env = "ENSUE_TEST_POSTGRES")]
    postgres: String,
    /// The retail events, as JSON Lines. Without it, events of the same shape are generated
    #[arg(long)]
    data: Option<PathBuf>,
    /// The sections to run. The default is all
    #[arg(long, value_delimiter = ',')]
    pub(crate) only: Vec<Section>,
    /// How many rounds each figure is the median of
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    pub(crate) rounds: u8,
    /// Only check that everything runs, and gives the right totals
    #[arg(long)]
    pub(crate) tiny: bool,
    /// The built apalis peer
    #[arg(long)]
    apalis: PathBuf,
}

/// Who runs a trial, Ensue or a peer, with the work to do.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Contender {
    Ours(Work),
    Graphile(&'static str),
    Emmett(&'static str),
    Apalis(&'static str),
    /// Ensue's client for Python, or other Python code.
    Python(&'static str),
}

/// A database that holds the start of the series, to be copied.
pub(crate) struct Log {
    pub(crate) database: Database,
    pub(crate) event_file: Arc<EventFile>,
    pub(crate) import: Outcome,
}

pub(crate) struct Session {
    pub(crate) options: Options,
    pub(crate) databases: Databases,
    pub(crate) series: Series,
    pub(crate) folder: TempDir,
    logs: HashMap<(Kind, u64), Arc<Log>>,
    /// The number of the next event that `fresh` gives. No database has this event or any later one.
    next_unused: u64,
}

impl Session {
    pub(crate) async fn open(options: Options) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let databases = Databases::open(&options.postgres, folder.path().to_owned()).await?;
        let series = options.data.as_deref().map_or_else(|| Ok(Series::generated()), Series::of)?;
        Ok(Self { options, databases, series, folder, logs: HashMap::new(), next_unused: 10_000_000 })
    }

    pub(crate) fn scaled(&self, events: u64) -> u64 {
        if self.options.tiny { (events / u64::from(TINY_DIVISOR)).max(4) } else { events }
    }

    pub(crate) fn shortened(&self, time: Duration) -> Duration {
        if self.options.tiny { time / 100 } else { time }
    }

    /// Writes a file of events that no database has.
    pub(crate) fn fresh(&mut self, events: u64) -> Result<EventFile> {
        let first = self.next_unused;
        self.next_unused += self.scaled(events);
        self.series.write(first..self.next_unused, self.folder.path())
    }

    /// Returns a database whose log has so many events, and imports them on first use.
    pub(crate) async fn log(&mut self, kind: Kind, events: u64) -> Result<Arc<Log>> {
        if let Some(log) = self.logs.get(&(kind, events)) {
            return Ok(log.clone());
        }
        let database = self.databases.make(kind, &format!("log_{events}"), None).await?;
        let event_file = Arc::new(self.series.write(0..self.scaled(events), self.folder.path())?);
        let import = self.trial(Contender::Ours(Work::Import), &database, &event_file).await?;
        self.databases.run_maintenance(&database).await?;
        Ok(self.logs.entry((kind, events)).or_insert(Arc::new(Log { database, event_file, import })).clone())
    }

    /// Runs a trial in a process of its own, and checks its totals.
    pub(crate) async fn trial(
        &self,
        who: Contender,
        database: &Database,
        given: &EventFile,
    ) -> Result<Outcome> {
        let mut command = self.command(who)?;
        command.arg(&database.url).arg(&given.file).stderr(Stdio::inherit());
        self.databases.checkpoint().await?;
        let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let program = command.as_std().get_program().display();
        let running = child.with_context(|| format!("cannot start {program}"))?.wait_with_output();
        let what = format!("{who:?} on {}", database.kind.name());
        let output =
            tokio::time::timeout(TRIAL_TIMEOUT, running).await.with_context(|| format!("{what} hangs"))??;
        ensure!(output.status.success(), "{what} failed");

        let outcome: Outcome = serde_json::from_slice(&output.stdout).with_context(|| what.clone())?;
        outcome.check(given).with_context(|| what.clone())?;
        match outcome.millis[..] {
            [] => eprintln!(
                "{what}: {:.0}/s, {:.0} MB {:?}",
                outcome.rate(),
                outcome.megabytes,
                outcome.figures
            ),
            _ => eprintln!(
                "{what}: {:.1} ms, {:.1} ms {:?}",
                outcome.latency(50),
                outcome.latency(99),
                outcome.figures
            ),
        }
        Ok(outcome)
    }

    fn command(&self, who: Contender) -> Result<Command> {
        let script = |name: &str| format!("{}/peers/{name}", env!("CARGO_MANIFEST_DIR"));
        let (program, arguments) = match who {
            Contender::Ours(work) => {
                let work = work.to_possible_value().context("a work has no name")?;
                (std::env::current_exe()?, vec!["trial".to_owned(), work.get_name().to_owned()])
            }
            Contender::Graphile(work) => ("node".into(), vec![script("graphile.mjs"), work.to_owned()]),
            Contender::Emmett(work) => ("node".into(), vec![script("emmett.mjs"), work.to_owned()]),
            Contender::Apalis(work) => (self.options.apalis.clone(), vec![work.to_owned()]),
            Contender::Python(work) => ("python".into(), vec![script("drain.py"), work.to_owned()]),
        };
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("ENSUE_BENCH_MINUTE", self.shortened(Duration::from_secs(60)).as_millis().to_string());
        Ok(command)
    }
}
