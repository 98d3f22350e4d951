//! Rolling deploys, which replace the processes one by one with those of another release.

use std::{fmt, ptr};

use anyhow::Result;
use fastrand::Rng;
use tokio::sync::Mutex;

use super::{Testbed, process::Process, until};
use crate::{events, release, sql::Db};

/// How many of the publishers' transactions each mix of releases must see.
const WRITES_PER_STEP: u64 = 4;

#[derive(Clone, Copy)]
enum Change {
    MoreTypes,
    FewerTypes,
}

/// The deploys that a run makes, in a cycle. A type that is left without code gets it back at the next deploy, because
/// its messages hold their keys until then. The first deploy is rolled back, so that even a short run has a rollback.
const DEPLOY_CYCLE: [DeployPlan; 5] = [
    DeployPlan { change: Change::MoreTypes, is_rolled_back: true },
    DeployPlan { change: Change::MoreTypes, is_rolled_back: false },
    DeployPlan { change: Change::FewerTypes, is_rolled_back: false },
    DeployPlan { change: Change::MoreTypes, is_rolled_back: false },
    DeployPlan { change: Change::FewerTypes, is_rolled_back: true },
];

#[derive(Clone, Copy)]
struct DeployPlan {
    change: Change,
    is_rolled_back: bool,
}

pub(super) struct Deploys {
    /// The release that every process has between two deploys.
    current: u32,
    /// The release that wants every type that any other has wanted.
    highest: u32,
    made: usize,
    rolled_back: usize,
}

impl Deploys {
    pub(super) fn new() -> Self {
        Self { current: release::FIRST, highest: release::FIRST, made: 0, rolled_back: 0 }
    }

    pub(super) async fn make_next<DB: Db>(&mut self, testbed: &Testbed<DB>, mut rng: Rng) -> Result<()> {
        let DeployPlan { change, is_rolled_back } = DEPLOY_CYCLE[self.made % DEPLOY_CYCLE.len()];
        let target = match change {
            Change::MoreTypes => self.highest + 1,
            Change::FewerTypes => self.current - 1,
        };
        let mut processes: Vec<_> = testbed.services().chain(&testbed.publishers).collect();
        rng.shuffle(&mut processes);
        if is_rolled_back {
            // The deploy gets as far as a worker and a publisher, so that the new release leaves work behind.
            let first_of = |group: &[Mutex<Process>]| {
                processes.iter().position(|process| group.iter().any(|member| ptr::eq(*process, member)))
            };
            let least = first_of(&testbed.workers).max(first_of(&testbed.publishers)).unwrap_or(0);
            processes.truncate(rng.usize(least..processes.len()) + 1);
        }

        testbed.replace(&processes, target).await?;
        testbed.until_types_are_published(target).await?;
        self.highest = self.highest.max(target);
        self.made += 1;
        if is_rolled_back {
            self.rolled_back += 1;
            return testbed.replace(&processes, self.current).await;
        }
        self.current = target;
        Ok(())
    }

    /// Gives the workers the code for every message that still waits. The publishers must have stopped.
    pub(super) async fn finish<DB: Db>(&self, testbed: &Testbed<DB>) -> Result<()> {
        if self.current != self.highest {
            for process in testbed.services() {
                process.lock().await.replace(self.highest).await?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Deploys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Deploys: {}, of which {} rolled back.", self.made, self.rolled_back)
    }
}

impl<DB: Db> Testbed<DB> {
    async fn replace(&self, processes: &[&Mutex<Process>], release: u32) -> Result<()> {
        for process in processes {
            process.lock().await.replace(release).await?;
            until("a process of the new release has built", async || process.lock().await.has_built())
                .await?;
            self.until_more_writes(WRITES_PER_STEP).await?;
        }
        Ok(())
    }

    /// Waits for new events of the release's own types, so that no deploy passes untested.
    async fn until_types_are_published(&self, release: u32) -> Result<()> {
        let mut from = None;
        until("the release's types are published", async || {
            let Ok(status) = self.ensue.operator().status().await else { return Ok(false) };
            let head = status.sequences.iter().map(|sequence| sequence.head).max().unwrap_or(0);
            let Ok(new) = self.ensue.read(*from.get_or_insert(head + 1)..).await else { return Ok(false) };
            let has = |wanted: &str| new.iter().any(|event| event.meta.event_type() == wanted);
            Ok(has(&events::noted_type(release))
                && (has(events::ADJUSTED) || !release::has_adjustments(release)))
        })
        .await
    }
}
