//! Gives out batches to run, and records what became of their messages.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Finished, LaneSchedule};
use crate::runtime::{
    Message, Selected,
    lanes::Tally,
    queue::{
        RowState,
        checkpoint::{BatchWrites, FailedAttempt, QueueRow},
    },
};

/// What became of a message in a run, with the retry policy applied.
pub(crate) enum Verdict {
    /// The message needs no further run.
    Finished { has_receipt: bool, tally: Tally },
    /// The message gets a row in this state. `attempt` is its failure, unless it only asked to be run later.
    Unfinished { state: RowState, attempt: Option<FailedAttempt> },
    /// The message goes to the journal without a run, to wait for another release.
    Undeployed { holds_key: bool },
    /// The message was not tried, and stays in the schedule if its key can go on.
    NotRun,
}

impl LaneSchedule {
    /// Takes the next batch: the oldest events that may run. It can have several events of one key, in their order.
    pub(crate) fn take(&mut self, most: usize, now: Instant) -> Vec<Arc<Message>> {
        let mut batch = Vec::new();
        // These are the slots whose predecessor is in this batch, each with its index in its key's chain.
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

    /// Takes a batch of only the newest event that may run.
    pub(crate) fn take_newest(&mut self, now: Instant) -> Vec<Arc<Message>> {
        let Some(slot) = self.ready.pop_last().and_then(|position| self.slots.get_mut(&position)) else {
            return Vec::new();
        };
        slot.in_run = true;
        self.running.insert(slot.message.position(), now);
        vec![slot.message.clone()]
    }

    /// Applies the verdicts of a run, and makes ready the next slot of each of its keys.
    pub(crate) fn finish(
        &mut self,
        batch: &[Arc<Message>],
        verdicts: Vec<Verdict>,
        writes: Option<Box<dyn BatchWrites>>,
    ) {
        if let Some(writes) = writes {
            self.next.tally.models += writes.growth();
            self.next.writes = Some(writes);
        }
        let leaders: Vec<_> =
            batch.iter().filter(|message| self.running.remove(&message.position()).is_some()).collect();
        for (message, verdict) in batch.iter().zip(verdicts) {
            match verdict {
                Verdict::Finished { has_receipt, tally } => {
                    let Some(slot) = self.remove_slot(message.position()) else { continue };
                    if message.selected == Selected::LeftOut {
                        self.next.decisions.push((message.position(), true));
                    }
                    let serial = message.event.serial;
                    self.mark_finished(
                        message,
                        Finished { serial, has_receipt, had_row: slot.queued, left_out: None, tally },
                    );
                }
                Verdict::Unfinished { state, attempt } => {
                    self.remove_slot(message.position());
                    self.put_row(message, message.attempts + u32::from(attempt.is_some()), state);
                    self.next.attempts.extend(attempt);
                    if self.is_parking {
                        self.park_followers(message);
                    }
                    self.hold_followers(message, false);
                }
                Verdict::Undeployed { holds_key } => {
                    self.remove_slot(message.position());
                    self.next.attempts.push(FailedAttempt::undeployed(&message.event));
                    if holds_key {
                        self.put_row(message, message.attempts, RowState::Failed);
                        self.hold_followers(message, false);
                    } else {
                        let (hash, attempts) = (message.hash(), message.attempts);
                        let row = QueueRow { key: None, hash, attempts, state: RowState::Failed };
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

    /// Adds a run to the counts that the next checkpoint records.
    pub(crate) fn count_run(&mut self, verdicts: &[Verdict], took: Duration) {
        let count = |wanted: fn(&&Verdict) -> bool| verdicts.iter().filter(wanted).count() as i64;
        let runs = count(|verdict| !matches!(verdict, Verdict::NotRun | Verdict::Undeployed { .. }));
        let failures = count(|verdict| matches!(verdict, Verdict::Unfinished { attempt: Some(_), .. }));
        if runs > 0 {
            self.next.tally +=
                Tally { runs, failures, run_micros: took.as_micros() as i64, ..Tally::default() };
        }
    }
}
