//! What a lane has in memory: which event may run next, and what the next checkpoint must record.
//!
//! It does no I/O. Every event up to `read` is in exactly one place: a slot, `parked`, `finished`, a queue row,
//! or behind the cursor. A slot may also have a row, and is then *queued*; the cursor can pass it. A key's slots are all
//! queued or none is, and a key that has rows gets no slots but from them.

mod checkpoints;
mod claims;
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
use super::{Message, lanes::Tally, queue::checkpoint::Checkpoint};
use crate::key::Key;
pub(crate) use checkpoints::CheckpointMode;
pub(crate) use runs::Verdict;

/// How many events a lane keeps between its cursor and where it has read, and their greatest weight.
const WINDOW: usize = 10_000;
const WINDOW_WEIGHT: usize = 16 * 1024 * 1024;
/// Queued slots are counted apart, so that a long backlog cannot keep retries out. Those that only wait for
/// their key may fill just a part of that room, so that a slow key cannot either.
const FOLLOWERS: usize = 1000;
/// A run that takes longer gets a row, so that the cursor can move on.
const SLOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Schedule {
    read: i64,
    slots: HashMap<i64, Slot>,
    /// Each key's slots, in the order that they must run.
    chains: HashMap<Key, VecDeque<i64>>,
    /// Slots that are first of their key, and not running.
    ready: BTreeSet<i64>,
    /// The first slot of each key in each run, and when that began.
    running: BTreeMap<i64, Instant>,
    /// Events that the cursor has yet to pass.
    finished: HashMap<i64, Finished>,
    newly_finished: usize,
    /// While this is set, what would be held is parked.
    pub(crate) parks: bool,
    parked: Parked,
    weight: usize,
    queued: usize,
    queued_weight: usize,
    next: Checkpoint,
    /// Keys whose rows are in `next`, where the database cannot tell of them yet.
    blocked: HashSet<Key>,
    /// Keys whose first row may now be a held one.
    touched: HashSet<Key>,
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
    tally: Tally,
}

impl Schedule {
    pub(crate) fn new(cursor: i64) -> Self {
        Self { read: cursor, ..Self::default() }
    }

    pub(crate) fn read(&self) -> i64 {
        self.read
    }

    pub(crate) fn has_room(&self) -> bool {
        self.slots.len() - self.queued + self.finished.len() + self.parked.len() < WINDOW
            && self.weight + self.parked.weight() < WINDOW_WEIGHT
    }

    pub(crate) fn has_room_for_queued(&self) -> bool {
        self.queued < 3 * FOLLOWERS && self.queued_weight < 2 * WINDOW_WEIGHT
    }

    /// How many held messages may come in with those that are due.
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

    /// How much the next checkpoint has to tell, besides a cursor that passed events of no concern.
    pub(crate) fn news(&self) -> usize {
        self.newly_finished + self.next.rows.len()
    }

    pub(crate) fn has_slow_run(&self, now: Instant) -> bool {
        self.running.values().any(|began| now.duration_since(*began) >= SLOW)
    }

    /// Takes in an event from the log. `blocked` says that the database has rows of its key.
    pub(crate) fn admit(&mut self, message: Message, blocked: bool, now: Instant) {
        let is_held = message.key.as_ref().is_some_and(|key| blocked || self.blocked.contains(key));
        if self.parked.has_key_of(&message) || is_held && self.parks {
            self.parked.add(Arc::new(message));
        } else {
            self.place(Arc::new(message), is_held, now);
        }
    }

    /// Takes in an event from the log that has a receipt.
    pub(crate) fn admit_finished(&mut self, position: i64, serial: i64, ran: Mode) {
        let tally = Tally { done: 1, inline: (ran == Mode::Sync).into(), ..Tally::default() };
        self.finished.insert(position, Finished { serial, has_receipt: true, had_row: false, tally });
        self.newly_finished += 1;
    }

    pub(crate) fn have_read(&mut self, position: i64) {
        self.read = position;
    }

    /// Takes in a message from the queue.
    pub(crate) fn resume(&mut self, message: Message, now: Instant) {
        if !self.slots.contains_key(&message.position()) {
            self.add_slot(Arc::new(message), true, now);
        }
    }

    /// Removes a queue row that needs no run: it has a receipt, or was discarded.
    pub(crate) fn dismiss(&mut self, message: &Message, has_receipt: bool) {
        let tally = Tally { done: has_receipt.into(), ..Tally::default() };
        self.close(message, Finished { serial: message.event.serial, has_receipt, had_row: true, tally });
        self.hold_parked_behind(message);
    }
}
