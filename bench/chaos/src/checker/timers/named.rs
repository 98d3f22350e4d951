//! Checks the publishers' named timers. The committed requests for a name, with what each was told, say exactly which
//! of its timers must have fired.

use std::collections::HashMap;

use super::{
    TimerChecker,
    evidence::TimerEvent,
    findings::{Case, Clause},
};
use crate::{record::TimerRequest, timers::REQUESTED};

/// A timer that a committed request has set.
struct SetTimer<'a> {
    request: &'a TimerRequest,
    firing: Option<&'a TimerEvent>,
}

impl TimerChecker<'_> {
    pub(super) fn named_timers(&mut self) {
        let evidence = self.evidence;
        let witnesses: HashMap<&str, &TimerEvent> =
            evidence.of_types(&[REQUESTED]).into_iter().map(|event| (event.id.as_str(), event)).collect();
        for requests in evidence.requests.chunk_by(|one, next| one.timer == next.timer) {
            let mut latest = None;
            for request in requests {
                let id = request.id();
                let witness = witnesses.get(id.as_str()).copied();
                self.commit(request, witness.is_some() || evidence.lost.contains(&id));
                // A lost commit took its timer or its cancel with it, and so counts as if it had never been made.
                let Some(witness) = witness else { continue };
                match latest.take() {
                    Some(timer) => self.race(timer, request, witness),
                    None => self.findings.require(
                        Clause::Atomic,
                        !request.was_pending,
                        format_args!("{id} found a timer that no committed transaction had left"),
                    ),
                }
                if let Some(not_before) = request.not_before {
                    latest = Some(SetTimer { request, firing: self.firing(&id, not_before) });
                }
            }
            if let Some(timer) = latest {
                self.left_alone(timer);
            }
        }
    }

    /// Checks that a request's transaction ended as its publisher was told.
    fn commit(&mut self, request: &TimerRequest, was_committed: bool) {
        let (id, told) = (request.id(), request.committed.unwrap_or(was_committed));
        self.findings.require(
            Clause::Atomic,
            was_committed == told,
            format_args!("{id} was committed: {was_committed}; its publisher was told {told}"),
        );
        match request.committed {
            None => self.findings.note(Case::Unanswered, &id),
            Some(false) if request.not_before.is_some() => self.findings.note(Case::RolledBack, &id),
            Some(_) => {}
        }
    }

    /// Checks a timer against the next committed request for its name, whose own event is `witness`.
    fn race(&mut self, timer: SetTimer<'_>, next: &TimerRequest, witness: &TimerEvent) {
        let (id, next_id) = (timer.request.id(), next.id());
        if next.was_pending {
            self.findings.require(
                Clause::OneWinner,
                timer.firing.is_none(),
                format_args!("{next_id} was told that it was in time, and the timer of {id} fired"),
            );
        } else {
            // Both events are in one stream. A firing that came after the request was still pending when it was made.
            self.findings.require(
                Clause::OneWinner,
                timer.firing.is_some_and(|firing| firing.version < witness.version),
                format_args!("{next_id} was told that it was too late, and the timer of {id} had not fired"),
            );
        }
        let case = match (next.not_before, next.was_pending) {
            (None, true) => Case::CancelWon,
            (None, false) => Case::CancelLost,
            (Some(_), true) => Case::ReplacementWon,
            (Some(_), false) => Case::ReplacementLost,
        };
        self.findings.note(case, &id);
    }

    /// Checks a timer that nothing has cancelled or replaced.
    fn left_alone(&mut self, timer: SetTimer<'_>) {
        let (id, has_fired) = (timer.request.id(), timer.firing.is_some());
        self.findings.require(Clause::Atomic, has_fired, format_args!("the timer of {id} never fired"));
        if has_fired {
            self.findings.note(if timer.request.is_sql { Case::SqlFired } else { Case::RustFired }, &id);
        }
    }
}
