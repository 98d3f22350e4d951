//! Tests each promise against the records of a run.

mod erasures;
mod evidence;
mod forgeries;
mod promises;
mod timers;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use evidence::Evidence;
use forgeries::Forgery;
use promises::Promise::{self, *};
use timers::TimerEvidence;
pub(crate) use timers::has_every_timer_case;

use crate::{events, sql::Db};

const PROMISES: [Promise; 8] = [
    Atomic,
    NothingLost,
    Once,
    InOrder,
    SameInBothModes,
    NeverHalfBuilt,
    DataAsPublished,
    NoCommitWithoutLease,
];

#[derive(clap::Args)]
pub(crate) struct Options {
    pub(crate) database: String,
    folder: PathBuf,
}

pub(crate) async fn run<DB: Db>(Options { database, folder }: Options) -> Result<()> {
    let pool = DB::open(&database).await?;
    let evidence = Evidence::gather(&pool, &folder).await?;
    let timer_evidence = TimerEvidence::gather(&pool, &folder).await?;
    let (breaches, timer_findings) = (promises::breaches(&evidence), timers::check(&timer_evidence));
    describe(&evidence);
    timer_findings.describe();
    let erasures = erasures::ErasureEvidence::gather(&pool, &folder).await?;
    erasures.describe();
    for (promise, number) in PROMISES.iter().zip(1..) {
        print_verdict(
            &format!("{number}. {promise:?}"),
            breaches.get(promise).map_or(&[][..], Vec::as_slice),
        );
    }
    print_verdict("10. Timers", &timer_findings.breaches);
    let erasure_breaches = erasures.breaches();
    print_verdict("11. ErasedIsGone", &erasure_breaches);
    ensure!(
        breaches.is_empty() && timer_findings.breaches.is_empty() && erasure_breaches.is_empty(),
        "promises were broken"
    );

    let for_lost_commits = if DB::IS_POSTGRES { forgeries::FOR_LOST_COMMITS } else { &[] };
    let all: Vec<_> = forgeries::FOR_EVERY_RUN.iter().chain(for_lost_commits).collect();
    for Forgery { what, breaks, forge } in &all {
        let mut forged = evidence.clone();
        forge(&mut forged).with_context(|| format!("the run left nothing from which to forge {what}"))?;
        ensure!(promises::breaches(&forged).contains_key(breaks), "the checker misses {what}");
    }
    let ways = all.len() + timers::try_forgeries(&timer_evidence)? + erasures.try_forgeries()?;
    println!("With the evidence forged in {ways} ways in turn, the checker found each breach.");
    Ok(())
}

fn print_verdict(promise: &str, breaches: &[String]) {
    match breaches.first() {
        None => println!("{promise}: kept"),
        Some(first) => println!("{promise}: BROKEN {} times, first: {first}", breaches.len()),
    }
}

fn describe(evidence: &Evidence) {
    let Evidence { log, alerts, publications, booked, deliveries, readings, losses, queued, .. } = evidence;
    let of_type = |start: &str| log.iter().filter(|event| event.event_type.starts_with(start)).count();
    let told = |committed| publications.iter().filter(|one| one.committed == Some(committed)).count();
    let in_state = |state: &str| queued.values().filter(|found| *found == state).count();
    let published = log.iter().filter(|event| events::is_from_publisher(&event.event_type)).count();
    let (followed, polled) = (of_type(events::BOOKED), of_type("products."));
    println!("Events: {published} from publishers, {followed} from a handler, {polled} from the poller.");
    println!("Transactions: {} committed, {} rolled back.", told(true), told(false));
    let [raised, resolved] =
        events::OF_AN_ALERT.map(|wanted| alerts.iter().filter(|[_, found]| found == wanted).count());
    println!("Alerts: {raised} raised, {resolved} resolved.");
    if !losses.is_empty() {
        let lost: usize = losses.iter().map(|loss| loss.lost().count()).sum();
        println!(
            "Failovers and unflushed crashes: {}, in which the database lost {lost} events.",
            losses.len()
        );
    }
    println!(
        "Runs inline: {}. Deliveries: {}. Readings: {}. In the journal: {}, holding {}.",
        booked.iter().filter(|run| run.is_sync).count(),
        deliveries.len(),
        readings.len(),
        in_state("failed"),
        in_state("held")
    );
}
