//! A subscription to a classic or a quorum queue.
//!
//! The subscription starts with a prefetch of one, and reads a message's delivery count before it asks for many. A
//! quorum queue puts a returned message behind those that were returned before it, so their order is kept only if all
//! of them are taken together. But a fault that ends the subscription again and again, such as a crash, would then use
//! up the deliveries of them all. So messages that have often been returned are taken one at a time.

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
pub(super) const DELIVERY_COUNT_HEADER: &str = "x-delivery-count";
/// Messages that have been handed back more often than this are taken one at a time.
const MOST_RETURNS_TOGETHER: i64 = 2;
/// How long to wait for the queue's other consumers to leave. Any that stay longer are not Ensue's.
const OTHER_CONSUMERS_TIMEOUT: Duration = Duration::from_secs(8);
const OTHER_CONSUMERS_CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long to wait before a cancel, so that the messages which the last acknowledgement released can arrive. A quorum
/// queue counts a delivery for each message that a cancel overtakes.
const IN_FLIGHT_WAIT: Duration = Duration::from_millis(250);

/// A subscription to a queue. When it is dropped, the broker puts back the messages that were not acknowledged, in
/// order.
struct QueueSubscription {
    name: ShortString,
    /// The consumer, from the call of `start` until it has given its last message.
    consumer: Option<Consumer>,
    /// Whether the consumer still has a prefetch of one, and may be replaced by one with the full prefetch.
    may_raise_prefetch: bool,
    /// The replacement of the consumer that is under way, which holds the old consumer's message. The future is kept
    /// here so that `next` may be dropped.
    raising_prefetch: Option<BoxFuture<'static, lapin::Result<(Consumer, Delivery)>>>,
    /// The acker of the last message that `next` gave, until that message is acknowledged.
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
        // The lane's previous worker may not know yet that it has lost the lane, and the messages that it holds must
        // come first.
        if queue.consumer_count() == 0 || began.elapsed() >= OTHER_CONSUMERS_TIMEOUT {
            break;
        }
        tokio::time::sleep(OTHER_CONSUMERS_CHECK_INTERVAL).await;
    }
    Ok(Box::new(QueueSubscription {
        name,
        consumer: None,
        may_raise_prefetch: true,
        raising_prefetch: None,
        last: None,
        channel,
        _connection: connection,
    }))
}

impl QueueSubscription {
    async fn next_delivery(&mut self) -> lapin::Result<Option<Delivery>> {
        if self.raising_prefetch.is_none() {
            let Some(consumer) = &mut self.consumer else { return Ok(None) };
            let Some(delivery) = consumer.next().await.transpose()? else {
                self.consumer = None;
                return Ok(None);
            };
            let tag = consumer.tag();
            // A classic queue's messages are never at risk, because it neither counts nor limits deliveries.
            let is_at_risk = number_in(&delivery, DELIVERY_COUNT_HEADER)
                .is_some_and(|returns| returns > MOST_RETURNS_TOGETHER);
            if !self.may_raise_prefetch || is_at_risk {
                return Ok(Some(delivery));
            }
            self.may_raise_prefetch = false;
            self.raising_prefetch =
                Some(raise_prefetch(self.channel.clone(), self.name.clone(), tag, delivery).boxed());
        }
        let Some(raising_prefetch) = &mut self.raising_prefetch else { return Ok(None) };
        let outcome = raising_prefetch.await;
        self.raising_prefetch = None;
        let (consumer, delivery) = outcome?;
        self.consumer = Some(consumer);
        Ok(Some(delivery))
    }
}

/// Replaces the first consumer with one that has the full prefetch, and passes its message on. That message is not yet
/// acknowledged, so the broker can send the old consumer no other before it is cancelled.
async fn raise_prefetch(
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
    fn messages_were_taken_back(&self) -> bool {
        self.last.is_some() && !self.channel.status().connected()
    }

    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let Some(last) = self.last.take() else { return Ok(()) };
            last.ack(BasicAckOptions { multiple: true }).await.map(drop).map_err(failure)
        })
    }

    fn cancel(&mut self) -> BoxFuture<'_, Result<bool, Failure>> {
        self.may_raise_prefetch = false;
        Box::pin(async {
            // If the consumer is being replaced, the new one must be cancelled. The old one's message is put back, so
            // that `next` still gives it first.
            if let Some(raising_prefetch) = self.raising_prefetch.take() {
                let (consumer, delivery) = raising_prefetch.await.map_err(failure)?;
                self.consumer = Some(consumer.clone());
                self.raising_prefetch = Some(Box::pin(async { Ok((consumer, delivery)) }));
            }
            tokio::time::sleep(IN_FLIGHT_WAIT).await;
            let Some(consumer) = &self.consumer else { return Ok(true) };
            let cancel = self.channel.basic_cancel(consumer.tag(), BasicCancelOptions::default());
            cancel.await.map(|()| true).map_err(failure)
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.channel.close(REPLY_SUCCESS, "OK".into()).await.map_err(failure) })
    }
}
