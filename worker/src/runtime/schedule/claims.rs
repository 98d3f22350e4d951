//! The queued messages that a lane has in memory, and that an operator therefore cannot discard.

use std::{collections::BTreeSet, time::Duration};

use super::Schedule;
use crate::runtime::queue::RowState;

impl Schedule {
    pub(crate) fn queued_positions(&self) -> BTreeSet<i64> {
        // The usual lane has none, and up to a whole window of other slots.
        if self.queued == 0 {
            return BTreeSet::new();
        }
        self.slots.iter().filter(|(_, slot)| slot.queued).map(|(position, _)| *position).collect()
    }

    /// Leaves to their rows the queued messages that are not in a run. It is for when no run will start soon. They
    /// would otherwise count as running, or stay claimed, and could not be discarded.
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
