//! Notes in memory when each run took place, and writes that to the database now and then.

use std::{
    collections::BTreeMap,
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use parking_lot::Mutex;

use super::{
    Addition, Figures,
    histogram::DenseHistogram,
    runs::{self, BLOCK, RunsRow},
    sample,
};
use crate::{
    Result,
    db::{Store, sql::micros},
    runtime::tracks::{self, TrackRole},
};

/// The most runs of a lane that are listed one by one between two writes. Of any more, only each block's range of times
/// is kept, so that a fast drain pays little.
const MOST_LISTED: usize = 2000;

/// The notes of all of a process's lanes.
#[derive(Default)]
pub(crate) struct RunRecorder(Mutex<Vec<(i64, LaneRecorder)>>);

#[derive(Clone, Default)]
pub(crate) struct LaneRecorder(Arc<Mutex<Notes>>);

#[derive(Default)]
struct Notes {
    times: Option<Box<DenseHistogram>>,
    /// Each listed run's position, start and length. An inline run has no length.
    listed: Vec<(i64, Instant, Option<Duration>)>,
    /// For each block, the range that its other runs lie in.
    ranges: BTreeMap<i64, RunRange>,
}

#[derive(Clone, Copy)]
struct RunRange {
    first: i64,
    last: i64,
    began: Instant,
    ended: Instant,
}

impl RunRange {
    fn widen(&mut self, other: Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        (self.began, self.ended) = (self.began.min(other.began), self.ended.max(other.ended));
    }
}

impl LaneRecorder {
    /// Notes one run, and the positions of the events that it has finished.
    pub(crate) fn note_run(&self, finished: impl Iterator<Item = i64>, began: Instant, ended: Instant) {
        let (notes, took) = (&mut *self.0.lock(), ended - began);
        notes.times.get_or_insert_default().add(took);
        for position in finished {
            if notes.listed.len() < MOST_LISTED {
                notes.listed.push((position, began, Some(took)));
            } else {
                let range = RunRange { first: position, last: position, began, ended };
                notes.ranges.entry(position / BLOCK).or_insert(range).widen(range);
            }
        }
    }

    /// Notes the events that their publishers have run.
    pub(crate) fn note_inline(&self, positions: impl Iterator<Item = i64>) {
        let (listed, now) = (&mut self.0.lock().listed, Instant::now());
        let room = MOST_LISTED.saturating_sub(listed.len());
        listed.extend(positions.take(room).map(|position| (position, now, None)));
    }
}

impl Notes {
    fn rows(&self, track: i64, time_of: impl Fn(Instant) -> i64) -> Vec<RunsRow> {
        let row = |RunRange { first, last, began, ended }, runs| RunsRow {
            track,
            first,
            last,
            began_at: time_of(began),
            ended_at: time_of(ended),
            runs,
        };
        let mut blocks = BTreeMap::<i64, (RunRange, Vec<_>)>::new();
        for &(position, began, took) in &self.listed {
            let own =
                RunRange { first: position, last: position, began, ended: began + took.unwrap_or_default() };
            let (range, runs) = blocks.entry(position / BLOCK).or_insert((own, Vec::new()));
            range.widen(own);
            runs.push((position, time_of(began), took));
        }
        let listed = blocks.into_values().map(|(range, runs)| row(range, Some(runs)));
        listed.chain(self.ranges.values().map(|range| row(*range, None))).collect()
    }
}

impl RunRecorder {
    pub(crate) fn for_lane(&self, track: i64) -> LaneRecorder {
        let lane = LaneRecorder::default();
        self.0.lock().push((track, lane.clone()));
        lane
    }

    /// Writes what has been noted, as of the time `at`. After an error those notes are lost, so that they cannot pile up.
    pub(crate) async fn write(&self, store: &Store, at: DateTime<Utc>) -> Result<()> {
        let mut taken = Vec::new();
        self.0.lock().retain(|(track, lane)| {
            let is_running = Arc::strong_count(&lane.0) > 1;
            taken.push((*track, mem::take(&mut *lane.0.lock())));
            is_running
        });
        taken.retain(|(_, notes)| notes.times.is_some() || !notes.listed.is_empty());
        if taken.is_empty() {
            return Ok(());
        }

        let (instant, now) = (Instant::now(), store.clock.now().timestamp_micros());
        let time_of = |past| now - micros(instant - past);
        let mut transaction = store.begin().await?;
        sample::lock(&mut transaction).await?;
        let (tracks, mut additions, mut rows) =
            (tracks::all(&mut transaction).await?, Vec::new(), Vec::new());
        for (id, notes) in &taken {
            // A replay's work is left out, since it would dwarf the live work.
            let roles = [TrackRole::Live, TrackRole::Backfilling, TrackRole::Backfilled];
            let Some(track) = tracks.iter().find(|track| track.id == *id && roles.contains(&track.role))
            else {
                continue;
            };
            rows.extend(notes.rows(track.id, time_of));
            additions.extend(notes.times.as_deref().map(|times| Addition {
                observer: track.observer.clone(),
                at,
                figures: Figures { run_times: times.into(), ..Figures::default() },
            }));
        }
        super::add(&mut transaction, &additions).await?;
        runs::add(&mut transaction, &rows).await?;
        transaction.commit().await
    }
}
