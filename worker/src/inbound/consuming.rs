//! Takes a broker's messages in batches, and acknowledges each batch after its commit.

use std::{convert::Infallible, future::pending, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::watch;

use super::{Entrance, Incoming, Way, admission::store, rejected};
use crate::{
    Error, Failure, Result,
    log::Draft,
    observer::{Post, Trouble},
    store::lanes,
    worker::Orders,
};

/// How long a broker may take to connect, or to take an acknowledgement.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);
const BATCH_MESSAGES: usize = 500;
const BATCH_BYTES: usize = 4 * 1024 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub(crate) trait Source: Send + Sync {
    fn subscribe(&self) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>>;

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>>;
}

/// What it has not acknowledged when it is dropped comes again.
pub(crate) trait Subscription: Send {
    /// `None` is something to pass over. Dropping the future loses nothing.
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Incoming>, Failure>>;

    /// Covers all that `next` has given.
    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>>;
}

/// Runs beside the source's lane, so that one worker at a time consumes. It may be dropped at any point.
pub(crate) async fn consume(
    entrance: &Entrance,
    post: &Post,
    mut orders: watch::Receiver<Orders>,
) -> Result<Infallible> {
    let Way::Broker(source, _) = &entrance.way else { return pending().await };
    let mut reader = Reader { entrance, post, trouble: Trouble::default(), pause: FIRST_PAUSE };
    loop {
        orders.wait_for(|orders| !orders.paused).await.map(drop).map_err(|_| Error::LeaseLost)?;
        let Err(error) = tokio::select! {
            outcome = reader.read(&**source) => outcome,
            _ = orders.wait_for(|orders| orders.paused).map(drop) => continue,
        };
        if matches!(error, Error::LeaseLost) {
            return Err(error);
        }
        reader.trouble.note(post, Some(&error)).await;
        tokio::time::sleep(reader.pause).await;
        reader.pause = (reader.pause * 2).min(LONGEST_PAUSE);
    }
}

struct Reader<'a> {
    entrance: &'a Entrance,
    post: &'a Post,
    trouble: Trouble,
    pause: Duration,
}

impl Reader<'_> {
    async fn read(&mut self, source: &dyn Source) -> Result<Infallible> {
        let mut subscription = in_time(source.subscribe()).await?;
        loop {
            // A subscription that has lasted this long is working, even if nothing has come.
            let first = tokio::time::timeout(LONGEST_PAUSE, subscription.next()).await;
            let mut batch = Vec::from_iter(first.unwrap_or(Ok(None)).map_err(Error::unavailable)?);
            let mut bytes = 0;
            while batch.len() < BATCH_MESSAGES
                && bytes < BATCH_BYTES
                && let Some(next) = tokio::task::unconstrained(subscription.next()).now_or_never()
            {
                let next = next.map_err(Error::unavailable)?;
                bytes += next.as_ref().map_or(1024, |message| message.body.len());
                batch.extend(next);
            }
            self.store(&batch).await?;
            in_time(subscription.acknowledge()).await?;
            self.trouble.note(self.post, None).await;
            self.pause = FIRST_PAUSE;
        }
    }

    async fn store(&self, batch: &[Incoming]) -> Result<()> {
        let (mut admitted, mut kept, engine) = (Vec::new(), Vec::new(), &*self.post.engine);
        for message in batch {
            match self.entrance.admit_signed(message, engine) {
                Ok(drafts) => admitted.extend(drafts),
                Err(_) => kept.push(rejected::keep(&self.entrance.name, message, engine)?),
            }
        }
        while !batch.is_empty() {
            match self.commit(&mut admitted, &mut kept).await {
                Err(error @ Error::Conflict(_)) => {
                    self.post.engine.trouble.report(&self.entrance.name, &error)
                }
                outcome => return outcome,
            }
        }
        Ok(())
    }

    async fn commit(&self, admitted: &mut [Draft], kept: &mut [Draft]) -> Result<()> {
        let Post { engine, track, lease } = self.post;
        let mut transaction = engine.store.begin_chore(*lease).await?;
        let stored = store(&mut transaction, admitted).await?;
        store(&mut transaction, kept).await?;
        lanes::count_done(&mut transaction, track.id, stored).await?;
        transaction.commit().await?;
        engine.wake_worker();
        Ok(())
    }
}

async fn in_time<T>(call: BoxFuture<'_, Result<T, Failure>>) -> Result<T> {
    tokio::time::timeout(TIMEOUT, call)
        .await
        .unwrap_or(Err(Failure::timeout(TIMEOUT)))
        .map_err(Error::unavailable)
}
