//! What an inbound source makes of a topic's records, and of offsets that the topic no longer has.

use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer},
    message::{Header, OwnedHeaders},
    producer::FutureRecord,
    types::{RDKafkaApiKey, RDKafkaRespErr},
};

use crate::{kafka::Kafka, support::*};

pub(crate) fn record<'a>(
    kafka: &'a Kafka,
    key: &'a str,
    value: Option<&'a str>,
) -> FutureRecord<'a, str, str> {
    FutureRecord { payload: value, ..FutureRecord::to(&kafka.topic).key(key) }
}

pub(crate) fn source(kafka: &Kafka, rest: &str) -> String {
    format!("[inbound.in]\n{}{rest}\n", kafka.route())
}

async fn events(project: &Project) -> Value {
    project
        .events()
        .await
        .iter()
        .map(|event| json!([event["type"], event["subject"], event["data"]]))
        .collect()
}

/// As if the source had read the first partition up to there.
fn commit(kafka: &Kafka, offset: i64) -> BaseConsumer {
    let consumer: BaseConsumer = kafka.config().set("group.id", "ensue-in").create().unwrap();
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(&kafka.topic, 0, Offset::Offset(offset)).unwrap();
    consumer.commit(&offsets, CommitMode::Sync).unwrap();
    consumer
}

#[tokio::test]
async fn a_tombstone_is_a_delete_of_its_key_whatever_the_schema_asks() {
    let (kafka, project) = (Kafka::with_partitions(1).await, Project::sqlite());
    project.write("row.json", r#"{ "type": "object", "required": ["name"] }"#);
    project.configure(&source(&kafka, "type = \"row\"\nstream = [\"id\"]\nschema = \"row.json\""));
    let row = r#"{"id":7,"name":"mug"}"#;
    kafka
        .send(
            [(r#"{"id":7}"#, Some(row)), (r#"{"id":7}"#, None), ("k", None)]
                .map(|(key, value)| record(&kafka, key, value)),
        )
        .await;
    let _worker = project.ensue("run").start();
    project.until_count("in", "done", 3).await;
    let expected = json!([["row", "7", { "id": 7, "name": "mug" }], ["in.deleted", "7", { "id": 7 }], ["in.deleted", "k", null]]);
    assert_eq!(events(&project).await, expected);
}

async fn tombstones_follow_their_records(project: Project) {
    const REPEAT: &str = "no stream, since it is dropped";

    let kafka = Kafka::with_partitions(1).await;
    project.configure(&source(&kafka, "type = \"row\"\nstream = [\"sku\"]"));
    let cloudevent = |key, value, id, event_type, subject: Option<&str>| {
        let attributes =
            [("ce_specversion", "1.0"), ("ce_source", "shop"), ("ce_id", id), ("ce_type", event_type)];
        let attributes = attributes.into_iter().chain(subject.map(|subject| ("ce_subject", subject)));
        let add = |all: OwnedHeaders, (key, value)| all.insert(Header { key, value: Some(value) });
        record(&kafka, key, value).headers(attributes.fold(OwnedHeaders::new(), add))
    };
    let row = |key, value| record(&kafka, key, Some(value));
    let tombstone = |key| record(&kafka, key, None);
    // Each step is stored by a worker of its own, so a tombstone finds its stream both in its batch and in the database.
    let steps = [
        vec![
            (row("1", r#"{"sku":"mug"}"#), "mug"),
            (row("2", r#"{"sku":"cup"}"#), "cup"),
            (tombstone("2"), "cup"),
            (row("3", r#"{"sku":"old"}"#), "old"),
            (row("3", r#"{"sku":"new"}"#), "new"),
            (row(r#"{"sku":"pot"}"#, "{}"), r#"{"sku":"pot"}"#),
            (cloudevent("4", Some("1"), "a", "order.placed", Some("order-4")), "order-4"),
            (cloudevent("5", Some("1"), "b", "order.placed", Some("order-5")), "order-5"),
            (cloudevent("6", Some("1"), "c", "order.placed", Some("order-6")), "order-6"),
            (cloudevent("7", Some("1"), "f", "order.placed", Some("first")), "first"),
            (cloudevent("7", Some("1"), "g", "order.placed", Some("second")), "second"),
            (cloudevent("7", Some("1"), "f", "order.placed", Some("first")), REPEAT),
            (row("8", r#"{"sku":"jug"}"#), "jug"),
        ],
        vec![
            (tombstone("1"), "mug"),
            (tombstone("3"), "new"),
            (tombstone(r#"{"sku":"pot"}"#), r#"{"sku":"pot"}"#),
            (tombstone("4"), "order-4"),
            (cloudevent("5", None, "d", "order.deleted", None), "order-5"),
            (cloudevent("6", None, "e", "order.deleted", Some("its-own")), "its-own"),
            (tombstone("7"), "second"),
            (tombstone("unknown"), "unknown"),
        ],
    ];
    let mut expected = Vec::new();
    for step in steps {
        let (records, streams): (Vec<_>, Vec<_>) = step.into_iter().unzip();
        expected.extend(streams.into_iter().filter(|stream| *stream != REPEAT));
        kafka.send(records).await;
        let mut worker = project.ensue("run --only worker").start();
        project.until_count("in", "done", expected.len() as u64).await;
        worker.terminate().await;
        worker.finish().await.success();
    }
    let events = project.events().await;
    assert_eq!(Vec::from_iter(events.iter().map(|event| event["subject"].as_str().unwrap())), expected);

    let keys =
        format!("SELECT count(*) FROM ensue{}_record_streams", if project.is_postgres() { "." } else { "_" });
    assert_eq!(project.value(&keys).await, "1");
    project.configure(&source(&kafka, "type = \"row\"\ntombstones = false"));
    let _worker = project.ensue("run --only worker").start();
    until("the last key is forgotten", async || project.value(&keys).await == "0").await;
}

#[tokio::test]
async fn a_tombstone_goes_to_the_stream_of_its_keys_last_record() {
    tombstones_follow_their_records(Project::sqlite()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-servers"]
async fn a_tombstone_goes_to_the_stream_of_its_keys_last_record_on_postgres() {
    tombstones_follow_their_records(Project::postgres().await).await;
}

#[tokio::test]
async fn a_tombstone_with_the_id_of_its_record_is_no_repeat() {
    let (kafka, project) = (Kafka::with_partitions(1).await, Project::sqlite());
    project.configure(&source(&kafka, "type = \"row\""));
    let id = || OwnedHeaders::new().insert(Header { key: "idempotency-key", value: Some("same") });
    kafka.send([Some("1"), None].map(|value| record(&kafka, "k", value).headers(id()))).await;
    let _worker = project.ensue("run").start();
    project.until_count("in", "done", 2).await;
    assert_eq!(events(&project).await, json!([["row", "k", 1], ["in.deleted", "k", null]]));
}

#[tokio::test]
async fn ensues_own_tombstone_is_a_repeat_of_its_delete_or_stands_for_it() {
    let (kafka, compacted) = (Kafka::with_partitions(1).await, Kafka::with_partitions(1).await);
    let (sender, secret) = (Project::sqlite(), "secret = \"whsec_ZW5zdWU=\"");
    sender.configure(&format!(
        "[destinations.out]\nevents = [\"*\"]\ntombstones = true\n{}{secret}",
        kafka.route()
    ));
    sender.ensue("migrate").await.success();
    sender.publish("row.deleted", "a", "1").await;
    sender.publish("row.changed", "a", "2").await;
    let _sender = sender.ensue("run").start();
    let records = kafka.records(3).await;
    let survivors = records[1..].iter().map(|original| FutureRecord {
        headers: original.headers().cloned(),
        ..record(&compacted, "a", original.payload().map(|value| str::from_utf8(value).unwrap()))
    });
    compacted.send(survivors).await;

    for (topic, data) in [(&kafka, json!(1)), (&compacted, Value::Null)] {
        let receiver = Project::sqlite();
        receiver.configure(&source(topic, secret));
        let _receiver = receiver.ensue("run").start();
        receiver.until_count("in", "done", 2).await;
        assert_eq!(events(&receiver).await, json!([["row.deleted", "a", data], ["row.changed", "a", 2]]));
        assert_eq!(receiver.value("SELECT count(*) FROM ensue__events").await, "2");
    }
}

#[tokio::test]
async fn a_cloudevent_with_no_subject_takes_its_key_and_one_whose_id_is_not_text_is_journaled() {
    let (kafka, project) = (Kafka::with_partitions(1).await, Project::sqlite());
    project.configure(&source(&kafka, ""));
    let structured = |id: &str, subject: Option<&str>| {
        json!({ "specversion": "1.0", "source": "s", "type": "t", "id": id, "subject": subject }).to_string()
    };
    let binary = |id: &[u8]| {
        let headers =
            [("ce_specversion", &b"1.0"[..]), ("ce_source", b"s"), ("ce_type", b"t"), ("ce_id", id)];
        let headers = headers
            .into_iter()
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
        record(&kafka, "b", Some("7")).headers(headers)
    };
    let (bodies, long) =
        ([structured("1", None), structured("2", Some("own")), structured("3", None)], "k".repeat(1001));
    kafka
        .send(["a", "a", &long].iter().zip(&bodies).map(|(key, body)| record(&kafka, key, Some(body))))
        .await;
    kafka.send([binary(b"4"), binary(b"caf\xe9"), binary(b"caf\xe8")]).await;
    let _worker = project.ensue("run").start();
    project.until_count("in", "failed", 2).await;
    let events = project.events().await;
    let streams = Vec::from_iter(events.iter().map(|event| event["subject"].as_str().unwrap()));
    assert_eq!((streams[0], streams[1], streams[2].len(), streams[3]), ("a", "own", 66, "b"));
}

#[tokio::test]
async fn a_record_of_a_guarded_type_is_journaled_and_those_around_it_are_stored_in_order() {
    let (kafka, project) = (Kafka::mocked(1), Project::sqlite());
    project.configure(&source(&kafka, ""));
    project.run_guard(false).await;
    let types = ["account.opened", "account.withdrawn", "account.credited", "account.closed"];
    let bodies = types
        .map(|name| json!({ "specversion": "1.0", "source": "bank", "type": name, "id": name }).to_string());
    kafka.send(bodies.iter().map(|body| record(&kafka, "a", Some(body.as_str())))).await;
    let _worker = project.ensue("run --only worker").start();
    project.until_count("in", "failed", 1).await;
    until("the other records are stored", async || project.events().await.len() >= 3).await;
    let expected = json!([
        ["account.opened", "a", null],
        ["account.credited", "a", null],
        ["account.closed", "a", null]
    ]);
    assert_eq!(events(&project).await, expected);
    assert_has(&project.ensue("failed in --json").await.success(), "must pass the guard `no-overdraft`");

    project.ensue("forget no-overdraft").await.success();
    project.ensue("retry in --wait").await.success();
    assert_eq!(project.events().await[3]["type"], "account.withdrawn");
}

#[tokio::test]
async fn an_offset_beyond_the_end_is_on_record() {
    let (kafka, project) = (Kafka::with_partitions(1).await, Project::sqlite());
    project.configure(&source(&kafka, "type = \"t\""));
    kafka.send([record(&kafka, "k", Some("1")), record(&kafka, "k", Some("2"))]).await;
    drop(commit(&kafka, 50));
    let _worker = project.ensue("run").start();
    project.until_count("in", "done", 2).await;
    project.until_count("in", "failed", 1).await;
    let cause =
        format!("partition 0 of `{}` was read up to offset 50, and now has only offsets 0 to 2", kafka.topic);
    assert_has(&project.ensue("failed in --json").await.success(), &cause);
}

#[tokio::test]
async fn a_failed_query_for_the_first_offset_is_no_gap() {
    let (kafka, project) = (Kafka::mocked(1), Project::sqlite());
    project.configure(&source(&kafka, "type = \"t\""));
    kafka.send([record(&kafka, "k", Some("1"))]).await;
    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
    kafka.mock.as_ref().unwrap().request_errors(RDKafkaApiKey::ListOffsets, &[refusal]);
    let _worker = project.ensue("run").start();
    project.until_count("in", "done", 1).await;
    assert_eq!(project.value("SELECT count(*) FROM ensue__events").await, "1");
}

/// The mock cluster keeps 5 MiB of each partition.
#[tokio::test]
async fn records_that_retention_took_unread_are_on_record() {
    let kafka = Kafka::mocked(1);
    let value = json!("x".repeat(900_000)).to_string();
    kafka.send((0..9).map(|_| record(&kafka, "k", Some(&value)))).await;
    let (low, high) = commit(&kafka, 1).fetch_watermarks(&kafka.topic, 0, PATIENCE).unwrap();
    let project = Project::sqlite();
    project.configure(&source(&kafka, "type = \"t\""));
    let _worker = project.ensue("run").start();
    project.until_count("in", "done", high.abs_diff(low)).await;
    project.until_count("in", "failed", 1).await;
    let cause =
        format!("partition 0 of `{}` deleted offsets 1 to {} before they were read", kafka.topic, low - 1);
    assert_has(&project.ensue("failed in --json").await.success(), &cause);
    project.ensue("discard in").await.success();
    project.until_count("in", "failed", 0).await;
}
