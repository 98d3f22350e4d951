//! The timers' part of the status: how many are waiting, and why one is overdue.

use ensue_model::{Kind, Status, TimerCounts, TimerRuleStatus, record};

use super::{
    NO_RULE,
    queries::listing::{self, OverdueTimer},
    rule::RuleDetails,
    running_rules::{RunningRules, StreamTimer},
};
use crate::{
    Result,
    db::Conn,
    log::guards::{self, GuardedType},
    runtime::{Engine, StatusSnapshot},
};

/// How many of a rule's timers a quick status counts.
const MOST_COUNTED: i64 = 100_000;

struct TimerFigures<'a> {
    snapshot: &'a StatusSnapshot,
    running: RunningRules,
    guarded: Vec<GuardedType>,
    has_workers: bool,
}

pub(super) async fn add(
    engine: &Engine,
    conn: &mut Conn<'_>,
    snapshot: &StatusSnapshot,
    status: &mut Status,
) -> Result<()> {
    let all = TimerFigures {
        snapshot,
        running: RunningRules::of(engine, snapshot)?,
        guarded: guards::all(conn).await?,
        has_workers: status.workers > 0,
    };
    status.timers = all.counts(conn, NO_RULE).await?;
    for (rule, track, figures) in snapshot.with_figures(Kind::Timer, status) {
        let RuleDetails { events, cancel, after, event_type } = rule.declared.details.get()?;
        figures.timer = Some(record!(TimerRuleStatus {
            events: events.0,
            cancel: cancel.0,
            after_millis: after.as_millis() as u64,
            event_type,
            timers: all.counts(conn, track.id).await?,
        }));
    }
    Ok(())
}

impl TimerFigures<'_> {
    async fn counts(&self, conn: &mut Conn<'_>, rule: i64) -> Result<TimerCounts> {
        let most = if self.snapshot.is_exact { i64::MAX - 1 } else { MOST_COUNTED };
        let mut counts = listing::counts(conn, rule, most).await?;
        if counts.overdue > 0 {
            let Some(first) = listing::first_overdue(conn, rule, &self.running).await? else {
                counts.overdue = 0;
                return Ok(counts);
            };

            let OverdueTimer { sequence, stream, due_at, .. } = &first;
            let in_stream = stream.as_deref().map(|stream| StreamTimer { sequence, stream, due_at: *due_at });
            let unread_by = self.running.unread_by(conn, rule, &[in_stream]).await?.pop().flatten();
            (counts.overdue_since, counts.overdue_cause) =
                (Some(first.since), Some(self.cause(rule, &first, unread_by)));
        }
        Ok(counts)
    }

    fn cause(&self, rule: i64, timer: &OverdueTimer, unread_by: Option<i64>) -> String {
        let own = self.snapshot.of_kind(Kind::Timer).into_iter().find(|(_, track)| track.id == rule);
        let mut stalls = self.snapshot.workers.iter().flat_map(|worker| &worker.stalls);
        let stream = timer.stream.as_deref().unwrap_or_default();
        let mut guards = self.guarded.iter().filter(|one| one.covers(&timer.sequence, &timer.event_type));
        let is_served = |name: &str| self.snapshot.workers.iter().any(|worker| worker.has(name));
        if !self.has_workers {
            "no worker is alive".to_owned()
        } else if own.is_some_and(|(_, track)| !self.snapshot.is_served(track)) {
            "no live worker has the rule".to_owned()
        } else if own.is_some_and(|(rule, _)| rule.paused) {
            "the rule is paused".to_owned()
        } else if let Some(GuardedType { guard, .. }) = guards.find(|one| !is_served(&one.guard)) {
            format!(
                "no live worker has its guard {guard}. Start one that has, or forget the guard to lift it"
            )
        } else if let Some(stall) = stalls.find(|stall| stall.track == Some(NO_RULE)) {
            stall.cause.clone()
        } else if timer.is_queued {
            format!("an event of {stream} is in the rule's queue or journal, and may cancel it")
        } else if let Some(behind) = unread_by.and_then(|track| self.snapshot.track(track)) {
            format!("the rule {} has yet to read an earlier event of {stream}", behind.observer)
        } else if timer.has_previous {
            format!("an earlier timer of {stream} has not fired")
        } else {
            "an open transaction has locked it or its stream, or the workers are still firing a backlog"
                .to_owned()
        }
    }
}
