use std::sync::Arc;

use axum::{Router, http::StatusCode, routing::post};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpListener, sync::watch};

use super::until;

/// An HTTP receiver whose answers the test controls. At first it accepts everything.
pub(crate) struct Receiver {
    pub(crate) url: String,
    bodies: Arc<Mutex<Vec<String>>>,
    /// `None` keeps requests waiting.
    answer: watch::Sender<Option<StatusCode>>,
}

impl Receiver {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hooks", listener.local_addr().unwrap());
        let (answer, mut answers) = watch::channel(Some(StatusCode::OK));
        let receiver = Self { url, bodies: Arc::default(), answer };
        let bodies = receiver.bodies.clone();
        let receive = move |body: String| async move {
            bodies.lock().push(body);
            answers.wait_for(Option::is_some).await.ok().and_then(|answer| *answer).unwrap_or_default()
        };
        tokio::spawn(axum::serve(listener, Router::new().route("/hooks", post(receive))).into_future());
        receiver
    }

    /// The config of a destination `billing` that sends it every event.
    pub(crate) fn as_destination(&self) -> String {
        format!("[destinations.billing]\nurl = \"{}\"\nevents = [\"*\"]\n", self.url)
    }

    pub(crate) fn answer(&self, status: StatusCode) {
        self.answer.send_replace(Some(status));
    }

    pub(crate) fn hold_requests(&self) {
        self.answer.send_replace(None);
    }

    /// Every request so far, whatever its answer.
    pub(crate) fn bodies(&self) -> Vec<String> {
        self.bodies.lock().clone()
    }

    /// Waits until there are at least so many requests.
    pub(crate) async fn events(&self, count: usize) -> Vec<Value> {
        until(&format!("the receiver has had {count} requests"), async || self.bodies().len() >= count).await;
        self.bodies().iter().map(|body| serde_json::from_str(body).unwrap()).collect()
    }
}
