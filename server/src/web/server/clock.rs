//! Measures how long a connection's client has kept the server waiting.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::Limits;

/// A body or an answer that moves at this rate never falls behind. A time-out on silence alone would let a client
/// hold a connection with a byte every few seconds.
const LOWEST_BYTES_A_SECOND: f64 = 8192.0;
/// A client that is no further behind than this is sending as fast as it can, and does not have to make way.
const GRACE: Duration = Duration::from_millis(250);

pub(super) struct ClientClock {
    limits: Limits,
    state: Mutex<State>,
    asked_to_make_way: Notify,
}

struct State {
    /// How far behind the client may be. It is `None` while the server is at work on a request.
    patience: Option<Duration>,
    /// When the client fell behind. Each byte of a body or an answer moves it on, though never past the present.
    since: Instant,
}

impl ClientClock {
    pub(super) fn new(limits: Limits) -> Self {
        let state = State { patience: Some(limits.first_head), since: Instant::now() };
        Self { limits, state: Mutex::new(state), asked_to_make_way: Notify::new() }
    }

    pub(super) fn request_began(&self) {
        *self.state.lock() = State { patience: None, since: Instant::now() };
    }

    pub(super) fn set_awaits_body(&self, awaits: bool) {
        self.state.lock().patience = awaits.then_some(self.limits.body);
    }

    pub(super) fn answer_began(&self) {
        *self.state.lock() = State { patience: Some(self.limits.idle), since: Instant::now() };
    }

    pub(super) fn count(&self, bytes: usize) {
        let mut state = self.state.lock();
        let earned = Duration::from_secs_f64(bytes as f64 / LOWEST_BYTES_A_SECOND);
        state.since = Instant::now().min(state.since + earned);
    }

    /// Since when the client has been behind, if that is long enough for it to have to make way.
    pub(super) fn stalled_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        (state.patience.is_some() && state.since.elapsed() > GRACE).then_some(state.since)
    }

    pub(super) fn ask_to_make_way(&self) {
        self.asked_to_make_way.notify_one();
    }

    /// Ends when the connection should be closed.
    pub(super) async fn run_out(&self) {
        loop {
            // Nothing wakes this when the client's turn begins, so it looks again before any turn can be over.
            let next_look = Instant::now() + self.limits.body.min(self.limits.idle);
            let wake = self.deadline().map_or(next_look, |deadline| deadline.min(next_look));
            let was_asked = timeout_at(wake, self.asked_to_make_way.notified()).await.is_ok();
            let is_late = self.deadline().is_some_and(|deadline| deadline <= Instant::now());
            if is_late || was_asked && self.stalled_since().is_some() {
                return;
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.patience.map(|patience| state.since + patience)
    }
}
