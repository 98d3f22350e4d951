//! Turns all that has happened in memory into the next checkpoint.

use std::{mem, time::Instant};

use crate::runtime::{
    queue::{RowState, checkpoint::Checkpoint},
    schedule::{LaneSchedule, LeftOut, SLOW},
};

/// What a checkpoint does besides recording progress.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CheckpointMode {
    /// The checkpoint only records what has happened.
    Record,
    /// The checkpoint also gives rows to slow runs, so that the cursor can pass them. `spare_runner` says that a
    /// runner is idle, and so could run other keys if the window had room for them.
    Unblock { now: Instant, spare_runner: bool },
    /// The checkpoint also gives receipts to the finished events beyond the cursor, so that the next worker repeats
    /// none.
    HandOver,
}

impl LaneSchedule {
    /// Returns a checkpoint of all that has happened since the last one. Nothing may be admitted or resumed until it
    /// is committed, because the database does not have its rows before then.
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
        // Finished events beyond the cursor are read again after a crash. They need receipts if running them again
        // would bring back a message whose row is gone, or would repeat writes that this checkpoint commits.
        let all_need_receipts = mode == CheckpointMode::HandOver || checkpoint.writes.is_some();
        for (position, finished) in self.finished.iter_mut().filter(|(_, finished)| !finished.has_receipt) {
            let needs_receipt = match &finished.left_out {
                None => all_need_receipts || finished.had_row,
                // The next worker may have a wider condition, and must not run the event after later ones of its key.
                // But a publisher takes a receipt as proof that the earlier events of its stream have finished too.
                Some(LeftOut { key }) => {
                    let first_unfinished = key.as_ref().and_then(|key| self.chains.get(key)?.front());
                    mode == CheckpointMode::HandOver && first_unfinished.is_none_or(|first| first > position)
                }
            };
            if needs_receipt {
                finished.has_receipt = true;
                checkpoint.new_receipts.push(finished.serial);
                checkpoint.decisions.extend(finished.left_out.is_some().then_some((*position, true)));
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

    /// Gives rows to the slow runs, and to the slots behind them, so that the cursor can pass them.
    fn unblock(&mut self, now: Instant, spare_runner: bool) {
        // One busy key can fill the window with quick events, and so delay the other keys just as a slow run does.
        // The oldest event then counts as slow by the time since it was admitted.
        let is_crowded = spare_runner && self.ready.is_empty() && !self.has_room();
        let oldest = self.cursor() + 1;
        let slow_messages = self.running.iter().filter_map(|(position, began)| {
            let slot = self.slots.get(position).filter(|slot| !slot.queued)?;
            let since = if is_crowded && *position == oldest { slot.admitted } else { *began };
            (now.duration_since(since) >= SLOW).then(|| slot.message.clone())
        });
        for message in slow_messages.collect::<Vec<_>>() {
            self.enqueue(message.position(), RowState::Running);
            self.hold_followers(&message, true);
        }
    }
}
