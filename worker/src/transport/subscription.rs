//! What a broker's client gives to an inbound source.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::Incoming;
use crate::Failure;

/// How long a broker may take to connect, or to take an acknowledgement.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) trait BrokerSource: Send + Sync {
    /// It must take no message whose deliveries the broker counts. That waits for [`Subscription::start`].
    fn subscribe(
        &self,
        offsets: Vec<StreamOffset>,
        takes_tombstones: bool,
    ) -> BoxFuture<'_, Result<Box<dyn Subscription>, Failure>>;

    fn probe(&self) -> BoxFuture<'_, Result<(), Failure>>;
}

/// What it has not acknowledged when it is dropped comes again.
pub(crate) trait Subscription: Send {
    /// Called when the database has shown that it takes writes.
    fn start(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async { Ok(()) })
    }

    /// `None` follows the last item after a [`cancel`](Self::cancel). Dropping the future loses nothing.
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Item>, Failure>>;

    /// The offset to commit with all that `next` has given, if the broker keeps none.
    fn offset(&self) -> Option<StreamOffset> {
        None
    }

    /// Whether the broker has taken back what `next` gave, so that it comes again even if it is stored now.
    fn has_lapsed(&self) -> bool {
        false
    }

    /// Covers all that `next` has given.
    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>>;

    /// Asks for no more messages. Returns whether those that were sent ahead should still be taken.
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

/// Messages that the source could not read, such as those that the broker deleted first. It goes to the journal.
pub(crate) struct Gap {
    /// The same each time that this gap is found.
    pub(crate) id: String,
    pub(crate) cause: String,
}

/// The last message that was read from a stream.
#[derive(Debug, Clone)]
pub(crate) struct StreamOffset {
    pub(crate) stream: String,
    /// How often the stream was found to have been made again, with its offsets starting afresh.
    pub(crate) epoch: i64,
    pub(crate) offset: i64,
    /// The hash of the message, which tells it from one that a new stream has at the same offset.
    pub(crate) hash: i64,
}
