//! Messages with properties that RabbitMQ passes on, and that its Rust client could not read by itself.

use lapin::{
    BasicProperties,
    types::{AMQPValue, DecimalValue, FieldTable},
};

use crate::{
    rabbitmq::{Broker, replace},
    support::*,
};

/// The default size of a frame, less what a message with one header needs besides that header's name and value.
const ROOM_FOR_A_HEADER: usize = 131_072 - 32;

fn table<const N: usize>(entries: [(&str, AMQPValue); N]) -> FieldTable {
    let mut table = FieldTable::default();
    entries.into_iter().for_each(|(name, value)| _ = table.insert(name.into(), value));
    table
}

fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

async fn source_of(queue_type: &str) -> (Broker, Project) {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    broker.declare_as(queue_type, &[]).await;
    project.configure(&broker.as_source(&broker.url));
    (broker, project)
}

/// The quorum queue drops a message that is handed back even once.
async fn each_kind_of_queue() -> [Broker; 3] {
    let brokers = [Broker::connect().await, Broker::connect().await, Broker::connect().await];
    brokers[0].declare_as("classic", &[]).await;
    brokers[1].declare_as("quorum", &[("x-delivery-limit", 0)]).await;
    brokers[2].declare_as("stream", &[]).await;
    brokers
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn bytes_that_are_not_text_hold_up_no_message() {
    for broker in each_kind_of_queue().await {
        // No client here can send such bytes, so they are put in on the way to Ensue.
        let url = broker.through(|_, bytes| replace(bytes, b"~~", b"\xe9\xff")).await;
        let (project, plain) = (Project::sqlite(), BasicProperties::default);
        project.configure(&broker.as_source(&url));
        let nested = AMQPValue::FieldTable(table([("~~", text("x"))]));
        let headers = table([("a~~", text("x")), ("b", nested), ("x-correlation-id", text("kept"))]);
        let all = [
            plain().with_message_id("a~~".into()).with_correlation_id("~~".into()),
            plain().with_message_id("b~~".into()).with_content_type("application/json; name=~~".into()),
            plain().with_message_id("c".into()).with_headers(headers),
            plain().with_message_id("d".into()).with_reply_to("~~".into()).with_app_id("~~".into()),
            plain().with_message_id("\x01\x02".into()),
        ];
        for (number, properties) in all.into_iter().enumerate() {
            broker.publish_with(number.to_string().as_bytes(), properties).await;
        }
        broker.channel.wait_for_confirms().await.unwrap();
        let (name, none) = (|| (*broker.name).into(), FieldTable::default());
        broker.declare_exchange().await;
        broker.channel.queue_bind(name(), name(), "#".into(), Default::default(), none).await.unwrap();
        let last = plain().with_message_id("e".into());
        broker.channel.basic_publish(name(), "~~".into(), Default::default(), b"5", last).await.unwrap();

        let _worker = project.ensue("run --only worker").start();
        project.until_count("in", "done", 6).await;
        let events = project.events().await;
        let events =
            Value::from_iter(events.iter().map(|event| json!([event["id"], event["correlationid"]])));
        let expected = json!([
            ["binary:0x61e9ff", "binary:0xe9ff"],
            ["binary:0x62e9ff", "binary:0x62e9ff"],
            ["c", "kept"],
            ["d", "d"],
            ["binary:0x0102", "binary:0x0102"],
            ["e", "e"]
        ]);
        assert_eq!(events, expected);
    }
}

/// A stream adds its offset to each message's headers.
#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn headers_that_the_broker_makes_too_large_for_a_frame_hold_up_no_message() {
    let (broker, project) = source_of("stream").await;
    for (body, name) in [(b"0", "x-stack-trace"), (b"1", "cloudEvents_note"), (b"2", "x-delivery-count")] {
        let headers = table([(name, text(&"x".repeat(ROOM_FOR_A_HEADER - name.len())))]);
        broker.publish_with(body, BasicProperties::default().with_headers(headers)).await;
    }
    broker.publish_numbers(3..4).await;
    let _worker = project.ensue("run --only worker").start();
    project.until_count("in", "done", 3).await;
    project.until_count("in", "failed", 1).await;
    assert_eq!(
        Value::from_iter(project.events().await.iter().map(|event| event["data"].clone())),
        json!([0, 2, 3])
    );
    assert_has(&project.ensue("failed in --json").await.success(), "too large for one of RabbitMQ's frames");
}

/// A CloudEvent in binary mode, with one more attribute, or another value for one.
fn cloudevent(id: &str, (name, value): (&str, AMQPValue)) -> BasicProperties {
    BasicProperties::default().with_headers(table([
        ("cloudEvents_specversion", text("1.0")),
        ("cloudEvents_id", text(id)),
        ("cloudEvents_source", text("shop")),
        ("cloudEvents_type", text("t")),
        (&format!("cloudEvents_{name}"), value),
    ]))
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn numbers_and_times_in_headers_are_attributes() {
    let (broker, project) = source_of("classic").await;
    let cases = [
        ("time", AMQPValue::Timestamp(1_700_000_000), "2023-11-14T22:13:20Z"),
        ("subject", AMQPValue::Double(4_294_967_297.0), "4294967297"),
        ("share", AMQPValue::Float(0.1), "0.1"),
        ("price", AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 450 }), "4.50"),
    ];
    for (name, value, _) in &cases {
        broker.publish_with(b"7", cloudevent(name, (name, value.clone()))).await;
    }
    let _worker = project.ensue("run --only worker").start();
    project.until_count("in", "done", 4).await;
    for (event, (name, _, expected)) in project.events().await.iter().zip(cases) {
        assert_eq!(event[name], expected);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_message_whose_id_header_is_an_array_is_journaled() {
    let (broker, project) = source_of("classic").await;
    let headers = table([("idempotency-key", AMQPValue::FieldArray(vec![text("x")].into()))]);
    broker.publish_with(b"7", BasicProperties::default().with_headers(headers)).await;
    let _worker = project.ensue("run --only worker").start();
    project.until_count("in", "failed", 1).await;
    assert_has(
        &project.ensue("failed in --json").await.success(),
        "`idempotency-key` is not plain UTF-8 text",
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn an_edit_fixes_an_event_whose_header_could_not_be_taken() {
    let (broker, project) = source_of("classic").await;
    project.configure(&broker.as_source(&format!("{}/?frame_max=8192", broker.url)));
    let all = [
        cloudevent("", ("id", AMQPValue::ByteArray([0, 0, 0, 7][..].into()))),
        cloudevent("array", ("tags", AMQPValue::FieldArray(vec![text("x")].into()))),
        cloudevent("large", ("note", text(&"x".repeat(20_000)))),
    ];
    for properties in all {
        broker.publish_with(b"7", properties).await;
    }
    let _worker = project.ensue("run --only worker").start();
    project.until_count("in", "failed", 3).await;
    project.write("fixed.json", "8");
    for message in project.ensue("failed in --json").await.json()["messages"].as_array().unwrap() {
        project.ensue(&format!("edit {} fixed.json", message["id"])).await.success();
    }
    until("all are stored", async || project.events().await.len() == 3).await;
    let events = project.events().await;
    let mut ids = Vec::from_iter(events.iter().map(|event| event["id"].as_str().unwrap()));
    ids.sort_unstable();
    assert_eq!(ids, ["0x00000007", "array", "large"]);
    assert!(events.iter().all(|event| event["source"] == "shop"), "{events:?}");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_refused_message_with_an_id_that_comes_again_is_journaled_once() {
    let (broker, project) = source_of("classic").await;
    for _ in 0..2 {
        broker.publish_with(b"7", cloudevent("1", ("time", text("never")))).await;
        broker
            .publish_with(b"{", BasicProperties::default().with_headers(table([("webhook-id", text("2"))])))
            .await;
    }
    broker.publish_numbers(0..1).await;
    let _worker = project.ensue("run --only worker").start();
    project.until_count("in", "done", 1).await;
    assert_eq!(project.value("SELECT count(*) FROM ensue__events WHERE type = 'ensue.rejected'").await, "2");
}
