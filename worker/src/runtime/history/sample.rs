//! Adds the backlogs to the history, and what checkpoints have counted since the last sample.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::{Period, Status};
use serde::{Deserialize, Serialize};

use super::{ALL, Addition, Figures, stretch_of};
use crate::{
    Result,
    db::{Conn, Sql, Store},
    runtime::activity,
};

/// A checkpoint counts in the minute of its statement, and commits later. So this many past minutes are read again.
const OPEN_MINUTES: i64 = 2;

/// How much of each minute's activity is in the history already.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Baseline {
    /// All of the minutes before this one are in the history.
    first_minute: i64,
    /// For each observer and each later minute, how many events were done and how many attempts had failed.
    counts: BTreeMap<String, BTreeMap<i64, (u64, u64)>>,
}

/// Returns the number of the last sample, and its baseline.
pub(crate) async fn last(conn: &mut Conn<'_>) -> Result<(i64, Baseline)> {
    Sql::new("SELECT tick, baseline FROM ensue._sampling")
        .one(conn, |row| Ok((row.get()?, row.json()?)))
        .await
}

/// Keeps every other process from changing the history until the transaction ends.
pub(super) async fn lock(conn: &mut Conn<'_>) -> Result<()> {
    Sql::new("SELECT 1 FROM ensue._sampling {pg: FOR UPDATE}").execute(conn).await.map(drop)
}

/// Returns the activity that is not in the history yet, and the baseline that would include it. It counts as having
/// happened at `now`, or at the end of its minute if that is earlier.
pub(crate) async fn unsampled(
    conn: &mut Conn<'_>,
    baseline: &Baseline,
    now: DateTime<Utc>,
) -> Result<(Vec<Addition>, Baseline)> {
    let first_minute = baseline.first_minute.max(stretch_of(Period::Hour, now) - OPEN_MINUTES);
    let (mut additions, mut next) = (Vec::new(), Baseline { first_minute, counts: BTreeMap::new() });
    for (observer, minute) in activity::by_observer(conn, baseline.first_minute).await? {
        let known = baseline.counts.get(&observer).and_then(|minutes| minutes.get(&minute.number));
        let (done, failures) = known.copied().unwrap_or_default();
        let (done, failures) = (minute.done.saturating_sub(done), minute.failures.saturating_sub(failures));
        if minute.number >= first_minute {
            next.counts
                .entry(observer.clone())
                .or_default()
                .insert(minute.number, (minute.done, minute.failures));
        }
        if done + failures > 0 {
            let end = super::start_of(Period::Hour, minute.number + 1) - TimeDelta::microseconds(1);
            additions.push(Addition {
                observer,
                at: now.min(end),
                figures: Figures { done, failures, ..Figures::default() },
            });
        }
    }
    Ok((additions, next))
}

/// Takes the sample for the time `at`, unless another process has.
pub(crate) async fn take(store: &Store, status: &Status, at: DateTime<Utc>) -> Result<()> {
    let mut transaction = store.begin().await?;
    let conn = &mut transaction;
    lock(conn).await?;
    let (tick, (last_tick, baseline)) = (stretch_of(Period::FiveMinutes, at), last(conn).await?);
    if tick == last_tick {
        return Ok(());
    }
    let (mut additions, baseline) = unsampled(conn, &baseline, at).await?;
    additions.extend(backlogs(status, at));
    super::add(conn, &additions).await?;
    if stretch_of(Period::Hour, at)
        != stretch_of(Period::Hour, super::start_of(Period::FiveMinutes, last_tick))
    {
        super::prune(conn, at).await?;
    }
    let sql = Sql::new("UPDATE ensue._sampling SET tick = {tick}, baseline = {baseline}");
    sql.bind("tick", tick).bind("baseline", &serde_json::json!(baseline).to_string()).execute(conn).await?;
    transaction.commit().await
}

/// Returns the backlog and the lag of each observer that has any, and the backlog of all together even if that is zero.
fn backlogs(status: &Status, at: DateTime<Utc>) -> Vec<Addition> {
    let addition = |observer: &str, backlog, lag| Addition {
        observer: observer.to_owned(),
        at,
        figures: Figures { backlog: Some(backlog), lag_micros: Some(lag), ..Figures::default() },
    };
    let mut additions = Vec::from_iter(status.observers.iter().filter(|one| one.backlog() > 0).map(|one| {
        let lag = one.waiting_since.and_then(|since| (status.at - since).to_std().ok());
        addition(&one.name, one.backlog(), lag.unwrap_or_default().as_micros() as u64)
    }));
    additions.push(addition(ALL, status.observers.iter().map(|one| one.backlog()).sum(), 0));
    additions
}
