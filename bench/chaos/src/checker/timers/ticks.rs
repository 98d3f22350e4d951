//! Checks that the schedule has published a tick for every second.

use super::{
    TimerChecker,
    findings::{Case, Clause},
};
use crate::timers::{CHECKED_OUT, REQUESTED, TICKED, UPDATED};

const MICROS_IN_A_SECOND: i64 = 1_000_000;

impl TimerChecker<'_> {
    /// Requires every tick from the first to the last, and also every tick of the time in which the publishers ran. A
    /// publisher has registered the schedule before it publishes, and the schedule is paused only after they have
    /// ended.
    pub(super) fn ticks(&mut self) {
        let evidence = self.evidence;
        let published = evidence.of_types(&[REQUESTED, UPDATED, CHECKED_OUT]);
        let seconds = published.iter().map(|event| event.recorded_at / MICROS_IN_A_SECOND);
        let (Some(began), Some(ended)) = (seconds.clone().min(), seconds.max()) else { return };

        let ticks = evidence.of_types(&[TICKED]);
        let seconds = ticks.iter().map(|tick| tick.time / MICROS_IN_A_SECOND);
        let (first, last) = (seconds.clone().fold(began + 1, i64::min), seconds.fold(ended, i64::max));
        for second in first..=last {
            let time = second * MICROS_IN_A_SECOND;
            let cause = time.to_string();
            let is_there = self.firing(&cause, time).is_some();
            self.findings.require(Clause::EveryTick, is_there, format_args!("the tick at {time} is missing"));
            if is_there && began < second && second <= ended {
                self.findings.note(Case::Ticked, &cause);
            }
        }
    }
}
