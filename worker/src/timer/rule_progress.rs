//! How far in time each timer rule has read the log, which says up to when timers may fire.
//!
//! A worker that was down finds a timer due, while the event that cancels it is still unread. So a rule's timer fires
//! only once the rule has read all that was recorded before its time.

use ensue_model::Kind;

use super::rule::RuleDetails;
use crate::{
    Result,
    db::{Conn, sql::micros},
    log::events,
    runtime::{Engine, StatusSnapshot},
};

/// The progress of the rules that are running. A rule that is paused, or that no worker has, is not among them.
#[derive(Default)]
pub(super) struct RuleProgress(Vec<RunningRule>);

struct RunningRule {
    track: i64,
    name: String,
    sequence: String,
    after: i64,
    /// The time, in microseconds, before which the rule has read every event that has been committed.
    read_until: i64,
}

impl RuleProgress {
    /// Reads the rules' progress. Every event that was committed before `now` must have its position.
    pub(super) async fn read(
        engine: &Engine,
        conn: &mut Conn<'_>,
        snapshot: &StatusSnapshot,
        now: i64,
    ) -> Result<Self> {
        let mut running = Vec::new();
        for (rule, track) in snapshot.of_kind(Kind::Timer) {
            // A worker that has just started has its own rules before its heartbeat says so.
            if rule.paused || !snapshot.is_served(track) && engine.program.code_for(track).is_none() {
                continue;
            }
            let (name, sequence) = (rule.declared.name.clone(), rule.declared.sequence.clone());
            // An event that was committed before some time comes before every event that was recorded after it. So the
            // first unread event says how far the rule has read.
            let unread =
                events::next_recorded_at(conn, &sequence, snapshot.cursor(track), &track.events).await?;
            let after = micros(rule.declared.details.get::<RuleDetails>()?.after);
            running.push(RunningRule {
                track: track.id,
                name,
                sequence,
                after,
                read_until: unread.map_or(now, |at| at.min(now)),
            });
        }
        Ok(Self(running))
    }

    /// Returns the latest due time of the timers that a rule may fire, or `None` if the rule is not running.
    pub(super) fn fires_until(&self, rule: i64) -> Option<i64> {
        let own = self.0.iter().find(|running| running.track == rule)?;
        let neighbours = self.0.iter().filter(|other| other.sequence == own.sequence);
        neighbours.map(RunningRule::has_set_until).chain([own.read_until]).min()
    }

    /// Returns the name of a rule that is so far behind that it may still set a timer, in this sequence, which is due
    /// before this time.
    pub(super) fn behind(&self, sequence: &str, due_at: i64) -> Option<&str> {
        let found = self.0.iter().find(|rule| rule.sequence == sequence && rule.has_set_until() < due_at);
        found.map(|rule| rule.name.as_str())
    }
}

impl RunningRule {
    /// Returns the time before which no timer that the rule has yet to set can be due.
    fn has_set_until(&self) -> i64 {
        self.read_until + self.after
    }
}
