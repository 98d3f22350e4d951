//! A subscription to a classic or a quorum queue.
//!
//! It takes one message at a time until it comes to one that has never been delivered. So whatever ends it again and
//! again, such as a crash or a message that lapin cannot read, uses up no deliveries of the messages behind.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use lapin::{
    Acker, Channel, Connection, Consumer, ErrorKind,
    message::Delivery,
    options::{BasicAckOptions, BasicCancelOptions, QueueDeclareOptions},
    protocol::constants::REPLY_SUCCESS,
    types::{FieldTable, ShortString},
};
use uuid::Uuid;

use super::{
    consumer::{Findings, PREFETCH, incoming, number_in, start_consumer},
    failure,
};
use crate::{
    Failure,
    inbound::{Gap, Item, Subscription},
};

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
    /// The message in hand is the last that is taken singly.
    SpeedingUp,
    Full,
    Cancelled,
}

pub(super) async fn subscription(
    connection: Connection,
    name: ShortString,
    findings: Arc<Findings>,
) -> lapin::Result<Box<dyn Subscription>> {
    let channel = connection.create_channel().await?;
    // The lane's last worker may not know yet that it has lost it, and the messages that it holds come first.
    let (began, look) = (Instant::now(), QueueDeclareOptions { passive: true, ..Default::default() });
    while channel.queue_declare(name.clone(), look, FieldTable::default()).await?.consumer_count() > 0
        && began.elapsed() < OTHERS_PATIENCE
    {
        tokio::time::sleep(OTHERS_CHECKS).await;
    }
    Ok(Box::new(Subscribed {
        name,
        consumer: None,
        pace: Pace::Singly(0),
        last: None,
        findings,
        has_met_unreadable: false,
        channel,
        _connection: connection,
    }))
}

impl Subscribed {
    async fn consume(&mut self, prefetch: u16) -> lapin::Result<()> {
        self.consumer =
            Some(start_consumer(&self.channel, &self.name, prefetch, FieldTable::default()).await?);
        Ok(())
    }

    async fn cancel_consumer(&self) -> lapin::Result<()> {
        let Some(consumer) = &self.consumer else { return Ok(()) };
        self.channel.basic_cancel(consumer.tag(), BasicCancelOptions::default()).await
    }

    fn take(&mut self, delivery: Delivery) -> Item {
        if let Pace::Singly(count) = self.pace {
            // A classic queue counts no deliveries, and may call its whole backlog redelivered after a restart.
            let is_at_risk = number_in(&delivery, "x-delivery-count").is_some_and(|count| count > 0)
                || delivery.redelivered && count < PREFETCH;
            self.pace = if is_at_risk { Pace::Singly(count.saturating_add(1)) } else { Pace::SpeedingUp };
            self.findings.has_reported_unreadable.store(false, Ordering::Relaxed);
        }
        self.last = Some(delivery.acker.clone());
        Item::Message(incoming(delivery))
    }

    async fn acknowledge_up_to(&mut self, last: Acker) -> lapin::Result<()> {
        // Until the acknowledgement, the old consumer can be sent no more.
        if self.pace == Pace::SpeedingUp {
            self.cancel_consumer().await?;
        }
        last.ack(BasicAckOptions { multiple: true }).await?;
        if self.pace == Pace::SpeedingUp {
            self.pace = Pace::Full;
            self.consume(PREFETCH).await?;
        }
        Ok(())
    }

    /// If the connection is gone, it is the consumer that was told why.
    fn explain(&mut self, error: lapin::Error) -> Failure {
        let next = || self.consumer.as_mut()?.next().now_or_never().flatten();
        let error = std::iter::from_fn(next).find_map(Result::err).unwrap_or(error);
        if is_unreadable(&error) { UNREADABLE.into() } else { failure(error) }
    }
}

impl Subscription for Subscribed {
    fn start(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.consume(1).await.map_err(|error| self.explain(error)) })
    }

    fn next(&mut self) -> BoxFuture<'_, Result<Option<Item>, Failure>> {
        Box::pin(async {
            if self.has_met_unreadable {
                return Err(UNREADABLE.into());
            }
            let Some(consumer) = &mut self.consumer else { return Ok(None) };
            match consumer.next().await {
                Some(Ok(delivery)) => Ok(Some(self.take(delivery))),
                // The trouble would vanish with the message, which a quorum queue drops in the end.
                Some(Err(error))
                    if is_unreadable(&error)
                        && matches!(self.pace, Pace::Singly(_))
                        && !self.findings.has_reported_unreadable.swap(true, Ordering::Relaxed) =>
                {
                    self.has_met_unreadable = true;
                    let cause = format!(
                        "{UNREADABLE}. A quorum queue drops or dead-letters it at its delivery limit"
                    );
                    Ok(Some(Item::Gap(Gap { id: Uuid::now_v7().to_string(), cause })))
                }
                Some(Err(error)) => Err(self.explain(error)),
                None => {
                    self.consumer = None;
                    Ok(None)
                }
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
            self.acknowledge_up_to(last).await.map_err(|error| self.explain(error))
        })
    }

    fn cancel(&mut self) -> BoxFuture<'_, Result<bool, Failure>> {
        self.pace = Pace::Cancelled;
        Box::pin(async {
            tokio::time::sleep(IN_FLIGHT).await;
            self.cancel_consumer().await.map(|()| true).map_err(failure)
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.channel.close(REPLY_SUCCESS, "OK".into()).await.map_err(failure) })
    }
}

/// lapin drops the whole connection at a message that it cannot read.
fn is_unreadable(error: &lapin::Error) -> bool {
    matches!(error.kind(), ErrorKind::ParsingError(_))
}
