//! The router over real HTTP, as a browser without JavaScript uses it.

use std::{net::SocketAddr, time::Duration};

use ensue::{Destination, Ensue, sqlx::Sqlite};
use ensue_app::{Reading, STREAM_LIFETIME};
use reqwest::{Client, RequestBuilder, StatusCode};
use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle, time::timeout};

use super::{Access, assets, router};

struct Server {
    ensue: Ensue<Sqlite>,
    url: String,
    client: Client,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

impl Server {
    /// No worker runs, so nothing is ever sent to the destination.
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let builder = Ensue::builder(ensue::testing::memory().await.unwrap());
        let ensue =
            builder.destination(Destination::new("billing", &url).events(["*"])).build().await.unwrap();
        let service = router(ensue.operator(), Access::loopback());
        let (stop, stopped) = oneshot::channel();
        let serve = axum::serve(listener, service.into_make_service_with_connect_info::<SocketAddr>())
            .with_graceful_shutdown(async { stopped.await.unwrap_or_default() });
        let serving = tokio::spawn(async { serve.await.unwrap() });
        Self { ensue, url, client: Client::builder().no_proxy().build().unwrap(), stop, serving }
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.get(format!("{}{path}", self.url))
    }

    fn submit_pause(&self, name: &str) -> RequestBuilder {
        self.client
            .post(format!("{}/functions/perform", self.url))
            .header("accept", "text/html")
            .header("referer", format!("{}/", self.url))
            .header("content-type", "application/x-www-form-urlencoded")
            .body(format!(r#"command={{"pause":"{name}"}}"#))
    }

    async fn is_paused(&self) -> bool {
        self.ensue.operator().status().await.unwrap().observer("billing").unwrap().paused
    }
}

async fn status(request: RequestBuilder) -> StatusCode {
    request.send().await.unwrap().status()
}

async fn text(request: RequestBuilder) -> String {
    request.send().await.unwrap().text().await.unwrap()
}

#[tokio::test]
async fn every_page_is_whole_without_a_script() {
    let server = Server::start().await;
    for (path, expected) in
        [("/", "billing"), ("/failed", "No failed messages"), ("/reducers", "No reducers")]
    {
        let page = text(server.get(path)).await;
        let (_, main) = page.split_once("<main").unwrap();
        assert!(main.split_once("</main>").unwrap().0.contains(expected), "{page}");
    }
    assert_eq!(status(server.get("/nowhere")).await, StatusCode::NOT_FOUND);
}

#[tokio::test]
async fn a_plain_form_acts_and_returns_to_its_page() {
    let server = Server::start().await;
    let page = text(server.submit_pause("billing").header("origin", &server.url)).await;
    assert!(page.contains("Resume"), "{page}");
    assert!(server.is_paused().await);
}

#[tokio::test]
async fn loopback_access_refuses_strangers_on_every_route() {
    let server = Server::start().await;
    let strangers = [
        ("host", "dashboard.example"),
        ("host", "localhost.example"),
        ("origin", "http://dashboard.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("forwarded", "for=192.0.2.1"),
        ("x-forwarded-for", "192.0.2.1"),
    ];
    for (name, value) in strangers {
        for request in [server.get("/"), server.get("/live"), server.submit_pause("billing")] {
            assert_eq!(status(request.header(name, value)).await, StatusCode::FORBIDDEN, "{name}: {value}");
        }
    }
    assert!(!server.is_paused().await);
    for host in ["localhost:7340", "[::1]:7340", "127.0.0.1"] {
        assert_eq!(status(server.get("/").header("host", host)).await, StatusCode::OK, "{host}");
    }
}

#[tokio::test]
async fn another_site_may_link_to_a_page_but_not_submit_a_form() {
    let server = Server::start().await;
    let navigate = |request: RequestBuilder| {
        status(request.header("sec-fetch-site", "cross-site").header("sec-fetch-dest", "document"))
    };
    assert_eq!(navigate(server.get("/")).await, StatusCode::OK);
    assert_eq!(navigate(server.submit_pause("billing")).await, StatusCode::FORBIDDEN);
}

#[tokio::test]
async fn health_follows_the_database() {
    let server = Server::start().await;
    assert_eq!(status(server.get("/healthz").header("host", "probe.example")).await, StatusCode::OK);
    server.ensue.pool().close().await;
    assert_eq!(status(server.get("/healthz")).await, StatusCode::SERVICE_UNAVAILABLE);
    assert!(text(server.get("/")).await.contains("The status cannot be read"));
}

#[tokio::test]
async fn assets_are_kept_for_ever_and_compressed_on_request() {
    let server = Server::start().await;
    let path = format!("/assets/{}", assets::names().style);
    assert!(text(server.get(&path)).await.contains(":root"));
    let compressed = server.get(&path).header("accept-encoding", "br, gzip").send().await.unwrap();
    assert_eq!(compressed.headers()["content-encoding"], "gzip");
    assert!(compressed.headers()["cache-control"].to_str().unwrap().contains("immutable"));
}

#[tokio::test]
async fn viewers_share_readings_and_do_not_hold_up_a_shutdown() {
    let server = Server::start().await;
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
