//! Checks the timer rule's events against those that the log's recorded times call for.

use std::collections::BTreeMap;

use super::{
    TimerChecker,
    evidence::TimerEvent,
    findings::{Case, Clause::RuleFollowsLog},
};
use crate::timers::{ABANDONED_AFTER, CHECKED_OUT, UPDATED};

impl TimerChecker<'_> {
    pub(super) fn rule(&mut self) {
        let (evidence, mut carts) = (self.evidence, BTreeMap::<&str, Vec<&TimerEvent>>::new());
        for event in evidence.of_types(&[UPDATED, CHECKED_OUT]) {
            carts.entry(event.stream.as_str()).or_default().push(event);
        }
        for events in carts.values() {
            for (index, event) in events.iter().enumerate() {
                if event.event_type == UPDATED {
                    self.rule_timer(event, events.get(index + 1).copied());
                }
            }
        }
    }

    /// Checks the timer that an event has started, given the next event of the same cart.
    fn rule_timer(&mut self, start: &TimerEvent, next: Option<&TimerEvent>) {
        let (id, deadline) = (&start.id, start.recorded_at + ABANDONED_AFTER.as_micros() as i64);
        let firing = self.firing(id, deadline);
        self.findings.require(
            RuleFollowsLog,
            firing.is_none_or(|firing| firing.stream == start.stream && firing.data == start.data),
            format_args!("the rule's event for {id} has another stream or other data"),
        );

        let Some(next) = next.filter(|next| next.recorded_at < deadline) else {
            self.findings.require(
                RuleFollowsLog,
                firing.is_some(),
                format_args!("the rule never fired for {id}"),
            );
            if firing.is_some() {
                self.findings.note(Case::RuleFired, id);
            }
            return;
        };
        // An event that was recorded before the deadline and committed after it may or may not have been seen in time.
        // The log has no times of commits, so the publisher's record must rule that out.
        if self.evidence.committed_by.get(&next.id).is_none_or(|time| *time >= deadline) {
            self.findings.note(Case::RuleUndecided, id);
            return;
        }
        self.findings.require(
            RuleFollowsLog,
            firing.is_none(),
            format_args!("the rule fired for {id}, though {} was committed in time", next.id),
        );
        self.findings
            .note(if next.event_type == UPDATED { Case::RuleRestarted } else { Case::RuleCancelled }, id);
    }
}
