//! Drives a schedule with random steps: reads, runs, failures, retries, checkpoints and crashes.
//!
//! The steps come in any order that the schedule allows, and not only in those that a lane would choose. The lane's own
//! choices are tested in `lane/simulation`.

use crate::runtime::{
    queue::{RowState, checkpoint::QueueRow},
    schedule::{
        memory_tables::{MemoryTables, for_each_seed},
        *,
    },
};

#[derive(Default)]
struct Simulation {
    tables: MemoryTables,
    schedule: LaneSchedule,
    runs: Vec<Vec<Arc<Message>>>,
    clock: Duration,
}

impl Simulation {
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
            self.tables.effects.push(message.position());
            self.tables.receipts.insert(message.position());
            Verdict::Finished { has_receipt: true, tally: Tally { done: 1, ..Tally::default() } }
        });
        let verdicts = verdicts.collect();
        self.schedule.finish(&batch, verdicts, None);
    }

    fn checkpoint(&mut self, now: Instant) {
        let checkpoint = self.schedule.checkpoint(CheckpointMode::Unblock { now, spare_runner: true });
        self.tables.commit(&checkpoint, now);
    }

    fn step(&mut self, random: &mut fastrand::Rng, began: Instant, calm: bool) {
        let now = began + self.clock;
        match random.u8(..23) {
            0..3 => _ = self.tables.read_log(&mut self.schedule, random.i64(1..12), now),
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
                let followers = random.usize(..4);
                let due = self.tables.due(self.schedule.read_position(), |_| followers, now);
                self.tables.resume(&mut self.schedule, due, now);
            }
            17 => self.tables.retry_failed(now),
            18 => self.clock += SLOW,
            19 if !calm && random.u8(..4) == 0 => {
                (self.schedule, self.runs) = (LaneSchedule::new(self.tables.cursor), Vec::new());
                self.tables.requeue_running(now);
            }
            20 => self.schedule.is_parking = !calm && random.bool(),
            21 if calm || random.u8(..4) == 0 => self.schedule.unpark(&self.tables.blocked_keys(), now),
            22 if !calm => self.schedule.give_back_queued(),
            _ => {}
        }
    }
}

#[test]
fn every_event_has_one_effect_in_key_order_and_nothing_is_left_behind() {
    for_each_seed(400, |random| {
        let began = Instant::now();
        let keys = random.u8(1..8);
        let log = (0..60)
            .map(|_| Some(random.u8(..=keys)).filter(|key| *key > 0).map(|key| key.to_string().into()));
        let mut lane = Simulation::default();
        lane.tables.log = log.collect();

        (0..500).for_each(|_| lane.step(random, began, false));
        for _ in 0..20_000 {
            if lane.tables.cursor == 60 && lane.tables.rows.is_empty() {
                break;
            }
            lane.step(random, began, true);
        }

        let mut by_key = lane.tables.effects.clone();
        by_key.sort_by_key(|&position| {
            (lane.tables.key(position).clone(), lane.tables.key(position).is_none().then_some(position))
        });
        let mut expected: Vec<_> = (1..=60).collect();
        expected.sort_by_key(|&position| lane.tables.key(position).clone());
        assert_eq!(by_key, expected);
        assert_eq!((lane.tables.done, lane.tables.rows.len(), lane.tables.receipts.len()), (60, 0, 0));
        let LaneSchedule { slots, chains, ready, running, weight, queued, queued_weight, .. } = lane.schedule;
        assert_eq!(
            slots.len() + chains.len() + ready.len() + running.len() + weight + queued + queued_weight,
            0
        );
    });
}

/// A lane that has resumed two messages of one key, both of whose rows were due, and has both in one run.
fn with_two_due_rows_of_a_key(now: Instant) -> Simulation {
    let mut lane = Simulation { schedule: LaneSchedule::new(2), ..Simulation::default() };
    lane.tables.log = vec![Some("a".into()); 2];
    let row = |position| (position, QueueRow { key: None, hash: 0, attempts: 0, state: RowState::Waiting });
    lane.tables.commit(&Checkpoint { cursor: 2, rows: [1, 2].map(row).into(), ..Checkpoint::default() }, now);
    lane.tables.resume(&mut lane.schedule, [1, 2].into(), now);
    lane.runs.push(lane.schedule.take(2, now));
    lane.checkpoint(now);
    lane
}

#[test]
fn a_message_that_finishes_while_its_row_is_being_read_is_not_taken_again() {
    for has_receipt in [false, true] {
        let now = Instant::now();
        let mut lane = with_two_due_rows_of_a_key(now);
        let due = lane.tables.due(2, |_| 0, now);
        assert_eq!(due, [2].into());

        lane.finish_run(0, || None);
        lane.tables.receipts.retain(|_| has_receipt);
        lane.tables.resume(&mut lane.schedule, due, now);
        assert_eq!((lane.schedule.is_empty(), lane.schedule.unrecorded()), (true, 2));
    }
}

#[test]
fn a_row_that_waits_for_its_turn_in_memory_stops_being_due() {
    let now = Instant::now();
    let mut lane = with_two_due_rows_of_a_key(now);
    lane.tables.resume(&mut lane.schedule, [2].into(), now);
    lane.checkpoint(now);
    assert_eq!(lane.tables.next_due(2), None);

    lane.finish_run(0, || None);
    lane.checkpoint(now);
    assert_eq!((lane.tables.done, lane.tables.rows.len()), (2, 0));
}

#[test]
fn a_row_that_waits_behind_a_later_one_is_put_off() {
    let now = Instant::now();
    let mut lane = Simulation { schedule: LaneSchedule::new(2), ..Simulation::default() };
    lane.tables.log = vec![Some("a".into()); 2];
    let row = |position| (position, QueueRow { key: None, hash: 0, attempts: 0, state: RowState::Waiting });
    lane.tables.commit(&Checkpoint { cursor: 2, rows: [1, 2].map(row).into(), ..Checkpoint::default() }, now);
    lane.tables.resume(&mut lane.schedule, [2].into(), now);
    lane.runs.push(lane.schedule.take(1, now));
    for _ in 0..2 {
        lane.tables.resume(&mut lane.schedule, [1].into(), now);
        lane.checkpoint(now);
    }
    assert_eq!(lane.tables.next_due(2), Some(now + SLOW));
}

#[test]
fn an_event_that_is_left_out_gets_a_receipt_at_a_handover_unless_it_has_overtaken_its_key() {
    let tables =
        MemoryTables { log: ["a", "a", "b"].map(|key| Some(key.into())).into(), ..MemoryTables::default() };
    let mut schedule = LaneSchedule::new(0);
    schedule.admit(tables.message(1), false, Instant::now());
    schedule.admit_left_out(tables.message(2), false);
    schedule.admit_left_out(tables.message(3), false);
    schedule.set_read_position(3);
    let checkpoint = schedule.checkpoint(CheckpointMode::HandOver);
    assert_eq!((checkpoint.cursor, checkpoint.new_receipts, checkpoint.rows.len()), (0, vec![3], 0));
}
