//! Watches for faults for as long as a process runs. Every process that watches takes turns with the others, so there is
//! no leader whose death would go unreported.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::{ALERTS_SEQUENCE, Status};
use futures_util::future::{BoxFuture, join_all};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    checking,
    heartbeat::Heartbeat,
    lost_database::{self, DatabaseWatch},
    queries::{self, StoredSettings},
    thresholds::AllThresholds,
};
use crate::{
    Error, Operator, Result,
    destination::Delivery,
    runtime::{Engine, Observer},
};

/// How long the database has to take a small write, before it counts as lost.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);

/// Reads the status. Only the shell can, since that knows every feature.
type ReadStatus = for<'a> fn(&'a Operator) -> BoxFuture<'a, Result<Status>>;

/// A program's settings for alerts, once they have been checked.
#[derive(Default)]
pub(crate) struct Watcher {
    /// The thresholds to store, or `None` if the program goes by those that are stored.
    pub(super) thresholds: Option<AllThresholds>,
    pub(super) dashboard_url: Option<String>,
    pub(super) served_at: Option<String>,
    pub(super) heartbeat: Option<Heartbeat>,
}

impl Watcher {
    /// Checks for faults and calls the heartbeat. This never returns.
    pub(crate) async fn run(&self, engine: &Arc<Engine>, read_status: ReadStatus) {
        let operator = Operator::new(engine.clone());
        let (mut queues, mut deliveries) = (Vec::new(), Vec::new());
        for (receiver, delivery) in receivers(engine) {
            let (sender, queue) = mpsc::unbounded_channel();
            queues.push(sender);
            deliveries.push(lost_database::deliver(engine, receiver, delivery, queue));
        }
        let heartbeats = async {
            while let Some(heartbeat) = &self.heartbeat {
                let status = limited(CHECK_TIMEOUT, read_status(&operator)).await.ok();
                sleep(heartbeat.beat(engine, status.as_ref()).await).await;
            }
        };
        tokio::join!(
            self.check_in_turns(&operator, read_status, DatabaseWatch::new(queues)),
            join_all(deliveries),
            heartbeats
        );
    }

    async fn check_in_turns(
        &self,
        operator: &Operator,
        read_status: ReadStatus,
        mut database: DatabaseWatch,
    ) {
        let engine = &operator.engine;
        let thresholds = self.thresholds.clone().unwrap_or_default();
        let mut settings = StoredSettings { thresholds, dashboard_url: self.dashboard_url.clone() };
        let mut is_unstored = self.thresholds.is_some() || self.served_at.is_some();
        if !is_unstored {
            sleep(settings.thresholds.check_interval()).await;
        }
        loop {
            let (began, interval) = (Instant::now(), settings.thresholds.check_interval());
            let outcome = match limited(WRITE_TIMEOUT, self.take_turn(engine, is_unstored, interval)).await {
                Err(error) => database.note_failure(engine, &settings, began, &error).and(Err(error)),
                Ok((is_mine, stored)) => {
                    (settings, is_unstored) = (stored, false);
                    let check = async {
                        database.note_success(engine, &settings).await?;
                        if is_mine {
                            checking::apply(engine, &read_status(operator).await?).await
                        } else {
                            Ok(())
                        }
                    };
                    limited(CHECK_TIMEOUT, check).await
                }
            };
            if let Err(error) = outcome {
                engine.errors.report("checking for faults", &error);
            }
            sleep(interval).await;
        }
    }

    /// Returns whether it is this process's turn to check, and the settings in force.
    async fn take_turn(
        &self,
        engine: &Engine,
        is_unstored: bool,
        interval: Duration,
    ) -> Result<(bool, StoredSettings)> {
        let mut conn = engine.store.connect_to_write().await?;
        if let Some(url) = self.served_at.as_ref().filter(|_| is_unstored) {
            queries::set_served_at(&mut conn, url).await?;
        }
        if let Some(thresholds) = self.thresholds.as_ref().filter(|_| is_unstored) {
            queries::set_settings(&mut conn, thresholds, self.dashboard_url.as_deref()).await?;
        }
        // At the start this process's own worker is not alive yet, so it leaves that check to others.
        let is_mine = !is_unstored && queries::take_turn(&mut conn, interval).await?;
        let settings = queries::settings(&mut conn).await?;
        conn.commit().await?;
        Ok((is_mine, settings))
    }
}

pub(super) fn receivers(engine: &Engine) -> Vec<(&Observer, &Delivery)> {
    engine.program.with_work().filter(|(observer, _)| observer.options.sequence == ALERTS_SEQUENCE).collect()
}

async fn limited<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| {
        Error::Unavailable(format!(
            "the database has not answered for {} seconds; it is out of reach, locked or overloaded",
            limit.as_secs()
        ))
    };
    timeout(limit, work).await.map_err(late)?
}
