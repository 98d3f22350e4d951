//! Erasing what an inbound source keeps: rejected messages, and records' keys.

use ensue::{
    Database, Ensue,
    model::{ErasureOrder, ErasurePlace, EventSelection},
    sqlx::{Postgres, Sqlite},
};

use crate::{
    kafka::Kafka,
    kafka_sources::{record, source},
    support::*,
};

on_both_databases!(
    rejected_messages_and_records_keys_are_erased,
    a_message_that_is_admitted_after_the_preview_is_erased,
    a_signed_message_is_not_admitted_once_it_is_erased,
    a_faulty_cloudevent_is_erased_and_what_stays_is_named,
    an_event_that_comes_after_the_rejected_message_is_erased_stays,
);

const EMAIL: &str = "ada@shop.example";
const ERASE: &str = "erase --yes --fields email --where data.customer==7";
const SOURCE: &str = "type = \"order\"\nstream = [\"customer\"]";
const TOTALS: &str = r#"[[projections.totals.on]]
events = ["order"]
add = { cents = "data.cents" }
[sinks.totals]
sequence = "changes"
"#;

/// Has the source reject each message that has no `cents`.
fn require_cents(project: &Project, source: &str) {
    project.write("order.json", r#"{ "required": ["cents"] }"#);
    project.configure(&format!("{source}schema = \"order.json\""));
}

/// Runs a worker until the source has so many messages in a state.
async fn work_until(project: &Project, state: &str, count: u64) {
    let mut worker = project.ensue("run --only worker").start();
    project.until_count("in", state, count).await;
    worker.terminate().await;
    worker.finish().await.success();
}

async fn has_text(project: &Project, text: &str) -> bool {
    match project.is_postgres() {
        true => Invocation::tool("pg_dump", &project.url).await.success().contains(text),
        false => String::from_utf8_lossy(&std::fs::read(project.path("test.db")).unwrap()).contains(text),
    }
}

async fn data(project: &Project) -> Value {
    project.events().await.iter().map(|event| event["data"].clone()).collect()
}

async fn rejected_messages_and_records_keys_are_erased(project: Project) {
    let kafka = Kafka::with_partitions(1).await;
    require_cents(&project, &source(&kafka, SOURCE));
    let bodies = [
        (EMAIL, format!(r#"{{"customer":7,"email":"{EMAIL}","cents":1}}"#)),
        (EMAIL, format!(r#"{{"customer":7,"email":"{EMAIL}"}}"#)),
        ("3", format!(r#"{{"customer":7,"email":"{EMAIL}", cut short"#)),
        ("4", r#"{"customer":8,"email":"bob@shop.example"}"#.to_owned()),
    ];
    kafka.send(bodies.iter().map(|(key, body)| record(&kafka, key, Some(body)))).await;
    work_until(&project, "failed", 3).await;
    assert!(has_text(&project, EMAIL).await);

    let receipt = project.ensue(&format!("{ERASE} --json")).await.json();
    let count = |place: ErasurePlace| {
        let mut places = receipt["places"].as_array().unwrap().iter();
        places.find(|one| one["place"] == place.as_str()).map(|one| one["count"].clone())
    };
    assert_eq!(
        [ErasurePlace::Rejected, ErasurePlace::SourceRecords].map(count),
        [2, 1].map(|count| Some(json!(count)))
    );
    assert!(!has_text(&project, EMAIL).await && has_text(&project, "bob@shop.example").await);

    project.configure(&source(&kafka, SOURCE));
    let _worker = project.ensue("run --only worker").start();
    project.ensue("retry in").await.success();
    until("two more are stored", async || project.events().await.len() == 3).await;
    assert!(data(&project).await.as_array().unwrap().contains(&json!({ "customer": 7, "email": null })));
}

async fn a_message_that_is_admitted_after_the_preview_is_erased(project: Project) {
    async fn erase_around<DB: Database>(project: &Project, meanwhile: impl Future<Output = ()>) {
        let ensue = Ensue::builder(DB::open(&project.url).await.unwrap()).build().await.unwrap();
        let order = ErasureOrder::new(EventSelection::default().condition("data.customer == 7"));
        let plan = ensue.operator().plan_erasure(order.field("email")).await.unwrap();
        meanwhile.await;
        let confirmation = plan.preview().confirmation.clone().unwrap();
        let id = plan.start(&confirmation, false).await.unwrap().id;
        ensue.operator().finish_erasure(id).await.unwrap();
        ensue.pool().close().await;
    }

    let kafka = Kafka::with_partitions(1).await;
    require_cents(&project, &source(&kafka, SOURCE));
    kafka.send([record(&kafka, "1", Some(&format!(r#"{{"customer":7,"email":"{EMAIL}"}}"#)))]).await;
    work_until(&project, "failed", 1).await;
    project.configure(&source(&kafka, SOURCE));
    let admit = async {
        project.ensue("retry in").await.success();
        let mut worker = project.ensue("run --only worker").start();
        until("it is admitted", async || project.events().await.len() == 1).await;
        worker.terminate().await;
        worker.finish().await.success();
    };
    match project.is_postgres() {
        true => erase_around::<Postgres>(&project, admit).await,
        false => erase_around::<Sqlite>(&project, admit).await,
    }
    assert_eq!(data(&project).await, json!([{ "customer": 7, "email": null }]));
    assert!(!has_text(&project, EMAIL).await);
}

async fn a_signed_message_is_not_admitted_once_it_is_erased(project: Project) {
    let (kafka, sender, secret) =
        (Kafka::with_partitions(1).await, Project::sqlite(), "secret = \"whsec_ZW5zdWU=\"");
    sender.configure(&format!("[destinations.out]\nevents = [\"*\"]\n{}{secret}", kafka.route()));
    sender.ensue("migrate").await.success();
    for (customer, email) in [(7, EMAIL), (8, "bob@shop.example")] {
        sender.publish("order", "a", &json!({ "customer": customer, "email": email }).to_string()).await;
    }
    let _sender = sender.ensue("run --only worker").start();
    require_cents(&project, &source(&kafka, secret));
    work_until(&project, "failed", 2).await;
    project.ensue(ERASE).await.success();
    assert!(!has_text(&project, EMAIL).await);

    project.configure(&source(&kafka, secret));
    project.ensue("retry in").await.success();
    let _worker = project.ensue("run --only worker").start();
    until("the other is stored", async || project.events().await.len() == 1).await;
    project.until_count("in", "failed", 1).await;
    assert_has(&project.ensue("failed").await.success(), "signature");
    assert_eq!(data(&project).await, json!([{ "customer": 8, "email": "bob@shop.example" }]));
}

async fn a_faulty_cloudevent_is_erased_and_what_stays_is_named(project: Project) {
    let kafka = Kafka::with_partitions(1).await;
    project.configure(&source(&kafka, ""));
    let order = json!({ "customer": 7, "email": EMAIL });
    let bodies = [
        json!({ "specversion": "1.0", "id": "1", "source": "shop", "type": "order", "data": order }),
        json!({ "type": "order", "data": { "customer": 7, "email": "ada@home.example" } }),
        json!({ "data": order }),
        order,
        json!([{ "type": "order", "data": { "customer": 7, "email": "ada@club.example", "copy": "ada@club.example" } }]),
        json!({ "type": "order", "data": { "customer": 8, "email": "bob@shop.example" } }),
    ]
    .map(|body| body.to_string());
    kafka.send(bodies.iter().map(|body| record(&kafka, "1", Some(body)))).await;
    work_until(&project, "failed", 5).await;

    let receipt = project
        .ensue("erase --yes --fields email --where")
        .arg("type == 'order' and data.customer == 7")
        .await
        .success();
    assert_has(&receipt, "also stands elsewhere in 1 rejected message,");
    for (text, stays) in [(EMAIL, false), ("ada@home.example", false), ("bob@shop.example", true)] {
        assert_eq!(has_text(&project, text).await, stays, "{text}");
    }
}

async fn an_event_that_comes_after_the_rejected_message_is_erased_stays(project: Project) {
    let kafka = Kafka::with_partitions(1).await;
    require_cents(&project, &format!("{TOTALS}{}", source(&kafka, SOURCE)));
    let order = |cents: u32| json!({ "customer": 7, "email": EMAIL, "cents": cents });
    let bodies = [order(1).to_string(), json!({ "customer": 7, "email": EMAIL }).to_string()];
    kafka.send(bodies.iter().map(|body| record(&kafka, "1", Some(body)))).await;
    let mut worker = project.ensue("run --only worker").start();
    project.until_count("in", "failed", 1).await;
    project.until_count("totals", "done", 1).await;
    worker.terminate().await;
    worker.finish().await.success();
    project.ensue("pause sequence:changes").await.success();

    let mut erasing = project.ensue(ERASE).start();
    until("it waits for the sink", async || project.ensue("erasures").await.success().contains("paused"))
        .await;
    erasing.terminate().await;
    let _ = erasing.finish().await;
    project.publish("order", "7", &order(2).to_string()).await;
    project.ensue("resume sequence:changes").await.success();
    project.ensue("erasures 1 --wait").await.success();
    assert_eq!(data(&project).await, json!([{ "customer": 7, "email": null, "cents": 1 }, order(2)]));
}
