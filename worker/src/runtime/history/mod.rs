//! What observers have done over time: the figures behind the charts, the times of single runs, and deploys.
//!
//! None of this is in a checkpoint's transaction. Lanes note their runs in memory, in the [`recorder`], and each worker
//! writes those every five seconds. As often, one process takes a [`sample`] of the backlogs and of what checkpoints
//! have counted. Each write goes straight to the current stretch of every period, so a chart reads one row for each bar.

pub(crate) mod deploys;
mod histogram;
pub(crate) mod recorder;
pub(crate) mod runs;
pub(crate) mod sample;

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::Period;
use serde::{Deserialize, Serialize};

use self::histogram::Histogram;
use crate::{
    Result,
    db::{Conn, Row, Rows, Sql, Store},
};

/// The name that the figures of all observers together are stored under.
const ALL: &str = "";

/// The step of the one stretch that has all time.
const ALL_TIME: i64 = 0;

/// How many stretches are kept before the first that a chart shows. A chart reads those too, to tell whether its first
/// ones were sampled.
pub(crate) const SPARE_STRETCHES: i64 = 15;

/// What one observer did in a stretch of time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Figures {
    pub(crate) done: u64,
    pub(crate) failures: u64,
    pub(crate) backlog: Option<u64>,
    pub(crate) lag_micros: Option<u64>,
    #[serde(skip_serializing_if = "Histogram::is_empty")]
    pub(crate) run_times: Histogram,
}

/// Figures to add to the stretches that have this time.
pub(crate) struct Addition {
    pub(crate) observer: String,
    pub(crate) at: DateTime<Utc>,
    pub(crate) figures: Figures,
}

impl Figures {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.done += other.done;
        self.failures += other.failures;
        self.backlog = self.backlog.max(other.backlog);
        self.lag_micros = self.lag_micros.max(other.lag_micros);
        self.run_times.merge(&other.run_times);
    }
}

fn step_of(period: Period) -> i64 {
    period.stretch().num_seconds() * 1_000_000
}

/// Returns the number of the period's stretch that has this time.
pub(crate) fn stretch_of(period: Period, time: DateTime<Utc>) -> i64 {
    time.timestamp_micros() / step_of(period)
}

pub(crate) fn start_of(period: Period, stretch: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::microseconds(stretch * step_of(period))
}

/// Sleeps until the next of the shortest stretches has begun, and returns the last moment of the one before. Writes that
/// kept their own time would put two rounds into some stretches, and none into others.
pub(crate) async fn next_tick(store: &Store) -> DateTime<Utc> {
    const MARGIN: Duration = Duration::from_millis(20);
    let start_after = |stretches| {
        start_of(Period::FiveMinutes, stretch_of(Period::FiveMinutes, store.clock.now()) + stretches)
    };
    tokio::time::sleep((start_after(1) - store.clock.now()).to_std().unwrap_or_default() + MARGIN).await;
    start_after(0) - TimeDelta::microseconds(1)
}

/// Adds figures to their observers' stretches, and to those of all observers together. The transaction must hold the lock
/// of [`sample::lock`].
async fn add(conn: &mut Conn<'_>, additions: &[Addition]) -> Result<()> {
    let mut sums = BTreeMap::<(i64, i64, &str), Figures>::new();
    for Addition { observer, at, figures } in additions {
        let stretches = Period::VARIANTS.iter().map(|period| (step_of(*period), stretch_of(*period, *at)));
        for (step, number) in stretches.chain((!figures.run_times.is_empty()).then_some((ALL_TIME, 0))) {
            sums.entry((step, number, observer)).or_default().merge(figures);
            if observer != ALL {
                sums.entry((step, number, ALL)).or_default().merge(figures);
            }
        }
    }
    let keys = || {
        Rows::default()
            .ints("step", sums.keys().map(|key| key.0))
            .ints("number", sums.keys().map(|key| key.1))
            .texts("observer", sums.keys().map(|key| key.2))
    };
    let stored = Sql::new(
        "SELECT coalesce((
            SELECT figures FROM ensue._history h WHERE h.step = g.step AND h.number = g.number AND h.observer = g.observer
        ), {none}) FROM {keys} g ORDER BY n",
    );
    let stored = stored.bind("none", "{}").rows("keys", keys()).all(conn, Row::json::<Figures>).await?;
    let merged = Vec::from_iter(stored.into_iter().zip(sums.values()).map(|(mut figures, more)| {
        figures.merge(more);
        serde_json::json!(figures).to_string()
    }));
    Sql::new(
        "INSERT INTO ensue._history (step, number, observer, figures)
        SELECT step, number, observer, figures FROM {rows} g WHERE TRUE
        ON CONFLICT (step, number, observer) DO UPDATE SET figures = excluded.figures",
    )
    .rows("rows", keys().texts("figures", merged.iter().map(String::as_str)))
    .execute(conn)
    .await
    .map(drop)
}

/// Deletes the stretches that no chart shows any more.
async fn prune(conn: &mut Conn<'_>, now: DateTime<Utc>) -> Result<()> {
    for &period in Period::VARIANTS {
        let first = stretch_of(period, now) - period.stretches() - SPARE_STRETCHES;
        let sql = Sql::new("DELETE FROM ensue._history WHERE step = {step} AND number < {first}");
        sql.bind("step", step_of(period)).bind("first", first).execute(conn).await?;
    }
    Ok(())
}

/// Returns the stored stretches of one observer, or of all together, from the one numbered `first` on.
pub(crate) async fn read(
    conn: &mut Conn<'_>,
    observer: Option<&str>,
    period: Period,
    first: i64,
) -> Result<BTreeMap<i64, Figures>> {
    let sql = Sql::new(
        "SELECT number, figures FROM ensue._history WHERE step = {step} AND number >= {first} AND observer = {observer}",
    );
    let sql =
        sql.bind("step", step_of(period)).bind("first", first).bind("observer", observer.unwrap_or(ALL));
    Ok(sql.all(conn, |row| Ok((row.get()?, row.json()?))).await?.into_iter().collect())
}

/// Returns each observer's figures for all time.
pub(crate) async fn all_time(conn: &mut Conn<'_>) -> Result<BTreeMap<String, Figures>> {
    let sql =
        Sql::new("SELECT observer, figures FROM ensue._history WHERE step = {step} AND observer <> {all}");
    Ok(sql
        .bind("step", ALL_TIME)
        .bind("all", ALL)
        .all(conn, |row| Ok((row.get()?, row.json()?)))
        .await?
        .into_iter()
        .collect())
}

/// Deletes an observer's own figures. They stay in those of all observers together.
pub(crate) async fn forget(conn: &mut Conn<'_>, observer: &str) -> Result<()> {
    sample::lock(conn).await?;
    Sql::new("DELETE FROM ensue._history WHERE observer = {observer}")
        .bind("observer", observer)
        .execute(conn)
        .await
        .map(drop)
}
