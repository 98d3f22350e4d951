//! A subscription to a classic or a quorum queue.
//!
//! It looks at one message before it asks for many. A quorum queue puts what is handed back behind what was handed back
//! before, so order is kept only if all of those are taken together. But whatever ends a subscription again and again,
//! such as a crash, would use up the deliveries of them all. Then they are taken one at a time.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use lapin::{
    Acker, Channel, Connection, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicCancelOptions, QueueDeclareOptions},
    protocol::constants::REPLY_SUCCESS,
    types::{FieldTable, ShortString},
};

use super::{
    consumer::{PREFETCH, incoming, number_in, start_consumer},
    failure,
};
use crate::{
    Failure,
    transport::{Item, Subscription},
};

/// The header in which a quorum queue counts how often a message was handed back.
pub(super) const RETURNS: &str = "x-delivery-count";
/// Messages that have been handed back more often than this are taken one at a time.
const MOST_RETURNS_TOGETHER: i64 = 2;
/// How long to wait for the queue's other consumers to leave. Any that stay are not Ensue's.
const OTHERS_PATIENCE: Duration = Duration::from_secs(8);
const OTHERS_CHECKS: Duration = Duration::from_millis(100);
/// A quorum queue counts a delivery for each message that a cancel overtakes. So those that the last acknowledgement
/// has set going get this long to arrive.
const IN_FLIGHT: Duration = Duration::from_millis(250);

/// When it is dropped, the broker puts back what was not acknowledged, in order.
struct QueueSubscription {
    name: ShortString,
    /// There from the start until it has given its last message.
    consumer: Option<Consumer>,
    /// It takes one message at a time, and may still ask for many.
    may_speed_up: bool,
    /// A message that waits for the consumer which replaces its own. It is kept here so that `next` may be dropped.
    speeding_up: Option<BoxFuture<'static, lapin::Result<(Consumer, Delivery)>>>,
    last: Option<Acker>,
    channel: Channel,
    _connection: Connection,
}

pub(super) async fn subscription(
    connection: Connection,
    name: ShortString,
) -> Result<Box<dyn Subscription>, Failure> {
    let channel = connection.create_channel().await.map_err(failure)?;
    let (began, passive) = (Instant::now(), QueueDeclareOptions { passive: true, ..Default::default() });
    loop {
        let queue =
            channel.queue_declare(name.clone(), passive, FieldTable::default()).await.map_err(failure)?;
        // The lane's last worker may not know yet that it has lost it, and the messages that it holds come first.
        if queue.consumer_count() == 0 || began.elapsed() >= OTHERS_PATIENCE {
            break;
        }
        tokio::time::sleep(OTHERS_CHECKS).await;
    }
    Ok(Box::new(QueueSubscription {
        name,
        consumer: None,
        may_speed_up: true,
        speeding_up: None,
        last: None,
        channel,
        _connection: connection,
    }))
}

impl QueueSubscription {
    async fn next_delivery(&mut self) -> lapin::Result<Option<Delivery>> {
        if self.speeding_up.is_none() {
            let Some(consumer) = &mut self.consumer else { return Ok(None) };
            let Some(delivery) = consumer.next().await.transpose()? else {
                self.consumer = None;
                return Ok(None);
            };
            let tag = consumer.tag();
            // A classic queue counts no deliveries, and has no limit to them.
            let is_at_risk =
                number_in(&delivery, RETURNS).is_some_and(|returns| returns > MOST_RETURNS_TOGETHER);
            if !self.may_speed_up || is_at_risk {
                return Ok(Some(delivery));
            }
            self.may_speed_up = false;
            self.speeding_up = Some(speed_up(self.channel.clone(), self.name.clone(), tag, delivery).boxed());
        }
        let Some(speeding_up) = &mut self.speeding_up else { return Ok(None) };
        let outcome = speeding_up.await;
        self.speeding_up = None;
        let (consumer, delivery) = outcome?;
        self.consumer = Some(consumer);
        Ok(Some(delivery))
    }
}

/// The old consumer has its one message, and so can be sent no more before it is cancelled.
async fn speed_up(
    channel: Channel,
    queue: ShortString,
    old: ShortString,
    delivery: Delivery,
) -> lapin::Result<(Consumer, Delivery)> {
    channel.basic_cancel(old, BasicCancelOptions::default()).await?;
    Ok((start_consumer(&channel, &queue, PREFETCH, FieldTable::default()).await?, delivery))
}

impl Subscription for QueueSubscription {
    fn start(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let started = start_consumer(&self.channel, &self.name, 1, FieldTable::default()).await;
            self.consumer = Some(started.map_err(failure)?);
            Ok(())
        })
    }

    fn next(&mut self) -> BoxFuture<'_, Result<Option<Item>, Failure>> {
        Box::pin(async {
            let Some(delivery) = self.next_delivery().await.map_err(failure)? else { return Ok(None) };
            self.last = Some(delivery.acker.clone());
            Ok(Some(Item::Message(incoming(delivery))))
        })
    }

    /// The broker closes the channel when a message has gone unacknowledged for its consumer timeout.
    fn has_lapsed(&self) -> bool {
        self.last.is_some() && !self.channel.status().connected()
    }

    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let Some(last) = self.last.take() else { return Ok(()) };
            last.ack(BasicAckOptions { multiple: true }).await.map(drop).map_err(failure)
        })
    }

    fn cancel(&mut self) -> BoxFuture<'_, Result<bool, Failure>> {
        self.may_speed_up = false;
        Box::pin(async {
            // The new consumer is the one to cancel, and the message still comes first.
            if let Some(speeding_up) = self.speeding_up.take() {
                let (consumer, delivery) = speeding_up.await.map_err(failure)?;
                self.consumer = Some(consumer.clone());
                self.speeding_up = Some(Box::pin(async { Ok((consumer, delivery)) }));
            }
            tokio::time::sleep(IN_FLIGHT).await;
            let Some(consumer) = &self.consumer else { return Ok(true) };
            let cancel = self.channel.basic_cancel(consumer.tag(), BasicCancelOptions::default());
            cancel.await.map(|()| true).map_err(failure)
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.channel.close(REPLY_SUCCESS, "OK".into()).await.map_err(failure) })
    }
}
