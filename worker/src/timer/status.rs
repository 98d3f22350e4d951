//! The timers' part of the status: how many are waiting, and why one is overdue.

use ensue_model::{Kind, Status, TimerCounts, TimerRuleStatus, record};

use super::{
    NO_RULE,
    queries::listing::{self, OverdueTimer},
    rule::RuleDetails,
    rule_progress::RuleProgress,
};
use crate::{
    Result,
    db::Conn,
    runtime::{Engine, StatusSnapshot},
};

/// How many of a rule's timers a quick status counts.
const MOST_COUNTED: i64 = 100_000;

struct TimerFigures<'a> {
    engine: &'a Engine,
    snapshot: &'a StatusSnapshot,
    now: i64,
    has_workers: bool,
}

pub(super) async fn add(
    engine: &Engine,
    conn: &mut Conn<'_>,
    snapshot: &StatusSnapshot,
    status: &mut Status,
) -> Result<()> {
    let all =
        TimerFigures { engine, snapshot, now: status.at.timestamp_micros(), has_workers: status.workers > 0 };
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
            let Some(first) = listing::first_overdue(conn, rule).await? else {
                counts.overdue = 0;
                return Ok(counts);
            };
            let progress = RuleProgress::read(self.engine, conn, self.snapshot, self.now).await?;
            (counts.overdue_since, counts.overdue_cause) =
                (Some(first.since), Some(self.cause(rule, &first, &progress)));
        }
        Ok(counts)
    }

    fn cause(&self, rule: i64, timer: &OverdueTimer, progress: &RuleProgress) -> String {
        let own = self.snapshot.of_kind(Kind::Timer).into_iter().find(|(_, track)| track.id == rule);
        let mut stalls = self.snapshot.workers.iter().flat_map(|worker| &worker.stalls);
        let behind = timer.ordered_in.as_ref().and_then(|sequence| progress.behind(sequence, timer.due_at));
        if !self.has_workers {
            "no worker is alive".to_owned()
        } else if own.is_some_and(|(_, track)| !self.snapshot.is_served(track)) {
            "no live worker has the rule".to_owned()
        } else if own.is_some_and(|(rule, _)| rule.paused) {
            "the rule is paused".to_owned()
        } else if let Some(stall) = stalls.find(|stall| stall.track == Some(NO_RULE)) {
            stall.cause.clone()
        } else if timer.is_held {
            "an event of its stream is in the rule's queue or journal, and may cancel it".to_owned()
        } else if timer.has_previous {
            "an earlier timer of its stream has not fired".to_owned()
        } else if let Some(other) = behind {
            format!("the rule {other} is behind, and may still set an earlier timer for its stream")
        } else if progress.fires_until(rule).is_some_and(|until| until < timer.due_at) {
            "the rule has yet to read the events from before its time".to_owned()
        } else {
            "an open transaction has locked it or its stream, or the workers are still firing a backlog"
                .to_owned()
        }
    }
}
