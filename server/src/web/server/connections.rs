//! The open connections of one listener, and the cap on them.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::{Limits, clock::ClientClock};

/// How often a full listener looks for a connection that has stalled.
const SEARCH_INTERVAL: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct OpenConnections {
    limits: Limits,
    state: Mutex<ConnectionsState>,
    closed: Notify,
}

#[derive(Default)]
struct ConnectionsState {
    open: HashMap<u64, Arc<ClientClock>>,
    last_id: u64,
    /// Whether a new connection is waiting for a slot.
    has_queue: bool,
    warned: Option<Instant>,
}

/// One connection's place under the cap, which is free again when this is dropped.
pub(super) struct ConnectionSlot {
    pub(super) clock: Arc<ClientClock>,
    id: u64,
    connections: Arc<OpenConnections>,
}

impl OpenConnections {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits, state: Mutex::default(), closed: Notify::new() })
    }

    /// Waits for a slot. A cap alone would let idle connections keep everyone else out, so at the cap this closes the
    /// connection that has been stalled for longest. A request that the server is working on is never cut off.
    pub(super) async fn admit(self: &Arc<Self>, address: Option<SocketAddr>) -> ConnectionSlot {
        loop {
            if let Some(slot) = self.take_free_slot() {
                return slot;
            }
            self.make_room(address);
            let _ = timeout(SEARCH_INTERVAL, self.closed.notified()).await;
        }
    }

    pub(super) async fn all_closed(&self) {
        while !self.state.lock().open.is_empty() {
            self.closed.notified().await;
        }
    }

    fn take_free_slot(self: &Arc<Self>) -> Option<ConnectionSlot> {
        let mut state = self.state.lock();
        state.has_queue = state.open.len() >= self.limits.connections;
        if state.has_queue {
            return None;
        }
        state.last_id += 1;
        let (id, clock) = (state.last_id, Arc::new(ClientClock::new(self.limits)));
        state.open.insert(id, clock.clone());
        Some(ConnectionSlot { clock, id, connections: self.clone() })
    }

    fn make_room(&self, address: Option<SocketAddr>) {
        let mut state = self.state.lock();
        let stalled = state.open.values().filter_map(|clock| Some((clock.stalled_since()?, clock)));
        if let Some((_, clock)) = stalled.min_by_key(|(since, _)| *since) {
            clock.ask_to_close();
        }
        if state.warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
            state.warned = Some(Instant::now());
            tracing::warn!(
                address = address.map(tracing::field::display),
                "all {} connections are in use, so idle and slow ones are closed early",
                self.limits.connections
            );
        }
    }
}

impl ConnectionSlot {
    /// Whether another connection is waiting for a slot.
    pub(super) fn is_wanted(&self) -> bool {
        self.connections.state.lock().has_queue
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.connections.state.lock().open.remove(&self.id);
        self.connections.closed.notify_one();
    }
}
