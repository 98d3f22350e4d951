//! What a lane has in memory: which event may run next, and what the next checkpoint must record.
//!
//! It does no I/O. Every event up to `read` is in exactly one place: a slot, `parked`, `finished`, a queue row,
//! or behind the cursor. A slot may also have a row, and is then *queued*; the cursor can pass it. A key's slots are all
//! queued or none is, and a key that has rows gets no slots but from them.

mod claims;
mod parking;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet, VecDeque},
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::Mode;
use foldhash::HashMap;
use parking::Parked;

use super::Message;
use crate::{
    key::Key,
    store::{
        checkpoint::{Checkpoint, FailedAttempt, QueueRow},
        lanes::Tally,
        models::ModelWrites,
        queue::State,
    },
};

/// How many events a lane keeps between its cursor and where it has read, and their greatest weight.
const WINDOW: usize = 10_000;
const WINDOW_WEIGHT: usize = 16 * 1024 * 1024;
/// Queued slots are counted apart, so that a long backlog cannot keep retries out. Those that only wait for
/// their key may fill just a part of that room, so that a slow key cannot either.
const FOLLOWERS: usize = 1000;
/// A run that takes longer gets a row, so that the cursor can move on.
const SLOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Schedule {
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
    pub(super) parks: bool,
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

/// What became of a message in a run, with the retry policy applied.
pub(super) enum Verdict {
    Finished {
        has_receipt: bool,
        tally: Tally,
    },
    Unfinished {
        state: State,
        attempt: Option<FailedAttempt>,
    },
    /// It goes to the journal without a run, to wait for another release.
    Undeployed {
        holds_key: bool,
    },
    NotRun,
}

/// What else a checkpoint should do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aim {
    /// Only record what has happened.
    Record,
    /// Also give rows to runs that hold the cursor up. `spare_runner` says that others are kept waiting.
    Unblock { now: Instant, spare_runner: bool },
    /// Also give receipts to all that is finished beyond the cursor, so that the next worker repeats nothing.
    HandOver,
}

impl Schedule {
    pub(super) fn new(cursor: i64) -> Self {
        Self { read: cursor, ..Self::default() }
    }

    pub(super) fn read(&self) -> i64 {
        self.read
    }

    pub(super) fn has_room(&self) -> bool {
        self.slots.len() - self.queued + self.finished.len() + self.parked.len() < WINDOW
            && self.weight + self.parked.weight() < WINDOW_WEIGHT
    }

    pub(super) fn has_room_for_queued(&self) -> bool {
        self.queued < 3 * FOLLOWERS && self.queued_weight < 2 * WINDOW_WEIGHT
    }

    /// How many held messages may come in with those that are due.
    pub(super) fn room_for_followers(&self) -> usize {
        if self.queued_weight < WINDOW_WEIGHT { FOLLOWERS.saturating_sub(self.queued) } else { 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Whether the next event to run has failed before.
    pub(super) fn next_is_retry(&self) -> bool {
        self.ready
            .first()
            .and_then(|first| self.slots.get(first))
            .is_some_and(|slot| slot.message.attempts > 0)
    }

    /// How much the next checkpoint has to tell, besides a cursor that passed events of no concern.
    pub(super) fn news(&self) -> usize {
        self.newly_finished + self.next.rows.len()
    }

    pub(super) fn has_slow_run(&self, now: Instant) -> bool {
        self.running.values().any(|began| now.duration_since(*began) >= SLOW)
    }

    /// Takes in an event from the log. `blocked` says that the database has rows of its key.
    pub(super) fn admit(&mut self, message: Message, blocked: bool, now: Instant) {
        let is_held = message.key.as_ref().is_some_and(|key| blocked || self.blocked.contains(key));
        if self.parked.has_key_of(&message) || is_held && self.parks {
            self.parked.add(Arc::new(message));
        } else {
            self.place(Arc::new(message), is_held, now);
        }
    }

    /// Takes in an event from the log that has a receipt.
    pub(super) fn admit_finished(&mut self, position: i64, serial: i64, ran: Mode) {
        let tally = Tally { done: 1, inline: (ran == Mode::Sync).into(), ..Tally::default() };
        self.finished.insert(position, Finished { serial, has_receipt: true, had_row: false, tally });
        self.newly_finished += 1;
    }

    pub(super) fn have_read(&mut self, position: i64) {
        self.read = position;
    }

    /// Takes in a message from the queue.
    pub(super) fn resume(&mut self, message: Message, now: Instant) {
        if !self.slots.contains_key(&message.position()) {
            self.add_slot(Arc::new(message), true, now);
        }
    }

    /// Removes a queue row that needs no run: it has a receipt, or was discarded.
    pub(super) fn dismiss(&mut self, message: &Message, has_receipt: bool) {
        let tally = Tally { done: has_receipt.into(), ..Tally::default() };
        self.close(message, Finished { serial: message.event.serial, has_receipt, had_row: true, tally });
        self.hold_parked_behind(message);
    }

    /// The next batch: the oldest events that may run, a key's later ones behind its first.
    pub(super) fn take(&mut self, most: usize, now: Instant) -> Vec<Arc<Message>> {
        let mut batch = Vec::new();
        // Slots whose forerunner is in this batch, with their place in the chain.
        let mut followers = BTreeMap::new();
        while batch.len() < most {
            let follower = followers.first_key_value().map(|(&position, _)| position);
            let (position, place) = match self.ready.first().copied() {
                Some(first) if follower.is_none_or(|follower| first < follower) => {
                    self.ready.pop_first();
                    self.running.insert(first, now);
                    (first, 0)
                }
                _ => match followers.pop_first() {
                    Some(follower) => follower,
                    None => break,
                },
            };
            let Some(slot) = self.slots.get_mut(&position) else { continue };
            slot.in_run = true;
            batch.push(slot.message.clone());
            if batch.len() < most
                && let Some(key) = &slot.message.key
                && let Some(&next) = self.chains.get(key).and_then(|chain| chain.get(place + 1))
            {
                followers.insert(next, place + 1);
            }
        }
        batch
    }

    /// The newest event that may run, alone.
    pub(super) fn take_newest(&mut self, now: Instant) -> Vec<Arc<Message>> {
        let Some(slot) = self.ready.pop_last().and_then(|position| self.slots.get_mut(&position)) else {
            return Vec::new();
        };
        slot.in_run = true;
        self.running.insert(slot.message.position(), now);
        vec![slot.message.clone()]
    }

    pub(super) fn finish(
        &mut self,
        batch: &[Arc<Message>],
        verdicts: Vec<Verdict>,
        models: Option<ModelWrites>,
    ) {
        if let Some(writes) = models {
            self.next.tally.models += writes.growth;
            self.next.models = Some(writes);
        }
        let leaders: Vec<_> =
            batch.iter().filter(|message| self.running.remove(&message.position()).is_some()).collect();
        for (message, verdict) in batch.iter().zip(verdicts) {
            match verdict {
                Verdict::Finished { has_receipt, tally } => {
                    let Some(slot) = self.remove_slot(message.position()) else { continue };
                    let serial = message.event.serial;
                    self.close(message, Finished { serial, has_receipt, had_row: slot.queued, tally });
                }
                Verdict::Unfinished { state, attempt } => {
                    self.remove_slot(message.position());
                    self.put_row(message, message.attempts + u32::from(attempt.is_some()), state);
                    self.next.attempts.extend(attempt);
                    if self.parks {
                        self.park_followers(message);
                    }
                    self.hold_followers(message, false);
                }
                Verdict::Undeployed { holds_key } => {
                    self.remove_slot(message.position());
                    self.next.attempts.push(FailedAttempt::undeployed(&message.event));
                    if holds_key {
                        self.put_row(message, message.attempts, State::Failed);
                        self.hold_followers(message, false);
                    } else {
                        let (hash, attempts) = (message.hash(), message.attempts);
                        let row = QueueRow { key: None, hash, attempts, state: State::Failed };
                        self.next.rows.insert(message.position(), row);
                        self.touched.extend(message.key.clone());
                    }
                }
                Verdict::NotRun => {
                    self.slots.entry(message.position()).and_modify(|slot| slot.in_run = false);
                }
            }
        }
        for leader in leaders {
            let first = match &leader.key {
                Some(key) => self.chains.get(key).and_then(VecDeque::front).copied(),
                None => Some(leader.position()),
            };
            first.into_iter().for_each(|position| self.make_ready(position));
        }
    }

    pub(super) fn count_run(&mut self, verdicts: &[Verdict], took: Duration) {
        let count = |wanted: fn(&&Verdict) -> bool| verdicts.iter().filter(wanted).count() as i64;
        let runs = count(|verdict| !matches!(verdict, Verdict::NotRun | Verdict::Undeployed { .. }));
        let failures = count(|verdict| matches!(verdict, Verdict::Unfinished { attempt: Some(_), .. }));
        if runs > 0 {
            self.next.tally +=
                Tally { runs, failures, run_micros: took.as_micros() as i64, ..Tally::default() };
        }
    }

    /// Hands over all that has happened since the last one. Nothing may be admitted or resumed until it is
    /// committed.
    pub(super) fn checkpoint(&mut self, aim: Aim) -> Checkpoint {
        if let Aim::Unblock { now, spare_runner } = aim {
            self.unblock(now, spare_runner);
        }
        let mut checkpoint = mem::take(&mut self.next);
        checkpoint.cursor = self.cursor();

        let cursor = checkpoint.cursor;
        for (_, passed) in self.finished.extract_if(|position, _| *position <= cursor) {
            checkpoint.tally += passed.tally;
            checkpoint.spent_receipts.extend(passed.has_receipt.then_some(passed.serial));
        }
        checkpoint.spent_receipts.sort_unstable();
        // Whoever reads these again after a crash must not bring back a message, or fold an event twice.
        let seal_all = aim == Aim::HandOver || checkpoint.models.is_some();
        for finished in self.finished.values_mut().filter(|finished| !finished.has_receipt) {
            if seal_all || finished.had_row {
                finished.has_receipt = true;
                checkpoint.new_receipts.push(finished.serial);
            }
        }
        checkpoint.freed_keys = self.touched.drain().filter(|key| !self.chains.contains_key(key)).collect();
        self.blocked.clear();
        self.newly_finished = 0;
        checkpoint
    }

    /// Where the next checkpoint would put the cursor.
    pub(super) fn cursor(&self) -> i64 {
        let unqueued = self.slots.iter().filter(|(_, slot)| !slot.queued).map(|(position, _)| *position);
        unqueued.chain(self.parked.first()).min().map_or(self.read, |position| position - 1)
    }

    fn unblock(&mut self, now: Instant, spare_runner: bool) {
        // One busy key can fill the window with quick events, and so delay the others just as a slow one does.
        let crowding = spare_runner && self.ready.is_empty() && !self.has_room();
        let oldest = self.cursor() + 1;
        let in_the_way = self.running.iter().filter_map(|(position, began)| {
            let slot = self.slots.get(position).filter(|slot| !slot.queued)?;
            let since = if crowding && *position == oldest { slot.admitted } else { *began };
            (now.duration_since(since) >= SLOW).then(|| slot.message.clone())
        });
        for message in in_the_way.collect::<Vec<_>>() {
            self.enqueue(message.position(), State::Running);
            self.hold_followers(&message, true);
        }
    }

    /// Gives rows to the slots behind a message, and lets go of them unless they are in its run.
    fn hold_followers(&mut self, message: &Message, keep_run: bool) {
        let chain = message.key.as_ref().and_then(|key| self.chains.get(key)).cloned().unwrap_or_default();
        for position in chain {
            self.enqueue(position, State::Held);
            if !(keep_run && self.slots.get(&position).is_some_and(|slot| slot.in_run)) {
                self.forget_slot(position);
            }
        }
        if let Some(key) = &message.key
            && let Some(chain) = self.chains.get_mut(key)
        {
            chain.retain(|position| self.slots.contains_key(position));
            if chain.is_empty() {
                self.chains.remove(key);
            }
        }
    }

    /// Gives a slot a row, unless it has one.
    fn enqueue(&mut self, position: i64, state: State) {
        let Some(slot) = self.slots.get_mut(&position).filter(|slot| !slot.queued) else { return };
        slot.queued = true;
        let message = slot.message.clone();
        self.queued += 1;
        self.queued_weight += message.event.weight();
        self.weight -= message.event.weight();
        self.put_row(&message, message.attempts, state);
    }

    fn place(&mut self, message: Arc<Message>, is_held: bool, now: Instant) {
        if is_held {
            self.put_row(&message, message.attempts, State::Held);
        } else {
            self.add_slot(message, false, now);
        }
    }

    fn add_slot(&mut self, message: Arc<Message>, queued: bool, now: Instant) {
        let position = message.position();
        let is_first = message.key.as_ref().is_none_or(|key| {
            let chain = self.chains.entry(key.clone()).or_default();
            chain.push_back(position);
            chain.len() == 1
        });
        self.queued += usize::from(queued);
        *self.weight_of(queued) += message.event.weight();
        self.slots.insert(position, Slot { message, admitted: now, queued, in_run: false });
        if is_first {
            self.make_ready(position);
        }
    }

    fn make_ready(&mut self, position: i64) {
        let Some(slot) = self.slots.get(&position) else { return };
        self.ready.insert(position);
        // Its row must not look due, or it would be resumed twice.
        if slot.queued {
            let message = slot.message.clone();
            self.put_row(&message, message.attempts, State::Running);
        }
    }

    /// Removes a slot that is first of its key.
    fn remove_slot(&mut self, position: i64) -> Option<Slot> {
        let slot = self.forget_slot(position)?;
        if let Some(key) = &slot.message.key
            && let Some(chain) = self.chains.get_mut(key)
        {
            chain.pop_front();
            if chain.is_empty() {
                self.chains.remove(key);
            }
        }
        Some(slot)
    }

    fn forget_slot(&mut self, position: i64) -> Option<Slot> {
        let slot = self.slots.remove(&position)?;
        self.queued -= usize::from(slot.queued);
        *self.weight_of(slot.queued) -= slot.message.event.weight();
        Some(slot)
    }

    fn weight_of(&mut self, queued: bool) -> &mut usize {
        if queued { &mut self.queued_weight } else { &mut self.weight }
    }

    fn close(&mut self, message: &Message, finished: Finished) {
        if finished.had_row {
            self.next.rows.remove(&message.position());
            self.next.finished_rows.push(message.position());
            self.touched.extend(message.key.clone());
        }
        self.finished.insert(message.position(), finished);
        self.newly_finished += 1;
    }

    fn put_row(&mut self, message: &Message, attempts: u32, mut state: State) {
        // It would only wait again when its turn came. In the journal it is counted, and one discard covers it too.
        if state == State::Held && message.is_undeployed {
            state = State::Failed;
            self.next.attempts.push(FailedAttempt::undeployed(&message.event));
        }
        let row = QueueRow { key: message.key.clone(), hash: message.hash(), attempts, state };
        self.next.rows.insert(message.position(), row);
        self.blocked.extend(message.key.clone());
        if state == State::Held {
            self.touched.extend(message.key.clone());
        }
    }
}
