//! The parts of the report. Each runs its trials in rounds, and adds rows to a table.

mod dashboard;
mod endurance;
mod erasure;
mod growth;
mod python;
mod speed;
mod table;
mod timers;

use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use table::Table;

use crate::{
    databases::Kind,
    outcome::Outcome,
    session::{Contender, Session},
    spread::Spread,
};

/// The number of events in the usual log.
const USUAL_LOG: u64 = 500_000;
const LARGE_LOG: u64 = 10 * USUAL_LOG;
const KINDS: [Kind; 2] = [Kind::Postgres, Kind::Sqlite];

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Section {
    Drain,
    Insert,
    Latency,
    Publish,
    Append,
    Replay,
    Http,
    Poll,
    Projection,
    Idle,
    BesideReplay,
    OpenTransaction,
    Growth,
    Dashboard,
    Timers,
    Python,
    Erasure,
}

/// What a trial starts from.
#[derive(Clone, Copy)]
enum Start {
    /// An empty database, and a file of so many events.
    Empty(u64),
    /// A log of the first size, and a file of so many further events.
    Adding(u64, u64),
    /// A log of this size, and the file of the events that it already has.
    Whole(u64),
}

/// A trial's outcome in each round.
#[derive(Default)]
struct Rounds(Vec<Outcome>);

pub(crate) async fn run(mut session: Session) -> Result<()> {
    println!(
        "{} cores; PostgreSQL with {}.",
        std::thread::available_parallelism()?,
        session.databases.describe_server().await?
    );
    let only = session.options.only.clone();
    let mut table = Table::default();
    for section in
        Section::value_variants().iter().filter(|section| only.is_empty() || only.contains(section))
    {
        let (session, table) = (&mut session, &mut table);
        match section {
            Section::Drain => speed::drain(session, table).await,
            Section::Insert => speed::insert(session, table).await,
            Section::Latency => speed::latency(session, table).await,
            Section::Publish => speed::publish(session, table).await,
            Section::Append => speed::append(session, table).await,
            Section::Replay => speed::replay(session, table).await,
            Section::Http => speed::http(session, table).await,
            Section::Poll => speed::poll(session, table).await,
            Section::Projection => speed::projection(session, table).await,
            Section::Idle => endurance::idle(session, table).await,
            Section::BesideReplay => endurance::beside_replay(session, table).await,
            Section::OpenTransaction => endurance::open_transaction(session, table).await,
            Section::Growth => growth::run(session, table).await,
            Section::Dashboard => dashboard::run(session, table).await,
            Section::Timers => timers::run(session, table).await,
            Section::Python => python::run(session, table).await,
            Section::Erasure => erasure::run(session, table).await,
        }?;
    }
    Ok(())
}

/// Runs the trials in turn, round after round, each on a database of its own.
async fn rounds<const N: usize>(
    session: &mut Session,
    trials: [(Contender, Kind, Start); N],
) -> Result<[Rounds; N]> {
    let mut all = [(); N].map(|()| Rounds::default());
    for _ in 0..session.options.rounds {
        for (&(who, kind, start), rounds) in trials.iter().zip(&mut all) {
            rounds.0.push(run_once(session, who, kind, start).await?);
        }
    }
    Ok(all)
}

async fn run_once(session: &mut Session, who: Contender, kind: Kind, start: Start) -> Result<Outcome> {
    let (log, given) = match start {
        Start::Empty(events) => (None, Arc::new(session.fresh(events)?)),
        Start::Adding(size, events) => {
            (Some(session.log(kind, size).await?), Arc::new(session.fresh(events)?))
        }
        Start::Whole(size) => {
            let log = session.log(kind, size).await?;
            (Some(log.clone()), log.event_file.clone())
        }
    };
    let database = session.databases.make(kind, "trial", log.as_ref().map(|log| &log.database)).await?;
    session.trial(who, &database, &given).await
}

impl Rounds {
    fn each(&self, figure: impl Fn(&Outcome) -> f64) -> Spread {
        self.0.iter().map(figure).collect()
    }

    fn rates(&self) -> Spread {
        self.each(Outcome::rate)
    }

    fn latencies(&self, percent: usize) -> Spread {
        self.each(|outcome| outcome.latency(percent))
    }

    fn figures(&self, name: &str) -> Result<Spread> {
        self.0.iter().map(|outcome| outcome.figure(name)).collect()
    }
}
