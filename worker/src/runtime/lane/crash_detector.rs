//! Finds an event that kills the process which runs it, as by using up its memory.
//!
//! A lane counts the workers that have died while holding it. After two it runs one event at a time, and first records
//! that event's position. If two workers in a row die with the same position on record, that event goes to the journal
//! without a further run.

use std::time::{Duration, Instant};

use crate::runtime::lanes::Lane;

/// After this many workers in a row have died on a lane, it runs one event at a time, to find the one at fault. A
/// single death may have nothing to do with the lane's events.
const CRASHES_TO_ISOLATE: u32 = 2;
/// A lane forgets its crashes after this many runs or this much time, unless it runs out of work first.
const RUNS_TO_CLEAR: u64 = 1000;
const TIME_TO_CLEAR: Duration = Duration::from_secs(30);

pub(super) enum CrashDetector {
    /// No crash is on record.
    Clear,
    /// A worker has died on the lane. Events run as usual.
    Watching { since: Instant },
    /// Several workers have died on the lane, so each event runs alone. `culprit` is the position that was running at
    /// both of the last two deaths, if it was the same one.
    Isolating { since: Instant, culprit: Option<i64> },
}

impl CrashDetector {
    pub(super) fn new(lane: &Lane, now: Instant) -> Self {
        match lane.crashes {
            0 => Self::Clear,
            CRASHES_TO_ISOLATE.. => Self::Isolating { since: now, culprit: lane.culprit },
            _ => Self::Watching { since: now },
        }
    }

    pub(super) fn has_crashes(&self) -> bool {
        !matches!(self, Self::Clear)
    }

    /// Whether each event must run alone.
    pub(super) fn isolates(&self) -> bool {
        matches!(self, Self::Isolating { .. })
    }

    /// Whether the event at this position is the one that kills workers. The answer is true only once, so that an
    /// operator's retry runs the event.
    pub(super) fn take_culprit(&mut self, position: Option<i64>) -> bool {
        match self {
            Self::Isolating { culprit, .. } => {
                culprit.take_if(|culprit| Some(*culprit) == position).is_some()
            }
            Self::Clear | Self::Watching { .. } => false,
        }
    }

    /// Whether the lane has survived for long enough that its crashes can be forgotten.
    pub(super) fn may_clear(&self, runs_finished: u64, is_out_of_work: bool, now: Instant) -> bool {
        match *self {
            Self::Clear => false,
            Self::Watching { since } | Self::Isolating { since, .. } => {
                is_out_of_work || runs_finished >= RUNS_TO_CLEAR || now - since >= TIME_TO_CLEAR
            }
        }
    }
}
