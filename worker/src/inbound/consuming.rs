//! Takes a broker's messages in batches, and acknowledges each batch after its commit.
//!
//! A broker may count how often a message was handed back, and drop it at a limit. So a source takes no message until
//! the database has shown that it could store one, holds a batch for as long as its store fails, and stores all that
//! it was sent before it pauses or leaves. It hands messages back only when another worker may have taken its lane.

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
    transport::{BrokerSource, Item, Subscription, TIMEOUT},
};

const BATCH_MESSAGES: usize = 500;
const BATCH_BYTES: usize = 4 * 1024 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How often a source whose store is held up checks that it still has its lane.
const LEASE_CHECKS: Duration = Duration::from_secs(1);

/// Runs the source's lane and its consumer. After the lane has ended, the consumer still stores what it was sent.
pub(crate) async fn consume_beside(
    lane: impl Future<Output = Result<()>>,
    inbound: Arc<InboundSource>,
    context: LaneContext,
    mut orders: watch::Receiver<LaneOrders>,
) -> Result<()> {
    // An order to leave can be taken back after the lane has obeyed it, so the consumer's orders end with the lane.
    let (relay, relayed) = watch::channel(*orders.borrow_and_update());
    // A task of its own, so that neither waits for a connection that the other holds.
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
    let deadline = orders.borrow().leave.and_then(Leave::deadline);
    let overdue = async {
        match deadline {
            Some(deadline) => {
                sleep_until(Instant::from_std(deadline).max(Instant::now() + LEASE_CHECKS)).await
            }
            None => pending().await,
        }
    };
    tokio::select! {
        outcome = consumer.join_next() => outcome.and_then(Result::ok).unwrap_or(Err(Error::LeaseLost)),
        () = overdue => Ok(()),
    }
}

/// Runs beside the source's lane, so that one worker at a time consumes. It ends when its orders do, and may be
/// dropped at any point.
pub(crate) async fn consume(
    inbound: &InboundSource,
    context: &LaneContext,
    mut orders: watch::Receiver<LaneOrders>,
) -> Result<()> {
    let Origin::Broker(source, _) = &inbound.origin else {
        while orders.changed().await.is_ok() {}
        return Ok(());
    };
    let mut reader = BrokerReader { inbound, context, trouble: LaneTrouble::default(), pause: FIRST_PAUSE };
    while orders.wait_for(is_open).await.is_ok() && orders.has_changed().is_ok() {
        match reader.read(&**source, &mut orders).await {
            Ok(()) => {}
            Err(Error::LeaseLost) => return Err(Error::LeaseLost),
            Err(error) => _ = while_open(&mut orders, reader.rest(&error)).await,
        }
    }
    Ok(())
}

struct BrokerReader<'a> {
    inbound: &'a InboundSource,
    context: &'a LaneContext,
    trouble: LaneTrouble,
    pause: Duration,
}

impl BrokerReader<'_> {
    /// Succeeds when it has been told to stop, and has nothing in hand.
    async fn read(
        &mut self,
        source: &dyn BrokerSource,
        orders: &mut watch::Receiver<LaneOrders>,
    ) -> Result<()> {
        let stores = self.context.engine.stalls.watch(Some(self.context.track.id), "store its messages");
        let Some(subscribed) = while_open(orders, self.subscribe(source, &stores)).await else {
            return Ok(());
        };
        let subscription = &mut *subscribed?;
        in_time(subscription.start()).await?;

        // A subscription that has lasted this long is working, even if nothing has come.
        while let Some(first) = while_open(orders, timeout(LONGEST_PAUSE, subscription.next())).await {
            if let Ok(first) = first {
                let first =
                    first.and_then(|first| first.ok_or("the broker has cancelled the consumer".into()));
                self.take(first.map_err(Error::unavailable)?, subscription, &stores).await?;
                // An acknowledgement would make the broker send more, and what a cancel overtakes is handed back.
                if !is_open(&orders.borrow()) {
                    break;
                }
            }
            in_time(subscription.acknowledge()).await?;
            self.trouble.note(self.context, None).await;
            self.pause = FIRST_PAUSE;
        }

        let has_more = in_time(subscription.cancel()).await?;
        in_time(subscription.acknowledge()).await?;
        while has_more && let Some(first) = in_time(subscription.next()).await? {
            self.take(first, subscription, &stores).await?;
            in_time(subscription.acknowledge()).await?;
        }
        in_time(subscription.close()).await
    }

    async fn subscribe(
        &mut self,
        source: &dyn BrokerSource,
        stores: &StallWatch,
    ) -> Result<Box<dyn Subscription>> {
        let LaneContext { engine, track, lease } = self.context;
        // The keys' streams are no longer kept up to date, so they would be wrong if tombstones were taken again.
        if !self.inbound.takes_tombstones {
            let mut transaction = engine.store.begin_under_lease(*lease).await?;
            record_streams::clear(&mut transaction, track.id).await?;
            transaction.commit().await?;
        }
        let offsets =
            stream_offsets::of(&mut engine.store.connect_for_bookkeeping().await?, track.id).await?;
        let subscription = in_time(source.subscribe(offsets, self.inbound.takes_tombstones)).await?;
        let mut sample = Batch::sample(self.inbound, engine)?;
        self.write(&mut sample, stores, || false).await?;
        Ok(subscription)
    }

    /// Stores the first item, with those that have come after it.
    async fn take(
        &mut self,
        first: Item,
        subscription: &mut dyn Subscription,
        stores: &StallWatch,
    ) -> Result<()> {
        let (context, mut batch, mut next) = (self.context, Batch::default(), Some(first));
        while let Some(item) = next.take() {
            // An error may follow a gap, and must not keep that from the journal.
            let is_gap = matches!(item, Item::Gap(_));
            batch.add(item, self.inbound, &context.engine)?;
            if !is_gap && batch.items < BATCH_MESSAGES && batch.bytes < BATCH_BYTES {
                let ready = unconstrained(subscription.next()).now_or_never();
                next = ready.unwrap_or(Ok(None)).map_err(Error::unavailable)?;
            }
        }
        batch.offset = subscription.offset();
        // The write is tried to the end even if the messages will come again, since they would only fail again too.
        let is_committed = tokio::select! {
            outcome = self.write(&mut batch, stores, move || !subscription.has_lapsed()) => outcome?,
            error = lease_in_doubt(context) => return Err(error),
        };
        match is_committed {
            true => Ok(()),
            false => Err(Error::Unavailable(
                "the broker took its messages back before they were stored".to_owned(),
            )),
        }
    }

    /// Tries until the database takes the batch, and then commits it or rolls it back. Returns whether it committed.
    async fn write(
        &mut self,
        batch: &mut Batch,
        stores: &StallWatch,
        mut commits: impl FnMut() -> bool,
    ) -> Result<bool> {
        let LaneContext { engine, track, lease } = self.context;
        loop {
            stores.begin();
            let attempt = async {
                let mut transaction = engine.store.begin_under_lease(*lease).await?;
                batch.write(&mut transaction, track.id).await?;
                if !commits() {
                    return Ok(false);
                }
                transaction.commit().await?;
                engine.wake_worker();
                Ok(true)
            };
            let outcome = attempt.await;
            stores.note(outcome.as_ref().err());
            match outcome {
                Ok(_) | Err(Error::LeaseLost) => return outcome,
                Err(error) => self.rest(&error).await,
            }
            batch.expect_duplicates();
        }
    }

    async fn rest(&mut self, error: &Error) {
        self.trouble.note(self.context, Some(error)).await;
        sleep(self.pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }
}

/// Ends when another worker has the lane, or may have it. That worker would store later messages ahead of those in
/// hand. A database that only refuses writes can still say whose the lane is.
async fn lease_in_doubt(LaneContext { engine, lease, .. }: &LaneContext) -> Error {
    let patience = engine.settings.lease.max(LONGEST_PAUSE);
    let is_held = async || {
        let lanes = lanes::all(&mut engine.store.connect().await?).await?;
        Ok::<_, Error>(lanes.iter().any(|lane| lane.lease == *lease))
    };
    let mut deadline = Instant::now() + patience;
    loop {
        sleep(LEASE_CHECKS).await;
        match timeout_at(deadline, is_held()).await {
            Ok(Ok(true)) => deadline = Instant::now() + patience,
            Ok(Ok(false)) => return Error::LeaseLost,
            Ok(Err(_)) if Instant::now() < deadline => {}
            Ok(Err(error)) => return error,
            Err(_) => return Error::Unavailable("the database does not answer".to_owned()),
        }
    }
}

fn is_open(orders: &LaneOrders) -> bool {
    !orders.paused && orders.leave.is_none()
}

/// `None` if the source is told to stop first.
async fn while_open<T>(orders: &mut watch::Receiver<LaneOrders>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = orders.wait_for(|orders| !is_open(orders)).map(drop) => None,
        outcome = work => Some(outcome),
    }
}

async fn in_time<T>(call: BoxFuture<'_, Result<T, Failure>>) -> Result<T> {
    timeout(TIMEOUT, call).await.unwrap_or(Err(Failure::timeout(TIMEOUT))).map_err(Error::unavailable)
}
