//! Takes a broker's messages in batches, and acknowledges each batch after its commit.
//!
//! A broker may count how often a message was handed back, and drop it at a limit. So a source takes no message until
//! the database has shown that it could store one. It keeps a batch for as long as the write fails, and it stores all
//! that it was sent before it pauses or leaves. It hands messages back only when another worker may have taken its
//! lane.

use std::{future::pending, pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    sync::watch,
    task::{JoinSet, unconstrained},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};

use super::{
    Origin,
    batch::Batch,
    queries::{record_streams, stream_offsets},
    source::InboundSource,
};
use crate::{
    Error, Failure, Result,
    runtime::{LaneContext, LaneOrders, Leave, lane::LaneTrouble, lanes, stalls::StallWatch},
    transport::{BROKER_TIMEOUT, BrokerSource, Item, Subscription},
};

const BATCH_MESSAGES: usize = 500;
const BATCH_BYTES: usize = 4 * 1024 * 1024;
const FIRST_RETRY_WAIT: Duration = Duration::from_millis(250);
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(5);
/// How often a source whose write is held up checks that it still has its lane.
const LEASE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Runs the source's lane and its consumer. After the lane has ended, the consumer still stores what it was sent.
pub(crate) async fn consume_beside_lane(
    lane: impl Future<Output = Result<()>>,
    inbound: Arc<InboundSource>,
    context: LaneContext,
    mut orders: watch::Receiver<LaneOrders>,
) -> Result<()> {
    // An order to leave can be taken back after the lane has obeyed it. So the consumer gets its orders through a
    // second channel, which closes when the lane ends.
    let (relay, relayed) = watch::channel(*orders.borrow_and_update());
    // The consumer has a task of its own, so that neither it nor the lane waits for a connection that the other holds.
    let mut consumer = JoinSet::from_iter([async move { consume(&inbound, &context, relayed).await }]);
    let mut lane = pin!(lane);
    loop {
        tokio::select! {
            outcome = &mut lane => break outcome?,
            Ok(()) = orders.changed() => { relay.send_replace(*orders.borrow()); }
            _ = consumer.join_next() => return Err(Error::LeaseLost),
        }
    }
    drop(relay);
    // If the worker must leave by a deadline, the consumer has until then to finish, and always a short time at least.
    let deadline = orders.borrow().leave.and_then(Leave::deadline);
    let overdue = async {
        match deadline {
            Some(deadline) => {
                sleep_until(Instant::from_std(deadline).max(Instant::now() + LEASE_CHECK_INTERVAL)).await
            }
            None => pending().await,
        }
    };
    tokio::select! {
        outcome = consumer.join_next() => outcome.and_then(Result::ok).unwrap_or(Err(Error::LeaseLost)),
        () = overdue => Ok(()),
    }
}

/// Consumes from the source's broker, and subscribes again after an error. It runs under the lease of the source's
/// lane, so that one worker at a time consumes. It ends when the channel of orders closes, and may be dropped at any
/// point.
pub(crate) async fn consume(
    inbound: &InboundSource,
    context: &LaneContext,
    mut orders: watch::Receiver<LaneOrders>,
) -> Result<()> {
    let Origin::Broker(source, _) = &inbound.origin else {
        while orders.changed().await.is_ok() {}
        return Ok(());
    };
    let mut reader =
        BrokerReader { inbound, context, trouble: LaneTrouble::default(), retry_wait: FIRST_RETRY_WAIT };
    while orders.wait_for(may_consume).await.is_ok() && orders.has_changed().is_ok() {
        match reader.read(&**source, &mut orders).await {
            Ok(()) => {}
            Err(Error::LeaseLost) => return Err(Error::LeaseLost),
            Err(error) => _ = unless_stopped(&mut orders, reader.back_off(&error)).await,
        }
    }
    Ok(())
}

struct BrokerReader<'a> {
    inbound: &'a InboundSource,
    context: &'a LaneContext,
    trouble: LaneTrouble,
    /// How long to wait after the next error.
    retry_wait: Duration,
}

impl BrokerReader<'_> {
    /// Subscribes, and stores messages until the source is told to stop. Returns `Ok` once the source has stopped, and
    /// has stored all that it took.
    async fn read(
        &mut self,
        source: &dyn BrokerSource,
        orders: &mut watch::Receiver<LaneOrders>,
    ) -> Result<()> {
        let stall_watch = self.context.engine.stalls.watch(Some(self.context.track.id), "store its messages");
        let Some(subscribed) = unless_stopped(orders, self.subscribe(source, &stall_watch)).await else {
            return Ok(());
        };
        let subscription = &mut *subscribed?;
        with_timeout(subscription.start()).await?;

        // The wait for a message has a time-out, so that an idle subscription also clears the lane's trouble. One that
        // has lasted this long is working, even if nothing has come.
        while let Some(first) = unless_stopped(orders, timeout(LONGEST_RETRY_WAIT, subscription.next())).await
        {
            if let Ok(first) = first {
                let first =
                    first.and_then(|first| first.ok_or("the broker has cancelled the consumer".into()));
                self.store_batch(first.map_err(Error::unavailable)?, subscription, &stall_watch).await?;
                // A source that must stop cancels before it acknowledges. An acknowledgement would make the broker send
                // more messages, and those that the cancel overtakes would be handed back.
                if !may_consume(&orders.borrow()) {
                    break;
                }
            }
            with_timeout(subscription.acknowledge()).await?;
            self.trouble.note(self.context, None).await;
            self.retry_wait = FIRST_RETRY_WAIT;
        }

        let has_more = with_timeout(subscription.cancel()).await?;
        with_timeout(subscription.acknowledge()).await?;
        while has_more && let Some(first) = with_timeout(subscription.next()).await? {
            self.store_batch(first, subscription, &stall_watch).await?;
            with_timeout(subscription.acknowledge()).await?;
        }
        with_timeout(subscription.close()).await
    }

    /// Subscribes, and then waits until a trial write shows that the database could store a message.
    async fn subscribe(
        &mut self,
        source: &dyn BrokerSource,
        stall_watch: &StallWatch,
    ) -> Result<Box<dyn Subscription>> {
        let LaneContext { engine, track, lease } = self.context;
        // A source that takes no tombstones does not keep its keys' streams up to date. The old rows are deleted,
        // because they would be wrong if it took tombstones again.
        if !self.inbound.takes_tombstones {
            let mut transaction = engine.store.begin_under_lease(*lease).await?;
            record_streams::clear(&mut transaction, track.id).await?;
            transaction.commit().await?;
        }
        let offsets =
            stream_offsets::of(&mut engine.store.connect_for_bookkeeping().await?, track.id).await?;
        let subscription = with_timeout(source.subscribe(offsets, self.inbound.takes_tombstones)).await?;
        let mut sample = Batch::sample(self.inbound, engine)?;
        self.write(&mut sample, stall_watch, || false).await?;
        Ok(subscription)
    }

    /// Stores the first item in one transaction with the items that have already arrived behind it.
    async fn store_batch(
        &mut self,
        first: Item,
        subscription: &mut dyn Subscription,
        stall_watch: &StallWatch,
    ) -> Result<()> {
        let (context, mut batch, mut next) = (self.context, Batch::default(), Some(first));
        while let Some(item) = next.take() {
            // A gap ends the batch, because an error from the next read would keep the gap from reaching the journal.
            let is_gap = matches!(item, Item::Gap(_));
            batch.add(item, self.inbound, &context.engine)?;
            if !is_gap && batch.items < BATCH_MESSAGES && batch.bytes < BATCH_BYTES {
                // Without `unconstrained`, a task that has used up its Tokio budget would find no item ready.
                let ready = unconstrained(subscription.next()).now_or_never();
                next = ready.unwrap_or(Ok(None)).map_err(Error::unavailable)?;
            }
        }
        batch.offset = subscription.offset();
        // The write is tried until it succeeds, even if the broker has taken the messages back, because they would only
        // fail again when they came back. In that case the write is rolled back.
        let is_committed = tokio::select! {
            outcome = self.write(&mut batch, stall_watch, move || !subscription.messages_were_taken_back()) => outcome?,
            error = until_lease_in_doubt(context) => return Err(error),
        };
        match is_committed {
            true => Ok(()),
            false => Err(Error::Unavailable(
                "the broker took its messages back before they were stored".to_owned(),
            )),
        }
    }

    /// Tries until the database takes the batch, and then commits it or rolls it back, as `should_commit` says. Returns
    /// whether it committed.
    async fn write(
        &mut self,
        batch: &mut Batch,
        stall_watch: &StallWatch,
        mut should_commit: impl FnMut() -> bool,
    ) -> Result<bool> {
        let LaneContext { engine, track, lease } = self.context;
        loop {
            stall_watch.begin();
            let attempt = async {
                let mut transaction = engine.store.begin_under_lease(*lease).await?;
                batch.write(&mut transaction, track.id).await?;
                if !should_commit() {
                    return Ok(false);
                }
                transaction.commit().await?;
                engine.wake_worker();
                Ok(true)
            };
            let outcome = attempt.await;
            if let Err(Error::Unguarded { event_type, .. }) = &outcome {
                batch.reject_type(event_type, self.inbound, engine)?;
                continue;
            }
            stall_watch.note(outcome.as_ref().err());
            match outcome {
                Ok(_) | Err(Error::LeaseLost) => return outcome,
                Err(error) => self.back_off(&error).await,
            }
            batch.expect_duplicates();
        }
    }

    /// Shows the error as the lane's trouble, and waits for longer after each error in a row.
    async fn back_off(&mut self, error: &Error) {
        self.trouble.note(self.context, Some(error)).await;
        sleep(self.retry_wait).await;
        self.retry_wait = (self.retry_wait * 2).min(LONGEST_RETRY_WAIT);
    }
}

/// Returns when another worker has the lane, or may have it because the database has not answered for the length of a
/// lease. The caller must then hand its batch back, or that worker would store later messages ahead of the batch.
///
/// A database that only refuses writes can still say who has the lane, so the source keeps its batch through such an
/// outage.
async fn until_lease_in_doubt(LaneContext { engine, lease, .. }: &LaneContext) -> Error {
    let longest_silence = engine.settings.lease.max(LONGEST_RETRY_WAIT);
    let is_held = async || {
        let lanes = lanes::all(&mut engine.store.connect().await?).await?;
        Ok::<_, Error>(lanes.iter().any(|lane| lane.lease == *lease))
    };
    let mut deadline = Instant::now() + longest_silence;
    loop {
        sleep(LEASE_CHECK_INTERVAL).await;
        match timeout_at(deadline, is_held()).await {
            Ok(Ok(true)) => deadline = Instant::now() + longest_silence,
            Ok(Ok(false)) => return Error::LeaseLost,
            Ok(Err(_)) if Instant::now() < deadline => {}
            Ok(Err(error)) => return error,
            Err(_) => return Error::Unavailable("the database does not answer".to_owned()),
        }
    }
}

fn may_consume(orders: &LaneOrders) -> bool {
    !orders.paused && orders.leave.is_none()
}

/// Runs the work, or returns `None` if the source is told to stop first.
async fn unless_stopped<T>(
    orders: &mut watch::Receiver<LaneOrders>,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        () = orders.wait_for(|orders| !may_consume(orders)).map(drop) => None,
        outcome = work => Some(outcome),
    }
}

async fn with_timeout<T>(call: BoxFuture<'_, Result<T, Failure>>) -> Result<T> {
    timeout(BROKER_TIMEOUT, call)
        .await
        .unwrap_or(Err(Failure::timeout(BROKER_TIMEOUT)))
        .map_err(Error::unavailable)
}
