//! Starts every process, injects the faults, lets the workers finish, and calls the checker.

mod deploys;
mod erasures;
mod faults;
mod losses;
mod network;
mod operator;
mod postgres;
mod process;
mod testbed;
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
use tempfile::TempDir;
use testbed::{Server, Testbed};
use tokio::{process::Command, time::sleep};

use crate::{
    checker::has_every_timer_case,
    record::{Publication, Record},
    sql::Db,
};

/// How long [`until`] waits for any one condition.
const WAIT_TIMEOUT: Duration = Duration::from_secs(900);
const FAULTS_AT_ONCE: usize = 3;
/// How long the publishers may go on after the faults, for timers to meet a case that they have not yet met.
const WAIT_FOR_TIMER_CASES: Duration = Duration::from_secs(90);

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
    let testbed = Testbed::<DB>::set_up(folder.path(), options.rate, &mut rng).await?;
    let outcome = tokio::select! {
        outcome = run_and_check(&testbed, &options, rng) => outcome,
        () = sleep(options.limit) => Err(anyhow::anyhow!("the time limit has passed")),
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    if let Some(server) = &testbed.server {
        server.lock().await.postgres.stop("QUIT").await?;
    }
    println!("It took {} s.", began.elapsed().as_secs());
    outcome.with_context(|| format!("the records and logs are in {}", folder.keep().display()))
}

async fn run_and_check<DB: Db>(testbed: &Testbed<DB>, options: &Options, mut rng: Rng) -> Result<()> {
    let (operator, operator_rng) = (testbed.ensue.operator(), rng.fork());
    let (mut deploys, erasing_rng) = (Deploys::new(), rng.fork());
    let work = async {
        testbed.until_registered().await?;
        if options.sabotage {
            DB::script(testbed.ensue.pool(), SABOTAGE).await?;
        }
        tokio::select! {
            outcome = inject_faults(testbed, options, &mut deploys, rng) => outcome?,
            Err(error) = Testbed::<DB>::keep_running(testbed.publishers.iter()) => return Err(error),
            Err(error) = witnesses::read_models(testbed.ensue.pool(), &testbed.folder) => return Err(error),
            Err(error) = erasures::keep_erasing(testbed, erasing_rng) => return Err(error),
            never = operator::keep_operating(&operator, operator_rng) => match never {},
        }
        testbed.end(testbed.publishers.iter(), "KILL").await?;
        // A killed publisher's commit may still be on its way. After a restart of the server, it has either landed or
        // never will.
        if let Some(server) = &testbed.server {
            server.lock().await.postgres.restart("INT").await?;
        }
        deploys.finish(testbed).await?;
        operator::until_workers_finish(&operator).await
    };
    tokio::select! {
        outcome = work => outcome?,
        Err(error) = Testbed::<DB>::keep_running(testbed.all_but_publishers()) => return Err(error),
    }
    println!("Swaps and rollbacks: {}.", operator::swaps(&operator).await?);
    testbed.end(testbed.all_but_publishers(), "TERM").await?;
    // A tick that was under way when the schedule was paused may still lack its position. A status gives it one.
    operator.status().await?;

    let checker = Command::new(std::env::current_exe()?)
        .args(["check", &testbed.database])
        .arg(&testbed.folder)
        .kill_on_drop(true)
        .status()
        .await?;
    ensure!(checker.success(), "the checker failed");
    Ok(())
}

/// Injects faults and makes deploys, until the run has had enough faults, events and timers.
async fn inject_faults<DB: Db>(
    testbed: &Testbed<DB>,
    options: &Options,
    deploys: &mut Deploys,
    mut rng: Rng,
) -> Result<()> {
    let (mut counts, mut round) = (BTreeMap::<Fault, usize>::new(), Fault::round::<DB>());
    let (mut inflicted, mut has_had_outage) = (0, !DB::IS_POSTGRES);
    while inflicted < options.faults || committed(testbed)? < options.events {
        // Each round injects the whole list of faults, so that even a short run has every kind.
        rng.shuffle(&mut round);
        let deploy = deploys.make_next(testbed, rng.fork());
        let injections = stream::iter(&round).then(|&fault| {
            let (pause, own_rng) = (Duration::from_millis(rng.u64(0..2000)), rng.fork());
            async move {
                sleep(pause).await;
                (fault, own_rng)
            }
        });
        let injections = injections.map(|(fault, rng)| testbed.inflict(fault, rng));
        let injections = injections.buffer_unordered(FAULTS_AT_ONCE).try_collect::<Vec<_>>();
        let (injected, ()) = tokio::try_join!(injections, deploy)?;
        for fault in injected {
            *counts.entry(fault).or_default() += 1;
        }
        inflicted += round.len();
        // The first deploy gives the reducer a new type. If the database lost that registration, the reducer would
        // pass events of the type, and every later build would rightly be refused. So losses begin after it.
        round = [&Fault::round::<DB>(), Fault::lossy::<DB>()].concat();
        if !has_had_outage && inflicted * 2 >= options.faults {
            testbed.outage(options.outage).await?;
            testbed.restore_backup().await?;
            testbed.fail_over_alone(&mut rng).await?;
            has_had_outage = true;
        }
    }
    println!("Faults: {inflicted}, namely {counts:?}.");
    println!("{deploys}");
    until_timers_are_tested(testbed).await;
    erasures::until_tested(testbed).await;
    Ok(())
}

/// Lets a short run go on until its timers have met every case. If they never do, the checker says which is missing.
async fn until_timers_are_tested<DB: Db>(testbed: &Testbed<DB>) {
    let tested = until("the timers have met every case", async || {
        Ok(has_every_timer_case(testbed.ensue.pool(), &testbed.folder).await.unwrap_or(false))
    });
    let _ = tokio::time::timeout(WAIT_FOR_TIMER_CASES, tested).await;
}

/// Returns the number of events that the publishers know to be committed.
fn committed<DB: Db>(testbed: &Testbed<DB>) -> Result<u64> {
    let all = Record::<Publication>::read(&testbed.folder)?.into_iter();
    Ok(all.filter(|one| one.committed == Some(true)).map(|one| one.numbers.end - one.numbers.start).sum())
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        if began.elapsed() > WAIT_TIMEOUT {
            bail!("waited in vain until {what}");
        }
        sleep(Duration::from_millis(100).max(began.elapsed() / 20)).await;
    }
    Ok(())
}
