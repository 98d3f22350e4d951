//! The queued messages that a lane has in memory, and that an operator therefore cannot discard.

use std::{collections::BTreeSet, time::Duration};

use super::{LaneSchedule, SLOW};
use crate::runtime::{Message, queue::RowState};

impl LaneSchedule {
    /// The positions of the queued slots, which are those that the lane must claim.
    pub(crate) fn queued_positions(&self) -> BTreeSet<i64> {
        // Most lanes have no queued slot, and this saves them a scan of the whole window.
        if self.queued == 0 {
            return BTreeSet::new();
        }
        self.slots.iter().filter(|(_, slot)| slot.queued).map(|(position, _)| *position).collect()
    }

    /// Whether a message that was just read from the queue has a slot already, or finished while it was being read.
    ///
    /// A key normally has one row that is due. After a crash it can have two, because an event that is run again can land
    /// before its key's failure. Both then get slots, but only the first row is marked as running, so the second is read
    /// again. It must not run twice. Its row is also made a held one, or the lane would keep reading it until its turn.
    pub(super) fn note_if_taken(&mut self, message: &Message) -> bool {
        let position = message.position();
        if !self.slots.contains_key(&position) {
            return self.finished.contains_key(&position) && self.next.finished_rows.contains(&position);
        }
        let chain = message.key.as_ref().and_then(|key| self.chains.get(key));
        let ahead = chain.into_iter().flatten().take_while(|other| **other != position);
        // A held row is made due when the rows before it have gone, so it must not wait for a later one.
        // Behind a later one, the row is only put off.
        if let Some(&latest) = ahead.max() {
            let state = if latest < position { RowState::Held } else { RowState::Retrying(SLOW) };
            self.put_row(message, message.attempts, state);
        }
        true
    }

    /// Drops the queued slots that are not in a run, and leaves those messages to their rows. The lane calls this
    /// when no run will start soon. The messages would otherwise count as running, or stay claimed, and could not be
    /// discarded.
    pub(crate) fn give_back_queued(&mut self) {
        if self.queued == 0 {
            return;
        }
        let slots = self.ready.iter().filter_map(|position| self.slots.get(position));
        let idle: Vec<_> = slots.filter(|slot| slot.queued).map(|slot| slot.message.clone()).collect();
        for message in idle {
            self.ready.remove(&message.position());
            self.remove_slot(message.position());
            let state =
                if message.attempts > 0 { RowState::Retrying(Duration::ZERO) } else { RowState::Waiting };
            self.put_row(&message, message.attempts, state);
            self.hold_followers(&message, false);
        }
        let slots = self.running.keys().filter_map(|position| self.slots.get(position));
        let running: Vec<_> = slots.filter(|slot| slot.queued).map(|slot| slot.message.clone()).collect();
        running.iter().for_each(|message| self.hold_followers(message, true));
    }
}
