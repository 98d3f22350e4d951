//! An observer's backfills, for the status.

use ensue_model::{BackfillStatus, record};

use super::Tables;
use crate::store::tracks::{Role, Track};

impl Tables {
    /// The one that is unfinished, and the latest that has ended.
    pub(super) fn backfills(&self, observer: &str) -> (Option<BackfillStatus>, Option<BackfillStatus>) {
        let own: Vec<_> = self
            .tracks
            .iter()
            .filter(|track| track.observer == observer && track.ends_at.is_some())
            .collect();
        let (mut unfinished, mut ended) = (None, None);
        for parts in own.chunk_by(|one, next| self.backfill_number(one) == self.backfill_number(next)) {
            let slot = if parts.iter().any(|part| part.role == Role::Backfilling) {
                &mut unfinished
            } else {
                &mut ended
            };
            *slot = Some(parts);
        }
        (unfinished.and_then(|parts| self.backfill(parts)), ended.and_then(|parts| self.backfill(parts)))
    }

    fn backfill_number(&self, track: &Track) -> u32 {
        self.backfills.get(&track.id).map_or(track.generation, |record| record.number)
    }

    fn backfill(&self, parts: &[&Track]) -> Option<BackfillStatus> {
        let (first, last) = (parts.first()?, parts.last()?);
        let record = self.backfills.get(&last.id);
        let (since, until) = record.map(|record| record.plan.range.times).unwrap_or_default();
        let sum = |count: &dyn Fn(&Track) -> u64| parts.iter().map(|part| count(part)).sum::<u64>();
        Some(record!(BackfillStatus {
            number: self.backfill_number(last),
            from: first.starts_after + 1,
            to: last.ends_at.unwrap_or_default(),
            cursor: self.cursor(last),
            since,
            until,
            running: last.role == Role::Backfilling && self.is_served(last),
            events: record.map(|record| record.events),
            done: sum(&|part| {
                let passed = self.tally(part).done;
                self.backfills.get(&part.id).map_or(passed.unsigned_abs(), |record| record.done(passed))
            }),
            failed: sum(&|part| self.queue(part).failed),
            retrying: sum(&|part| self.queue(part).retrying),
            held: sum(&|part| self.queue(part).held),
            ended_at: record.and_then(|record| record.ended_at),
            cancelled: record.is_some_and(|record| record.cancelled),
        }))
    }
}
