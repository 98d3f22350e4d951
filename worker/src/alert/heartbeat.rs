//! Calls a URL while all is alive, so that a service outside notices when Ensue can no longer tell anyone.

use std::time::Duration;

use ensue_model::{ObserverStatus, Status};
use reqwest::{Method, header::HeaderMap};
use secrecy::SecretString;
use uuid::Uuid;

use crate::{
    error::Mistake,
    http::{Endpoint, Request},
    route::Route,
    runtime::Engine,
};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A call that was left out or has failed is made up for this soon, so that one miss does not look like a death.
const PAUSE_AFTER_MISS: Duration = Duration::from_secs(5);

pub(super) struct Heartbeat {
    endpoint: Endpoint,
    interval: Duration,
}

impl Heartbeat {
    pub(super) fn new(url: SecretString, interval: Option<Duration>) -> Result<Self, Mistake> {
        // Such a URL is its own credential, so all of it is kept out of the log.
        let route = Route { redacted: vec![url.clone()], url, ..Route::default() };
        Ok(Self { endpoint: Endpoint::new(&route, TIMEOUT)?, interval: interval.unwrap_or(DEFAULT_INTERVAL) })
    }

    /// Calls the URL if the status, which is `None` if it could not be read, says that all is alive. Returns how long to
    /// wait before the next call.
    pub(super) async fn beat(&self, engine: &Engine, status: Option<&Status>) -> Duration {
        if status.is_some_and(is_alive) {
            let request = Request::json(Uuid::now_v7().to_string(), String::new());
            match self
                .endpoint
                .send(Request { method: Method::GET, headers: HeaderMap::new(), ..request })
                .await
            {
                Ok(()) => return self.interval,
                Err(failure) => engine.errors.report("calling the heartbeat", &failure),
            }
        }
        self.interval.min(PAUSE_AFTER_MISS)
    }
}

/// Whether a worker is alive, and an alert could reach someone. While every receiver of alerts has a fault, a heartbeat that
/// stops is the only way left to say so.
fn is_alive(status: &Status) -> bool {
    let concerns = status.concerns();
    let is_down = |receiver: &ObserverStatus| {
        concerns.iter().any(|one| one.is_fault && one.name.as_ref() == Some(&receiver.name))
    };
    let mut receivers = status.alert_receivers().peekable();
    status.workers > 0 && (receivers.peek().is_none() || !receivers.all(is_down))
}
