//! Adds each observer's backfills to the status.

use std::collections::HashMap;

use ensue_model::{BackfillStatus, Status, record};

use super::queries::{self, BackfillRecord};
use crate::{
    Result,
    db::Conn,
    runtime::{
        StatusSnapshot,
        tracks::{Track, TrackRole},
    },
};

/// Gives each observer its unfinished backfill, and the latest that has ended.
pub(crate) async fn add_to_status(
    conn: &mut Conn<'_>,
    snapshot: &StatusSnapshot,
    status: &mut Status,
) -> Result<()> {
    if snapshot.tracks.iter().any(|track| track.ends_at.is_some()) {
        let all = Backfills { snapshot, records: queries::all(conn).await? };
        for figures in &mut status.observers {
            (figures.backfill, figures.last_backfill) = all.of(&figures.name);
        }
    }
    Ok(())
}

struct Backfills<'a> {
    snapshot: &'a StatusSnapshot,
    records: HashMap<i64, BackfillRecord>,
}

impl Backfills<'_> {
    /// Returns an observer's unfinished backfill, and its latest backfill that has ended.
    fn of(&self, observer: &str) -> (Option<BackfillStatus>, Option<BackfillStatus>) {
        let own: Vec<_> = self
            .snapshot
            .tracks
            .iter()
            .filter(|track| track.observer == observer && track.ends_at.is_some())
            .collect();
        let (mut unfinished, mut ended) = (None, None);
        for parts in own
            .chunk_by(|one, next| queries::number(&self.records, one) == queries::number(&self.records, next))
        {
            let slot = if parts.iter().any(|part| part.role == TrackRole::Backfilling) {
                &mut unfinished
            } else {
                &mut ended
            };
            *slot = Some(parts);
        }
        (unfinished.and_then(|parts| self.backfill(parts)), ended.and_then(|parts| self.backfill(parts)))
    }

    fn backfill(&self, parts: &[&Track]) -> Option<BackfillStatus> {
        let (first, last) = (parts.first()?, parts.last()?);
        let record = self.records.get(&last.id);
        let (since, until) = record.map(|record| record.plan.range.times).unwrap_or_default();
        let sum = |count: &dyn Fn(&Track) -> u64| parts.iter().map(|part| count(part)).sum::<u64>();
        Some(record!(BackfillStatus {
            number: queries::number(&self.records, last),
            from: first.starts_after + 1,
            to: last.ends_at.unwrap_or_default(),
            cursor: self.snapshot.cursor(last),
            since,
            until,
            running: last.role == TrackRole::Backfilling && self.snapshot.is_served(last),
            events: record.map(|record| record.events),
            done: sum(&|part| {
                let passed = self.snapshot.tally(part).done;
                self.records.get(&part.id).map_or(passed.unsigned_abs(), |record| record.done(passed))
            }),
            filtered: sum(&|part| self.snapshot.tally(part).skipped.unsigned_abs()
                + self.snapshot.erased.get(&part.id).copied().unwrap_or(0)),
            failed: sum(&|part| self.snapshot.queue(part).failed),
            retrying: sum(&|part| self.snapshot.queue(part).retrying),
            held: sum(&|part| self.snapshot.queue(part).held),
            ended_at: record.and_then(|record| record.ended_at),
            cancelled: record.is_some_and(|record| record.cancelled),
        }))
    }
}
