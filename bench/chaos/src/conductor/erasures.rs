//! Publishes people's payments and erases those people, while their reducers are replayed and swapped.

use std::{
    cell::RefCell,
    collections::VecDeque,
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use ensue::model::{ErasureOrder, EventSelection};
use fastrand::Rng;
use futures_util::future::select_all;
use tokio::time::{sleep, timeout};

use super::{Testbed, operator::change_generation, until};
use crate::{
    people,
    record::{Record, Search},
    sql::Db,
};

/// How long one action may take before the conductor goes on to the next.
const PATIENCE: Duration = Duration::from_secs(30);
/// An erasure has many steps, and a fault may hit each of them.
const PATIENCE_FOR_AN_ERASURE: Duration = Duration::from_secs(120);
const ERASURES_AT_ONCE: usize = 3;

/// Errors of Ensue's are ignored, because any action may fail or be refused while the faults go on.
pub(super) async fn keep_erasing<DB: Db>(testbed: &Testbed<DB>, mut rng: Rng) -> Result<Infallible> {
    let (record, operator) = (Record::<Search>::open(&testbed.folder)?, testbed.ensue.operator());
    // A publish that has failed may still commit, so only people whose every payment was answered are erased.
    let paid_up = RefCell::new(VecDeque::new());
    let paying = async {
        for person in 0.. {
            let mut is_answered = true;
            for half in [1..=4, 5..=people::PAYMENTS_EACH] {
                let payments = half.map(|cents| people::payment(person, cents));
                let publish = async { testbed.ensue.publish_all(payments).sequence(people::SEQUENCE).await };
                is_answered &= matches!(timeout(PATIENCE, publish).await, Ok(Ok(_)));
                sleep(Duration::from_millis(500)).await;
            }
            paid_up.borrow_mut().extend(is_answered.then_some(person));
        }
    };
    let replaying = async {
        for reducer in people::REDUCERS.iter().cycle() {
            let _ = timeout(PATIENCE, change_generation(&operator, reducer, 1, &mut rng)).await;
            sleep(Duration::from_millis(rng.u64(500..2500))).await;
        }
    };
    let erasing = async || -> Result<Infallible> {
        loop {
            // The latest person's events are the likeliest to be in a worker's memory, or in a timer.
            let (began, person) = (Instant::now(), paid_up.borrow_mut().pop_back());
            if let Some(person) = person
                && let Ok(Ok(search)) = timeout(PATIENCE_FOR_AN_ERASURE, erase(testbed, person)).await
            {
                record.add(&search)?;
            }
            // On SQLite each erasure rewrites the file, and the other work must get its share of the time.
            sleep(Duration::from_millis(200).max(began.elapsed() / 2)).await;
        }
    };
    tokio::select! {
        (outcome, ..) = select_all([(); ERASURES_AT_ONCE].map(|()| Box::pin(erasing()))) => outcome,
        _ = async { tokio::join!(paying, replaying) } => std::future::pending().await,
    }
}

/// Lets a short run go on until an erasure has been followed by a search. If none ever is, the checker says so.
pub(super) async fn until_tested<DB: Db>(testbed: &Testbed<DB>) {
    let tested =
        until("an erasure has finished", async || Ok(!Record::<Search>::read(&testbed.folder)?.is_empty()));
    let _ = timeout(PATIENCE_FOR_AN_ERASURE, tested).await;
}

/// Starts an erasure, leaves it to the workers, and searches the database as soon as it reports success.
async fn erase<DB: Db>(testbed: &Testbed<DB>, person: u32) -> Result<Search> {
    let (name, pool) = (people::stream(person), testbed.ensue.pool());
    let selection = match person % 2 {
        0 => EventSelection::default().stream(&name),
        _ => {
            EventSelection::default().sequence(people::SEQUENCE).condition(format!("data.person == {person}"))
        }
    };
    let order = ErasureOrder::new(selection);
    let order = if people::loses_all_data(person) { order } else { order.field("secret") };
    // The record of who has started an erasure tells the checker whose it is.
    let operator = testbed.ensue.operator().by(&name);
    let plan = operator.plan_erasure(order).await?;
    let confirmation = plan.preview().confirmation.clone().context("no worker is running")?;
    let id = plan.start(&confirmation, true).await?.id;
    while !operator.erasure(id).await.is_ok_and(|erasure| erasure.finished_at.is_some()) {
        sleep(Duration::from_millis(100)).await;
    }
    // A failover may lose the erasure's last commits, so one statement reads both its success and the copies.
    let copies = people::search(pool, Some(&people::secret(person))).await?;
    let from = format!(
        "ensue._erasures e LEFT JOIN {copies} ON TRUE WHERE e.who = '{name}' AND e.finished_at IS NOT NULL"
    );
    let rows = DB::rows(pool, ["place"], &from).await?.into_flattened();
    anyhow::ensure!(!rows.is_empty(), "the database has lost the erasure");
    Ok(Search { person, places: rows.into_iter().filter(|place| !place.is_empty()).collect() })
}
