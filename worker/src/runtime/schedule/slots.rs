//! The steps that move one event between a slot and a queue row, and keep the counts and the chains of keys right.

use std::{sync::Arc, time::Instant};

use super::{Finished, LaneSchedule, Slot};
use crate::runtime::{
    Message,
    queue::{
        RowState,
        checkpoint::{FailedAttempt, QueueRow},
    },
};

impl LaneSchedule {
    /// Gives held rows to the slots behind a message, and drops those slots. With `keep_run`, the slots that are in a
    /// run stay.
    pub(super) fn hold_followers(&mut self, message: &Message, keep_run: bool) {
        let chain = message.key.as_ref().and_then(|key| self.chains.get(key)).cloned().unwrap_or_default();
        for position in chain {
            self.enqueue(position, RowState::Held);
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
    pub(super) fn enqueue(&mut self, position: i64, state: RowState) {
        let Some(slot) = self.slots.get_mut(&position).filter(|slot| !slot.queued) else { return };
        slot.queued = true;
        let message = slot.message.clone();
        self.queued += 1;
        self.queued_weight += message.event.weight();
        self.weight -= message.event.weight();
        self.put_row(&message, message.attempts, state);
    }

    /// Gives an event from the log a held row if its key is blocked, and otherwise a slot.
    pub(super) fn place(&mut self, message: Arc<Message>, is_held: bool, now: Instant) {
        if is_held {
            self.put_row(&message, message.attempts, RowState::Held);
        } else {
            self.add_slot(message, false, now);
        }
    }

    /// Adds a slot at the end of its key's chain.
    pub(super) fn add_slot(&mut self, message: Arc<Message>, queued: bool, now: Instant) {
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

    pub(super) fn make_ready(&mut self, position: i64) {
        let Some(slot) = self.slots.get(&position) else { return };
        self.ready.insert(position);
        // A queued slot's row is marked as running. If it looked due, the message would be resumed twice.
        if slot.queued {
            let message = slot.message.clone();
            self.put_row(&message, message.attempts, RowState::Running);
        }
    }

    /// Removes a slot that is first of its key.
    pub(super) fn remove_slot(&mut self, position: i64) -> Option<Slot> {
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

    /// Removes a slot and updates the counts. The caller must remove it from its key's chain.
    pub(super) fn forget_slot(&mut self, position: i64) -> Option<Slot> {
        let slot = self.slots.remove(&position)?;
        self.queued -= usize::from(slot.queued);
        *self.weight_of(slot.queued) -= slot.message.event.weight();
        Some(slot)
    }

    fn weight_of(&mut self, queued: bool) -> &mut usize {
        if queued { &mut self.queued_weight } else { &mut self.weight }
    }

    /// Records that a message has finished. The next checkpoint deletes its row, if it has one.
    pub(super) fn mark_finished(&mut self, message: &Message, finished: Finished) {
        if finished.had_row {
            self.next.rows.remove(&message.position());
            self.next.finished_rows.push(message.position());
            self.touched.extend(message.key.clone());
        }
        self.finished.insert(message.position(), finished);
        self.newly_finished += 1;
    }

    /// Makes the next checkpoint add or change a message's row.
    pub(super) fn put_row(&mut self, message: &Message, attempts: u32, mut state: RowState) {
        // A held message that this release has no code for would only go to the journal when its turn came. It goes
        // there now, so that it is counted, and so that one discard covers it too.
        if state == RowState::Held && message.is_undeployed {
            state = RowState::Failed;
            self.next.attempts.push(FailedAttempt::undeployed(&message.event));
        }
        let row = QueueRow { key: message.key.clone(), hash: message.hash(), attempts, state };
        self.next.rows.insert(message.position(), row);
        self.blocked.extend(message.key.clone());
        if state == RowState::Held {
            self.touched.extend(message.key.clone());
        }
    }
}
