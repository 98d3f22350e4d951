//! Measures how long a connection's client has kept the server waiting.
//!
//! A client is **behind** by the time that the server has waited for it, less the time that its bytes have earned at
//! [`LOWEST_BYTES_A_SECOND`]. That one figure gives the time-outs, and picks the connection to close at the cap.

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
/// A client that is no further behind than this is taken to be sending as fast as it can. Its connection is not closed
/// to make room for another.
const GRACE: Duration = Duration::from_millis(250);

pub(super) struct ClientClock {
    limits: Limits,
    state: Mutex<ClockState>,
    asked_to_close: Notify,
}

struct ClockState {
    /// How far behind the client may be. This is `None` while the server is working on a request.
    allowed_lag: Option<Duration>,
    /// When the client fell behind. Each byte of a body or an answer moves this time forward, though never past the
    /// present, so a fast start earns no time for later.
    since: Instant,
}

impl ClientClock {
    pub(super) fn new(limits: Limits) -> Self {
        let state = ClockState { allowed_lag: Some(limits.first_head), since: Instant::now() };
        Self { limits, state: Mutex::new(state), asked_to_close: Notify::new() }
    }

    pub(super) fn request_began(&self) {
        *self.state.lock() = ClockState { allowed_lag: None, since: Instant::now() };
    }

    pub(super) fn set_awaits_body(&self, awaits: bool) {
        self.state.lock().allowed_lag = awaits.then_some(self.limits.body);
    }

    pub(super) fn answer_began(&self) {
        *self.state.lock() = ClockState { allowed_lag: Some(self.limits.idle), since: Instant::now() };
    }

    /// Credits the client with the time that these bytes would take at the lowest rate.
    pub(super) fn credit(&self, bytes: usize) {
        let mut state = self.state.lock();
        let earned = Duration::from_secs_f64(bytes as f64 / LOWEST_BYTES_A_SECOND);
        state.since = Instant::now().min(state.since + earned);
    }

    /// Returns when the client fell behind, if it is far enough behind to be closed to make room for another.
    pub(super) fn stalled_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        (state.allowed_lag.is_some() && state.since.elapsed() > GRACE).then_some(state.since)
    }

    /// Asks for the connection to be closed to make room for another. It is closed only if it is still stalled.
    pub(super) fn ask_to_close(&self) {
        self.asked_to_close.notify_one();
    }

    /// Returns when the connection should be closed: its client is too far behind, or it is stalled and has been asked
    /// to close.
    pub(super) async fn expired(&self) {
        loop {
            // Nothing wakes this loop when the server starts to wait for the client, which sets a new deadline. So it
            // looks again within the shortest time that such a wait may last.
            let next_look = Instant::now() + self.limits.body.min(self.limits.idle);
            let wake = self.deadline().map_or(next_look, |deadline| deadline.min(next_look));
            let was_asked = timeout_at(wake, self.asked_to_close.notified()).await.is_ok();
            let is_late = self.deadline().is_some_and(|deadline| deadline <= Instant::now());
            if is_late || was_asked && self.stalled_since().is_some() {
                return;
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.allowed_lag.map(|allowed_lag| state.since + allowed_lag)
    }
}
