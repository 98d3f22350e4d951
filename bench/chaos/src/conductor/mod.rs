//! Starts every process, does the harm, lets them finish, and calls the checker.

mod deploys;
mod faults;
mod losses;
mod network;
mod operator;
mod postgres;
mod process;
mod stage;
mod witnesses;

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use deploys::Deploys;
use fastrand::Rng;
use faults::Fault;
use futures_util::{StreamExt, TryStreamExt, stream};
use stage::{Server, Stage};
use tempfile::TempDir;
use tokio::{process::Command, time::sleep};

use crate::{
    record::{Publication, Record},
    sql::Db,
};

/// For any one thing that is waited for.
const PATIENCE: Duration = Duration::from_secs(900);
const FAULTS_AT_ONCE: usize = 3;

/// Makes Ensue forget what it has run, so that it runs some events again.
const SABOTAGE: &str = "
    CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM ensue._receipts WHERE inline; RETURN NULL; END';
    CREATE TRIGGER forget AFTER INSERT ON ensue._receipts EXECUTE FUNCTION forget()";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Decides the faults and the events, though not how the processes interleave [default: any]
    #[arg(long)]
    seed: Option<u64>,
    /// The least number of faults
    #[arg(long, default_value_t = 1000)]
    faults: usize,
    /// The least number of events that publishers commit
    #[arg(long, default_value_t = 1_000_000)]
    events: u64,
    /// The most events a second
    #[arg(long, default_value_t = 2000)]
    rate: u32,
    /// How long PostgreSQL is out of reach, once
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    outage: Duration,
    /// It fails if it has not finished by then
    #[arg(long, default_value = "90m", value_parser = humantime::parse_duration)]
    limit: Duration,
    /// Run on one SQLite file, in place of PostgreSQL
    #[arg(long)]
    pub(crate) sqlite: bool,
    /// Delete sync handlers' receipts, which breaks a promise, to see the checker fail
    #[arg(long, conflicts_with = "sqlite")]
    sabotage: bool,
}

pub(crate) async fn run<DB: Db>(options: Options) -> Result<()> {
    let (seed, began) = (options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)), Instant::now());
    println!("Seed {seed}, on {}.", DB::NAME);
    let (folder, mut rng) = (TempDir::with_prefix("ensue-chaos.")?, Rng::with_seed(seed));
    let stage = Stage::<DB>::set_up(folder.path(), options.rate, &mut rng).await?;
    let outcome = tokio::select! {
        outcome = perform(&stage, &options, rng) => outcome,
        () = sleep(options.limit) => Err(anyhow::anyhow!("the time limit has passed")),
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    if let Some(server) = &stage.server {
        server.lock().await.postgres.stop("QUIT").await?;
    }
    println!("It took {} s.", began.elapsed().as_secs());
    outcome.with_context(|| format!("the records and logs are in {}", folder.keep().display()))
}

async fn perform<DB: Db>(stage: &Stage<DB>, options: &Options, mut rng: Rng) -> Result<()> {
    let (operator, meddlers_rng) = (stage.ensue.operator(), rng.fork());
    let mut deploys = Deploys::new();
    let work = async {
        stage.until_registered().await?;
        if options.sabotage {
            DB::script(stage.ensue.pool(), SABOTAGE).await?;
        }
        tokio::select! {
            outcome = do_harm(stage, options, &mut deploys, rng) => outcome?,
            Err(error) = Stage::<DB>::keep_running(stage.publishers.iter()) => return Err(error),
            Err(error) = witnesses::read_models(stage.ensue.pool(), &stage.folder) => return Err(error),
            never = operator::meddle(&operator, meddlers_rng) => match never {},
        }
        stage.end(stage.publishers.iter(), "KILL").await?;
        // A commit of theirs may still be on its way.
        if let Some(server) = &stage.server {
            server.lock().await.postgres.restart("INT").await?;
        }
        deploys.finish(stage).await?;
        operator::settle(&operator).await
    };
    tokio::select! {
        outcome = work => outcome?,
        Err(error) = Stage::<DB>::keep_running(stage.services()) => return Err(error),
    }
    println!("Swaps and rollbacks: {}.", operator::swaps(&operator).await?);
    stage.end(stage.services(), "TERM").await?;

    let checker = Command::new(std::env::current_exe()?)
        .args(["check", &stage.database])
        .arg(&stage.folder)
        .kill_on_drop(true)
        .status()
        .await?;
    ensure!(checker.success(), "the checker failed");
    Ok(())
}

async fn do_harm<DB: Db>(
    stage: &Stage<DB>,
    options: &Options,
    deploys: &mut Deploys,
    mut rng: Rng,
) -> Result<()> {
    let (mut counts, mut deck) = (BTreeMap::<Fault, usize>::new(), Fault::deck::<DB>());
    let (mut inflicted, mut has_had_outage) = (0, !DB::IS_POSTGRES);
    while inflicted < options.faults || committed(stage)? < options.events {
        // A whole deck at a time, so that even a short run has every kind.
        rng.shuffle(&mut deck);
        let deploy = deploys.make_next(stage, rng.fork());
        let draws = stream::iter(&deck).then(|&fault| {
            let (pause, own_rng) = (Duration::from_millis(rng.u64(0..2000)), rng.fork());
            async move {
                sleep(pause).await;
                (fault, own_rng)
            }
        });
        let draws = draws.map(|(fault, rng)| stage.inflict(fault, rng));
        let draws = draws.buffer_unordered(FAULTS_AT_ONCE).try_collect::<Vec<_>>();
        let (drawn, ()) = tokio::try_join!(draws, deploy)?;
        for fault in drawn {
            *counts.entry(fault).or_default() += 1;
        }
        inflicted += deck.len();
        // The first deploy gives the reducer a new type. If the database lost that registration, the reducer would
        // pass events of the type, and every later build would rightly be refused. So losses begin after it.
        deck = [&Fault::deck::<DB>(), Fault::lossy::<DB>()].concat();
        if !has_had_outage && inflicted * 2 >= options.faults {
            stage.outage(options.outage).await?;
            stage.restore_backup().await?;
            stage.fail_over_alone(&mut rng).await?;
            has_had_outage = true;
        }
    }
    println!("Faults: {inflicted}, namely {counts:?}.");
    println!("{deploys}");
    Ok(())
}

fn committed<DB: Db>(stage: &Stage<DB>) -> Result<u64> {
    let all = Record::<Publication>::read(&stage.folder)?.into_iter();
    Ok(all.filter(|one| one.committed == Some(true)).map(|one| one.numbers.end - one.numbers.start).sum())
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        if began.elapsed() > PATIENCE {
            bail!("waited in vain until {what}");
        }
        sleep(Duration::from_millis(100).max(began.elapsed() / 20)).await;
    }
    Ok(())
}
