//! Ends the messages' waits when a receiver that could not be reached takes connections again.
//!
//! The breaker probes only with a message that is due, since each probe uses an attempt. With few keys, the end of a long
//! outage would so go unnoticed for up to an hour. A connection costs no attempt.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ensue_model::JournalFilter;
use futures_util::{FutureExt, future::BoxFuture};

use super::Delivery;
use crate::{
    Failure, Operator, Result,
    runtime::{Engine, journal, worker::balance::Assignment},
};

const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(4);

/// What this process has last seen of a receiver's connections.
#[derive(Default)]
pub(super) struct Reachability {
    send_failed: AtomicBool,
    /// Whether the last test of the connection failed. Only a change counts as a recovery, because a receiver that takes
    /// connections and nothing else would otherwise use up every attempt at once.
    test_failed: AtomicBool,
}

impl Reachability {
    pub(super) fn note(&self, sent: &Result<(), Failure>) {
        self.send_failed.store(sent.as_ref().is_err_and(|failure| failure.is_unreachable), Relaxed);
    }
}

/// Returns a task that tests the connection once, if the lane's breaker is open for want of one.
pub(super) fn task(engine: &Arc<Engine>, assignment: &Assignment<'_>) -> Option<BoxFuture<'static, ()>> {
    assignment.lane.trouble.as_ref().filter(|_| !assignment.paused)?;
    let (observer, engine) = (engine.program.code_for(assignment.track)?, engine.clone());
    observer.work_as::<Delivery>().filter(|delivery| delivery.reachability.send_failed.load(Relaxed))?;
    let task = async move {
        let (Some(delivery), Some(test)) = (observer.work_as::<Delivery>(), observer.work.probe()) else {
            return;
        };
        let has_failed = test.await.is_err();
        if delivery.reachability.test_failed.swap(has_failed, Relaxed)
            && !has_failed
            && let Err(error) = end_waits(&engine, &observer.name).await
        {
            engine.errors.report(&observer.name, &error);
        }
        tokio::time::sleep(PAUSE_BETWEEN_TRIES).await;
    };
    Some(task.boxed())
}

async fn end_waits(engine: &Arc<Engine>, name: &str) -> Result<()> {
    let operator = Operator::new(engine.clone());
    let mut action = operator.begin().await?;
    journal::make_due(&mut action.conn, &JournalFilter::observer(name)).await?;
    action.commit_unrecorded().await
}
