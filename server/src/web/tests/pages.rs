//! The pages, as a browser without JavaScript uses them.

use std::time::Duration;

use ensue::NewEvent;
use ensue_app::{Reading, STREAM_LIFETIME};
use tokio::time::timeout;

use super::support::*;
use crate::web::assets;

#[tokio::test]
async fn every_page_is_whole_without_a_script() {
    let server = TestServer::start().await;
    for (path, expected) in [("/", "billing"), ("/failed", "No failed messages"), ("/reducers", "totals")] {
        let page = text(server.get(path)).await;
        let (_, main) = page.split_once("<main").unwrap();
        assert!(main.split_once("</main>").unwrap().0.contains(expected), "{page}");
    }
    assert_eq!(status(server.get("/nowhere")).await, StatusCode::NOT_FOUND);
}

#[tokio::test]
async fn the_scheduled_page_lists_a_timer_and_says_what_is_wrong_with_a_filter() {
    let server = TestServer::start().await;
    let expired = NewEvent::new("hold.expired").causation_id("the-cause");
    server.ensue.publish(expired).after(Duration::from_mins(150)).timer("hold-7").await.unwrap();
    for (query, expected) in [
        ("", "Fire the timer hold-7 now?"),
        ("?type=hold.*", "in 2 h"),
        ("?timer=1", "the-cause"),
        ("?timer=2", "No longer pending"),
        ("?name=hold-8", "No timer matches"),
        ("?rule=billing", "is a destination"),
        ("?after=soon", "of a page of timers"),
    ] {
        let page = text(server.get(&format!("/scheduled{query}"))).await;
        let (_, main) = page.split_once("<main").unwrap();
        assert_has(main.split_once("</main>").unwrap().0, expected);
    }
}

#[tokio::test]
async fn the_scheduled_page_begins_with_the_timers_if_its_address_opens_one() {
    let server = TestServer::start().await;
    for (query, has_timers_first) in [("", false), ("?timer=1", true)] {
        let page = text(server.get(&format!("/scheduled{query}"))).await;
        let [timers, schedules] = [r#"id="timers""#, "No schedules"].map(|part| page.find(part).unwrap());
        assert_eq!(timers < schedules, has_timers_first, "{query}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn a_page_is_whole_though_its_answers_arrive_on_other_threads() {
    let server = TestServer::start().await;
    let reader = async || {
        for _ in 0..100 {
            let page = text(server.get("/failed")).await;
            for part in ["Latest retries and discards", "data-bulk", "No failed messages"] {
                assert_has(&page, part);
            }
        }
    };
    tokio::join!(reader(), reader(), reader(), reader());
}

#[tokio::test]
async fn a_plain_form_acts_and_returns_to_its_page() {
    let server = TestServer::start().await;
    let back = location(server.submit_pause("billing").header("origin", &server.url)).await;
    let page = text(server.client.get(back)).await;
    assert!(page.contains("billing is paused"), "{page}");
    assert!(server.is_paused().await);
}

#[tokio::test]
async fn health_follows_the_database() {
    let server = TestServer::start().await;
    assert_eq!(status(server.get("/healthz").header("host", "probe.example")).await, StatusCode::OK);
    server.ensue.pool().close().await;
    assert_eq!(status(server.get("/healthz")).await, StatusCode::SERVICE_UNAVAILABLE);
    assert!(text(server.get("/")).await.contains("The status cannot be read"));
}

#[tokio::test]
async fn health_fails_while_writes_are_refused() {
    let server = TestServer::start().await;
    let pool = server.ensue.pool();
    let writable = pool.connect_options();
    pool.set_connect_options((*writable).clone().read_only(true));
    let mut sessions = Vec::new();
    for _ in 0..pool.options().get_max_connections() {
        sessions.push(pool.acquire().await.unwrap());
    }
    for session in sessions {
        session.close().await.unwrap();
    }
    let answer = server.get("/healthz").send().await.unwrap();
    assert_eq!(answer.status(), StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(answer.text().await.unwrap(), "the database is read-only\n");

    pool.set_connect_options((*writable).clone());
    assert_eq!(status(server.get("/healthz")).await, StatusCode::OK);
    server.call("POST /observers/billing/pause", "").await;
}

#[tokio::test]
async fn neither_health_nor_a_page_waits_as_long_as_the_pool() {
    let server = TestServer::start().await;
    let (pool, mut held) = (server.ensue.pool(), Vec::new());
    for _ in 0..pool.options().get_max_connections() {
        held.push(pool.acquire().await.unwrap());
    }
    let answer = server.get("/healthz").send().await.unwrap();
    assert_eq!(answer.status(), StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(answer.text().await.unwrap(), "the database does not answer in time\n");
    assert_has(&text(server.get("/")).await, "has not answered for 10 seconds; it is down or out of reach");
}

#[tokio::test]
async fn assets_are_kept_for_ever_and_compressed_on_request() {
    let server = TestServer::start().await;
    let path = format!("/assets/{}", assets::names().style);
    assert!(text(server.get(&path)).await.contains(":root"));
    for (accepted, chosen) in
        [("gzip, deflate, br", "br"), ("gzip, deflate", "gzip"), ("br;q=0, gzip", "gzip")]
    {
        let compressed = server.get(&path).header("accept-encoding", accepted).send().await.unwrap();
        assert_eq!(compressed.headers()["content-encoding"], chosen);
        assert!(compressed.headers()["cache-control"].to_str().unwrap().contains("immutable"));
    }
}

#[tokio::test]
async fn viewers_share_readings_and_do_not_hold_up_a_shutdown() {
    let server = TestServer::start().await;
    let first = server.get("/live").send().await.unwrap();
    let second = server.get("/live").send().await.unwrap();
    server.stop.send(()).unwrap();
    timeout(STREAM_LIFETIME + Duration::from_secs(20), server.serving).await.unwrap().unwrap();

    let (first, second) = (first.text().await.unwrap(), second.text().await.unwrap());
    let reading = second.lines().next().unwrap();
    assert!(first.contains(reading), "each reading has its own time, so only a shared one can match");
    let reading: Reading = serde_json::from_str(reading.strip_prefix("data: ").unwrap()).unwrap();
    assert!(reading.unwrap().observer("billing").is_some());
}

#[tokio::test]
async fn a_page_allows_only_its_own_scripts() {
    let server = TestServer::start().await;
    let mut nonces = Vec::new();
    for _ in 0..2 {
        let response = server.get("/").send().await.unwrap();
        let policy = header(&response, "content-security-policy");
        let scripts = policy.split("; ").find_map(|part| part.strip_prefix("script-src ")).unwrap();
        let nonce =
            scripts.strip_prefix("'self' 'nonce-").unwrap().strip_suffix("' 'wasm-unsafe-eval'").unwrap();
        let page = response.text().await.unwrap();
        let tags = Vec::from_iter(page.split("<script").skip(1).map(|rest| rest.split_once('>').unwrap().0));
        assert!(!tags.is_empty() && tags.iter().all(|tag| tag.contains(nonce)), "{tags:?}");
        nonces.push(nonce.to_owned());
    }
    assert_ne!(nonces[0], nonces[1]);
}

#[tokio::test]
async fn every_answer_has_the_security_headers() {
    let server = TestServer::guarded().await;
    for path in ["/", "/sign-in", "/api/v1/status", "/metrics", "/healthz", "/assets/none"] {
        let response = server.get(path).send().await.unwrap();
        assert_has(&header(&response, "content-security-policy"), "frame-ancestors 'none'");
        assert_eq!(header(&response, "x-content-type-options"), "nosniff", "{path}");
        assert_eq!(header(&response, "cache-control"), "no-store", "{path}");
    }
}
