//! The timer rules that are running. Only their timers fire, and only they can keep another timer waiting.

use std::collections::BTreeSet;

use ensue_model::Kind;

use super::{queries::waits, rule::RuleDetails};
use crate::{
    Metadata, Result,
    db::{Conn, Rows, sql::micros},
    filter::Filter,
    runtime::{Engine, StatusSnapshot, lanes},
};

/// The rules that are not paused, and that a worker has. A rule that an operator has stopped, or that a deploy has
/// removed, must not hold up an application's own timers.
#[derive(Default)]
pub(super) struct RunningRules(Vec<RunningRule>);

struct RunningRule {
    track: i64,
    sequence: String,
    events: Filter,
    delay: i64,
    cursor: i64,
}

/// A timer that has a stream.
#[derive(Clone, Copy)]
pub(super) struct StreamTimer<'a> {
    pub(super) sequence: &'a str,
    pub(super) stream: &'a str,
    pub(super) due_at: i64,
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
                    events: track.events.clone(),
                    delay: micros(rule.declared.details.get::<RuleDetails>()?.after),
                    cursor: snapshot.cursor(track),
                });
            }
        }
        Ok(Self(running))
    }

    /// Reads the cursors again. That must come before the timers are read, so that the timers show all that the rules
    /// have done up to those cursors.
    pub(super) async fn update_cursors(&mut self, conn: &mut Conn<'_>) -> Result<()> {
        let lanes = if self.0.is_empty() { Vec::new() } else { lanes::all(conn).await? };
        for rule in &mut self.0 {
            rule.cursor =
                lanes.iter().find(|lane| lane.track == rule.track).map_or(rule.cursor, |lane| lane.cursor);
        }
        Ok(())
    }

    pub(super) fn has(&self, track: i64) -> bool {
        self.0.iter().any(|rule| rule.track == track)
    }

    pub(super) fn tracks(&self) -> Rows<'_> {
        Rows::default().ints("track", self.0.iter().map(|rule| rule.track))
    }

    /// Whether any rule lists the exact type of an event that a rule fires, and so may act on it.
    pub(super) fn follow(&self, fired: &Metadata) -> bool {
        let lists = |rule: &RunningRule| rule.events.0.iter().any(|pattern| pattern == fired.event_type());
        self.0.iter().any(|rule| rule.sequence == fired.sequence() && lists(rule))
    }

    /// Returns, for each of the timers of the rule `own`, the track of a rule that must first read on in its stream.
    ///
    /// A timer's own rule may cancel it for any event from before its time. Another rule may still set an earlier timer,
    /// for an event that is older than that by the rule's delay.
    pub(super) async fn unread_by(
        &self,
        conn: &mut Conn<'_>,
        own: i64,
        timers: &[Option<StreamTimer<'_>>],
    ) -> Result<Vec<Option<i64>>> {
        let mut behind = vec![None; timers.len()];
        for rule in &self.0 {
            let in_sequence = |timer: &StreamTimer<'_>| timer.sequence == rule.sequence;
            let streams = BTreeSet::from_iter(
                timers.iter().flatten().filter(|one| in_sequence(one)).map(|one| one.stream),
            );
            let streams = Vec::from_iter(streams);
            let unread =
                waits::first_unread(conn, (rule.track, rule.cursor), &rule.sequence, &streams).await?;
            let delay = if rule.track == own { 0 } else { rule.delay };
            for (timer, behind) in timers.iter().zip(&mut behind) {
                let since = timer
                    .filter(in_sequence)
                    .and_then(|timer| Some((unread.get(timer.stream)?, timer.due_at)));
                if since.is_some_and(|(since, due_at)| since + delay <= due_at) {
                    behind.get_or_insert(rule.track);
                }
            }
        }
        Ok(behind)
    }
}
