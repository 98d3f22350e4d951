//! Spans as a collector receives them by OTLP, and the log as JSON.

use std::sync::Arc;

use axum::{Router, body::Bytes, http::HeaderMap, routing::post};
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use parking_lot::Mutex;
use prost::Message;

use crate::support::*;

on_both_databases!(one_trace_runs_from_a_sql_publish_to_a_receiver, retries_and_batches_are_links);

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

/// A collector, and on the same port a receiver that refuses each event's first delivery if it is asked to.
#[derive(Clone, Default)]
struct Collector {
    url: String,
    spans: Arc<Mutex<Vec<Span>>>,
    /// The `traceparent` of each delivery.
    parents: Arc<Mutex<Vec<String>>>,
}

impl Collector {
    async fn start() -> Self {
        let collector = Self::default();
        let (spans, parents) = (collector.spans.clone(), collector.parents.clone());
        let collect = async move |headers: HeaderMap, body: Bytes| {
            assert_eq!(headers["x-key"], "sesame");
            let resources = ExportTraceServiceRequest::decode(body).unwrap().resource_spans;
            spans
                .lock()
                .extend(resources.into_iter().flat_map(|one| one.scope_spans).flat_map(|scope| scope.spans));
        };
        let receive = async move |headers: HeaderMap, body: String| {
            let mut parents = parents.lock();
            parents.extend(
                headers.get_all("traceparent").iter().map(|parent| parent.to_str().unwrap().to_owned()),
            );
            if body.contains("refuse once") && parents.len() == 1 {
                StatusCode::BAD_GATEWAY
            } else {
                StatusCode::OK
            }
        };
        let router = Router::new()
            .route("/v1/traces", post(collect))
            .route("/hooks", post(receive))
            .route("/batches", post(async || ()));
        Self { url: format!("http://{}", listen(router).await), ..collector }
    }

    fn traced(&self, command: Invocation) -> Invocation {
        let command = command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &self.url)
            .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=sesame");
        command.env("ENSUE_LOG", "warn")
    }

    fn named(&self, name: &str) -> Vec<Span> {
        self.spans.lock().iter().filter(|span| span.name == name).cloned().collect()
    }
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn traceparent(span: &Span) -> String {
    format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.span_id))
}

async fn one_trace_runs_from_a_sql_publish_to_a_receiver(project: Project) {
    let collector = Collector::start().await;
    project.configure_demo(&format!(
        "[destinations.out]\nurl = \"{}/hooks\"\nevents = [\"shop.stock_reserved\"]",
        collector.url
    ));
    project.demo("migrate").await.success();
    let data = shop_line(1, 2).parse::<Value>().unwrap()["data"].to_string();
    let (event, attributes) = (
        format!("'shop.line_ordered', 'invoice-1', '{data}'"),
        json!({ "traceparent": format!("00-{TRACE}-{CALLER}-01") }),
    );
    let sql = match project.is_postgres() {
        true => format!("SELECT ensue.publish({event}, attributes => '{attributes}')"),
        false => format!(
            "INSERT INTO ensue_publish (type, stream, data, attributes) VALUES ({event}, '{attributes}')"
        ),
    };
    project.sql(&sql).await;
    let mut worker = collector.traced(project.demo("run --only worker")).start();
    until("the follow-up has arrived", async || !collector.parents.lock().is_empty()).await;
    project.until_count("invoices", "done", 1).await;
    worker.terminate().await;
    worker.finish().await.success();

    // The spans are sent as the process ends, although their first batch was not yet due.
    let mut parent = CALLER.to_owned();
    for name in ["run reserve-stock", "publish shop.stock_reserved", "deliver out"] {
        let [span] = <[Span; 1]>::try_from(collector.named(name)).unwrap();
        assert_eq!((hex(&span.trace_id), hex(&span.parent_span_id)), (TRACE.to_owned(), parent), "{name}");
        parent = hex(&span.span_id);
    }
    assert_eq!(*collector.parents.lock(), [format!("00-{TRACE}-{parent}-01")]);

    assert_eq!(collector.named("fold invoices").len(), 1);
    collector.spans.lock().clear();
    collector.traced(project.demo("replay invoices")).await.success();
    assert_eq!(*collector.spans.lock(), []);
}

async fn retries_and_batches_are_links(project: Project) {
    let collector = Collector::start().await;
    let url = &collector.url;
    project.configure(&format!(
        "[destinations.out]\nurl = \"{url}/hooks\"\nevents = [\"a\"]\nbackoff = \"50ms\"\n\
         [destinations.bulk]\nurl = \"{url}/batches\"\nevents = [\"*\"]\nbatch = 10"
    ));
    let mut server = collector.traced(project.ensue("run --only web")).start();
    let (events, api) = (server.line_after("Dashboard: ").await + "/api/v1/events", project.operator().await);
    let given = format!("00-{TRACE}-{CALLER}-01");
    api.post(&events)
        .header("traceparent", &given)
        .body(r#"{"type": "a", "subject": "s", "data": "refuse once"}"#)
        .send()
        .await
        .unwrap();
    api.post(&events).body(r#"{"type": "b", "subject": "s"}"#).send().await.unwrap();
    let worker = collector.traced(project.ensue("run --only worker")).start();
    project.until_count("out", "done", 1).await;
    project.until_count("bulk", "done", 2).await;
    for mut process in [server, worker] {
        process.terminate().await;
        process.finish().await.success();
    }

    let own = traceparent(&collector.named("publish b")[0]);
    assert_eq!(
        Vec::from_iter(project.events().await.iter().map(|event| event["traceparent"].clone())),
        [&*given, &own]
    );
    assert_eq!(hex(&collector.named("publish a")[0].parent_span_id), CALLER);
    let links = |span: &Span| {
        Vec::from_iter(
            span.links.iter().map(|link| format!("00-{}-{}-01", hex(&link.trace_id), hex(&link.span_id))),
        )
    };
    let [first, retry] = <[Span; 2]>::try_from(collector.named("deliver out")).unwrap();
    assert_eq!((hex(&first.parent_span_id), links(&first)), (CALLER.to_owned(), vec![]));
    assert_has(&first.status.as_ref().unwrap().message, "502");
    assert_eq!((retry.parent_span_id.len(), links(&retry)), (0, vec![given.clone()]));
    assert_eq!(*collector.parents.lock(), [traceparent(&first), traceparent(&retry)]);
    assert_eq!(Vec::from_iter(collector.named("deliver bulk").iter().map(links)), [[given, own]]);
}

#[tokio::test]
async fn each_line_of_a_json_log_is_an_object() {
    let project = Project::sqlite();
    let command =
        project.ensue("run --only worker --log-format json").env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    let mut worker =
        command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", closed_address())).start();
    worker.line_after("The worker is running").await;
    worker.signal("TERM");
    let log = worker.finish().await.stderr
        + &project.ensue("pause nobody").env("ENSUE_LOG_FORMAT", "json").await.stderr;
    let lines = Vec::from_iter(log.lines().map(|line| line.parse::<Value>().unwrap()));
    for (level, part) in [("WARN", "`grpc` is not supported"), ("INFO", "Stopping"), ("ERROR", "nobody")] {
        let is_it = |line: &Value| line["level"] == level && line["message"].as_str().unwrap().contains(part);
        assert!(lines.iter().any(|line| is_it(line) && line["timestamp"].is_string()), "no {part} in {log}");
    }
}
