//! Measures delivery to a receiver in this process, which reads each event and answers at once.

use std::{sync::Arc, time::Instant};

use anyhow::Result;
use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use ensue::Destination;
use tokio::net::TcpListener;

use super::{Db, Trial, among_clients, draining::time_drain, tally::Tally};
use crate::{events::CloudEvent, outcome::Outcome};

impl<DB: Db> Trial<'_, DB> {
    pub(super) async fn http(&self) -> Result<Outcome> {
        let (url, tally) = receiver().await?;
        let destination = Destination::new("receiver", url + "/signed").events(["*"]).secret("ZW5zdWU=");
        let ensue = self.builder().destination(destination).build().await?;
        let took = time_drain(&ensue, "receiver", &tally, self.load(&ensue).await?).await?;
        Ok(Outcome::new(took, tally.totals()?))
    }

    /// Posts the file's lines from memory, unsigned and in no order.
    pub(super) async fn bare_http(&self) -> Result<Outcome> {
        let ((url, tally), client) = (receiver().await?, reqwest::Client::builder().no_proxy().build()?);
        let url = reqwest::Url::parse(&(url + "/bare"))?;
        let lines = std::fs::read_to_string(self.file)?.lines().map(|line| line.to_owned().into()).collect();
        let began = Instant::now();
        among_clients::<Bytes, _>(lines, |share| {
            let (client, url) = (client.clone(), url.clone());
            async move {
                for body in share {
                    let request =
                        client.post(url.clone()).header("content-type", "application/cloudevents+json");
                    request.body(Bytes::clone(&body)).send().await?.error_for_status()?.bytes().await?;
                }
                Ok(())
            }
        })
        .await?;
        Ok(Outcome::new(began.elapsed(), tally.totals()?))
    }
}

pub(super) async fn receiver() -> Result<(String, Arc<Tally>)> {
    let (listener, tally) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(Tally::new()));
    let url = format!("http://{}", listener.local_addr()?);
    let routes = Router::new().route("/signed", post(signed)).route("/bare", post(bare));
    tokio::spawn(axum::serve(listener, routes.with_state(tally.clone())).into_future());
    Ok((url, tally))
}

async fn signed(State(tally): State<Arc<Tally>>, headers: HeaderMap, body: Bytes) -> StatusCode {
    let event = serde_json::from_slice::<CloudEvent>(&body)
        .ok()
        .filter(|_| headers.contains_key("webhook-signature"));
    let Some((number, event)) = event.and_then(|event| Some((event.id.parse().ok()?, event))) else {
        return StatusCode::BAD_REQUEST;
    };
    tally.note(&event.subject, number, event.data.quantity);
    StatusCode::NO_CONTENT
}

async fn bare(State(tally): State<Arc<Tally>>, _: HeaderMap, body: Bytes) -> StatusCode {
    let Ok(event) = serde_json::from_slice::<CloudEvent>(&body) else { return StatusCode::BAD_REQUEST };
    tally.note(&event.id, 0, event.data.quantity);
    StatusCode::NO_CONTENT
}
