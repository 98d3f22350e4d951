//! The measurements. Each is given a database and a file of events, and reports what it really did.

mod appending;
mod draining;
mod endurance;
mod erasing;
mod http;
mod latency;
mod polling;
mod replaying;
mod sql;
mod statements;
mod tally;
mod timers;
mod usage;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use ensue::{Builder, Ensue, Operator};
use futures_util::future::try_join_all;
use sql::Db;
use sqlx::{Pool, Postgres, Sqlite};
use tokio::{io::BufReader, sync::oneshot};

use crate::outcome::Outcome;

/// The number of concurrent clients, which is as many runs as an observer has at once by default.
const CLIENTS: usize = 16;

/// The work that a trial measures. The `Bare` works do not use Ensue, and show the database's or the network's own
/// limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Work {
    Import,
    Append,
    AppendToOwnStreams,
    BareAppend,
    Publish,
    BarePublish,
    Drain,
    Insert,
    InsertBatch,
    BareInsert,
    Fail,
    Latency,
    LatencyWithin,
    LatencyOfSql,
    LatencyBesideReplay,
    Replay,
    ReplayProjection,
    ReplayManyKeys,
    TwoGenerations,
    BareRead,
    Erase,
    Http,
    BareHttp,
    Poll,
    IdleWithOne,
    IdleWithFifty,
    IdleCountingStatements,
    OpenTransaction,
    SetLaterTimers,
    SetDueTimers,
    FireTimers,
    TimerLateness,
    TimerLatenessOfSql,
}

struct Trial<'a, DB: Db> {
    pool: Pool<DB>,
    file: &'a Path,
}

pub(crate) async fn run(work: Work, database: &str, file: &Path) -> Result<Outcome> {
    let outcome = if database.starts_with("sqlite") {
        Trial::<Sqlite>::open(database, file).await?.run(work).await?
    } else {
        Trial::<Postgres>::open(database, file).await?.run(work).await?
    };
    Ok(Outcome { megabytes: usage::peak_megabytes()?, ..outcome })
}

impl<'a, DB: Db> Trial<'a, DB> {
    async fn open(database: &str, file: &'a Path) -> Result<Self> {
        Ok(Self { pool: DB::open(database).await?, file })
    }

    async fn run(self, work: Work) -> Result<Outcome> {
        match work {
            Work::Import => self.import().await,
            Work::Append => self.append().await,
            Work::AppendToOwnStreams => self.append_to_own_streams().await,
            Work::BareAppend => self.bare_append().await,
            Work::Publish => self.publish().await,
            Work::BarePublish => self.bare_publish().await,
            Work::Drain => self.drain().await,
            Work::Insert => self.insert().await,
            Work::InsertBatch => self.insert_batch().await,
            Work::BareInsert => self.bare_insert().await,
            Work::Fail => self.fail().await,
            Work::Latency => self.latency(latency::Publisher::Library).await,
            Work::LatencyWithin => self.latency(latency::Publisher::Within).await,
            Work::LatencyOfSql => self.latency(latency::Publisher::Sql).await,
            Work::LatencyBesideReplay => self.latency_beside_replay().await,
            Work::Replay => self.replay().await,
            Work::ReplayProjection => self.replay_projection().await,
            Work::ReplayManyKeys => self.replay_many_keys().await,
            Work::TwoGenerations => self.two_generations().await,
            Work::BareRead => self.bare_read().await,
            Work::Erase => self.erase().await,
            Work::Http => self.http().await,
            Work::BareHttp => self.bare_http().await,
            Work::Poll => self.poll().await,
            Work::IdleWithOne => self.idle(1).await,
            Work::IdleWithFifty => self.idle(50).await,
            Work::IdleCountingStatements => self.idle_counting_statements().await,
            Work::OpenTransaction => self.open_transaction().await,
            Work::SetLaterTimers => self.set_timers(timers::Due::Later).await,
            Work::SetDueTimers => self.set_timers(timers::Due::Now).await,
            Work::FireTimers => self.fire_timers().await,
            Work::TimerLateness => self.timer_lateness(timers::Setter::Library).await,
            Work::TimerLatenessOfSql => self.timer_lateness(timers::Setter::Sql).await,
        }
    }

    fn builder(&self) -> Builder<DB> {
        Ensue::builder(self.pool.clone())
    }

    /// Imports the file, as the backlog of an observer that starts now.
    async fn load(&self, ensue: &Ensue<DB>) -> Result<u64> {
        Ok(ensue.import(BufReader::new(tokio::fs::File::open(self.file).await?)).await?.stored)
    }
}

/// Runs a worker, as an application would, for as long as `task` takes.
async fn with_worker<DB: Db, T>(ensue: &Ensue<DB>, task: impl Future<Output = Result<T>>) -> Result<T> {
    let (stop, stopped) = oneshot::channel::<()>();
    let worker = tokio::spawn(ensue.run_until(stopped));
    let outcome = task.await;
    drop(stop);
    worker.await?;
    outcome
}

/// Waits until the database says that an observer has been through the whole log.
async fn until_caught_up(operator: &Operator, name: &str, pause: Duration) -> Result<()> {
    loop {
        let status = operator.status().await?;
        let observer = status.observer(name).context("the observer is gone")?;
        if observer.waiting + observer.running + observer.retrying == 0 {
            return Ok(());
        }
        tokio::time::sleep(pause).await;
    }
}

/// Splits the items into one consecutive share for each client, and runs each client in a task of its own.
async fn among_clients<T: Send + Sync + 'static, Run: Future<Output = Result<()>> + Send + 'static>(
    items: Vec<T>,
    client: impl Fn(Vec<Arc<T>>) -> Run,
) -> Result<()> {
    let items: Vec<_> = items.into_iter().map(Arc::new).collect();
    let shares = items.chunks(items.len().div_ceil(CLIENTS).max(1));
    try_join_all(shares.map(|share| tokio::spawn(client(share.to_vec())))).await?.into_iter().collect()
}

/// Returns a minute, or much less in a tiny run.
fn minute() -> Duration {
    let millis = std::env::var("ENSUE_BENCH_MINUTE").ok().and_then(|millis| millis.parse().ok());
    Duration::from_millis(millis.unwrap_or(60_000))
}
