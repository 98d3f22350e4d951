//! What a lane has in memory: which event may run next, and what the next checkpoint must record.
//!
//! The schedule does no I/O. It uses these terms:
//!
//! - The **window** is the events that the lane has read and keeps in memory, because the cursor cannot pass them
//!   yet.
//! - A **slot** holds an event that is running or waiting to run. A slot that also has a queue row is **queued**, and
//!   the cursor can pass it.
//! - A key's **chain** is its slots in order. The slots behind the first are its **followers**.
//! - A **parked** event waits in memory, with no slot and no row, while the receiver may be down.
//!
//! Every event that has been read is in exactly one place: a slot, `parked`, `finished`, a queue row, or behind the
//! cursor. Either all of a key's slots are queued or none is, and a key that has rows gets slots only from those
//! rows.

mod checkpoints;
mod claims;
#[cfg(test)]
pub(super) mod memory_tables;
mod parking;
mod runs;
mod slots;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::Mode;
use foldhash::HashMap;

use self::parking::Parked;
use super::{Message, Selected, lanes::Tally, queue::checkpoint::Checkpoint};
use crate::key::Key;
pub(crate) use checkpoints::CheckpointMode;
pub(crate) use runs::Verdict;

/// The most events in the window. The lane stops reading the log when it has this many.
const WINDOW: usize = 10_000;
/// The greatest total weight of the window's events, which is roughly their size in bytes.
const WINDOW_WEIGHT: usize = 16 * 1024 * 1024;
/// The most queued slots up to which a lane takes held messages from the queue, along with those that are due.
///
/// Queued slots do not count towards the window, so that a long backlog cannot keep retries out. They have a limit of
/// their own, three times this one, so that the followers of a slow key cannot keep retries out either.
const FOLLOWERS: usize = 1000;
/// A run that takes this long gets a queue row, so that the cursor can pass it.
const SLOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct LaneSchedule {
    window: WindowSize,
    /// The position up to which the lane has read the log.
    read: i64,
    slots: HashMap<i64, Slot>,
    /// Each key's slots, in the order that they must run.
    chains: HashMap<Key, VecDeque<i64>>,
    /// The slots that may run: they are first of their key, and are not running.
    ready: BTreeSet<i64>,
    /// The first slot of each key in each run, with the time at which the run began.
    running: BTreeMap<i64, Instant>,
    /// The finished events that no checkpoint's cursor has passed yet.
    finished: HashMap<i64, Finished>,
    /// How many events have finished since the last checkpoint.
    newly_finished: usize,
    /// Whether events behind a failure are parked in memory, in place of getting held rows.
    pub(crate) is_parking: bool,
    parked: Parked,
    /// The total weight of the slots that are not queued.
    weight: usize,
    /// How many slots are queued.
    queued: usize,
    queued_weight: usize,
    /// What the next checkpoint will record, as far as it is known.
    next: Checkpoint,
    /// The keys that have rows in `next`. A query would not find those rows yet.
    blocked: HashSet<Key>,
    /// The keys whose first row may now be a held one. The next checkpoint makes such a row due.
    touched: HashSet<Key>,
}

/// The most events that the window holds. It is a field so that a test can fill the window with a few events.
struct WindowSize(usize);

impl Default for WindowSize {
    fn default() -> Self {
        Self(WINDOW)
    }
}

struct Slot {
    message: Arc<Message>,
    admitted: Instant,
    queued: bool,
    in_run: bool,
}

struct Finished {
    serial: i64,
    has_receipt: bool,
    had_row: bool,
    /// Set if the event was left out as soon as it was read, without waiting for the earlier events of its key.
    left_out: Option<LeftOut>,
    tally: Tally,
}

struct LeftOut {
    key: Option<Key>,
}

impl LaneSchedule {
    pub(crate) fn new(cursor: i64) -> Self {
        Self { read: cursor, ..Self::default() }
    }

    #[cfg(test)]
    pub(crate) fn with_window(cursor: i64, events: usize) -> Self {
        Self { window: WindowSize(events), ..Self::new(cursor) }
    }

    /// The position up to which the lane has read the log.
    pub(crate) fn read_position(&self) -> i64 {
        self.read
    }

    /// Whether the window has room for another page of the log.
    pub(crate) fn has_room(&self) -> bool {
        self.slots.len() - self.queued + self.finished.len() + self.parked.len() < self.window.0
            && self.weight + self.parked.weight() < WINDOW_WEIGHT
    }

    /// Whether there is room for more messages from the queue.
    pub(crate) fn has_room_for_queued(&self) -> bool {
        self.queued < 3 * FOLLOWERS && self.queued_weight < 2 * WINDOW_WEIGHT
    }

    /// How many held messages the lane may take from the queue, along with those that are due.
    pub(crate) fn room_for_followers(&self) -> usize {
        if self.queued_weight < WINDOW_WEIGHT { FOLLOWERS.saturating_sub(self.queued) } else { 0 }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Whether the next event to run has failed before.
    pub(crate) fn next_is_retry(&self) -> bool {
        self.ready
            .first()
            .and_then(|first| self.slots.get(first))
            .is_some_and(|slot| slot.message.attempts > 0)
    }

    /// How many finished events and changed rows the next checkpoint has to record. It may have to move the cursor
    /// even if there are none.
    pub(crate) fn unrecorded(&self) -> usize {
        self.newly_finished + self.next.rows.len()
    }

    /// Whether so much is unrecorded that the window would fill before the next regular checkpoint.
    pub(crate) fn has_much_unrecorded(&self) -> bool {
        self.unrecorded() >= self.window.0 / 4
    }

    pub(crate) fn has_slow_run(&self, now: Instant) -> bool {
        self.running.values().any(|began| now.duration_since(*began) >= SLOW)
    }

    /// Admits an event from the log. `blocked` says that the database has rows of its key.
    pub(crate) fn admit(&mut self, message: Message, blocked: bool, now: Instant) {
        let is_held = message.key.as_ref().is_some_and(|key| blocked || self.blocked.contains(key));
        if self.parked.has_key_of(&message) || is_held && self.is_parking {
            self.parked.add(Arc::new(message));
        } else {
            self.place(Arc::new(message), is_held, now);
        }
    }

    /// Admits an event from the log that has a receipt, and so needs no run.
    pub(crate) fn admit_finished(&mut self, position: i64, serial: i64, ran: Mode) {
        let tally = Tally { done: 1, inline: (ran == Mode::Sync).into(), ..Tally::default() };
        self.finished
            .insert(position, Finished { serial, has_receipt: true, had_row: false, left_out: None, tally });
        self.newly_finished += 1;
    }

    /// Records whether an event was left out, where this release's selector would say otherwise.
    pub(crate) fn note_decision(&mut self, position: i64, is_left_out: bool) {
        self.next.decisions.push((position, is_left_out));
    }

    /// Notes an event that the observer leaves out, or that is erased. It is counted when the cursor passes it, and never gets a row.
    pub(crate) fn admit_left_out(&mut self, message: Message, has_receipt: bool) {
        let (position, serial) = (message.position(), message.event.serial);
        let tally = match message.selected {
            Selected::Erased => Tally { erased: 1, ..Tally::default() },
            _ => Tally { skipped: 1, ..Tally::default() },
        };
        let left_out = Some(LeftOut { key: message.key });
        self.finished.insert(position, Finished { serial, has_receipt, had_row: false, left_out, tally });
        self.newly_finished += 1;
    }

    pub(crate) fn set_read_position(&mut self, position: i64) {
        self.read = position;
    }

    /// Admits a message from the queue, unless the schedule has taken it already.
    pub(crate) fn resume(&mut self, message: Message, now: Instant) {
        if !self.note_if_taken(&message) {
            self.add_slot(Arc::new(message), true, now);
        }
    }

    /// Removes the queue row of a message that needs no run, because it has a receipt or was discarded.
    pub(crate) fn dismiss(&mut self, message: &Message, has_receipt: bool) {
        if self.note_if_taken(message) {
            return;
        }
        let tally = Tally { done: has_receipt.into(), ..Tally::default() };
        self.mark_finished(
            message,
            Finished { serial: message.event.serial, has_receipt, had_row: true, left_out: None, tally },
        );
        self.hold_parked_behind(message);
    }
}
