//! Transports: the ways that messages travel. A URL's scheme chooses one.

pub(crate) mod http;
mod incoming;
#[cfg(feature = "kafka")]
pub(crate) mod kafka;
#[cfg(feature = "rabbitmq")]
pub(crate) mod rabbitmq;
mod subscription;

use futures_util::future::BoxFuture;

use crate::{Failure, RecordedEvent};
pub(crate) use incoming::Incoming;

pub(crate) use subscription::{BrokerSource, Gap, Item, StreamOffset, Subscription, TIMEOUT};

/// A way to send a destination's messages. Give your own to [`Destination::via`](crate::Destination::via), and
/// it gets the same options, retries, breaker and journal as HTTP, RabbitMQ and Kafka.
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
    /// Sends one message, or up to the destination's batch size. `Ok` means that all are safe with the receiver.
    ///
    /// A key's messages are in order, and none may arrive unless those before it do. After an error the batch is
    /// halved to find the message at fault, so others may be sent twice.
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
    /// What a receiver can tell a repeat by. Unlike the event's id, it differs between sources.
    pub delivery_id: String,
    /// The destination's key for it, even if the destination is unordered.
    pub key: Option<String>,
    /// Its CloudEvent, its bare data, or what the template made.
    pub body: Vec<u8>,
    /// The body's media type.
    pub content_type: String,
    /// The destination's headers, the event's trace context, and a signature if the destination has a secret.
    pub headers: Vec<(String, String)>,
    /// Its CloudEvents attributes as text, unless the body has them.
    pub attributes: Vec<(String, String)>,
}

/// A transport with its type erased.
pub(crate) trait DynTransport: Send + Sync {
    fn carry<'a>(&'a self, batch: &'a [Outgoing<'a>]) -> BoxFuture<'a, Result<(), Failure>>;

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>>;
}

impl<T: Transport> DynTransport for T {
    fn carry<'a>(&'a self, batch: &'a [Outgoing<'a>]) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(self.send(batch))
    }

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(self.check())
    }
}
