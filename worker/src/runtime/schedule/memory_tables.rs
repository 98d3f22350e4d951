//! The tables that a lane reads and writes, kept in memory for the tests of the schedule and of the lane.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    time::Instant,
};

use ensue_model::Mode;

use super::LaneSchedule;
use crate::{
    Metadata, RecordedEvent,
    key::Key,
    runtime::{
        Message,
        queue::{RowState, checkpoint::Checkpoint},
    },
};

/// One lane's log, row, queue and receipts. An event's serial is its position.
#[derive(Default)]
pub(crate) struct MemoryTables {
    /// Each event's key, by position from 1.
    pub(crate) log: Vec<Option<Key>>,
    pub(crate) cursor: i64,
    /// How many events the checkpoints have counted as done.
    pub(crate) done: i64,
    pub(crate) rows: BTreeMap<i64, MemoryRow>,
    pub(crate) receipts: BTreeSet<i64>,
    /// The positions of the events that have taken effect, in the order that they did.
    pub(crate) effects: Vec<i64>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct MemoryRow {
    pub(crate) state: RowState,
    pub(crate) attempts: u32,
    due: Option<Instant>,
}

impl MemoryRow {
    fn new(state: RowState, attempts: u32, now: Instant) -> Self {
        let due = match state {
            RowState::Waiting => Some(now),
            RowState::Retrying(wait) => Some(now + wait),
            RowState::Running | RowState::Held | RowState::Failed => None,
        };
        Self { state, attempts, due }
    }
}

impl MemoryTables {
    pub(crate) fn end(&self) -> i64 {
        self.log.len() as i64
    }

    pub(crate) fn key(&self, position: i64) -> &Option<Key> {
        &self.log[position as usize - 1]
    }

    /// The rows of a key, in order of position. Events with no key have nothing in common, so `None` has no rows.
    pub(crate) fn rows_of<'a>(&'a self, key: &'a Option<Key>) -> impl Iterator<Item = (i64, MemoryRow)> + 'a {
        let rows = self.rows.iter().map(|(position, row)| (*position, *row));
        rows.filter(move |(position, _)| key.is_some() && self.key(*position) == key)
    }

    /// The keys that have rows.
    pub(crate) fn blocked_keys(&self) -> HashSet<Key> {
        self.rows.keys().filter_map(|position| self.key(*position).clone()).collect()
    }

    /// Admits the next `count` events of the log. Returns whether it passed over any because they have rows.
    pub(crate) fn read_log(&self, schedule: &mut LaneSchedule, count: i64, now: Instant) -> bool {
        let (after, mut met_row) = (schedule.read_position(), false);
        let until = (after + count).min(self.end());
        for position in after + 1..=until {
            if self.rows.contains_key(&position) {
                met_row = true;
            } else if self.receipts.contains(&position) {
                schedule.admit_finished(position, position, Mode::Async);
            } else {
                let is_blocked = self.rows_of(self.key(position)).next().is_some();
                schedule.admit(self.message(position), is_blocked, now);
            }
        }
        schedule.set_read_position(until);
        met_row
    }

    /// When the first of the rows up to position `read` is due.
    pub(crate) fn next_due(&self, read: i64) -> Option<Instant> {
        self.rows.range(..=read).filter_map(|(_, row)| row.due).min()
    }

    /// The positions up to `read` that are due, each with as many of the held rows behind it as `followers` allows.
    pub(crate) fn due(
        &self,
        read: i64,
        followers: impl Fn(RowState) -> usize,
        now: Instant,
    ) -> BTreeSet<i64> {
        let mut due = BTreeSet::new();
        for (&first, row) in self.rows.range(..=read).filter(|(_, row)| row.due.is_some_and(|at| at <= now)) {
            let behind = self.rows_of(self.key(first)).filter(|(position, _)| *position > first);
            let held =
                behind.take_while(|(_, row)| row.state == RowState::Held).map(|(position, _)| position);
            due.extend(held.take(followers(row.state)).chain([first]));
        }
        due
    }

    /// Gives the schedule the queued messages at these positions.
    pub(crate) fn resume(&self, schedule: &mut LaneSchedule, positions: BTreeSet<i64>, now: Instant) {
        for position in positions {
            match self.receipts.contains(&position) {
                true => schedule.dismiss(&self.message(position), true),
                false => schedule.resume(self.message(position), now),
            }
        }
    }

    /// Writes a checkpoint, and asserts that it loses no event.
    pub(crate) fn commit(&mut self, checkpoint: &Checkpoint, now: Instant) {
        assert!(checkpoint.cursor >= self.cursor, "the cursor went back");
        let passed = self.cursor + 1..=checkpoint.cursor;
        (self.cursor, self.done) = (checkpoint.cursor, self.done + checkpoint.tally.done);
        checkpoint.finished_rows.iter().for_each(|position| _ = self.rows.remove(position));
        for (position, row) in &checkpoint.rows {
            self.rows.insert(*position, MemoryRow::new(row.state, row.attempts, now));
        }
        for key in &checkpoint.freed_keys {
            let first = self.rows_of(&Some(key.clone())).next();
            if let Some((position, row)) = first.filter(|(_, row)| row.state == RowState::Held) {
                self.rows.insert(position, MemoryRow::new(RowState::Waiting, row.attempts, now));
            }
        }
        self.receipts.extend(&checkpoint.new_receipts);
        checkpoint.spent_receipts.iter().for_each(|serial| _ = self.receipts.remove(serial));

        for position in passed.chain(checkpoint.finished_rows.iter().copied()) {
            assert!(
                self.rows.contains_key(&position) || self.effects.contains(&position),
                "{position} is lost"
            );
        }
    }

    /// Makes the running rows due, as a worker does when it takes the lane after a crash.
    pub(crate) fn requeue_running(&mut self, now: Instant) {
        for row in self.rows.values_mut().filter(|row| row.state == RowState::Running) {
            *row = MemoryRow::new(RowState::Waiting, row.attempts, now);
        }
    }

    /// Makes the failed rows due, as an operator does by retrying the whole journal.
    pub(crate) fn retry_failed(&mut self, now: Instant) {
        for row in self.rows.values_mut().filter(|row| row.state == RowState::Failed) {
            *row = MemoryRow::new(RowState::Waiting, 0, now);
        }
    }

    pub(super) fn message(&self, position: i64) -> Message {
        let mut meta = Metadata::new(Default::default());
        meta.position = Some(position);
        let event = RecordedEvent { meta, data: None, serial: position };
        let attempts = self.rows.get(&position).map_or(0, |row| row.attempts);
        let mut message = Message::new(event, self.key(position).clone(), crate::runtime::Selected::Run);
        message.attempts = attempts;
        message
    }
}

/// Runs a test once for each seed. If the test panics, this prints the seed after the panic's own message.
pub(crate) fn for_each_seed(seeds: u64, test: impl Fn(&mut fastrand::Rng)) {
    struct PrintOnPanic(u64);
    impl Drop for PrintOnPanic {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the test failed with seed {}", self.0);
            }
        }
    }
    for seed in 0..seeds {
        let _guard = PrintOnPanic(seed);
        // A backoff draws its jitter from the thread's own generator.
        fastrand::seed(seed);
        test(&mut fastrand::Rng::with_seed(seed));
    }
}
