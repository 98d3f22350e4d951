//! A subscription to a classic or a quorum queue.
//!
//! It looks at one message before it asks for many. A quorum queue puts what is handed back behind what was handed back
//! before, so order is kept only if all of those are taken together. But whatever ends a subscription again and again,
//! such as a crash or a message that lapin cannot read, would use up the deliveries of them all. Then they are taken
//! one at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use lapin::{
    Acker, Channel, Connection, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicCancelOptions, QueueDeclareOptions},
    protocol::constants::REPLY_SUCCESS,
    types::{FieldTable, ShortString},
};
use uuid::Uuid;

use super::{
    consumer::{Findings, PREFETCH, incoming, number_in, start_consumer},
    failure,
    unreadable::{Unreadable, is_unreadable},
};
use crate::{
    Failure,
    inbound::{Gap, Item, Subscription},
};

/// Messages that have been handed back more often than this are taken one at a time.
const MOST_RETURNS_TOGETHER: i64 = 2;
/// How long to wait for the queue's other consumers to leave. Any that stay are not Ensue's.
const OTHERS_PATIENCE: Duration = Duration::from_secs(8);
const OTHERS_CHECKS: Duration = Duration::from_millis(100);
/// A quorum queue counts a delivery for each message that a cancel overtakes. So those that the last acknowledgement
/// has set going get this long to arrive.
const IN_FLIGHT: Duration = Duration::from_millis(250);
const UNREADABLE: &str = "the queue's next message has a property that is not UTF-8 text, such as a binary `message_id`, \
    and cannot be read; take it off the queue with RabbitMQ's own tools";

/// When it is dropped, the broker puts back what was not acknowledged, in order.
struct Subscribed {
    name: ShortString,
    /// There from the start until it has given its last message.
    consumer: Option<Consumer>,
    pace: Pace,
    /// A message that waits for the consumer which replaces its own. It is kept here so that `next` may be dropped.
    speeding_up: Option<BoxFuture<'static, lapin::Result<(Consumer, Delivery)>>>,
    last: Option<Acker>,
    findings: Arc<Findings>,
    has_met_unreadable: bool,
    channel: Channel,
    _connection: Connection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pace {
    /// One message at a time, of which so many have come.
    Singly(u16),
    Full,
    Cancelled,
}

pub(super) async fn subscription(
    connection: Connection,
    name: ShortString,
    findings: Arc<Findings>,
) -> Result<Box<dyn Subscription>, Failure> {
    let channel = connection.create_channel().await.map_err(failure)?;
    let (began, passive) = (Instant::now(), QueueDeclareOptions { passive: true, ..Default::default() });
    loop {
        let queue =
            channel.queue_declare(name.clone(), passive, FieldTable::default()).await.map_err(failure)?;
        if findings.unreadable.lock().must_wait(queue.message_count()) {
            return Err(UNREADABLE.into());
        }
        // The lane's last worker may not know yet that it has lost it, and the messages that it holds come first.
        if queue.consumer_count() == 0 || began.elapsed() >= OTHERS_PATIENCE {
            break;
        }
        tokio::time::sleep(OTHERS_CHECKS).await;
    }
    Ok(Box::new(Subscribed {
        name,
        consumer: None,
        pace: Pace::Singly(0),
        speeding_up: None,
        last: None,
        findings,
        has_met_unreadable: false,
        channel,
        _connection: connection,
    }))
}

impl Subscribed {
    async fn next_delivery(&mut self) -> lapin::Result<Option<Delivery>> {
        if self.speeding_up.is_none() {
            let Some(consumer) = &mut self.consumer else { return Ok(None) };
            let Some(delivery) = consumer.next().await.transpose()? else {
                self.consumer = None;
                return Ok(None);
            };
            let tag = consumer.tag();
            let Pace::Singly(count) = self.pace else { return Ok(Some(delivery)) };
            if self.is_at_risk(&delivery, count) {
                self.pace = Pace::Singly(count.saturating_add(1));
                return Ok(Some(delivery));
            }
            (self.pace, *self.findings.unreadable.lock()) = (Pace::Full, Unreadable::default());
            self.speeding_up = Some(speed_up(self.channel.clone(), self.name.clone(), tag, delivery).boxed());
        }
        let Some(speeding_up) = &mut self.speeding_up else { return Ok(None) };
        let outcome = speeding_up.await;
        self.speeding_up = None;
        let (consumer, delivery) = outcome.inspect_err(|error| {
            self.findings.unreadable.lock().is_near |= is_unreadable(error);
        })?;
        self.consumer = Some(consumer);
        Ok(Some(delivery))
    }

    /// `count` messages have come before it.
    fn is_at_risk(&self, delivery: &Delivery, count: u16) -> bool {
        // A classic queue counts no deliveries, and may call its whole backlog redelivered after a restart.
        number_in(delivery, "x-delivery-count").is_some_and(|returns| returns > MOST_RETURNS_TOGETHER)
            || self.findings.unreadable.lock().is_near && delivery.redelivered && count <= PREFETCH
    }

    fn explain(&mut self, error: lapin::Error) -> Failure {
        let mut unreadable = self.findings.unreadable.lock();
        let has_met_one = self.consumer.as_mut().is_some_and(|consumer| unreadable.learn_from(consumer));
        unreadable.is_near |= is_unreadable(&error);
        if has_met_one || is_unreadable(&error) { UNREADABLE.into() } else { failure(error) }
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

impl Drop for Subscribed {
    fn drop(&mut self) {
        self.consumer
            .iter_mut()
            .for_each(|consumer| _ = self.findings.unreadable.lock().learn_from(consumer));
    }
}

impl Subscription for Subscribed {
    fn start(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let started = start_consumer(&self.channel, &self.name, 1, FieldTable::default()).await;
            self.consumer = Some(started.map_err(|error| self.explain(error))?);
            Ok(())
        })
    }

    fn next(&mut self) -> BoxFuture<'_, Result<Option<Item>, Failure>> {
        Box::pin(async {
            if self.has_met_unreadable {
                return Err(UNREADABLE.into());
            }
            match self.next_delivery().await {
                Ok(None) => Ok(None),
                Ok(Some(delivery)) => {
                    self.last = Some(delivery.acker.clone());
                    Ok(Some(Item::Message(incoming(delivery))))
                }
                // The trouble would vanish with the message, which a quorum queue drops in the end.
                Err(error)
                    if is_unreadable(&error)
                        && matches!(self.pace, Pace::Singly(_))
                        && self.findings.unreadable.lock().note_next_in_queue() =>
                {
                    self.has_met_unreadable = true;
                    let cause = format!(
                        "{}. A quorum queue drops or dead-letters it at its delivery limit",
                        self.explain(error)
                    );
                    Ok(Some(Item::Gap(Gap { id: Uuid::now_v7().to_string(), cause })))
                }
                Err(error) => Err(self.explain(error)),
            }
        })
    }

    /// The broker closes the channel when a message has gone unacknowledged for its consumer timeout.
    fn has_lapsed(&self) -> bool {
        self.last.is_some() && !self.channel.status().connected()
    }

    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            if self.has_met_unreadable {
                return Err(UNREADABLE.into());
            }
            let Some(last) = self.last.take() else { return Ok(()) };
            last.ack(BasicAckOptions { multiple: true }).await.map(drop).map_err(|error| self.explain(error))
        })
    }

    fn cancel(&mut self) -> BoxFuture<'_, Result<bool, Failure>> {
        self.pace = Pace::Cancelled;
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
