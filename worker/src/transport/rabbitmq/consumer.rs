//! A queue as an inbound source.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering},
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use lapin::{
    Acker, Channel, Connection, Consumer, ErrorKind,
    message::Delivery,
    options::{BasicAckOptions, BasicCancelOptions, BasicConsumeOptions, BasicQosOptions},
    types::{AMQPValue, FieldTable, ShortString},
};

use super::{ATTRIBUTE_PREFIX, Broker, declare_if_missing, failure, name};
use crate::{
    Failure,
    inbound::{Incoming, Source, Subscription, TIMEOUT},
    transport::Route,
};

const PREFETCH: u16 = 500;
const UNREADABLE: &str = "the queue's next message has a property that is not UTF-8 text, such as a binary `message_id`, \
    and cannot be read; take it off the queue with RabbitMQ's own tools";

pub(crate) struct Queue {
    broker: Broker,
    name: ShortString,
    /// How many messages are yet to be taken singly. lapin drops the connection at one that it cannot read, and
    /// those just before it could otherwise never be acknowledged.
    singly: Arc<AtomicU16>,
}

/// When it is dropped, the broker puts back what was not acknowledged, in order.
struct Subscribed {
    consumer: Consumer,
    last: Option<Acker>,
    singly: Arc<AtomicU16>,
    channel: Channel,
    _connection: Connection,
}

impl Queue {
    pub(crate) fn new(route: &Route) -> Result<Self, String> {
        let queue = route.queue.as_ref().ok_or("RabbitMQ needs a queue to consume from")?;
        Ok(Self { broker: Broker::new(route, TIMEOUT)?, name: name("queue", queue)?, singly: Arc::default() })
    }

    async fn consume(&self, connection: Connection) -> lapin::Result<Box<dyn Subscription>> {
        declare_if_missing(&connection, &self.name).await?;
        let channel = connection.create_channel().await?;
        let prefetch = if self.singly.load(Ordering::Relaxed) > 0 { 1 } else { PREFETCH };
        let consumer = start_consumer(&channel, self.name.clone(), prefetch).await?;
        Ok(Box::new(Subscribed {
            consumer,
            last: None,
            singly: self.singly.clone(),
            channel,
            _connection: connection,
        }))
    }
}

impl Subscribed {
    async fn acknowledge_up_to(&mut self, last: Acker) -> lapin::Result<()> {
        let singly =
            self.singly.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1));
        // A prefetch is set for a consumer's life. Until the acknowledgement, the old one can be sent no more.
        if singly == Ok(1) {
            self.channel.basic_cancel(self.consumer.tag(), BasicCancelOptions::default()).await?;
        }
        last.ack(BasicAckOptions { multiple: true }).await?;
        if singly == Ok(1) {
            self.consumer = start_consumer(&self.channel, self.consumer.queue(), PREFETCH).await?;
        }
        Ok(())
    }
}

impl Source for Queue {
    fn subscribe(&self) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>> {
        Box::pin(async {
            self.consume(self.broker.connect().await?)
                .await
                .map_err(|error| read_failure(error, &self.singly))
        })
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.broker.connect().await.map(drop) })
    }
}

impl Subscription for Subscribed {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Incoming>, Failure>> {
        Box::pin(async {
            let delivery = self.consumer.next().await.ok_or("RabbitMQ has cancelled the consumer")?;
            let delivery = delivery.map_err(|error| read_failure(error, &self.singly))?;
            self.last = Some(delivery.acker.clone());
            Ok(Some(incoming(delivery)))
        })
    }

    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        let Some(last) = self.last.take() else { return async { Ok(()) }.boxed() };
        Box::pin(async move {
            let Err(error) = self.acknowledge_up_to(last).await else { return Ok(()) };
            // If the connection is gone, it is the consumer that was told why.
            let told =
                std::iter::from_fn(|| self.consumer.next().now_or_never().flatten()).find_map(Result::err);
            Err(read_failure(told.unwrap_or(error), &self.singly))
        })
    }
}

async fn start_consumer(channel: &Channel, queue: ShortString, prefetch: u16) -> lapin::Result<Consumer> {
    channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
    channel
        .basic_consume(queue, ShortString::default(), BasicConsumeOptions::default(), FieldTable::default())
        .await
}

fn read_failure(error: lapin::Error, singly: &AtomicU16) -> Failure {
    if !matches!(error.kind(), ErrorKind::ParsingError(_)) {
        return failure(error);
    }
    singly.store(PREFETCH, Ordering::Relaxed);
    UNREADABLE.into()
}

fn incoming(Delivery { properties, data, .. }: Delivery) -> Incoming {
    let text = |value: &AMQPValue| match value {
        AMQPValue::LongString(text) => Some(text.to_string()),
        AMQPValue::ShortString(text) => Some(text.to_string()),
        AMQPValue::Boolean(flag) => Some(flag.to_string()),
        AMQPValue::LongInt(number) => Some(number.to_string()),
        AMQPValue::LongLongInt(number) => Some(number.to_string()),
        _ => None,
    };
    let headers = properties.headers().iter().flatten().filter_map(|(name, value)| {
        let name = name.as_str();
        let attribute = name.strip_prefix(ATTRIBUTE_PREFIX).or(name.strip_prefix("cloudEvents:"));
        Some((attribute.map_or(name.to_owned(), |attribute| format!("ce-{attribute}")), text(value)?))
    });
    let own = [
        ("content-type", properties.content_type()),
        ("idempotency-key", properties.message_id()),
        ("x-correlation-id", properties.correlation_id()),
    ];
    let own =
        own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.as_ref()?.to_string())));
    Incoming::new(own.chain(headers), data)
}
