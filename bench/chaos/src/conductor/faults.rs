//! The faults, and how each one is injected. Faults on different parts of the system may overlap.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures_util::FutureExt;
use tokio::{sync::Mutex, time::sleep};

use super::{Server, Testbed, process::Process, until};
use crate::{
    program::{LEASE, POISON},
    sql::Db,
};

/// A worker may log so many lines for each half minute without its database.
const MOST_LINES_PER_HALF_MINUTE: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    KillWorker,
    StopWorker,
    SuspendWorker,
    KillPython,
    StopPython,
    SuspendPython,
    KillPublisher,
    SuspendPublisher,
    ReceiverDown,
    CutReceiver,
    CutConnections,
    RestartPostgres,
    CrashPostgres,
    FailOver,
    CrashUnflushed,
    HoldWriteLock,
}

use Fault::*;

/// A worker's process at one moment. Two snapshots show whether it was restarted, and how much it logged in between.
pub(super) struct WorkerSnapshot {
    pub(super) process: Option<u32>,
    /// The number of lines that the worker has logged, without those about poison events.
    logged_lines: usize,
}

impl Fault {
    /// Returns the faults of one round. A fault that should happen more often is listed several times.
    pub(super) fn round<DB: Db>() -> Vec<Self> {
        let common =
            [KillWorker, KillWorker, KillWorker, StopWorker, SuspendWorker, SuspendWorker, SuspendWorker];
        let others = [KillPublisher, SuspendPublisher, ReceiverDown, CutReceiver];
        let python = [KillPython, StopPython, SuspendPython];
        let own: &[_] = match DB::IS_POSTGRES {
            true => &[CutConnections, CutConnections, CutConnections, RestartPostgres, CrashPostgres],
            false => &[HoldWriteLock],
        };
        [&common[..], &others, &python, own].concat()
    }

    /// The faults that lose commits.
    pub(super) fn lossy<DB: Db>() -> &'static [Self] {
        if DB::IS_POSTGRES { &[FailOver, CrashUnflushed] } else { &[] }
    }
}

impl<DB: Db> Testbed<DB> {
    pub(super) async fn inflict(&self, fault: Fault, mut rng: Rng) -> Result<Fault> {
        let time = LEASE.mul_f64(rng.f64() * 2.0);
        let (worker, publisher) = (any_of(&self.workers, &mut rng), any_of(&self.publishers, &mut rng));
        let python = any_of(&self.python_workers, &mut rng);
        match fault {
            KillWorker => worker.lock().await.end("KILL").await?,
            StopWorker => worker.lock().await.end("TERM").await?,
            SuspendWorker => worker.lock().await.suspend(time).await?,
            KillPython => python.lock().await.end("KILL").await?,
            StopPython => python.lock().await.end("TERM").await?,
            // Its engine goes on, and so keeps the lanes while the runs time out.
            SuspendPython => python.lock().await.suspend(time).await?,
            KillPublisher => publisher.lock().await.end("KILL").await?,
            SuspendPublisher => publisher.lock().await.suspend(time / 2).await?,
            ReceiverDown => self.receiver.lock().await.down(sleep(time).map(Ok)).await?,
            CutReceiver => self.receiver.lock().await.cut(rng.u64(1..3), time),
            CutConnections => {
                let silence = if rng.bool() { time } else { Duration::ZERO };
                self.server()?.lock().await.link.cut(rng.u64(1..4), silence);
            }
            RestartPostgres => self.server()?.lock().await.postgres.restart("INT").await?,
            CrashPostgres => self.server()?.lock().await.postgres.restart("QUIT").await?,
            FailOver => _ = self.fail_over(&mut rng).await?,
            CrashUnflushed => self.crash_unflushed(&mut rng).await?,
            HoldWriteLock => {
                let _writer = self.ensue.begin().await?;
                sleep(time + LEASE).await;
            }
        }
        Ok(fault)
    }

    pub(super) async fn restore_backup(&self) -> Result<()> {
        let Server { postgres, link } = &mut *self.server()?.lock().await;
        link.down(postgres.move_to_fresh_server()).await?;
        println!("Restored a backup into a fresh server.");
        Ok(())
    }

    /// Makes the database unreachable for a time, and checks that the dashboard says so and that every worker resumes
    /// with little logging. No other fault may be under way, so that no worker is helped by a restart.
    pub(super) async fn outage(&self, time: Duration) -> Result<()> {
        self.until_healthy().await?;
        let before = self.snapshot_workers().await?;
        let meanwhile = async {
            sleep(time).await;
            let page = self.front_page().await?.text().await?;
            ensure!(
                page.contains("down or out of reach"),
                "the dashboard does not tell of the outage, but says: {:.300}",
                page.split_once("The status cannot be read").map_or("nothing", |(_, cause)| cause)
            );
            Ok(())
        };
        let began = std::time::Instant::now();
        self.server()?.lock().await.link.down(meanwhile).await?;
        let time = began.elapsed();
        self.until_healthy().await?;
        until("a worker logs that the outage is over", async || {
            Ok(self.workers[0].lock().await.logged()?.contains("the database answers again"))
        })
        .await?;

        let after = self.snapshot_workers().await?;
        ensure!(
            before.iter().zip(&after).all(|(was, is)| was.process == is.process),
            "a worker did not outlast the outage"
        );
        let lines =
            before.iter().zip(&after).map(|(was, is)| is.logged_lines - was.logged_lines).max().unwrap_or(0);
        println!(
            "After {time:.0?} without the database every worker resumed. The noisiest logged {lines} lines."
        );
        ensure!(
            lines <= MOST_LINES_PER_HALF_MINUTE * (2 + time.as_secs() as usize / 30),
            "that is more than a few"
        );
        Ok(())
    }

    /// Waits until every worker has built and has a heartbeat, the dashboard answers, and `book` has got further.
    pub(super) async fn until_healthy(&self) -> Result<()> {
        for process in self.services() {
            until("every process has built", async || process.lock().await.has_built()).await?;
        }
        let (operator, mut first) = (self.ensue.operator(), None);
        until("every process works", async || {
            let (Ok(status), Ok(workers)) = (operator.status().await, operator.workers().await) else {
                return Ok(false);
            };
            let beats = |id| workers.iter().any(|worker| worker.alive && Some(worker.process) == id);
            let done = status.observer("book").context("no `book`")?.done;
            Ok(done > *first.get_or_insert(done)
                && self.snapshot_workers().await?.into_iter().all(|worker| beats(worker.process))
                && self.front_page().await.is_ok_and(|page| page.status().is_success()))
        })
        .await
    }

    /// Returns a snapshot of each worker, in a fixed order.
    pub(super) async fn snapshot_workers(&self) -> Result<Vec<WorkerSnapshot>> {
        let mut seen = Vec::new();
        for worker in &self.workers {
            let worker = worker.lock().await;
            let logged_lines = worker
                .logged()?
                .lines()
                .filter(|line| !line.contains(POISON) && !crate::people::is_revocation(line))
                .count();
            seen.push(WorkerSnapshot { process: worker.id(), logged_lines });
        }
        Ok(seen)
    }
}

fn any_of<'a>(processes: &'a [Mutex<Process>], rng: &mut Rng) -> &'a Mutex<Process> {
    &processes[rng.usize(..processes.len())]
}
