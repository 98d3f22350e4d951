//! Checks the timers that the handler `book` sets. They have no names, so a timer from a run that was rolled back would
//! show as a second firing.

use super::{
    TimerChecker,
    findings::{Case, Clause},
};

impl TimerChecker<'_> {
    pub(super) fn reminders(&mut self) {
        let evidence = self.evidence;
        for id in &evidence.reminders {
            let due = self.fired.get(id.as_str()).and_then(|events| events.first()?.data.parse::<i64>().ok());
            let has_fired = self.firing(id, due.unwrap_or(i64::MAX)).is_some();
            self.findings.require(
                Clause::Atomic,
                has_fired,
                format_args!("the timer that `book` set for {id} never fired"),
            );
            if has_fired {
                self.findings.note(Case::HandlerFired, id);
            }
        }
    }
}
