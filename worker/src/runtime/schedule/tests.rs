//! Random lives of a lane, against tables kept in memory: reads, runs, failures, retries, checkpoints, crashes.

use super::*;
use crate::{Metadata, RecordedEvent, runtime::queue::RowState};

#[derive(Default)]
struct Simulation {
    /// Each event's key, by position from 1.
    log: Vec<Option<Key>>,
    cursor: i64,
    done: i64,
    rows: BTreeMap<i64, Row>,
    receipts: HashSet<i64>,
    /// The positions whose effects were committed, in order.
    effects: Vec<i64>,
    schedule: Schedule,
    runs: Vec<Vec<Arc<Message>>>,
    clock: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Row {
    Due,
    Running,
    Held,
    Failed,
}

impl Simulation {
    fn key(&self, position: i64) -> &Option<Key> {
        &self.log[position as usize - 1]
    }

    fn rows_of(&self, key: &Option<Key>) -> Vec<i64> {
        self.rows.keys().copied().filter(|position| key.is_some() && self.key(*position) == key).collect()
    }

    fn message(&self, position: i64) -> Message {
        let mut meta = Metadata::new(Default::default());
        meta.position = Some(position);
        let event = RecordedEvent { meta, data: None, serial: position };
        Message { event, key: self.key(position).clone(), attempts: 0, is_undeployed: false }
    }

    fn read(&mut self, count: i64, now: Instant) {
        let until = (self.schedule.read() + count).min(self.log.len() as i64);
        for position in
            (self.schedule.read() + 1..=until).filter(|position| !self.rows.contains_key(position))
        {
            if self.receipts.contains(&position) {
                self.schedule.admit_finished(position, position, Mode::Async);
            } else {
                let blocked = !self.rows_of(self.key(position)).is_empty();
                self.schedule.admit(self.message(position), blocked, now);
            }
        }
        self.schedule.have_read(until);
    }

    fn read_queue(&mut self, followers: usize, now: Instant) {
        let due = self
            .rows
            .iter()
            .filter(|(position, row)| **row == Row::Due && **position <= self.schedule.read());
        for leader in due.map(|(position, _)| *position).collect::<Vec<_>>() {
            let behind = self.rows_of(self.key(leader)).into_iter().filter(|position| *position > leader);
            let behind: Vec<_> =
                behind.take_while(|position| self.rows[position] == Row::Held).take(followers).collect();
            for position in [leader].into_iter().chain(behind) {
                match self.receipts.contains(&position) {
                    true => self.schedule.dismiss(&self.message(position), true),
                    false => self.schedule.resume(self.message(position), now),
                }
            }
        }
    }

    fn finish_run(&mut self, index: usize, mut fails: impl FnMut() -> Option<RowState>) {
        let (batch, mut failed_keys) = (self.runs.swap_remove(index), HashSet::new());
        let verdicts = batch.iter().map(|message| {
            if message.key.is_some() && failed_keys.contains(&message.key) {
                return Verdict::NotRun;
            }
            if let Some(state) = fails() {
                failed_keys.insert(&message.key);
                return Verdict::Unfinished { state, attempt: None };
            }
            self.effects.push(message.position());
            self.receipts.insert(message.position());
            Verdict::Finished { has_receipt: true, tally: Tally { done: 1, ..Tally::default() } }
        });
        let verdicts = verdicts.collect();
        self.schedule.finish(&batch, verdicts, None);
    }

    fn checkpoint(&mut self, now: Instant) {
        let checkpoint = self.schedule.checkpoint(CheckpointMode::Unblock { now, spare_runner: true });
        assert!(checkpoint.cursor >= self.cursor);
        (self.cursor, self.done) = (checkpoint.cursor, self.done + checkpoint.tally.done);
        self.rows.retain(|position, _| !checkpoint.finished_rows.contains(position));
        for (position, row) in checkpoint.rows {
            let row = match row.state {
                RowState::Running => Row::Running,
                RowState::Waiting | RowState::Retrying(_) => Row::Due,
                RowState::Held => Row::Held,
                RowState::Failed => Row::Failed,
            };
            self.rows.insert(position, row);
        }
        for key in checkpoint.freed_keys {
            if let Some(first) =
                self.rows_of(&Some(key)).first().filter(|first| self.rows[first] == Row::Held)
            {
                self.rows.insert(*first, Row::Due);
            }
        }
        self.receipts.extend(checkpoint.new_receipts);
        self.receipts.retain(|serial| !checkpoint.spent_receipts.contains(serial));

        let passed = (1..=self.cursor).filter(|position| !self.rows.contains_key(position));
        assert_eq!(
            passed.filter(|position| !self.effects.contains(position)).collect::<Vec<_>>(),
            [0; 0],
            "lost"
        );
    }

    fn make_due(&mut self, state: Row) {
        self.rows.values_mut().filter(|row| **row == state).for_each(|row| *row = Row::Due);
    }

    fn step(&mut self, random: &mut fastrand::Rng, began: Instant, calm: bool) {
        let now = began + self.clock;
        match random.u8(..23) {
            0..3 => self.read(random.i64(1..12), now),
            3..9 => self
                .runs
                .extend(Some(self.schedule.take(random.usize(1..5), now)).filter(|run| !run.is_empty())),
            9..14 if !self.runs.is_empty() => self.finish_run(random.usize(..self.runs.len()), || {
                [RowState::Failed, RowState::Retrying(Duration::ZERO)]
                    .get(random.usize(..12))
                    .copied()
                    .filter(|_| !calm)
            }),
            14 => self.checkpoint(now),
            15 | 16 => {
                self.checkpoint(now);
                self.read_queue(random.usize(..4), now);
            }
            17 => self.make_due(Row::Failed),
            18 => self.clock += SLOW,
            19 if !calm && random.u8(..4) == 0 => {
                (self.schedule, self.runs) = (Schedule::new(self.cursor), Vec::new());
                self.make_due(Row::Running);
            }
            20 => self.schedule.parks = !calm && random.bool(),
            21 if calm || random.u8(..4) == 0 => {
                let blocked = self.rows.keys().filter_map(|position| self.key(*position).clone()).collect();
                self.schedule.unpark(&blocked, now);
            }
            22 if !calm => self.schedule.give_back_queued(),
            _ => {}
        }
    }
}

#[test]
fn every_event_has_one_effect_in_key_order_and_nothing_is_left_behind() {
    for seed in 0..400 {
        let (mut random, began) = (fastrand::Rng::with_seed(seed), Instant::now());
        let keys = random.u8(1..8);
        let log = (0..60)
            .map(|_| Some(random.u8(..=keys)).filter(|key| *key > 0).map(|key| key.to_string().into()));
        let mut lane = Simulation { log: log.collect(), ..Simulation::default() };

        (0..500).for_each(|_| lane.step(&mut random, began, false));
        for _ in 0..20_000 {
            if lane.cursor == 60 && lane.rows.is_empty() {
                break;
            }
            lane.step(&mut random, began, true);
        }

        let mut by_key = lane.effects.clone();
        by_key.sort_by_key(|&position| {
            (lane.key(position).clone(), lane.key(position).is_none().then_some(position))
        });
        let mut expected: Vec<_> = (1..=60).collect();
        expected.sort_by_key(|&position| lane.key(position).clone());
        assert_eq!(by_key, expected, "seed {seed}");
        assert_eq!((lane.done, lane.rows.len(), lane.receipts.len()), (60, 0, 0), "seed {seed}");
        let Schedule { slots, chains, ready, running, weight, queued, queued_weight, .. } = lane.schedule;
        assert_eq!(
            slots.len() + chains.len() + ready.len() + running.len() + weight + queued + queued_weight,
            0
        );
    }
}
