//! A queue or a stream as an inbound source.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use chrono::DateTime;
use futures_util::future::BoxFuture;
use lapin::{
    Channel, Connection, Consumer,
    message::Delivery,
    options::{BasicConsumeOptions, BasicQosOptions},
    types::{AMQPValue, FieldTable, ShortString},
};
use parking_lot::Mutex;

use super::{
    ATTRIBUTE_PREFIX, Broker, declare_if_missing, describe, failure, name, queue, soft_error, stream,
    unreadable::{Unreadable, is_unreadable},
};
use crate::{
    Failure,
    inbound::{Incoming, Source, Subscription, TIMEOUT},
    store::stream_offsets::StreamOffset,
    transport::Route,
};

pub(super) const PREFETCH: u16 = 500;

pub(crate) struct Queue {
    broker: Broker,
    name: ShortString,
    findings: Arc<Findings>,
}

/// What one subscription has found out, for the next.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) unreadable: Mutex<Unreadable>,
    /// A broker that has no streams may take an offset for a queue, and ignore it.
    pub(super) ignores_offsets: AtomicBool,
}

impl Queue {
    pub(crate) fn new(route: &Route) -> Result<Self, String> {
        let queue = route.queue.as_ref().ok_or("RabbitMQ needs a queue to consume from")?;
        Ok(Self {
            broker: Broker::new(route, TIMEOUT)?,
            name: name("queue", queue)?,
            findings: Arc::default(),
        })
    }

    async fn open(
        &self,
        connection: Connection,
        last: Option<StreamOffset>,
    ) -> Result<Box<dyn Subscription>, Failure> {
        // A stream that is being made again must not find a queue in its place.
        if last.is_none() {
            declare_if_missing(&connection, &self.name).await.map_err(failure)?;
        }
        // The protocol cannot ask for a queue's type, but only a stream takes a consumer that gives an offset.
        if !self.findings.ignores_offsets.load(Ordering::Relaxed) {
            let stored = last.as_ref().map(|last| last.offset);
            let (is_near, next_offset) = self.findings.unreadable.lock().in_stream(stored);
            let offset = next_offset.or(stored);
            let prefetch = if is_near { 1 } else { PREFETCH };
            match stream::Cursor::open(&connection, &self.name, offset, prefetch, self.findings.clone()).await
            {
                Ok(cursor) => return Ok(stream::subscription(connection, cursor, last, next_offset)),
                Err(error)
                    if soft_error(&error).is_some() && describe(&error).contains(stream::INVALID_OFFSET) => {}
                Err(error) => {
                    self.findings.unreadable.lock().is_near |= is_unreadable(&error);
                    return Err(failure(error));
                }
            }
        }
        queue::subscription(connection, self.name.clone(), self.findings.clone()).await
    }
}

impl Source for Queue {
    fn subscribe(&self, offsets: Vec<StreamOffset>) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>> {
        let last = offsets.into_iter().find(|last| last.stream == self.name.as_str());
        Box::pin(async { self.open(self.broker.connect().await?, last).await })
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.broker.connect().await.map(drop) })
    }
}

/// A prefetch is set for a consumer's life.
pub(super) async fn start_consumer(
    channel: &Channel,
    queue: &ShortString,
    prefetch: u16,
    arguments: FieldTable,
) -> lapin::Result<Consumer> {
    channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
    channel
        .basic_consume(queue.clone(), ShortString::default(), BasicConsumeOptions::default(), arguments)
        .await
}

pub(super) fn number_in(delivery: &Delivery, header: &str) -> Option<i64> {
    number(delivery.properties.headers().as_ref()?.inner().get(header)?)
}

pub(super) fn incoming(Delivery { properties, data, .. }: Delivery) -> Incoming {
    let headers = properties.headers().iter().flatten().filter_map(|(name, value)| {
        let name = name.as_str();
        let attribute = name.strip_prefix(ATTRIBUTE_PREFIX).or(name.strip_prefix("cloudEvents:"));
        Some((attribute.map_or(name.to_owned(), |attribute| format!("ce-{attribute}")), bytes(value)?))
    });
    let own = [
        ("content-type", properties.content_type()),
        ("content-encoding", properties.content_encoding()),
        ("idempotency-key", properties.message_id()),
        ("x-correlation-id", properties.correlation_id()),
    ];
    let own =
        own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.as_ref()?.as_str().into())));
    Incoming::from_broker(own.chain(headers), data)
}

fn bytes(value: &AMQPValue) -> Option<Vec<u8>> {
    Some(match value {
        AMQPValue::LongString(text) => text.as_bytes().into(),
        AMQPValue::ShortString(text) => text.as_str().into(),
        AMQPValue::ByteArray(bytes) => bytes.as_slice().into(),
        AMQPValue::Timestamp(seconds) => {
            DateTime::from_timestamp((*seconds).try_into().ok()?, 0)?.to_rfc3339().into()
        }
        AMQPValue::Boolean(flag) => flag.to_string().into(),
        other => number(other)?.to_string().into(),
    })
}

/// A client may send an integer as the smallest type that holds it.
fn number(value: &AMQPValue) -> Option<i64> {
    Some(match *value {
        AMQPValue::ShortShortInt(number) => number.into(),
        AMQPValue::ShortShortUInt(number) => number.into(),
        AMQPValue::ShortInt(number) => number.into(),
        AMQPValue::ShortUInt(number) => number.into(),
        AMQPValue::LongInt(number) => number.into(),
        AMQPValue::LongUInt(number) => number.into(),
        AMQPValue::LongLongInt(number) => number,
        _ => return None,
    })
}
