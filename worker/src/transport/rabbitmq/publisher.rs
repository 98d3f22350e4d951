//! Sends a destination's messages to RabbitMQ. Each is persistent and mandatory, and the broker confirms it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use ensue_model::FailureClass;
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ExchangeKind,
    options::{BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions},
    types::{AMQPValue, FieldTable, ShortString},
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::{ATTRIBUTE_PREFIX, Broker, declare_if_missing, failure, name};
use crate::{
    Failure,
    error::Mistake,
    route::Route,
    template::{Language, Template},
    transport::{Outgoing, Transport},
};

const PERSISTENT: u8 = 2;
/// The most channels that are in use at once. RabbitMQ allows 2,047 on a connection by default.
const MOST_CHANNELS: usize = 1000;

pub(crate) struct Publisher {
    broker: Broker,
    target: Target,
    current: tokio::sync::Mutex<Option<Arc<PublisherConnection>>>,
    channel_permits: Semaphore,
}

enum Target {
    Queue(ShortString),
    Exchange { name: ShortString, routing_key: Box<Template> },
}

struct PublisherConnection {
    connection: Connection,
    /// The channels that are not in use. A channel has one message under way at a time, because lapin gives a returned
    /// message to whichever confirmation comes next. On a shared channel, an unroutable message could pass as
    /// delivered.
    idle_channels: Mutex<Vec<Channel>>,
    needs_replacing: AtomicBool,
}

impl Publisher {
    pub(crate) fn new(route: &Route, timeout: Duration) -> Result<Self, Mistake> {
        let target = match (&route.queue, &route.exchange, route.routing_key.as_deref()) {
            (Some(queue), None, None) => Target::Queue(name("queue", queue)?),
            (None, Some(exchange), key) => {
                let key = Template::new(key.unwrap_or("{{ type }}"), Language::Text);
                let routing_key = Box::new(key.map_err(|cause| {
                    Mistake::new("routing_key", format!("its routing key is not valid: {cause}"))
                })?);
                Target::Exchange { name: name("exchange", exchange)?, routing_key }
            }
            (_, exchange, key) => {
                let setting = if key.is_some() && exchange.is_none() { "routing_key" } else { "queue" };
                return Err(Mistake::new(
                    setting,
                    "RabbitMQ needs either a queue, or an exchange and perhaps a routing key",
                ));
            }
        };
        let (broker, channel_permits) = (Broker::new(route, timeout)?, Semaphore::new(MOST_CHANNELS));
        Ok(Self { broker, target, current: Default::default(), channel_permits })
    }

    /// Returns the connection that all sends share, and opens a new one if it is no longer usable.
    async fn shared_connection(&self) -> Result<Arc<PublisherConnection>, Failure> {
        let mut current = self.current.lock().await;
        if let Some(shared) = current.as_ref().filter(|shared| shared.is_usable()) {
            return Ok(shared.clone());
        }
        let connection = self.broker.connect().await?;
        if let Target::Queue(queue) = &self.target {
            let declared = declare_if_missing(&connection, queue).await;
            declared.map_err(|error| Failure::unreachable(failure(error).to_string()))?;
        }
        Ok(current
            .insert(Arc::new(PublisherConnection {
                connection,
                idle_channels: Mutex::default(),
                needs_replacing: false.into(),
            }))
            .clone())
    }

    async fn publish(&self, message: &Outgoing<'_>) -> Result<(), Failure> {
        let (exchange, routing_key) = match &self.target {
            Target::Queue(queue) => (ShortString::default(), queue.clone()),
            Target::Exchange { name, routing_key } => {
                (name.clone(), short("the routing key", &routing_key.render(message.event)?)?)
            }
        };
        let (properties, _permit, shared) =
            (properties(message)?, self.channel_permits.acquire().await?, self.shared_connection().await?);
        if header_bytes(message) > shared.connection.configuration().frame_max() as usize {
            return Err(Failure::invalid(
                "its attributes and headers are too large for one of RabbitMQ's frames",
            ));
        }
        let confirm = async {
            let (channel, options) =
                (shared.channel().await?, BasicPublishOptions { mandatory: true, immediate: false });
            let sent = channel.basic_publish(
                exchange.clone(),
                routing_key.clone(),
                options,
                &message.body,
                properties,
            );
            sent.await?.await.inspect(|_| shared.idle_channels.lock().push(channel))
        };
        let Ok(confirmation) = tokio::time::timeout(self.broker.timeout, confirm).await else {
            // A connection that has died in silence looks alive until its heartbeats are missed, minutes later.
            shared.needs_replacing.store(true, Ordering::Relaxed);
            return Err(Failure::timeout(self.broker.timeout));
        };

        let cause = match (confirmation.map_err(failure)?, &self.target) {
            (Confirmation::Ack(None), _) => return Ok(()),
            (Confirmation::Ack(Some(_)), Target::Exchange { .. }) => {
                format!("unroutable: no queue is bound to the exchange `{exchange}` for `{routing_key}`")
            }
            (Confirmation::Ack(Some(_)), Target::Queue(queue)) => {
                // The connection is replaced, because a new connection declares the queue again.
                shared.needs_replacing.store(true, Ordering::Relaxed);
                format!("unroutable: the queue `{queue}` is gone")
            }
            _ => "RabbitMQ did not take the message; its queue may be full".to_owned(),
        };
        Err(Failure::new(FailureClass::Refused, cause))
    }
}

impl Transport for Publisher {
    async fn send(&self, batch: &[Outgoing<'_>]) -> Result<(), Failure> {
        for message in batch {
            self.publish(message).await?;
        }
        Ok(())
    }

    async fn check(&self) -> Result<(), Failure> {
        let connection = self.broker.connect().await?;
        let Target::Exchange { name, .. } = &self.target else { return Ok(()) };
        // A passive declaration only checks that the exchange exists, and ignores the kind.
        let (kind, options) =
            (ExchangeKind::Topic, ExchangeDeclareOptions { passive: true, ..Default::default() });
        let channel = connection.create_channel().await.map_err(failure)?;
        channel.exchange_declare(name.clone(), kind, options, FieldTable::default()).await.map_err(failure)
    }
}

impl PublisherConnection {
    fn is_usable(&self) -> bool {
        self.connection.status().connected() && !self.needs_replacing.load(Ordering::Relaxed)
    }

    async fn channel(&self) -> lapin::Result<Channel> {
        if let Some(channel) = self.idle_channels.lock().pop().filter(|channel| channel.status().connected())
        {
            return Ok(channel);
        }
        let channel = self.connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await.map(|()| channel)
    }
}

fn properties(message: &Outgoing<'_>) -> Result<BasicProperties, Failure> {
    let attributes =
        message.attributes.iter().map(|(name, value)| (format!("{ATTRIBUTE_PREFIX}{name}"), value));
    let mut headers = FieldTable::default();
    for (name, value) in message.headers.iter().map(|(name, value)| (name.clone(), value)).chain(attributes) {
        headers.insert(short("a header's name", &name)?, AMQPValue::LongString(value.as_str().into()));
    }
    let mut properties = BasicProperties::default()
        .with_delivery_mode(PERSISTENT)
        .with_content_type(short("the content type", &message.content_type)?)
        .with_headers(headers);
    // These properties are for consumers that know nothing of CloudEvents. Each is set only if its value fits.
    let meta = &message.event.meta;
    let setters =
        [BasicProperties::with_message_id, BasicProperties::with_type, BasicProperties::with_correlation_id];
    for (set, text) in
        setters.into_iter().zip([&*message.delivery_id, meta.event_type(), meta.correlation_id()])
    {
        if let Ok(text) = ShortString::try_new(text) {
            properties = set(properties, text);
        }
    }
    Ok(properties)
}

/// Returns an upper bound on the size of a message's properties. They must all fit in one frame, or lapin drops the
/// connection.
fn header_bytes(message: &Outgoing<'_>) -> usize {
    const OTHER_PROPERTIES: usize = 1100;
    const EACH: usize = ATTRIBUTE_PREFIX.len() + 6;
    let all = message.headers.iter().chain(&message.attributes);
    OTHER_PROPERTIES + all.map(|(name, value)| EACH + name.len() + value.len()).sum::<usize>()
}

fn short(what: &str, text: &str) -> Result<ShortString, Failure> {
    ShortString::try_new(text)
        .map_err(|_| Failure::invalid(format!("{what} is over RabbitMQ's limit of 255 bytes")))
}
