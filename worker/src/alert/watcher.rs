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
use tokio_util::sync::CancellationToken;

use super::{
    checking,
    heartbeat::Heartbeat,
    lost_database::{self, DatabaseWatch},
    queries::{self, StoredSettings},
    thresholds::AllThresholds,
};
use crate::{
    Error, Operator, Result, WiringError,
    db::Conn,
    destination::Delivery,
    names::nearest,
    runtime::{
        Engine, Entry, Observer,
        operator::find_in,
        registry::observers,
        worker::{self, Scope, workers},
    },
};

/// How long the database has to take a small write, before it counts as lost.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CHECK_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a process that has no worker looks whether the receivers of alerts have one.
const WORKER_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Reads the status. Only the shell can, since that knows every feature.
type ReadStatus = for<'a> fn(&'a Operator) -> BoxFuture<'a, Result<Status>>;

/// A program's settings for alerts, once they have been checked.
#[derive(Default)]
pub(crate) struct Watcher {
    /// The thresholds to store, or `None` if the program goes by those that are stored.
    pub(super) thresholds: Option<AllThresholds>,
    pub(super) dashboard_url: Option<String>,
    pub(super) heartbeat: Option<Heartbeat>,
}

impl Watcher {
    /// Refuses thresholds for a name that neither this program nor the database has, since they would never apply.
    /// `conn` is `None` for a database that has no tables yet.
    pub(crate) async fn check_names(&self, conn: Option<&mut Conn<'_>>, entries: &[Entry]) -> Result<()> {
        let mut known = Vec::from_iter(entries.iter().map(|entry| entry.declared.name.clone()));
        let given = Vec::from_iter(self.thresholds.iter().flat_map(|all| all.by_name.keys()));
        if let Some(conn) = conn.filter(|_| given.iter().any(|name| !known.contains(name))) {
            known.extend(observers::all(conn).await?.into_iter().map(|one| one.declared.name));
        }
        let Some(unknown) = given.into_iter().find(|name| !known.contains(name)) else { return Ok(()) };
        let hint = nearest(unknown, known.iter().map(String::as_str))
            .map(|other| format!("; did you mean `{other}`?"));
        let cause =
            format!("no observer, poller, sink or schedule has this name{}", hint.unwrap_or_default());
        let mut error = WiringError::in_program("thresholds", cause);
        error.path.push(unknown.escape_debug().to_string());
        Err(error.into())
    }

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
        let mut unstored = self.thresholds.as_ref();
        if unstored.is_none() {
            sleep(settings.thresholds.check_interval()).await;
        }
        loop {
            let (began, interval) = (Instant::now(), settings.thresholds.check_interval());
            let outcome = match limited(WRITE_TIMEOUT, self.take_turn(engine, unstored, interval)).await {
                Err(error) => database.note_failure(engine, &settings, began, &error).and(Err(error)),
                Ok((is_mine, stored)) => {
                    (settings, unstored) = (stored, None);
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
        unstored: Option<&AllThresholds>,
        interval: Duration,
    ) -> Result<(bool, StoredSettings)> {
        let mut conn = engine.store.connect_to_write().await?;
        if let Some(thresholds) = unstored {
            queries::set_settings(&mut conn, thresholds, self.dashboard_url.as_deref()).await?;
        }
        // At the start this process's own worker is not alive yet, so it leaves that check to others.
        let is_mine = unstored.is_none() && queries::take_turn(&mut conn, interval).await?;
        let settings = queries::settings(&mut conn).await?;
        conn.commit().await?;
        Ok((is_mine, settings))
    }

    /// Delivers alerts for as long as no worker does, until `stop`. Otherwise the alert that no worker is alive would
    /// wait for one. These deliveries run as a foreground backfill does, and so do not count as a worker.
    pub(crate) async fn deliver_without_worker(engine: &Arc<Engine>, stop: &CancellationToken) {
        let serve = async |name: &str| {
            while let Some(track) = stop.run_until_cancelled(until_served_is(false, engine, name)).await {
                let end = stop.run_until_cancelled(until_served_is(true, engine, name));
                worker::run(engine.clone(), Scope::Track(track), async { _ = end.await }).await;
            }
        };
        join_all(Vec::from_iter(receivers(engine).into_iter().map(|(receiver, _)| serve(&receiver.name))))
            .await;
    }
}

fn receivers(engine: &Engine) -> Vec<(&Observer, &Delivery)> {
    engine.program.with_work().filter(|(observer, _)| observer.options.sequence == ALERTS_SEQUENCE).collect()
}

/// Waits until a live worker has a receiver, or until none has. Returns the receiver's track.
async fn until_served_is(wanted: bool, engine: &Engine, name: &str) -> i64 {
    loop {
        sleep(WORKER_CHECK_INTERVAL).await;
        let look = async {
            let track = find_in(&engine.registered().await?, name, None)?.live_track;
            let alive = workers::alive(&mut engine.store.connect().await?).await?;
            Ok::<_, Error>((alive.iter().any(|worker| worker.has(name)) == wanted).then_some(track))
        };
        match look.await {
            Ok(Some(track)) => return track,
            Ok(None) => {}
            Err(error) => engine.errors.report(name, &error),
        }
    }
}

async fn limited<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late =
        |_| Error::Unavailable(format!("the database has not answered for {} seconds", limit.as_secs()));
    timeout(limit, work).await.map_err(late)?
}
