//! The figures for charts and histograms, and the task that samples them.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::{Activity, Mark, Period, RunTimes, record};

use crate::{
    Operator, Result,
    log::{events, numbering},
    runtime::{
        Engine,
        history::{self, Figures, deploys, sample},
        operator::find,
    },
};

/// While nothing happens, a sample is taken only this often. That still tells a quiet time from one in which no process ran.
const QUIET_INTERVAL: TimeDelta = TimeDelta::seconds(60);

/// The limits of a histogram's buckets, in microseconds.
const LIMITS: [u64; 16] = [
    100, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 50_000_000,
];

impl Operator {
    /// Returns what one observer did, or all together, in each stretch of the period, oldest first. The last stretch is
    /// the one that is under way. Its backlog and its run times may be five seconds out of date.
    pub async fn activity(&self, observer: Option<&str>, period: Period) -> Result<Vec<Activity>> {
        let conn = &mut self.engine.store.connect().await?;
        if let Some(name) = observer {
            find(conn, name, None).await?;
        }
        let now = events::now(conn).await?;
        let last = history::stretch_of(period, now);
        let first = last + 1 - period.stretches();
        let own = loop {
            let (tick, baseline) = sample::last(conn).await?;
            let mut own = history::read(conn, observer, period, first).await?;
            let (unsampled, _) = sample::unsampled(conn, &baseline, now).await?;
            for one in unsampled.iter().filter(|one| observer.is_none_or(|name| name == one.observer)) {
                own.entry(history::stretch_of(period, one.at)).or_default().merge(&one.figures);
            }
            // After a sample in the meantime, the activity that it took would be here twice.
            if sample::last(conn).await?.0 == tick {
                break own;
            }
        };

        // Only a backlog is stored for an observer. So it had none in a stretch that has a sample of all observers, or
        // that closely follows a sample in which none had any.
        let all = history::read(conn, None, period, first - history::SPARE_STRETCHES).await?;
        let quiet_stretches = QUIET_INTERVAL.num_seconds() / period.stretch().num_seconds() + 1;
        let is_sampled = |number| {
            let mut samples =
                all.range(..=number).rev().filter_map(|(at, figures)| Some((at, figures.backlog?)));
            samples
                .next()
                .is_some_and(|(at, backlog)| *at == number || backlog == 0 && number - at <= quiet_stretches)
        };
        let (nothing, is_quiet) = (Figures::default(), |number| is_sampled(number).then_some(0));
        let stretch = |number| {
            let figures = own.get(&number).unwrap_or(&nothing);
            record!(Activity {
                from: history::start_of(period, number),
                done: figures.done,
                failures: figures.failures,
                backlog: figures.backlog.or(is_quiet(number)),
                lag_micros: figures.lag_micros.or(is_quiet(number)),
                median_run_micros: figures.run_times.percentile(50),
                p99_run_micros: figures.run_times.percentile(99),
            })
        };
        Ok((first..=last).map(stretch).collect())
    }

    /// Returns the deploys, switches and swaps in the period, oldest first. Given an observer, it leaves out those that
    /// concern only others.
    pub async fn marks(&self, observer: Option<&str>, period: Period) -> Result<Vec<Mark>> {
        let conn = &mut self.engine.store.connect().await?;
        if let Some(name) = observer {
            find(conn, name, None).await?;
        }
        let first = history::stretch_of(period, events::now(conn).await?) + 1 - period.stretches();
        deploys::marks(conn, observer, history::start_of(period, first)).await
    }

    /// Returns a histogram of run times for each observer that a worker has run, in order of name.
    pub async fn run_times(&self) -> Result<Vec<RunTimes>> {
        let all = history::all_time(&mut self.engine.store.connect().await?).await?;
        let histogram = |(observer, Figures { run_times, .. })| {
            let within = LIMITS.iter().map(|limit| (*limit, run_times.within(*limit))).collect();
            record!(RunTimes { observer, runs: run_times.runs(), micros: run_times.micros, within })
        };
        Ok(all.into_iter().map(histogram).collect())
    }
}

/// Takes a sample every five seconds, unless another process has. This never returns.
pub(crate) async fn sample_in_turns(engine: &Arc<Engine>) {
    let mut sampler = Sampler { operator: Operator::new(engine.clone()), quiet: None };
    loop {
        let at = history::next_tick(&engine.store).await;
        if let Err(error) = sampler.sample(at).await {
            engine.errors.report("sampling for the charts", &error);
        }
    }
}

struct Sampler {
    operator: Operator,
    /// When this process last found no backlog, and how many events there were then.
    quiet: Option<(DateTime<Utc>, i64)>,
}

impl Sampler {
    async fn sample(&mut self, at: DateTime<Utc>) -> Result<()> {
        let store = &self.operator.engine.store;
        let mut conn = store.connect_for_bookkeeping().await?;
        let (tick, baseline) = sample::last(&mut conn).await?;
        if tick == history::stretch_of(Period::FiveMinutes, at) {
            return Ok(());
        }
        numbering::number_all(&mut conn).await?;
        let events = numbering::heads(&mut conn).await?.into_values().sum();
        if self
            .quiet
            .is_some_and(|(since, then)| then == events && (since..since + QUIET_INTERVAL).contains(&at))
            && sample::unsampled(&mut conn, &baseline, at).await?.0.is_empty()
        {
            return Ok(());
        }
        drop(conn);

        let status = self.operator.status().await?;
        sample::take(store, &status, at).await?;
        self.quiet = status.observers.iter().all(|one| one.backlog() == 0).then_some((at, events));
        Ok(())
    }
}
