//! Pushes the status to every open page. The status is read once for all pages, and only while one is open.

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

const READ_INTERVAL: Duration = Duration::from_millis(500);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// When a reading has taken this long, open pages are told so, and stop showing their figures as live.
const STALE_AFTER: Duration = Duration::from_secs(4);

pub(super) async fn read(operator: &Operator) -> Reading {
    match timeout(READ_TIMEOUT, operator.status()).await {
        Ok(status) => status.map_err(|error| error.to_string()),
        // The pool's own time-out may end at the same moment, so this message names the same cause as the pool's error.
        Err(_) => Err(no_answer_message(READ_TIMEOUT)),
    }
}

fn no_answer_message(wait: Duration) -> String {
    format!(
        "the database has not answered for {} seconds; it is down or out of reach, or overloaded",
        wait.as_secs()
    )
}

#[derive(Clone)]
pub(super) struct StatusFeed(Arc<FeedState>);

struct FeedState {
    operator: Operator,
    /// The latest reading, as JSON.
    latest: watch::Sender<String>,
    /// Whether a task is reading the status. Viewers subscribe under this lock, so that none subscribes just as the
    /// task ends.
    running: Mutex<bool>,
    changed: Notify,
}

impl StatusFeed {
    pub(super) fn new(operator: Operator) -> Self {
        let latest = watch::Sender::default();
        Self(Arc::new(FeedState { operator, latest, running: Mutex::new(false), changed: Notify::new() }))
    }

    /// Has the status read again without waiting, so that everyone sees a command's effect at once.
    pub(super) fn refresh(&self) {
        self.0.changed.notify_one();
    }

    /// Returns a stream of readings for one page. It starts with the next reading, because the latest may be older than
    /// the one that the page was rendered from.
    pub(super) fn stream(&self) -> Response {
        let readings = stream::unfold(self.subscribe(), async |mut viewer| {
            viewer.changed().await.ok()?;
            let event = Event::default().data(&*viewer.borrow_and_update());
            Some((Ok::<_, Infallible>(event), viewer))
        });
        // Unless it is told not to, nginx holds events back until it has a buffer full.
        ([("x-accel-buffering", "no")], Sse::new(readings.take_until(sleep(STREAM_LIFETIME)))).into_response()
    }

    fn subscribe(&self) -> watch::Receiver<String> {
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
                match timeout(STALE_AFTER, &mut reading).await {
                    Ok(reading) => break self.publish(&reading),
                    Err(_) => self.publish(&Err(no_answer_message(started.elapsed()))),
                }
            }
            // The pause is at least as long as the reading took, which eases the load on a struggling database.
            let _ = timeout(READ_INTERVAL.max(started.elapsed()), self.0.changed.notified()).await;
        }
    }

    fn publish(&self, reading: &Reading) {
        if let Ok(json) = serde_json::to_string(reading) {
            self.0.latest.send_replace(json);
        }
    }

    /// Whether any page is still listening. If none is, the task is marked as ended, and the next viewer starts a new
    /// one.
    fn is_watched(&self) -> bool {
        let mut running = self.0.running.lock();
        *running = self.0.latest.receiver_count() > 0;
        *running
    }
}
