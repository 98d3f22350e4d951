//! What a check of the timers finds: the breaches, and which cases the run has put to the test.

use std::{collections::BTreeMap, fmt};

/// A part of promise 10.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    Once,
    NeverEarly,
    /// A timer exists if and only if its transaction commits.
    Atomic,
    /// Of a firing and a cancel or a replacement, exactly one wins.
    OneWinner,
    /// The rule's events are those that the log's recorded times call for.
    RuleFollowsLog,
    EveryTick,
}

/// What became of one timer or tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Case {
    /// A timer that was set from Rust fired, and no later request for its name was committed.
    RustFired,
    /// A timer that was set by SQL fired, and no later request for its name was committed.
    SqlFired,
    HandlerFired,
    RolledBack,
    CancelWon,
    CancelLost,
    ReplacementWon,
    ReplacementLost,
    RuleFired,
    RuleCancelled,
    RuleRestarted,
    Ticked,
    /// The publisher never learned whether its request was committed.
    Unanswered,
    /// The rule's timer was allowed both to fire and not to.
    RuleUndecided,
}

use Case::*;

/// The cases without which a run has not tested the promise. The others depend on the faults' timing.
const REQUIRED: [Case; 12] = [
    RustFired,
    SqlFired,
    HandlerFired,
    RolledBack,
    CancelWon,
    CancelLost,
    ReplacementWon,
    ReplacementLost,
    RuleFired,
    RuleCancelled,
    RuleRestarted,
    Ticked,
];

#[derive(Default)]
pub(in crate::checker) struct Findings {
    pub(in crate::checker) breaches: Vec<String>,
    broken: Vec<Clause>,
    /// The cause of each timer that was an example of a case.
    examples: BTreeMap<Case, Vec<String>>,
}

impl Findings {
    /// Records a breach of the clause, unless the condition holds.
    pub(super) fn require(&mut self, clause: Clause, holds: bool, otherwise: fmt::Arguments<'_>) {
        if !holds {
            self.breaches.push(otherwise.to_string());
            self.broken.push(clause);
        }
    }

    pub(super) fn note(&mut self, case: Case, cause: &str) {
        self.examples.entry(case).or_default().push(cause.to_owned());
    }

    pub(super) fn is_broken(&self, clause: Clause) -> bool {
        self.broken.contains(&clause)
    }

    pub(super) fn examples_of(&self, case: Case) -> &[String] {
        self.examples.get(&case).map_or(&[][..], Vec::as_slice)
    }

    /// Returns the required cases that have fewer examples than this.
    pub(super) fn cases_rarer_than(&self, least: usize) -> Vec<Case> {
        REQUIRED.into_iter().filter(|case| self.examples_of(*case).len() < least).collect()
    }

    pub(in crate::checker) fn describe(&self) {
        let counts: BTreeMap<_, _> = self.examples.iter().map(|(case, all)| (case, all.len())).collect();
        println!("Timers and ticks: {counts:?}.");
    }
}
