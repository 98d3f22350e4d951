//! A simulated operator, who acts during the faults and waits for the workers at the end.

use std::{convert::Infallible, time::Duration};

use anyhow::Result;
use ensue::{
    Mode, Operator,
    chrono::Utc,
    model::{AuditFilter, FailureClass, GenerationState, JournalFilter, Status},
};
use fastrand::Rng;

use super::until;
use crate::timers::SCHEDULE;

/// Keeps switching modes, retrying the journal and changing generations. Errors are ignored, because any action may
/// fail or be refused while the faults go on.
pub(super) async fn keep_operating(operator: &Operator, mut rng: Rng) -> Infallible {
    for turn in 0u64.. {
        let pause = Duration::from_millis(rng.u64(200..1200));
        let action = async {
            match turn % 4 {
                0 => {
                    operator
                        .switch_mode("book", Some(if turn % 8 == 0 { Mode::Sync } else { Mode::Async }))
                        .await
                }
                2 => operator.retry(&JournalFilter::default()).await.map(drop),
                _ => change_generation(operator, "balances", 2, &mut rng).await,
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(3), action).await;
        tokio::time::sleep(pause).await;
    }
    std::future::pending().await
}

/// Takes the next step in replaying, swapping or rolling back a reducer that has this many versions.
pub(super) async fn change_generation(
    operator: &Operator,
    name: &str,
    versions: u32,
    rng: &mut Rng,
) -> ensue::Result<()> {
    let status = operator.status().await?;
    let reducer = status.observer(name).and_then(|observer| observer.reducer.as_ref());
    match reducer.and_then(|reducer| reducer.generation(GenerationState::Cold)) {
        Some(cold) if cold.caught_up && rng.bool() => operator.swap(name, false).await,
        Some(_) => operator.swap_when_caught_up(name, true).await,
        None if rng.u8(0..3) == 0 => operator.rollback(name).await.map(drop),
        None => operator.replay(name).version(rng.u32(1..=versions)).await.map(drop),
    }
}

/// Waits until the workers have nothing left to do. The faults and the publishers must have stopped.
pub(super) async fn until_workers_finish(operator: &Operator) -> Result<()> {
    until("the database answers", async || Ok(operator.sweep("products").await.is_ok())).await?;
    end_schedule(operator).await?;
    // A fault may have put any event in the journal, and a reducer's would leave its model behind.
    let mut has_retried = false;
    until("the workers have finished", async || {
        // Messages that waited for a release must run by themselves, so the retry comes only after them.
        let undeployed = JournalFilter::default().class(FailureClass::Undeployed);
        if !operator.failed(&undeployed, None, 1).await?.is_empty() {
            return Ok(false);
        }
        let status = operator.exact_status().await?;
        let is_idle = status.observers.iter().all(|one| one.waiting + one.running + one.retrying == 0)
            && status.pollers.iter().all(|poller| !poller.sweeping)
            && status.erasures.is_empty()
            && pending_timers(&status) == 0;
        if is_idle && !has_retried {
            has_retried = true;
            return operator.retry(&JournalFilter::default()).await.map(|_| false).map_err(Into::into);
        }
        Ok(is_idle)
    })
    .await
}

/// Lets the schedule publish every tick up to now, and then pauses it. Otherwise the workers would never finish.
async fn end_schedule(operator: &Operator) -> Result<()> {
    let now = Utc::now();
    until("the schedule has caught up", async || {
        Ok(operator.status().await?.schedules.iter().any(|schedule| schedule.last_tick >= Some(now)))
    })
    .await?;
    Ok(operator.pause(SCHEDULE).await?)
}

/// Returns how many timers have yet to fire. A status counts them after it has read the cursors, so it misses none that
/// a finished observer has set.
fn pending_timers(status: &Status) -> u64 {
    let rules = status.observers.iter().filter_map(|observer| observer.timer.as_ref());
    status.timers.pending + rules.map(|rule| rule.timers.pending).sum::<u64>()
}

pub(super) async fn swaps(operator: &Operator) -> Result<usize> {
    let filter = AuditFilter::default().swaps(true);
    Ok(operator.audit(&filter, None, 1000).await?.len())
}
