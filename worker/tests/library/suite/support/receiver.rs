//! A real HTTP server whose answers the test controls.

use std::{collections::VecDeque, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response},
    routing::post,
};
use parking_lot::Mutex;
use tokio::net::TcpListener;

#[derive(Clone, Default)]
pub(crate) struct Receiver {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<(HeaderMap, String)>>>,
    answers: Arc<Mutex<VecDeque<Response>>>,
}

impl Receiver {
    pub(crate) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let receiver =
            Self { url: format!("http://{}/hook", listener.local_addr().unwrap()), ..Self::default() };
        let router = Router::new().route("/hook", post(Self::receive)).with_state(receiver.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        receiver
    }

    /// Queues an answer. With none queued, it answers 200.
    pub(crate) fn answer(&self, answer: impl IntoResponse) {
        self.answers.lock().push_back(answer.into_response());
    }

    pub(crate) fn requests(&self) -> Vec<(HeaderMap, String)> {
        self.requests.lock().clone()
    }

    pub(crate) fn ids(&self) -> Vec<String> {
        self.requests()
            .iter()
            .map(|(headers, _)| headers["idempotency-key"].to_str().unwrap().to_owned())
            .collect()
    }

    async fn receive(State(receiver): State<Self>, headers: HeaderMap, body: String) -> Response {
        receiver.requests.lock().push((headers, body));
        receiver.answers.lock().pop_front().unwrap_or_default()
    }
}
