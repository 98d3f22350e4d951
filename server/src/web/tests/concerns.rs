//! What needs attention, as the API gives it and as it follows from a status.

use chrono::TimeDelta;
use ensue_model::{Concern, ObserverStatus, RefusalCause, RefusedRequests, Status, record};

use super::support::*;

/// The status of the test program, as it would be with a worker that has all of it.
async fn calm_status() -> Status {
    let mut status = TestServer::start().await.ensue.operator().status().await.unwrap();
    status.workers = 1;
    status.pollers.iter_mut().for_each(|poller| poller.served = true);
    for observer in &mut status.observers {
        observer.served = true;
        observer
            .reducer
            .iter_mut()
            .flat_map(|reducer| &mut reducer.sinks)
            .for_each(|sink| sink.served = true);
    }
    assert_eq!(status.concerns(), []);
    status
}

fn observer<'a>(status: &'a mut Status, name: &str) -> &'a mut ObserverStatus {
    status.observers.iter_mut().find(|observer| observer.name == name).unwrap()
}

fn ids(status: &Status) -> Vec<String> {
    status.concerns().into_iter().map(|concern| concern.id).collect()
}

#[tokio::test]
async fn the_status_lists_the_concerns_and_the_document_describes_them() {
    let server = TestServer::start().await;
    server.call("POST /observers/sequence:changes/pause", "").await;
    assert_eq!(
        server.read("/status").await["concerns"],
        json!([
            {
                "id": "no_worker", "cause": "no_worker", "kind": null, "name": null, "reducer": null,
                "urgency": "stopped", "is_fault": true, "text": "No worker is alive, so nothing runs.",
            },
            {
                "id": "sink:sequence:changes:paused", "cause": "paused", "kind": "sink", "name": "sequence:changes",
                "reducer": "totals", "urgency": "slowed", "is_fault": false,
                "text": "The sink sequence:changes of totals is paused.",
            },
        ])
    );
    let schemas = &server.read("/openapi.json").await["components"]["schemas"];
    assert_has(&schemas["StatusReport"].to_string(), "#/components/schemas/Concern");
    assert_eq!(schemas["Urgency"]["enum"], json!(["stopped", "slowed", "ready"]));
}

#[tokio::test]
async fn the_manual_lists_every_cause() {
    let document = TestServer::start().await.read("/openapi.json").await;
    for cause in document["components"]["schemas"]["ConcernCause"]["enum"].as_array().unwrap() {
        assert_has(include_str!("../../../../docs/api.md"), &format!("`{}`", cause.as_str().unwrap()));
    }
}

#[tokio::test]
async fn the_most_urgent_concern_comes_first() {
    let mut status = calm_status().await;
    observer(&mut status, "billing").paused = true;
    observer(&mut status, "checker").failed = 1200;
    let texts = Vec::from_iter(status.concerns().into_iter().map(|Concern { text, .. }| text));
    assert_eq!(texts, ["checker has 1,200 failed messages.", "billing is paused."]);
}

#[tokio::test]
async fn a_pause_by_the_receiver_is_told_from_an_operators() {
    let mut status = calm_status().await;
    observer(&mut status, "billing").paused = true;
    assert_eq!(ids(&status), ["destination:billing:paused"]);
    observer(&mut status, "billing").pause_cause = Some("it answered 410".to_owned());
    assert_eq!(ids(&status), ["destination:billing:paused_by_receiver"]);
}

#[tokio::test]
async fn an_id_outlasts_its_figures_and_the_concerns_beside_it() {
    let mut status = calm_status().await;
    (status.pollers[0].odd_rows.null, status.pollers[0].odd_rows.unfit) = (1, 1);
    assert_eq!(ids(&status), ["poller:products:odd_rows:null", "poller:products:odd_rows:unfit"]);
    (status.pollers[0].odd_rows.null, status.pollers[0].odd_rows.unfit) = (0, 7);
    assert_eq!(ids(&status), ["poller:products:odd_rows:unfit"]);
}

#[tokio::test]
async fn a_refusal_is_a_concern_for_an_hour() {
    let mut status = calm_status().await;
    let (cause, last) = (RefusalCause::UnknownRoute, status.at);
    status.unknown_routes = Some(record!(RefusedRequests { cause, count: 2, last }));
    assert_eq!(ids(&status), ["refused:unknown_route"]);
    status.at += TimeDelta::hours(1);
    assert_eq!(status.concerns(), []);
}
