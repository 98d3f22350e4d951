//! Turns all that has happened in memory into the next checkpoint.

use std::{mem, time::Instant};

use super::{SLOW, Schedule};
use crate::runtime::queue::{RowState, checkpoint::Checkpoint};

/// What else a checkpoint should do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CheckpointMode {
    /// Only record what has happened.
    Record,
    /// Also give rows to runs that hold the cursor up. `spare_runner` says that others are kept waiting.
    Unblock { now: Instant, spare_runner: bool },
    /// Also give receipts to all that is finished beyond the cursor, so that the next worker repeats nothing.
    HandOver,
}

impl Schedule {
    /// Hands over all that has happened since the last one. Nothing may be admitted or resumed until it is
    /// committed.
    pub(crate) fn checkpoint(&mut self, mode: CheckpointMode) -> Checkpoint {
        if let CheckpointMode::Unblock { now, spare_runner } = mode {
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
        let seal_all = mode == CheckpointMode::HandOver || checkpoint.writes.is_some();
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
    pub(crate) fn cursor(&self) -> i64 {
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
            self.enqueue(message.position(), RowState::Running);
            self.hold_followers(&message, true);
        }
    }
}
