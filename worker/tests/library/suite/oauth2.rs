//! How destinations get, share and renew their access tokens.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use ensue::{Destination, OAuth2};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::support::*;

tests![
    one_token_serves_every_destination_and_a_401_renews_it_at_no_cost,
    a_token_is_renewed_before_it_is_refused,
    an_issuer_that_refuses_is_an_outage_and_no_secret_shows,
    the_end_of_an_outage_is_noticed_though_no_retry_is_due,
];

/// An issuer, and a service that takes only its latest token. Both repeat the credentials that they refuse.
#[derive(Default)]
struct Issuer {
    url: String,
    expires_in: Value,
    takes_only_forms: bool,
    is_refusing: bool,
    refused: u32,
    issued: u32,
    valid: Option<String>,
    unauthorized: u32,
}

type Shared = Arc<Mutex<Issuer>>;

async fn start(issuer: Issuer) -> Shared {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let shared =
        Arc::new(Mutex::new(Issuer { url: format!("http://{}", listener.local_addr().unwrap()), ..issuer }));
    let router =
        Router::new().route("/token", post(issue)).route("/hook", post(receive)).with_state(shared.clone());
    tokio::spawn(axum::serve(listener, router).into_future());
    shared
}

async fn issue(State(issuer): State<Shared>, headers: HeaderMap, form: String) -> Response {
    let mut issuer = issuer.lock();
    let is_known = match issuer.takes_only_forms {
        true => form.ends_with("&client_id=shop&client_secret=hunter2%3A%26"),
        // This is `shop:hunter2%3A%26` in Base64.
        false => headers.get("authorization").is_some_and(|given| given == "Basic c2hvcDpodW50ZXIyJTNBJTI2"),
    };
    if issuer.is_refusing
        || !is_known
        || !form.starts_with("grant_type=client_credentials&scope=read%20write")
    {
        issuer.refused += 1;
        return (
            StatusCode::UNAUTHORIZED,
            format!("invalid_client {:?} {form}", headers.get("authorization")),
        )
            .into_response();
    }
    issuer.issued += 1;
    issuer.valid = Some(format!("t0ken-{}", issuer.issued));
    Json(json!({ "access_token": issuer.valid, "token_type": "bearer", "expires_in": issuer.expires_in }))
        .into_response()
}

async fn receive(State(issuer): State<Shared>, headers: HeaderMap, body: String) -> Response {
    let (mut issuer, given) = (issuer.lock(), headers["authorization"].to_str().unwrap());
    if given.strip_prefix("Bearer ") != issuer.valid.as_deref() {
        issuer.unauthorized += 1;
        return StatusCode::UNAUTHORIZED.into_response();
    }
    (
        if body.contains("poison") { StatusCode::BAD_REQUEST } else { StatusCode::OK },
        format!("you sent {given}"),
    )
        .into_response()
}

fn destination(name: &str, issuer: &Shared) -> Destination {
    let url = issuer.lock().url.clone();
    let credentials = OAuth2::new(format!("{url}/token"), "shop", "hunter2:&").scope("read write");
    Destination::new(name, format!("{url}/hook")).events(["*"]).oauth2(credentials)
}

async fn publish_many(ensue: &Ensue<Db>) {
    ensue.publish_all((0..40).map(|stream| NewEvent::new("paid").stream(stream.to_string()))).await.unwrap();
}

async fn one_token_serves_every_destination_and_a_401_renews_it_at_no_cost(world: World) {
    let issuer = start(Issuer { takes_only_forms: true, ..Issuer::default() }).await;
    let builder = world.builder().destination(destination("a", &issuer).lanes(2));
    let ensue = builder.destination(destination("b", &issuer)).build().await.unwrap();
    let worker = Worker::start(&ensue);
    for round in [1, 2] {
        publish_many(&ensue).await;
        for name in ["a", "b"] {
            until(40 * u64::from(round), async || status(&ensue, name).await.done).await;
            assert_eq!(status(&ensue, name).await.failures, 0);
        }
        assert_eq!(issuer.lock().issued, round);
        issuer.lock().valid = None;
    }
    worker.stop().await;
}

async fn a_token_is_renewed_before_it_is_refused(world: World) {
    let issuer = start(Issuer { expires_in: json!("1"), ..Issuer::default() }).await;
    let ensue = world.builder().destination(destination("a", &issuer)).build().await.unwrap();
    let worker = Worker::start(&ensue);
    until(true, async || {
        let published = ensue.publish(NewEvent::new("paid")).await.unwrap();
        ensue.wait_for("a", &published, PATIENCE).await.unwrap();
        issuer.lock().issued >= 3
    })
    .await;
    worker.stop().await;
    assert_eq!(issuer.lock().unauthorized, 0);
}

async fn an_issuer_that_refuses_is_an_outage_and_no_secret_shows(world: World) {
    let issuer = start(Issuer { is_refusing: true, ..Issuer::default() }).await;
    let backoff = Backoff::fixed(Duration::from_millis(200));
    let ensue = world
        .builder()
        .destination(destination("a", &issuer).backoff(backoff).retries(100))
        .build()
        .await
        .unwrap();
    publish_many(&ensue).await;
    let worker = Worker::start(&ensue);
    until(true, async || status(&ensue, "a").await.trouble.is_some()).await;
    let trouble = status(&ensue, "a").await.trouble.unwrap();
    assert!(
        trouble.contains("cannot get an OAuth2 token: the token endpoint answered 401: invalid_client"),
        "{trouble}"
    );
    assert!(!trouble.contains("hunter2") && !trouble.contains("c2hvcDpodW50"), "{trouble}");

    issuer.lock().is_refusing = false;
    ensue.publish(NewEvent::new("poison")).await.unwrap();
    until([0, 0, 0, 0, 1], async || queue(&ensue, "a").await).await;
    worker.stop().await;
    let journal =
        format!("{:?}", ensue.operator().failed(&JournalFilter::observer("a"), None, 10).await.unwrap());
    assert!(journal.contains("you sent Bearer *******") && !journal.contains("t0ken"), "{journal}");
}

async fn the_end_of_an_outage_is_noticed_though_no_retry_is_due(world: World) {
    let issuer = start(Issuer { is_refusing: true, ..Issuer::default() }).await;
    let backoff = Backoff::list([Duration::ZERO, Duration::ZERO, HOUR]);
    let ensue =
        world.builder().destination(destination("a", &issuer).backoff(backoff)).build().await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.publish(NewEvent::new("paid")).await.unwrap();
    // The three attempts and then one test of the connection each ask in both ways.
    until(true, async || issuer.lock().refused >= 8).await;
    issuer.lock().is_refusing = false;
    until(1, async || status(&ensue, "a").await.done).await;
    assert_eq!(status(&ensue, "a").await.failures, 3);
    worker.stop().await;
}
