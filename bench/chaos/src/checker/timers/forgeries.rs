//! Changes to the evidence about timers, each of which must show one clause broken. They prove that the checks can
//! fail.

use anyhow::{Context, Result, ensure};

use super::{
    check,
    evidence::{TimerEvent, TimerEvidence},
    findings::{
        Case::{self, *},
        Clause::{self, *},
    },
};
use crate::{
    record::TimerRequest,
    timers::{EXPIRED, REQUESTED},
};

/// Changes the evidence about the timer that has this cause. Returns `None` if there is nothing to change.
type Forge = fn(&mut TimerEvidence, &str) -> Option<()>;

/// Each forgery has a description, the case of the timer that it changes, the change, and the clause that it breaks.
const FORGERIES: &[(&str, Case, Forge, Clause)] = &[
    ("a named timer that fired twice", RustFired, fire_twice, Once),
    ("a handler's timer that fired twice", HandlerFired, fire_twice, Once),
    ("a rule's timer that fired twice", RuleFired, fire_twice, Once),
    ("a tick that was published twice", Ticked, fire_twice, Once),
    ("a named timer that fired early", SqlFired, fire_early, NeverEarly),
    ("a handler's timer that fired early", HandlerFired, fire_early, NeverEarly),
    ("a rule's timer that fired early", RuleFired, fire_early, NeverEarly),
    ("a tick that was published early", Ticked, fire_early, NeverEarly),
    ("a rolled-back timer that fired", RolledBack, fire, Atomic),
    ("a committed timer that never fired", SqlFired, never_fire, Atomic),
    ("a handler's timer that never fired", HandlerFired, never_fire, Atomic),
    ("a committed request that is gone, though no server lost it", RustFired, lose_request, Atomic),
    ("a timer that fired though its cancel won", CancelWon, fire, OneWinner),
    ("a timer that never fired though its cancel lost", CancelLost, never_fire, OneWinner),
    ("a timer that fired only after its cancel had lost", CancelLost, fire_last, OneWinner),
    ("a timer that fired though it was replaced", ReplacementWon, fire, OneWinner),
    ("a timer that vanished without being replaced", ReplacementLost, never_fire, OneWinner),
    ("a rule's timer that never fired", RuleFired, never_fire, RuleFollowsLog),
    ("a rule's timer that fired though it was cancelled", RuleCancelled, fire, RuleFollowsLog),
    ("a rule's timer that fired though it was started anew", RuleRestarted, fire, RuleFollowsLog),
    ("a rule's event without its data", RuleFired, clear_data, RuleFollowsLog),
    ("a missing tick", Ticked, never_fire, EveryTick),
];

/// Fails unless the run has had every required case, and the checker finds every forgery. Returns how many it tried.
pub(in crate::checker) fn try_forgeries(evidence: &TimerEvidence) -> Result<usize> {
    let findings = check(evidence);
    let untested = findings.cases_rarer_than(1);
    ensure!(untested.is_empty(), "the run has not tested promise 10, since it had no case of {untested:?}");
    for &(what, case, forge, breaks) in FORGERIES {
        let mut forged = evidence.clone();
        let outcome = findings.examples_of(case).first().and_then(|cause| forge(&mut forged, cause));
        outcome.with_context(|| format!("the run left nothing from which to forge {what}"))?;
        ensure!(check(&forged).is_broken(breaks), "the checker misses {what}");
    }
    Ok(FORGERIES.len())
}

/// Adds a firing that has nothing wrong with it, except that it should not be there.
fn fire(evidence: &mut TimerEvidence, cause: &str) -> Option<()> {
    let like = evidence.log.iter().find(|event| event.id == cause).cloned().unwrap_or_default();
    let (id, event_type) = ("forged".to_owned(), EXPIRED.to_owned());
    evidence.log.push(TimerEvent { id, event_type, cause: cause.to_owned(), recorded_at: i64::MAX, ..like });
    Some(())
}

fn fire_twice(evidence: &mut TimerEvidence, cause: &str) -> Option<()> {
    let again = firing_of(evidence, cause)?.clone();
    evidence.log.push(again);
    Some(())
}

/// Makes a firing one microsecond early. The time of a timer's event is its due time, but a publisher knows only a
/// bound on that.
fn fire_early(evidence: &mut TimerEvidence, cause: &str) -> Option<()> {
    let not_before = request_of(evidence, cause).and_then(|request| request.not_before);
    firing_of(evidence, cause).map(|firing| firing.recorded_at = not_before.unwrap_or(firing.time) - 1)
}

fn fire_last(evidence: &mut TimerEvidence, cause: &str) -> Option<()> {
    firing_of(evidence, cause).map(|firing| firing.version = i64::MAX)
}

fn never_fire(evidence: &mut TimerEvidence, cause: &str) -> Option<()> {
    let index = evidence.log.iter().position(|event| event.cause == cause)?;
    evidence.log.remove(index);
    Some(())
}

fn clear_data(evidence: &mut TimerEvidence, cause: &str) -> Option<()> {
    firing_of(evidence, cause).map(|firing| firing.data.clear())
}

/// Removes all that a request has left in the database, as a loss of commits would, but with no record of a loss.
fn lose_request(evidence: &mut TimerEvidence, cause: &str) -> Option<()> {
    request_of(evidence, cause)?.committed = Some(true);
    evidence.log.retain(|event| event.event_type != REQUESTED || event.id != cause);
    never_fire(evidence, cause)
}

fn firing_of<'a>(evidence: &'a mut TimerEvidence, cause: &str) -> Option<&'a mut TimerEvent> {
    evidence.log.iter_mut().find(|event| event.cause == cause)
}

fn request_of<'a>(evidence: &'a mut TimerEvidence, id: &str) -> Option<&'a mut TimerRequest> {
    evidence.requests.iter_mut().find(|request| request.id() == id)
}
