//! Tests each promise against the records of a run.

mod evidence;
mod promises;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use evidence::Evidence;
use promises::Promise::{self, *};

use crate::{events, record::Reading, sql::Db};

type Forgery = fn(&mut Evidence);

/// Each promise, with a change to the evidence that must show it broken.
const PROMISES: [(Promise, Forgery); 8] = [
    (Atomic, |evidence| _ = evidence.writes.pop()),
    (NothingLost, |evidence| _ = evidence.audited.pop()),
    (Once, |evidence| evidence.booked.extend_from_within(..1)),
    (InOrder, |evidence| evidence.deliveries.reverse()),
    (SameInBothModes, |evidence| evidence.booked[0].correlation.clear()),
    (NeverHalfBuilt, |evidence| evidence.readings.push(Reading::Found { models: 1, events: 1, versions: 1 })),
    (DataAsPublished, |evidence| {
        evidence.deliveries[0].data = evidence.deliveries[0].data.replace("1.10", "1.1")
    }),
    (NoCommitWithoutLease, |evidence| evidence.booked.iter_mut().for_each(|run| run.lease_holder.clear())),
];

#[derive(clap::Args)]
pub(crate) struct Options {
    pub(crate) database: String,
    folder: PathBuf,
}

pub(crate) async fn run<DB: Db>(Options { database, folder }: Options) -> Result<()> {
    let evidence = Evidence::gather::<DB>(&database, &folder).await?;
    describe(&evidence);
    let breaches = promises::breaches(&evidence);
    for ((promise, _), number) in PROMISES.iter().zip(1..) {
        match breaches.get(promise) {
            None => println!("{number}. {promise:?}: kept"),
            Some(all) => println!("{number}. {promise:?}: BROKEN {} times, first: {}", all.len(), all[0]),
        }
    }
    ensure!(breaches.is_empty(), "promises were broken");

    for (promise, forge) in PROMISES {
        let mut forged = evidence.clone();
        forge(&mut forged);
        ensure!(
            promises::breaches(&forged).contains_key(&promise),
            "the checker misses a breach of {promise:?}"
        );
    }
    println!("With the evidence forged against each promise in turn, the checker found all eight breaches.");
    Ok(())
}

fn describe(Evidence { log, publications, booked, deliveries, readings, queued, .. }: &Evidence) {
    let of_type = |start: &str| log.iter().filter(|event| event.event_type.starts_with(start)).count();
    let told = |committed| publications.iter().filter(|one| one.committed == Some(committed)).count();
    let in_state = |state: &str| queued.values().filter(|found| *found == state).count();
    let (published, followed, polled) =
        (of_type(events::CHANGED), of_type(events::BOOKED), of_type("products."));
    println!("Events: {published} from publishers, {followed} from a handler, {polled} from the poller.");
    println!("Transactions: {} committed, {} rolled back.", told(true), told(false));
    println!(
        "Runs inline: {}. Deliveries: {}. Readings: {}. In the journal: {}, holding {}.",
        booked.iter().filter(|run| run.is_sync).count(),
        deliveries.len(),
        readings.len(),
        in_state("failed"),
        in_state("held")
    );
}
