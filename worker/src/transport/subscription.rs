//! The traits through which an inbound source consumes from a broker.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Incoming;
use crate::Failure;

/// How long a broker may take to connect, or to take an acknowledgement.
pub(crate) const BROKER_TIMEOUT: Duration = Duration::from_secs(20);

/// A queue, stream or topic that an inbound source can subscribe to.
pub(crate) trait BrokerSource: Send + Sync {
    /// Connects and subscribes. This must take no message whose deliveries the broker counts, because those must wait
    /// for [`Subscription::start`].
    ///
    /// `offsets` says how far the source has read RabbitMQ's streams. `takes_tombstones` matters only to Kafka.
    fn subscribe(
        &self,
        offsets: Vec<StreamOffset>,
        takes_tombstones: bool,
    ) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>>;

    /// Tests the connection, and takes no message.
    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>>;
}

/// An open subscription to a broker. If it is dropped, the messages that it has not acknowledged are delivered again.
pub(crate) trait Subscription: Send {
    /// Starts to take messages. The source calls this once the database has shown that it takes writes.
    fn start(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { Ok(()) })
    }

    /// Waits for the next item. After a [`cancel`](Self::cancel), `None` follows the last item. Dropping the future
    /// loses nothing.
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Item>, Failure>>;

    /// Returns the offset to commit with all the items that `next` has given, if the broker keeps no offset itself.
    fn offset(&self) -> Option<StreamOffset> {
        None
    }

    /// Whether the broker has taken back the messages that `next` gave, so that they come again even if they are stored
    /// now.
    fn messages_were_taken_back(&self) -> bool {
        false
    }

    /// Acknowledges all the messages that `next` has given.
    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>>;

    /// Asks for no more messages. Returns whether the caller should still take those that the broker has already sent.
    fn cancel(&mut self) -> BoxFuture<'_, Result<bool, Failure>> {
        Box::pin(async { Ok(false) })
    }

    /// Waits until the broker has had every acknowledgement.
    fn close(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { Ok(()) })
    }
}

#[cfg_attr(not(any(feature = "kafka", feature = "rabbitmq")), expect(dead_code))]
pub(crate) enum Item {
    Message(Incoming),
    Gap(Gap),
}

/// A run of messages that the source could not read, such as those that the broker deleted first. A gap goes to the
/// journal.
pub(crate) struct Gap {
    /// An id that is the same each time that this gap is found.
    pub(crate) id: String,
    pub(crate) cause: String,
}

/// The last message that was read from a stream.
#[derive(Debug, Clone)]
pub(crate) struct StreamOffset {
    pub(crate) stream: String,
    /// How many times the source has found the stream deleted and made again, with its offsets starting afresh.
    pub(crate) epoch: i64,
    pub(crate) offset: i64,
    /// The hash of the message, which tells it from one that a new stream has at the same offset.
    pub(crate) hash: i64,
}
