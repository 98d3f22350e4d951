//! Pushes the status to every open page. It is read once for all of them, and only while there is one.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::response::{
    IntoResponse, Response,
    sse::{Event, Sse},
};
use ensue::Operator;
use ensue_app::{Reading, STREAM_LIFETIME};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

const INTERVAL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);
/// After this, open pages stop calling their figures live.
const LATE: Duration = Duration::from_secs(4);

pub(super) async fn read(operator: &Operator) -> Reading {
    match timeout(PATIENCE, operator.status()).await {
        Ok(status) => status.map_err(|error| error.to_string()),
        // The pool may give up at the same moment, so both name the same cause.
        Err(_) => Err(silence(PATIENCE)),
    }
}

fn silence(wait: Duration) -> String {
    format!(
        "the database has not answered for {} seconds; it is down or out of reach, or overloaded",
        wait.as_secs()
    )
}

#[derive(Clone)]
pub(super) struct Feed(Arc<Shared>);

struct Shared {
    operator: Operator,
    /// The latest reading, as JSON.
    latest: watch::Sender<String>,
    /// Whether a task is reading. Viewers join under this lock, so that none joins as the task leaves.
    running: Mutex<bool>,
    changed: Notify,
}

impl Feed {
    pub(super) fn new(operator: Operator) -> Self {
        let latest = watch::Sender::default();
        Self(Arc::new(Shared { operator, latest, running: Mutex::new(false), changed: Notify::new() }))
    }

    /// Reads again without waiting, so that everyone sees a command's effect at once.
    pub(super) fn refresh(&self) {
        self.0.changed.notify_one();
    }

    /// Starts with the next reading: the latest may be older than the one that the page was rendered from.
    pub(super) fn stream(&self) -> Response {
        let readings = stream::unfold(self.join(), async |mut viewer| {
            viewer.changed().await.ok()?;
            let event = Event::default().data(&*viewer.borrow_and_update());
            Some((Ok::<_, Infallible>(event), viewer))
        });
        // Unless it is told not to, nginx holds events back until it has a buffer full.
        ([("x-accel-buffering", "no")], Sse::new(readings.take_until(sleep(STREAM_LIFETIME)))).into_response()
    }

    fn join(&self) -> watch::Receiver<String> {
        let mut running = self.0.running.lock();
        if !std::mem::replace(&mut *running, true) {
            tokio::spawn(self.clone().run());
        }
        self.0.latest.subscribe()
    }

    async fn run(self) {
        while self.is_watched() {
            let started = Instant::now();
            let mut reading = std::pin::pin!(read(&self.0.operator));
            loop {
                match timeout(LATE, &mut reading).await {
                    Ok(reading) => break self.publish(&reading),
                    Err(_) => self.publish(&Err(silence(started.elapsed()))),
                }
            }
            // A database that is struggling gets as long a rest as the reading took.
            let _ = timeout(INTERVAL.max(started.elapsed()), self.0.changed.notified()).await;
        }
    }

    fn publish(&self, reading: &Reading) {
        if let Ok(json) = serde_json::to_string(reading) {
            self.0.latest.send_replace(json);
        }
    }

    /// Once this says no, the next viewer starts a new task.
    fn is_watched(&self) -> bool {
        let mut running = self.0.running.lock();
        *running = self.0.latest.receiver_count() > 0;
        *running
    }
}
