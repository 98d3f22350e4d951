//! The API's actions on reducers, each by its effect.

use ensue::sqlx;
use ensue_model::{Generation, GenerationState};

use super::support::*;

async fn pay(server: &TestServer, amounts: &[i64]) {
    let event = |amount| json!({ "type": "paid", "data": { "customer": "ada", "amount": amount } });
    server.call("POST /events", &Value::from_iter(amounts.iter().map(event)).to_string()).await;
    server.drain().await;
}

async fn act(server: &TestServer, method: &str, action: &str, body: &str) -> Value {
    server.call(&format!("{method} /reducers/totals/{action}"), body).await
}

async fn total(server: &TestServer) -> Value {
    server.read("/reducers/totals/models").await["models"][0]["json"].clone()
}

async fn generation(server: &TestServer, state: GenerationState) -> Option<Generation> {
    server.observer("totals").await.reducer.unwrap().generation(state).cloned()
}

#[tokio::test]
async fn a_replay_is_compared_swapped_in_and_rolled_back() {
    let server = TestServer::start().await;
    pay(&server, &[2, 3]).await;
    assert_eq!(act(&server, "POST", "replay", "").await["generation"], 2);
    server.drain().await;
    assert_eq!(server.read("/reducers/totals/diff").await["changed"], 1);
    assert_eq!(server.read("/reducers/totals/models?generation=2").await["models"][0]["json"], "10");
    assert_eq!(total(&server).await, "5");

    act(&server, "POST", "swap", "").await;
    assert_eq!(total(&server).await, "10");
    assert_eq!(act(&server, "POST", "rollback", "").await["number"], 1);
    until("it has rolled back", async || {
        server.drain().await;
        total(&server).await == "5"
    })
    .await;

    assert!(generation(&server, GenerationState::Retired).await.is_some());
    act(&server, "DELETE", "retired", "").await;
    assert!(generation(&server, GenerationState::Retired).await.is_none());
}

#[tokio::test]
async fn a_risky_swap_needs_consent() {
    let server = TestServer::start().await;
    pay(&server, &[2, -1]).await;
    act(&server, "POST", "replay", "").await;
    server.drain().await;
    assert_has(&problem(server.api("POST /reducers/totals/swap"), 409).await, r#""code":"consent_needed""#);
    assert_eq!(total(&server).await, "1");
    act(&server, "POST", "swap", r#"{"consent": true}"#).await;
    assert_eq!(total(&server).await, "4");
}

#[tokio::test]
async fn a_swap_is_held_to_the_generation_and_the_consequences_that_it_names() {
    let server = TestServer::start().await;
    pay(&server, &[2, -1]).await;
    act(&server, "POST", "replay", "").await;
    server.drain().await;
    let refusal =
        async |body: &'static str| problem(server.api("POST /reducers/totals/swap").body(body), 409).await;
    assert_has(&refusal(r#"{"generation": 1, "consent": true}"#).await, "would act on generation 2");
    let unconfirmed = refusal(r#"{"generation": 2, "accept": ["empty"], "consent": true}"#).await;
    assert_has(&unconfirmed, r#""code":"unconfirmed""#);
    assert_has(&unconfirmed, r#""code":"failed:1""#);
    assert_eq!(total(&server).await, "1");
    act(&server, "POST", "swap", r#"{"generation": 2, "accept": ["failed:1"]}"#).await;
    assert_eq!(total(&server).await, "4");
}

#[tokio::test]
async fn a_replay_is_steered_and_cancelled() {
    let server = TestServer::start().await;
    pay(&server, &[2]).await;
    let cold = async || generation(&server, GenerationState::Cold).await;
    act(&server, "POST", "replay", r#"{"version": 1}"#).await;
    assert_eq!(cold().await.unwrap().version, 1);
    for (method, action, paused_and_swapping) in [
        ("POST", "replay/pause", (true, false)),
        ("POST", "swap-when-caught-up", (true, true)),
        ("POST", "replay/resume", (false, true)),
        ("DELETE", "swap-when-caught-up", (false, false)),
    ] {
        act(&server, method, action, "").await;
        assert_eq!(
            cold().await.map(|cold| (cold.paused, cold.swapping)),
            Some(paused_and_swapping),
            "{action}"
        );
    }
    act(&server, "PUT", "replay/rate", r#"{"rate": 7}"#).await;
    assert_eq!(
        server.read("/audit").await["entries"][0]["what"],
        "set the replay of totals to 7 events a second"
    );
    act(&server, "DELETE", "replay", "").await;
    assert!(cold().await.is_none());
}

#[tokio::test]
async fn a_rollback_is_called_off() {
    let server = TestServer::start().await;
    pay(&server, &[2]).await;
    act(&server, "POST", "replay", "").await;
    server.drain().await;
    act(&server, "POST", "swap", "").await;
    // The rollback's request returns after one look at its progress, which is too soon to have caught up on these
    // events.
    pay(&server, &[1; 5000]).await;
    assert_eq!(act(&server, "POST", "rollback", "").await["swapping"], true);
    act(&server, "DELETE", "rollback", "").await;
    server.drain().await;
    assert_eq!(generation(&server, GenerationState::Hot).await.unwrap().number, 2);
}

#[tokio::test]
async fn one_key_is_traced_and_fixed() {
    let server = TestServer::start().await;
    pay(&server, &[2, 3]).await;
    let damage = async |sql: &'static str| sqlx::raw_sql(sql).execute(server.ensue.pool()).await.unwrap();
    let history = async || server.read("/reducers/totals/history?key=ada").await;
    assert_eq!([&history().await["steps"][0]["model"], &history().await["steps"][1]["model"]], ["2", "5"]);

    damage("DELETE FROM ensue__key_events").await;
    assert_eq!(history().await["events"], 0);
    act(&server, "POST", "reindex", "").await;
    assert_eq!(history().await["events"], 2);

    damage("UPDATE ensue__models_totals SET model = '99'").await;
    assert_eq!(act(&server, "POST", "replay-key", r#"{"key": "ada"}"#).await["model"]["json"], "5");
    assert_eq!(total(&server).await, "5");
}

#[tokio::test]
async fn a_sink_gets_its_models_again() {
    let server = TestServer::start().await;
    pay(&server, &[2]).await;
    let sent =
        async || server.read("/events?sequence=changes&event_type=totals.changed").await["events"].clone();
    assert_eq!(sent().await.as_array().unwrap().len(), 1);
    server.call("POST /sinks/sequence:changes/resend", "").await;
    server.drain().await;
    assert_eq!(sent().await.as_array().unwrap().len(), 2);
}
