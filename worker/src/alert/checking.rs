//! One check: compares the faults in a status with the stored ones, and raises and resolves alerts.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use ensue_model::{Concern, ConcernCause, Status};

use super::{
    events,
    queries::{self, AlertRow},
    thresholds::Thresholds,
};
use crate::{Result, runtime::Engine};

const LAG: &str = "lag";
const STOP: &str = "stop";

/// Raises and resolves alerts by a status. Each row changes together with its event and under one lock, so neither
/// happens twice, however many processes check.
pub(super) async fn apply(engine: &Engine, status: &Status) -> Result<()> {
    let mut transaction = engine.store.begin().await?;
    let conn = &mut transaction;
    let (settings, silenced) = (queries::lock(conn).await?, queries::silenced(conn).await?);

    let mut rows = queries::unresolved(conn).await?;
    let mut concerns = status.concerns();
    concerns
        .retain(|one| one.is_fault && settings.thresholds.of(one).is_enabled() && !is_unknown(one, status));
    let seen = by_fault(concerns, &rows);
    for (fault, concern) in &seen {
        if rows.iter().all(|row| row.fault != *fault) {
            rows.push(AlertRow::new(fault.clone(), concern.clone(), status.at));
        }
    }

    let mut reported = Vec::new();
    for before in rows {
        let (mut row, thresholds) = (before.clone(), settings.thresholds.of(&before.concern));
        match seen.get(&row.fault) {
            Some(concern) => {
                let stop = fault_of(concern, STOP);
                let is_part_of_stop = row.fault == fault_of(concern, LAG)
                    && (seen.contains_key(&stop) || silenced.contains(&stop));
                let may_raise = !is_part_of_stop && !silenced.contains(&row.fault);
                row.note_seen(concern.clone(), thresholds, may_raise, status.at);
            }
            None if row.raised_at.is_none() => {
                queries::delete(conn, &row).await?;
                continue;
            }
            None if is_unknown(&row.concern, status) => row.clear_since = None,
            None => row.note_gone(thresholds, status.at),
        }
        if row != before || row.id.is_none() {
            queries::put(conn, &mut row).await?;
        }
        if (row.raised_at, row.resolved_at) != (before.raised_at, before.resolved_at) {
            events::publish(engine, conn, &row, settings.dashboard_url.as_deref()).await?;
            reported.push(row);
        }
    }
    if !reported.is_empty() {
        queries::prune(conn).await?;
    }
    transaction.commit().await?;
    for row in &reported {
        events::log(row);
        engine.wake_worker();
    }
    Ok(())
}

impl AlertRow {
    fn note_seen(&mut self, concern: Concern, thresholds: Thresholds, may_raise: bool, now: DateTime<Utc>) {
        // An alert keeps the cause and the urgency that it was raised with. The event that resolves it then reads like the
        // one that raised it, and passes the same conditions.
        if self.raised_at.is_none()
            || (self.concern.cause, self.concern.urgency) == (concern.cause, concern.urgency)
        {
            self.concern = concern;
        }
        if self.raised_at.is_none()
            && may_raise
            && has_passed(thresholds.time_to_raise(self.concern.cause), self.since, now)
        {
            self.raised_at = Some(now);
        }
        self.clear_since = None;
    }

    fn note_gone(&mut self, thresholds: Thresholds, now: DateTime<Utc>) {
        if has_passed(thresholds.time_to_resolve(), *self.clear_since.get_or_insert(now), now) {
            self.resolved_at = Some(now);
        }
    }
}

fn has_passed(time: Duration, since: DateTime<Utc>, now: DateTime<Utc>) -> bool {
    (now - since).to_std().is_ok_and(|passed| passed >= time)
}

/// Returns each fault with the concern that stands for it, which is the first, and so the most urgent.
///
/// One outage shows first as a stop and then as the backlog that it has left, and must give one alert. So any delay counts as
/// lag, which is raised only while there is no stop, and lag keeps the alert of a stop open. A stop that comes after an alert
/// of lag is worse news, and gets an alert of its own.
fn by_fault(concerns: Vec<Concern>, rows: &[AlertRow]) -> BTreeMap<String, Concern> {
    let mut seen = BTreeMap::new();
    for concern in concerns {
        let stop = fault_of(&concern, STOP);
        let faults = match concern.cause {
            cause if !is_delay(cause) => vec![fault_of(&concern, cause.as_str())],
            ConcernCause::Behind if !rows.iter().any(|row| row.fault == stop && row.raised_at.is_some()) => {
                vec![fault_of(&concern, LAG)]
            }
            _ => vec![fault_of(&concern, LAG), stop],
        };
        for fault in faults {
            seen.entry(fault).or_insert_with(|| concern.clone());
        }
    }
    seen
}

/// Returns what a fault is known by from one check to the next.
fn fault_of(concern: &Concern, what: &str) -> String {
    format!("{}:{what}", concern.name.as_deref().unwrap_or_default())
}

fn is_delay(cause: ConcernCause) -> bool {
    use ConcernCause::*;
    matches!(cause, Unserved | Stranded | PausedByReceiver | Trouble | Behind | Overdue)
}

/// Whether the status cannot tell if there is such a fault. With no worker alive all work is late, which one alert says
/// already, and nobody is there to see whether a receiver is still down.
fn is_unknown(concern: &Concern, status: &Status) -> bool {
    status.workers == 0 && (is_delay(concern.cause) || concern.cause == ConcernCause::ReplayTrouble)
}
