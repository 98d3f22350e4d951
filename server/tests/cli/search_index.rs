//! The manual's way to mirror a table in a search service, against one that demands OAuth2.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, Method},
    routing::{any, post},
};
use parking_lot::Mutex;

use crate::support::*;

on_both_databases!(a_polled_table_ends_equal_to_the_index_despite_expiry_and_an_outage);

/// A token runs out after this many requests, with no warning.
const REQUESTS_PER_TOKEN: u32 = 25;

#[derive(Default)]
struct Service {
    products: BTreeMap<u32, Value>,
    token: u32,
    requests_left: u32,
    is_down: bool,
    refused_while_down: u32,
}

type Shared = State<Arc<Mutex<Service>>>;

async fn issue(State(service): Shared, headers: HeaderMap) -> Json<Value> {
    // This is `shop:hunter2` in Base64.
    assert_eq!(headers["authorization"], "Basic c2hvcDpodW50ZXIy");
    let mut service = service.lock();
    (service.token, service.requests_left) = (service.token + 1, REQUESTS_PER_TOKEN);
    Json(
        json!({ "access_token": format!("t0ken-{}", service.token), "token_type": "Bearer", "expires_in": 3600 }),
    )
}

async fn write(
    State(service): Shared,
    Path(id): Path<u32>,
    method: Method,
    headers: HeaderMap,
    body: String,
) -> StatusCode {
    let mut service = service.lock();
    if service.is_down {
        service.refused_while_down += 1;
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    if headers["authorization"] != format!("Bearer t0ken-{}", service.token) || service.requests_left == 0 {
        return StatusCode::UNAUTHORIZED;
    }
    service.requests_left -= 1;
    match method {
        Method::PUT => _ = service.products.insert(id, body.parse().unwrap()),
        Method::DELETE if body.is_empty() && service.products.remove(&id).is_some() => {}
        Method::DELETE if body.is_empty() => return StatusCode::NOT_FOUND,
        _ => return StatusCode::BAD_REQUEST,
    }
    StatusCode::OK
}

async fn a_polled_table_ends_equal_to_the_index_despite_expiry_and_an_outage(project: Project) {
    let service = Arc::new(Mutex::new(Service::default()));
    let router = Router::new().route("/token", post(issue)).route("/products/{id}", any(write));
    let origin = format!("http://{}", listen(router.with_state(service.clone())).await);
    let manual = include_str!("../../../docs/destinations.md").split_once("## Mirroring a table").unwrap().1;
    let example = manual.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    let example = example.replace("http://search.lan", &origin).replace("http://auth.lan", &origin);
    project.configure(&format!("{example}backoff = \"200ms\""));

    let rows = Vec::from_iter((1..=60).map(|id| format!("({id}, 'first', CURRENT_TIMESTAMP)"))).join(", ");
    project.sql("CREATE TABLE products (id integer PRIMARY KEY, name text, updated_at timestamptz)").await;
    project.sql(&format!("INSERT INTO products VALUES {rows}")).await;
    let mut worker = project.ensue("run --only worker").env("SEARCH_SECRET", "hunter2").start();
    until("the index is filled", async || service.lock().products.len() == 60).await;

    // Each of these products has a PUT that is being retried when its DELETE comes.
    service.lock().is_down = true;
    project.sql("UPDATE products SET name = 'second', updated_at = CURRENT_TIMESTAMP WHERE id % 2 = 0").await;
    until("the outage is noticed", async || {
        service.lock().refused_while_down > 0 && project.events().await.len() == 90
    })
    .await;
    project.sql("DELETE FROM products WHERE id % 3 = 0").await;
    project.ensue("sweep products").await.success();
    until("the deletes are published", async || project.events().await.len() == 110).await;
    service.lock().products.remove(&3);
    service.lock().is_down = false;

    project.until_count("search", "done", 110).await;
    let row = |id| (id, json!({ "name": if id % 2 == 0 { "second" } else { "first" } }));
    assert_eq!(service.lock().products, BTreeMap::from_iter((1..=60).filter(|id| id % 3 != 0).map(row)));
    assert!(service.lock().token > 110 / REQUESTS_PER_TOKEN);

    let tokens = service.lock().token;
    let tried = project.ensue("try search 1").env("SEARCH_SECRET", "hunter2").await.success();
    assert!(
        tried.starts_with(&format!("PUT {origin}/products/1\n"))
            && tried.ends_with("\n\n{\"name\": \"first\"}\n"),
        "{tried}"
    );
    assert_has(&tried, "authorization: Bearer ********\n");
    assert_eq!(service.lock().token, tokens);
    assert_has(&project.ensue("try search").await.error(), "SEARCH_SECRET is not set");
    assert!(!worker.log().contains("hunter2") && !worker.log().contains("t0ken"));
}
