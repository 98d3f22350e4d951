//! The API's actions on queues, the journal and pollers, each by its effect.

use std::future::pending;

use ensue::{Ensue, Poller, sqlx};
use tokio::sync::oneshot;

use super::support::*;

/// Publishes an order with each of these data, each on a stream of its own, and lets a worker run them.
async fn place_orders(server: &TestServer, data: &[&str]) {
    let event = |(number, data)| json!({ "type": "order.placed", "subject": format!("order-{number}"), "data": data });
    server.call("POST /events", &Value::from_iter(data.iter().enumerate().map(event)).to_string()).await;
    server.drain().await;
}

#[tokio::test]
async fn a_paused_handler_keeps_its_events_until_it_is_resumed() {
    let server = TestServer::start().await;
    server.call("POST /observers/checker/pause", "").await;
    place_orders(&server, &["fine"]).await;
    let waiting = server.read("/observers/checker/messages?state=waiting").await;
    assert_eq!(waiting["messages"][0]["event"]["stream"], "order-0");
    assert!(server.handled.0.lock().is_empty());

    server.call("POST /observers/checker/resume", "").await;
    server.drain().await;
    assert_eq!(server.handled.0.lock().len(), 1);
    let audit = &server.read("/audit?name=checker").await["entries"];
    assert_eq!([&audit[0]["what"], &audit[1]["what"]], ["resumed checker", "paused checker"]);
    let activity = &server.read("/activity?observer=checker&period=day").await["stretches"];
    assert_eq!(
        activity.as_array().unwrap().iter().map(|part| part["done"].as_u64().unwrap()).sum::<u64>(),
        1
    );
}

#[tokio::test]
async fn failed_messages_are_retried_edited_and_discarded() {
    let server = TestServer::start().await;
    place_orders(&server, &["bad", "bad", "bad"]).await;
    let cause = &server.read("/failed/causes").await["causes"][0];
    assert_eq!((&cause["cause"], &cause["count"]), (&json!("it is bad"), &json!(3)));

    let retry = server.call("POST /failed/retry", r#"{"key": "order-0"}"#).await;
    server.drain().await;
    let retry = server.read(&format!("/operations/{}", retry["id"])).await;
    assert_eq!([&retry["total"], &retry["failed_again"]], [1, 1]);

    let id = &server.read("/failed?key=order-0").await["messages"][0]["id"];
    assert_eq!(server.read(&format!("/failed/{id}")).await["attempts"].as_array().unwrap().len(), 2);
    let edit = format!("POST /failed/{id}/edit");
    problem(server.api(&edit).body(r#"{"data": 1, "edits": 4}"#), 409).await;
    server.call(&edit, r#"{"data": {"z": 1.10, "a": 2}}"#).await;
    server.drain().await;
    assert_eq!(*server.handled.0.lock(), [r#"{"z": 1.10, "a": 2}"#]);

    let id = &server.read("/failed").await["messages"][0]["id"];
    for (selection, left) in [(json!({ "ids": [id] }), 1), (json!({ "all": true }), 0)] {
        server.call("POST /failed/discard", &selection.to_string()).await;
        server.drain().await;
        assert_eq!(server.observer("checker").await.failed, left);
    }
    assert_eq!(server.read("/operations").await["operations"].as_array().unwrap().len(), 4);
}

#[tokio::test]
async fn a_retrying_message_is_discarded_by_its_state() {
    let server = TestServer::start().await;
    place_orders(&server, &["bad", "busy"]).await;
    problem(server.api("POST /failed/discard").body(r#"{"state": "retrying"}"#), 400).await;
    let selection = r#"{"observer": "checker", "state": "retrying"}"#;
    problem(server.api("POST /failed/retry").body(selection), 400).await;
    assert_eq!(server.call("POST /failed/discard", selection).await["total"], 1);
    let checker = server.observer("checker").await;
    assert_eq!((checker.retrying, checker.failed), (0, 1));
}

#[tokio::test]
async fn a_slip_in_a_selection_discards_nothing() {
    let server = TestServer::start().await;
    place_orders(&server, &["bad"]).await;
    for slip in ["", "{}", "[]", r#"{"observr": "billing"}"#, r#"{"observer": null}"#] {
        problem(server.api("POST /failed/discard").body(slip), 400).await;
    }
    assert_eq!(server.call("POST /failed/discard", r#"{"ids": []}"#).await["total"], 0);
    server.drain().await;
    assert_eq!(server.observer("checker").await.failed, 1);
}

#[tokio::test]
async fn retry_now_ends_a_wait() {
    let server = TestServer::start().await;
    place_orders(&server, &["busy"]).await;
    let attempts =
        async || server.read("/retrying").await["messages"][0]["attempts"].as_array().unwrap().len();
    assert_eq!(attempts().await, 1);
    assert_eq!(server.call("POST /retrying/retry-now", r#"{"observer": "checker"}"#).await["hurried"], 1);
    server.drain().await;
    assert_eq!(attempts().await, 2);
}

#[tokio::test]
async fn a_backfill_that_repeats_effects_needs_consent() {
    let (server, line) = (TestServer::start().await, "POST /observers/checker/backfill");
    place_orders(&server, &["a", "b", "c"]).await;
    let refusal = problem(server.api(line).body(r#"{"from": 2, "to": 2}"#), 409).await;
    assert_has(&refusal, r#""code":"consent_needed""#);
    let preview = server.read("/observers/checker/backfill?from=2&to=2").await;
    assert_eq!((&preview["count"], &preview["consequences"][0]["code"]), (&json!(1), &json!("repeats:1")));
    let fewer = r#"{"from": 2, "to": 2, "count": 0, "accept": ["repeats:1"]}"#;
    assert_has(&problem(server.api(line).body(fewer), 409).await, "would cover 1 event, and only 0");
    assert_eq!(server.call(line, r#"{"from": 2, "to": 2, "consent": true}"#).await["events"], 1);
    until("the event has run again", async || server.handled.0.lock().len() == 4).await;
    assert_eq!(server.handled.0.lock()[3], r#""b""#);
}

#[tokio::test]
async fn a_backfill_is_cancelled() {
    let server = TestServer::start().await;
    // This event waits an hour for its retry, which keeps the backfill unfinished.
    place_orders(&server, &["busy"]).await;
    server.call("POST /observers/checker/backfill", r#"{"from": 1, "to": 1, "consent": true}"#).await;
    assert!(server.observer("checker").await.backfill.is_some());
    server.call("DELETE /observers/checker/backfill", "").await;
    assert!(server.observer("checker").await.backfill.is_none());
}

#[tokio::test]
async fn a_poller_obeys_its_orders() {
    let server = TestServer::start().await;
    tokio::spawn(server.ensue.run_until(pending::<()>()));
    let poller = async || server.read("/status?exact=true").await["pollers"][0].clone();
    until("it has read the empty table", async || poller().await["swept_at"].is_string()).await;
    assert_eq!(server.read("/workers").await["workers"][0]["alive"], true);

    for (change, order, published) in [
        ("INSERT INTO products VALUES ('a', 'Teapot', CURRENT_TIMESTAMP)", "poll", 1),
        ("INSERT INTO products VALUES ('b', 'Kettle', '2001-01-01 00:00:00')", "sweep", 2),
        ("SELECT 1", "resend", 4),
    ] {
        sqlx::raw_sql(change).execute(server.ensue.pool()).await.unwrap();
        server.call(&format!("POST /pollers/products/{order}"), "").await;
        until(&format!("it has obeyed {order}"), async || poller().await["published"] == published).await;
    }
}

#[tokio::test]
async fn the_deletes_of_an_edited_filter_are_confirmed() {
    let (server, line) = (TestServer::start().await, "POST /pollers/products/confirm-deletes");
    let poller = async || server.read("/status?exact=true").await["pollers"][0].clone();
    let insert = "INSERT INTO products VALUES ('a', 'Teapot', CURRENT_TIMESTAMP)";
    sqlx::raw_sql(insert).execute(server.ensue.pool()).await.unwrap();
    let (stop, stopped) = oneshot::channel::<()>();
    let first = tokio::spawn(server.ensue.run_until(stopped));
    until("it has read the table", async || poller().await["swept_at"].is_string()).await;
    drop(stop);
    first.await.unwrap();
    problem(server.api(line), 409).await;

    let edited = Poller::new("products").filter("name = 'Kettle'");
    let edited = Ensue::builder(server.ensue.pool().clone()).poller(edited).build().await.unwrap();
    tokio::spawn(edited.run_until(pending::<()>()));
    until("it withholds the delete", async || poller().await["withheld_deletes"] == 1).await;
    assert_eq!(poller().await["published"], 1);
    server.call(line, "").await;
    until("it has published the delete", async || poller().await["published"] == 2).await;
    assert_eq!(
        server.read("/audit?name=products").await["entries"][0]["what"],
        "confirmed 1 delete of products"
    );
}

#[tokio::test]
async fn what_no_worker_has_is_forgotten() {
    let server = TestServer::start().await;
    let gone = ensue::Destination::new("gone", &server.url).events(["none"]);
    Ensue::builder(server.ensue.pool().clone()).destination(gone).build().await.unwrap();
    assert_has(&server.read("/status").await.to_string(), r#""name":"gone""#);
    server.call("DELETE /observers/gone", "").await;
    assert!(server.ensue.operator().status().await.unwrap().observer("gone").is_none());
}

#[tokio::test]
async fn each_page_leads_to_the_next() {
    let server = TestServer::start().await;
    place_orders(&server, &["bad", "bad", "bad"]).await;
    let first = server.read("/failed?limit=2").await;
    let second = server.read(&format!("/failed?limit=2&before={}", first["next"])).await;
    assert_eq!(second["messages"].as_array().unwrap().len(), 1);
    assert!(
        second["next"].is_null() && !first["messages"].as_array().unwrap().contains(&second["messages"][0])
    );
}
