//! What a source knows of a message that lapin cannot read. lapin drops the whole connection at such a message, so
//! one subscription tells the next.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt};
use lapin::{Consumer, ErrorKind};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Unreadable {
    /// It is among the next messages, so those are taken one at a time.
    pub(super) is_near: bool,
    /// It is a stream's first message.
    pub(super) is_first: bool,
    /// In a stream, the offset to go on from.
    pub(super) next_offset: Option<i64>,
    /// In a queue, it is the next message.
    wait: Option<Wait>,
}

/// Each try uses up one of the message's deliveries, so the pause between two keeps doubling.
struct Wait {
    pause: Duration,
    until: Instant,
    /// How many messages the queue had at the last look.
    messages: u32,
}

impl Unreadable {
    /// Returns whether it is near, and the offset to go on from, until one that far has been stored.
    pub(super) fn in_stream(&mut self, stored: Option<i64>) -> (bool, Option<i64>) {
        self.next_offset.take_if(|next| stored >= Some(*next));
        (self.is_near, self.next_offset)
    }

    /// Returns whether it is the first time that it was a queue's next message.
    pub(super) fn note_next_in_queue(&mut self) -> bool {
        let pause = self.wait.as_ref().map_or(FIRST_PAUSE, |wait| (wait.pause * 2).min(LONGEST_PAUSE));
        self.wait.replace(Wait { pause, until: Instant::now() + pause, messages: 0 }).is_none()
    }

    /// A queue that has shrunk may have lost the message, and is tried at once.
    pub(super) fn must_wait(&mut self, messages: u32) -> bool {
        let Some(wait) = &mut self.wait else { return false };
        std::mem::replace(&mut wait.messages, messages) <= messages && Instant::now() < wait.until
    }

    /// If the connection is gone, it is the consumer that was told why.
    pub(super) fn learn_from(&mut self, consumer: &mut Consumer) -> bool {
        let error = std::iter::from_fn(|| consumer.next().now_or_never().flatten()).find_map(Result::err);
        let has_met_one = error.is_some_and(|error| is_unreadable(&error));
        self.is_near |= has_met_one;
        has_met_one
    }
}

pub(super) fn is_unreadable(error: &lapin::Error) -> bool {
    matches!(error.kind(), ErrorKind::ParsingError(_))
}
