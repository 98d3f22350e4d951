//! The transports, which send and receive messages over HTTP, RabbitMQ and Kafka. A URL's scheme chooses one.

pub(crate) mod http;
mod incoming;
#[cfg(feature = "kafka")]
pub(crate) mod kafka;
#[cfg(feature = "rabbitmq")]
pub(crate) mod rabbitmq;
mod subscription;

use std::any::Any;

use futures_util::future::BoxFuture;
use reqwest::Method;

use crate::{Failure, RecordedEvent};
pub(crate) use incoming::Incoming;
pub(crate) use subscription::{BROKER_TIMEOUT, BrokerSource, Gap, Item, StreamOffset, Subscription};

/// Sends a destination's messages. Give your own transport to [`Destination::via`](crate::Destination::via), and it
/// gets the same options, retries, breaker and journal as HTTP, RabbitMQ and Kafka.
///
/// ```
/// use ensue::{Destination, Failure, Outgoing, Transport};
///
/// struct Console;
///
/// impl Transport for Console {
///     async fn send(&self, batch: &[Outgoing<'_>]) -> Result<(), Failure> {
///         batch.iter().for_each(|message| println!("{}", String::from_utf8_lossy(&message.body)));
///         Ok(())
///     }
/// }
///
/// let console = Destination::via("console", Console).events(["*"]);
/// ```
pub trait Transport: Send + Sync + 'static {
    /// Sends one message, or up to the destination's batch size. Return `Ok` only when all of them are safe with the
    /// receiver.
    ///
    /// The batch has each key's messages in order, and no message may arrive unless the earlier ones of its key do.
    /// After an error, Ensue halves the batch to find the message at fault, so the other messages may be sent twice.
    fn send(&self, batch: &[Outgoing<'_>]) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Tests the connection, and sends nothing.
    fn check(&self) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }
}

/// An event as it is to be sent.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outgoing<'a> {
    /// The event.
    pub event: &'a RecordedEvent,
    /// The id by which a receiver can recognise a repeat. Unlike the event's id, it differs between sources.
    pub delivery_id: String,
    /// The destination's key for the event, even if the destination is unordered.
    pub key: Option<String>,
    /// The event as a CloudEvent, the event's bare data, or what the destination's template made.
    pub body: Vec<u8>,
    /// The body's media type.
    pub content_type: String,
    /// The destination's headers, the event's trace context, and a signature if the destination has a secret.
    pub headers: Vec<(String, String)>,
    /// The event's CloudEvents attributes as text, unless the body has them.
    pub attributes: Vec<(String, String)>,
    /// The HTTP method.
    pub(crate) method: Method,
    /// Whether the message has a body at all, and so a content type.
    pub(crate) has_body: bool,
}

/// A transport with its type erased.
pub(crate) trait DynTransport: Any + Send + Sync {
    fn send_boxed<'a>(&'a self, batch: &'a [Outgoing<'a>]) -> BoxFuture<'a, Result<(), Failure>>;

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>>;
}

impl<T: Transport> DynTransport for T {
    fn send_boxed<'a>(&'a self, batch: &'a [Outgoing<'a>]) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(self.send(batch))
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(self.check())
    }
}
