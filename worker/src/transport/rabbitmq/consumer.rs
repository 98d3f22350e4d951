//! A queue as an inbound source.

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use lapin::{
    Acker, Connection, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions},
    types::{AMQPValue, FieldTable, ShortString},
};

use super::{ATTRIBUTE_PREFIX, Broker, declare_if_missing, failure, name};
use crate::{
    Failure,
    inbound::{Incoming, Source, Subscription, TIMEOUT},
    transport::Route,
};

const PREFETCH: u16 = 500;

pub(crate) struct Queue {
    broker: Broker,
    name: ShortString,
}

/// When it is dropped, the broker puts back what was not acknowledged, in order.
struct Subscribed {
    consumer: Consumer,
    last: Option<Acker>,
    _channel: lapin::Channel,
    _connection: Connection,
}

impl Queue {
    pub(crate) fn new(route: &Route) -> Result<Self, String> {
        let queue = route.queue.as_ref().ok_or("RabbitMQ needs a queue to consume from")?;
        Ok(Self { broker: Broker::new(route, TIMEOUT)?, name: name("queue", queue)? })
    }

    async fn consume(&self, connection: Connection) -> lapin::Result<Box<dyn Subscription>> {
        declare_if_missing(&connection, &self.name).await?;
        let channel = connection.create_channel().await?;
        channel.basic_qos(PREFETCH, BasicQosOptions::default()).await?;
        let (tag, options) = (ShortString::default(), BasicConsumeOptions::default());
        let consumer = channel.basic_consume(self.name.clone(), tag, options, FieldTable::default()).await?;
        Ok(Box::new(Subscribed { consumer, last: None, _channel: channel, _connection: connection }))
    }
}

impl Source for Queue {
    fn subscribe(&self) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>> {
        Box::pin(async { self.consume(self.broker.connect().await?).await.map_err(failure) })
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.broker.connect().await.map(drop) })
    }
}

impl Subscription for Subscribed {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Incoming>, Failure>> {
        Box::pin(async {
            let delivery =
                self.consumer.next().await.ok_or("RabbitMQ has cancelled the consumer")?.map_err(failure)?;
            self.last = Some(delivery.acker.clone());
            Ok(Some(incoming(delivery)))
        })
    }

    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        let Some(last) = self.last.take() else { return async { Ok(()) }.boxed() };
        Box::pin(async move { last.ack(BasicAckOptions { multiple: true }).await.map(drop).map_err(failure) })
    }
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
