use std::sync::Arc;

use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use ensue::RemoteReducer;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::support::*;

tests![
    a_remote_reducer_gets_models_and_cloudevents,
    a_remote_failure_is_narrowed_to_its_event,
    a_remote_reducer_that_is_down_fails_no_event,
    an_answer_without_a_model_deletes_nothing,
];

/// An application that adds up each event's `n`. Other fields of the data tell it to misbehave.
#[derive(Clone, Default)]
struct Application {
    url: String,
    requests: Arc<Mutex<Vec<Value>>>,
    outage: Arc<Mutex<Option<StatusCode>>>,
}

impl Application {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let application =
            Self { url: format!("http://{}/", listener.local_addr().unwrap()), ..Self::default() };
        let served = application.clone();
        let router = Router::new().route("/", post(async move |body: String| served.answer(&body)));
        tokio::spawn(async { axum::serve(listener, router).await });
        application
    }

    fn reducer(&self) -> RemoteReducer {
        RemoteReducer::new("counts", &self.url).events(["order.*"]).key_fields(["who"])
    }

    fn answer(&self, body: &str) -> Response {
        let request: Value = serde_json::from_str(body).unwrap();
        self.requests.lock().push(request.clone());
        if let Some(status) =
            self.outage.lock().or(body.contains("throw").then_some(StatusCode::INTERNAL_SERVER_ERROR))
        {
            return status.into_response();
        }
        let item = |item: &Value| {
            let (key, events) = (&item["key"], item["events"].as_array().unwrap());
            let has = |field| events.iter().any(|event| event["data"][field] == true);
            let numbers = events.iter().map(|event| &event["data"]["n"]).chain([&item["model"]]);
            let sum: i64 = numbers.filter_map(Value::as_i64).sum();
            match (has("refuse"), has("forget")) {
                (true, _) => json!({ "key": key, "error": "refused" }),
                (_, true) => json!({ "key": key }),
                _ => json!({ "key": key, "model": (sum != 0).then_some(sum) }),
            }
        };
        json!({ "items": Value::from_iter(request["items"].as_array().unwrap().iter().rev().map(item)) })
            .to_string()
            .into_response()
    }
}

async fn order(ensue: &Ensue<Db>, all: impl IntoIterator<Item = Value>) {
    ensue
        .publish_all(all.into_iter().map(|data| NewEvent::new("order.placed").json(data.to_string())))
        .await
        .unwrap();
}

fn add(who: impl Into<Value>, n: i64) -> Value {
    json!({ "who": who.into(), "n": n })
}

async fn a_remote_reducer_gets_models_and_cloudevents(world: World) {
    let application = Application::start().await;
    let ensue = world.builder().remote_reducer(application.reducer().version(3)).build().await.unwrap();
    order(&ensue, [add("A", 1), add(7, 2), add(Value::Null, 9), add("A", 3)]).await;
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["7=2@2", "A=4@4"]);
    assert_eq!(status(&ensue, "counts").await.skipped, 1);

    order(&ensue, [add("A", -4)]).await;
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["7=2@2"]);
    let event: Value = serde_json::from_str(&ensue.read(5..).await.unwrap()[0].to_cloudevent()).unwrap();
    let expected = json!({ "reducer": "counts", "version": 3, "items": [{ "key": "A", "model": 4, "events": [event] }] });
    assert_eq!(application.requests.lock()[1..], [expected]);
}

async fn a_remote_failure_is_narrowed_to_its_event(world: World) {
    let application = Application::start().await;
    let ensue = world.builder().remote_reducer(application.reducer()).build().await.unwrap();
    let (refused, thrown) = (json!({ "who": "A", "refuse": true }), json!({ "who": "B", "throw": true }));
    order(&ensue, [add("A", 1), add("A", 2), refused, add("A", 4), add("B", 1), thrown, add("C", 1)]).await;
    ensue.drain().await.unwrap();

    assert_eq!(view(&world, "counts").await, ["A=3@2", "B=1@5", "C=1@7"]);
    assert_eq!(queue(&ensue, "counts").await, [0, 0, 0, 1, 2]);
    let journal = journal(&ensue).await;
    assert!(journal[0] == "A: refused" && journal[1].contains("500"), "{journal:?}");
}

async fn a_remote_reducer_that_is_down_fails_no_event(world: World) {
    let application = Application::start().await;
    let ensue = world.builder().remote_reducer(application.reducer()).build().await.unwrap();
    let worker = Worker::start(&ensue);
    for (outage, total) in [(StatusCode::SERVICE_UNAVAILABLE, 1), (StatusCode::INTERNAL_SERVER_ERROR, 2)] {
        *application.outage.lock() = Some(outage);
        order(&ensue, [add("A", 1)]).await;
        let trouble = async || status(&ensue, "counts").await.trouble;
        until(true, async || trouble().await.is_some_and(|trouble| trouble.contains(outage.as_str()))).await;
        assert_eq!(queue(&ensue, "counts").await, [1, 0, 0, 0, 0]);

        *application.outage.lock() = None;
        until(Some(total), async || ensue.model::<i64>("counts", "A").await.unwrap()).await;
        until(None, trouble).await;
    }
    worker.stop().await;
}

async fn an_answer_without_a_model_deletes_nothing(world: World) {
    let application = Application::start().await;
    let ensue = world.builder().remote_reducer(application.reducer()).build().await.unwrap();
    order(&ensue, [add("A", 1), json!({ "who": "A", "forget": true })]).await;
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=1@1"]);
    assert!(journal(&ensue).await[0].contains(r#"neither "model" nor "error""#));
}
