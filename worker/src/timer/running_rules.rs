//! The timer rules that are running. Only their timers fire, and only they can keep another timer waiting.

use ensue_model::Kind;

use super::rule::RuleDetails;
use crate::{
    Result,
    db::{Rows, sql::micros},
    runtime::{Engine, StatusSnapshot},
};

/// The rules that are not paused, and that a worker has. A rule that an operator has stopped, or that a deploy has
/// removed, must not hold up an application's own timers.
#[derive(Default)]
pub(super) struct RunningRules(Vec<RunningRule>);

struct RunningRule {
    track: i64,
    sequence: String,
    delay: i64,
    cursor: i64,
}

impl RunningRules {
    pub(super) fn of(engine: &Engine, snapshot: &StatusSnapshot) -> Result<Self> {
        let mut running = Vec::new();
        for (rule, track) in snapshot.of_kind(Kind::Timer) {
            // A worker that has just started has its own rules before its heartbeat says so.
            if !rule.paused && (snapshot.is_served(track) || engine.program.code_for(track).is_some()) {
                running.push(RunningRule {
                    track: track.id,
                    sequence: rule.declared.sequence.clone(),
                    delay: micros(rule.declared.details.get::<RuleDetails>()?.after),
                    cursor: snapshot.cursor(track),
                });
            }
        }
        Ok(Self(running))
    }

    pub(super) fn has(&self, track: i64) -> bool {
        self.0.iter().any(|rule| rule.track == track)
    }

    pub(super) fn rows(&self) -> Rows<'_> {
        Rows::default()
            .ints("track", self.0.iter().map(|rule| rule.track))
            .ints("delay", self.0.iter().map(|rule| rule.delay))
            .ints("cursor", self.0.iter().map(|rule| rule.cursor))
            .texts("sequence", self.0.iter().map(|rule| rule.sequence.as_str()))
    }
}
