//! Subscribes an inbound source to a RabbitMQ queue or stream, and converts the deliveries to messages.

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
    types::{AMQPValue, DecimalValue, FieldTable, ShortString},
};

use super::{
    ATTRIBUTE_PREFIX, Broker, declare_if_missing, describe, failure, name, queue, soft_error, stream,
};
use crate::{
    Failure,
    error::Mistake,
    route::Route,
    transport::{BROKER_TIMEOUT, BrokerSource, Incoming, StreamOffset, Subscription},
};

pub(super) const PREFETCH: u16 = 500;
/// The headers in which the broker says where a message is, and how often it has been handed back.
pub(super) const BROKER_HEADERS: [&str; 2] = [stream::OFFSET, queue::DELIVERY_COUNT_HEADER];

pub(crate) struct RabbitSource {
    broker: Broker,
    name: ShortString,
    /// Whether a subscription has found that the broker ignores offsets. A broker that has no streams may accept an
    /// offset for a queue, so that the queue at first looks like a stream.
    ignores_offsets: Arc<AtomicBool>,
}

impl RabbitSource {
    pub(crate) fn new(route: &Route) -> Result<Self, Mistake> {
        let queue = route
            .queue
            .as_ref()
            .ok_or_else(|| Mistake::new("queue", "RabbitMQ needs a queue to consume from"))?;
        Ok(Self {
            broker: Broker::new(route, BROKER_TIMEOUT)?,
            name: name("queue", queue)?,
            ignores_offsets: Arc::default(),
        })
    }

    async fn open(
        &self,
        connection: Connection,
        last: Option<StreamOffset>,
    ) -> Result<Box<dyn Subscription>, Failure> {
        // A stored offset shows that this was a stream. If it is missing, it may be about to be made again, so no queue
        // is declared in its place.
        if last.is_none() {
            declare_if_missing(&connection, &self.name).await.map_err(failure)?;
        }
        // The protocol cannot ask for a queue's type, but only a stream takes a consumer that gives an offset.
        if !self.ignores_offsets.load(Ordering::Relaxed) {
            let (offset, flag) = (last.as_ref().map(|last| last.offset), self.ignores_offsets.clone());
            match stream::StreamCursor::open(&connection, &self.name, offset, PREFETCH, flag).await {
                Ok(cursor) => return Ok(stream::subscription(connection, cursor, last)),
                Err(error)
                    if soft_error(&error).is_some() && describe(&error).contains(stream::INVALID_OFFSET) => {}
                Err(error) => return Err(failure(error)),
            }
        }
        queue::subscription(connection, self.name.clone()).await
    }
}

impl BrokerSource for RabbitSource {
    fn subscribe(
        &self,
        offsets: Vec<StreamOffset>,
        _: bool,
    ) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>> {
        let last = offsets.into_iter().find(|last| last.stream == self.name.as_str());
        Box::pin(async { self.open(self.broker.connect().await?, last).await })
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { self.broker.connect().await.map(drop) })
    }
}

/// Starts a consumer with this prefetch, which cannot change for as long as the consumer lives.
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
    let headers = properties.headers().iter().flatten();
    let headers = headers.filter_map(|(name, value)| Some((header_name(name.as_str()), bytes(value)?)));
    let own = [
        ("content-type", properties.content_type()),
        ("content-encoding", properties.content_encoding()),
        ("idempotency-key", properties.message_id()),
        ("x-correlation-id", properties.correlation_id()),
    ];
    let own =
        own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value.as_ref()?.as_str().into())));
    let mut message = Incoming::from_broker(own.chain(headers), data);
    for (name, value) in properties.headers().iter().flatten() {
        // `frames` adds this header when it has left others out, and turns each table or array into an empty table.
        if name.as_str() == Incoming::TOO_LARGE {
            message.add(Incoming::TOO_LARGE, "one of RabbitMQ's frames".to_owned());
        } else if let AMQPValue::FieldTable(_) = value
            && let name = header_name(name.as_str())
            && Incoming::must_be_text(&name)
        {
            message.add(Incoming::NOT_TEXT, name);
        }
    }
    message
}

/// Returns the name that a header would have over HTTP, in lower case.
pub(super) fn header_name(name: &str) -> String {
    let attribute = name.strip_prefix(ATTRIBUTE_PREFIX).or(name.strip_prefix("cloudEvents:"));
    attribute.map_or(name.to_owned(), |attribute| format!("ce-{attribute}")).to_ascii_lowercase()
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
        AMQPValue::Float(number) => number.to_string().into(),
        AMQPValue::Double(number) => number.to_string().into(),
        AMQPValue::DecimalValue(DecimalValue { scale, value }) => {
            let places = usize::from(*scale);
            format!("{:.places$}", f64::from(*value) / 10_f64.powi((*scale).into())).into()
        }
        other => number(other)?.to_string().into(),
    })
}

/// Reads an integer of any type, because a client may send an integer as the smallest type that holds it.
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
