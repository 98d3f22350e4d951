//! Tests promise 10 against the records of a run. It has evidence and forgeries of its own, because it needs only a
//! small part of the log.

mod evidence;
mod findings;
mod forgeries;
mod named;
mod reminders;
mod rule;
mod ticks;

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use evidence::TimerEvent;
pub(super) use evidence::TimerEvidence;
use findings::{Clause, Findings};
pub(super) use forgeries::try_forgeries;
use sqlx::Pool;

use crate::{
    sql::Db,
    timers::{ABANDONED, EXPIRED, REMINDED, TICKED},
};

/// How often each case must have happened before the publishers may stop. Each of the four racing clients can still
/// change the case of the timer that it is working on, so at least one of these examples lasts until the end.
const ENOUGH_OF_A_CASE: usize = 5;

/// One pass over the evidence.
struct TimerChecker<'a> {
    evidence: &'a TimerEvidence,
    /// The events of timers and ticks that no check has yet accounted for, by their cause.
    fired: HashMap<&'a str, Vec<&'a TimerEvent>>,
    findings: Findings,
}

/// Returns whether a run that is still going has had every case that the checker requires.
pub(crate) async fn has_every_timer_case<DB: Db>(pool: &Pool<DB>, folder: &Path) -> Result<bool> {
    let evidence = TimerEvidence::gather(pool, folder).await?;
    Ok(check(&evidence).cases_rarer_than(ENOUGH_OF_A_CASE).is_empty())
}

pub(super) fn check(evidence: &TimerEvidence) -> Findings {
    let mut checker = TimerChecker { evidence, fired: HashMap::new(), findings: Findings::default() };
    for event in evidence.of_types(&[EXPIRED, REMINDED, ABANDONED, TICKED]) {
        checker.fired.entry(event.cause.as_str()).or_default().push(event);
    }
    checker.named_timers();
    checker.reminders();
    checker.rule();
    checker.ticks();
    for cause in checker.fired.keys() {
        checker.findings.require(
            Clause::Atomic,
            false,
            format_args!("the timer of `{cause}` fired, and no committed transaction set it"),
        );
    }
    checker.findings
}

impl<'a> TimerChecker<'a> {
    /// Returns the event of a timer that is known to have been set, if it fired. Checks that it fired at most once, and
    /// not early.
    fn firing(&mut self, cause: &str, not_before: i64) -> Option<&'a TimerEvent> {
        let events = self.fired.remove(cause).unwrap_or_default();
        let (count, first) = (events.len(), *events.iter().min_by_key(|event| event.recorded_at)?);
        let at = first.recorded_at;
        self.findings.require(
            Clause::Once,
            count == 1,
            format_args!("the timer of {cause} fired {count} times"),
        );
        self.findings.require(
            Clause::NeverEarly,
            at >= not_before,
            format_args!("the timer of {cause} fired at {at}, and was due at {not_before}"),
        );
        Some(first)
    }
}
