//! Messages between two instances, and to a receiver with an API of its own.

use std::{collections::HashMap, sync::Arc};

use axum::{Router, extract::Path, http::HeaderMap, routing::put};
use parking_lot::Mutex;

use crate::support::*;

on_both_databases!(
    refused_requests_show_in_the_status_and_the_metrics,
    a_polled_row_reaches_a_receiver_with_its_own_api
);

const MESSAGES: u64 = 20_000;
const KEYS: u64 = 100;

/// Two instances with a database each. Only where messages go, and where they come from, differs by transport.
pub(crate) struct Pair {
    pub(crate) sender: Project,
    pub(crate) receiver: Project,
}

impl Pair {
    pub(crate) fn new(sender: Project, receiver: Project, to: &str, from: &str, port: u16) -> Self {
        let secret = "secret = \"whsec_ZW5zdWU=\"";
        let options = "events = [\"*\"]\nbatch = 20\nbackoff = \"100ms\"\nretries = 20\ntimeout = \"5s\"";
        sender.configure(&format!("[destinations.out]\n{options}\n{secret}\n{to}"));
        receiver.configure(&format!(
            "lease = \"2s\"\ninbound_listen = \"127.0.0.1:{port}\"\n[inbound.in]\n{secret}\n{from}"
        ));
        Self { sender, receiver }
    }

    /// `disturb` is called twice while messages flow, with the receiver's process, and gives one back.
    pub(crate) async fn pass_all(&self, mut disturb: impl AsyncFnMut(Process) -> Process) {
        assert_eq!(self.received().await, 0);
        let mut receiver = self.receiver.ensue("run").start();
        self.sender.ensue("migrate").await.success();
        let _sender = self.sender.ensue("run --only worker").start();
        for numbers in [0..MESSAGES / 2, MESSAGES / 2..MESSAGES] {
            let line = |n: u64| {
                format!("{}\n", json!({ "type": "counted", "subject": (n % KEYS).to_string(), "data": n }))
            };
            let lines: String = numbers.clone().map(line).collect();
            let is_flowing = async || self.received().await > numbers.start + 500;
            let disturbance = async {
                until("messages flow", is_flowing).await;
                disturb(receiver).await
            };
            let (imported, restarted) =
                tokio::join!(self.sender.ensue("import -").stdin(&lines), disturbance);
            receiver = restarted;
            imported.success();
        }
        until("all have arrived", async || self.received().await >= MESSAGES).await;
        self.sender.until_count("out", "done", MESSAGES).await;

        let (events, mut last) = (self.receiver.events().await, HashMap::new());
        for number in events.iter().map(|event| event["data"].as_u64().unwrap()) {
            assert_eq!(last.insert(number % KEYS, number), number.checked_sub(KEYS), "before {number}");
        }
        assert_eq!(events.len() as u64, MESSAGES);
    }

    pub(crate) async fn restart_receiver(&self, process: Process) -> Process {
        process.kill().await;
        self.receiver.ensue("run").start()
    }

    /// The sender may be ready before the receiver has migrated, and until then the receiver has no status.
    async fn received(&self) -> u64 {
        self.receiver.observer("in").await["done"].as_u64().unwrap_or(0)
    }
}

#[tokio::test]
async fn over_http_each_message_is_stored_once_and_in_order_through_kills() {
    let port = lasting_port();
    let to = format!("url = \"http://127.0.0.1:{port}/inbound/in\"");
    let pair = Pair::new(Project::sqlite(), Project::sqlite(), &to, "", port);
    pair.pass_all(async |receiver| pair.restart_receiver(receiver).await).await;
}

#[tokio::test]
async fn an_inbound_route_answers_with_counts_or_a_problem() {
    let project = Project::sqlite();
    project.configure("[inbound.in]\ntoken = [\"old\", \"new\"]\ntype = \"paid\"");
    let mut server = project.ensue("run --only web").start();
    let url = server.line_after("Dashboard: ").await + "/inbound/in";
    let post = async |token: &str, body: String| {
        // As it comes through a reverse proxy, which the dashboard would refuse.
        let request = client().post(&url).header("x-forwarded-for", "192.0.2.1").bearer_auth(token);
        let answer = request.body(body).send().await.unwrap();
        let (status, content_type) = (answer.status().as_u16(), answer.headers()["content-type"].clone());
        (
            status,
            content_type.to_str().unwrap().to_owned(),
            serde_json::from_str::<Value>(&answer.text().await.unwrap()).unwrap(),
        )
    };

    let stored = (200, "application/json".to_owned(), json!({ "stored": 1, "duplicates": 0 }));
    assert_eq!(post("new", "{}".to_owned()).await, stored);
    let problem = json!({ "title": "Unauthorized", "status": 401, "detail": "the bearer token is wrong" });
    assert_eq!(post("other", "{}".to_owned()).await, (401, "application/problem+json".to_owned(), problem));
    assert_eq!(post("old", " ".repeat((8 << 20) + 1)).await.2["detail"], "the body is over 8 MiB");
    assert_eq!(project.events().await.len(), 1);
}

async fn refused_requests_show_in_the_status_and_the_metrics(project: Project) {
    project.configure("open_loopback = true\n[inbound.in]\ntoken = \"right\"\ntype = \"paid\"");
    let mut server = project.ensue("run --only web").start();
    let root = server.line_after("Dashboard: ").await;
    let post = |route: &str, token| client().post(format!("{root}/inbound/{route}")).bearer_auth(token);
    for (request, status) in [
        (post("in", "right").body(" ".repeat((8 << 20) + 1)), 413),
        (client().get(format!("{root}/inbound/in")), 405),
        (post("sesame", "right"), 404),
        (post("in/", "right"), 404),
        (post("in/v1", "right"), 404),
        (post("", "right"), 404),
    ] {
        assert_eq!(request.send().await.unwrap().status(), status);
    }
    let answer = post("in", "right").header("content-encoding", "br").send().await.unwrap();
    assert_eq!(
        (answer.status().as_u16(), answer.headers()["accept-encoding"].as_bytes()),
        (415, &b"gzip, deflate"[..])
    );

    let series = [
        r#"ensue_inbound_refused_total{observer="in",cause="too_large"} 1"#,
        r#"ensue_inbound_refused_total{observer="in",cause="method"} 1"#,
        r#"ensue_inbound_refused_total{observer="in",cause="unauthorized"} 0"#,
        r#"ensue_inbound_refused_total{observer="",cause="unknown_route"} 4"#,
        r#"ensue_inbound_last_refused_timestamp_seconds{observer="in",cause="encoding"} "#,
    ];
    until("the metrics have the refusals", async || {
        let metrics = client().get(format!("{root}/metrics")).send().await.unwrap().text().await.unwrap();
        series.iter().all(|line| metrics.contains(line))
    })
    .await;

    // The last of these come between two of the regular writes, and so are written as the server stops.
    for _ in 0..20 {
        assert_eq!(post("in", "sesame").send().await.unwrap().status(), 401);
    }
    server.terminate().await;
    let log = server.finish().await.stderr;
    assert_eq!(
        log.matches("in: refused a request for a wrong or missing signature or token").count(),
        1,
        "{log}"
    );

    let latest = &project.observer("in").await["refused"][0];
    assert_eq!((&latest["cause"], &latest["count"]), (&json!("unauthorized"), &json!(20)));
    let status = project.ensue("status").await.success();
    let row = status.lines().find(|line| line.contains("unauthorized")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().take(3)), ["in", "unauthorized", "20"]);
    assert_has(&status, "a route that does not exist");
    assert!(!(status + &log).contains("sesame"));
}

async fn a_polled_row_reaches_a_receiver_with_its_own_api(project: Project) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, catalogue) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let stored = catalogue.clone();
    let replace =
        async move |Path(sku): Path<String>, headers: HeaderMap, axum::Json(body): axum::Json<Value>| {
            if headers["authorization"] != "Bearer t0ken" {
                return StatusCode::UNAUTHORIZED;
            }
            stored.lock().push((sku, body));
            StatusCode::NO_CONTENT
        };
    tokio::spawn(axum::serve(listener, Router::new().route("/items/{sku}", put(replace))).into_future());

    project
        .sql(
            "CREATE TABLE products (code text PRIMARY KEY, name text, stock integer, updated_at timestamptz)",
        )
        .await;
    project.sql(r#"INSERT INTO products VALUES ('A/1?', '12" "disc"', 3, CURRENT_TIMESTAMP)"#).await;
    project.configure(&format!(
        r#"
        [pollers.products]

        [destinations.catalogue]
        url = "http://{address}/items/{{{{ data.code }}}}"
        events = ["products.changed"]
        method = "PUT"
        headers = {{ Authorization = "Bearer ${{TOKEN}}" }}
        template = '{{"item": {{"title": {{{{ data.name }}}}, "note": "{{{{ data.stock }}}} of {{{{ data.name }}}}"}}}}'
        "#
    ));
    let _worker = project.ensue("run").env("TOKEN", "t0ken").start();
    until("the row has arrived", async || !catalogue.lock().is_empty()).await;
    let item = json!({ "item": { "title": "12\" \"disc\"", "note": "3 of 12\" \"disc\"" } });
    assert_eq!(*catalogue.lock(), [("A/1?".to_owned(), item)]);
}
