use axum::http::HeaderMap;
use base64::{Engine, engine::general_purpose::STANDARD};
use ensue::Inbound;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::support::*;

tests![
    each_mode_of_cloudevents_is_stored_once,
    plain_json_gets_its_type_and_its_ids,
    a_refused_request_names_its_cause_and_stores_nothing,
    a_signature_must_be_right_and_recent,
    a_token_must_be_right,
    a_paused_route_asks_senders_to_come_back,
];

const STRUCTURED: (&str, &str) = ("content-type", "application/cloudevents+json; charset=utf-8");
const BATCH: (&str, &str) = ("content-type", "Application/CloudEvents-Batch+JSON");
const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

fn open() -> Inbound {
    Inbound::http("in").unsigned(true)
}

fn event(id: &str) -> Value {
    json!({ "specversion": "1.0", "id": id, "source": "there", "type": "paid" })
}

/// How many were stored and how many were duplicates, or the status and the cause.
async fn post(
    ensue: &Ensue<Db>,
    headers: &[(&str, &str)],
    body: impl AsRef<[u8]>,
) -> Result<(u64, u64), String> {
    let headers: HeaderMap =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let outcome = ensue.inbox().receive("in", &headers, body.as_ref()).await;
    outcome
        .map(|counts| (counts.stored, counts.duplicates))
        .map_err(|refusal| format!("{} {refusal}", refusal.status))
}

async fn stored(ensue: &Ensue<Db>, sequence: &str) -> Vec<Value> {
    let events = ensue.read(..).sequence(sequence).await.unwrap();
    events.iter().map(|event| serde_json::from_str(&event.to_cloudevent()).unwrap()).collect()
}

async fn each_mode_of_cloudevents_is_stored_once(world: World) {
    let ensue = world.builder().inbound(open()).build().await.unwrap();
    assert_eq!(post(&ensue, &[STRUCTURED, ("traceparent", TRACE)], event("1").to_string()).await, Ok((1, 0)));
    assert_eq!(
        post(&ensue, &[BATCH], json!([event("1"), event("2"), event("2")]).to_string()).await,
        Ok((1, 2))
    );
    assert_eq!(post(&ensue, &[], format!("\u{feff}{}\r\n", event("3"))).await, Ok((1, 0)));
    let binary = |id, content_type| {
        let attributes =
            [("ce-specversion", "1.0"), ("ce-source", "there"), ("ce-type", "paid"), ("ce-id", id)];
        [
            &attributes[..],
            &[("ce-subject", "%C3%BC%201"), ("ce-causationid", "0"), ("content-type", content_type)],
        ]
        .concat()
    };
    for (id, content_type, body) in [
        ("4", "application/json", &b"{\"n\": 1.50}"[..]),
        ("5", "text/plain", b"hi"),
        ("6", "image/png", b"\xff"),
    ] {
        assert_eq!(post(&ensue, &binary(id, content_type), body).await, Ok((1, 0)));
    }

    let events = stored(&ensue, "main").await;
    assert_eq!(
        [&events[0]["traceparent"], &events[3]["subject"], &events[3]["causationid"]],
        [TRACE, "ü 1", "0"]
    );
    assert_eq!(
        [&events[4]["data"], &events[5]["data_base64"], &events[5]["datacontenttype"]],
        ["hi", "/w==", "image/png"]
    );
    assert_eq!(ensue.read(4..=4).await.unwrap()[0].json(), Some("{\"n\": 1.50}"));
    assert_eq!(status(&ensue, "in").await.done, 6);
}

async fn plain_json_gets_its_type_and_its_ids(world: World) {
    let inbound = open().plain_json("paid").stream_fields(["order.id"]).sequence("payments");
    let ensue = world.builder().inbound(inbound).build().await.unwrap();
    let (headers, body) = ([("idempotency-key", "k"), ("x-correlation-id", "c")], r#"{"order": {"id": 7}}"#);
    for expected in [(1, 0), (0, 1)] {
        assert_eq!(post(&ensue, &headers, body).await, Ok(expected));
        assert_eq!(post(&ensue, &[], "[]").await, Ok((1, 0)));
    }
    let first = stored(&ensue, "payments").await.remove(0);
    assert_eq!(
        ["id", "source", "type", "subject", "correlationid"].map(|name| &first[name]),
        ["k", "in", "paid", "7", "c"]
    );
    assert!(post(&ensue, &[], "total=12").await.unwrap_err().starts_with("400 data is not JSON"));
}

async fn a_refused_request_names_its_cause_and_stores_nothing(world: World) {
    let only_paid = |event: &RecordedEvent| {
        (event.meta.event_type() == "paid").then_some(()).ok_or("`type` is wrong".to_owned())
    };
    let ensue = world.builder().inbound(open().validate(only_paid)).build().await.unwrap();
    let with = |name: &str, value: Value| {
        let mut event = event("1");
        event[name] = value;
        event
    };
    for (headers, body, expected) in [
        (&[STRUCTURED][..], with("id", Value::Null).to_string(), "400 not a CloudEvent: `id` is missing"),
        (&[STRUCTURED], with("time", json!("noon")).to_string(), "400 `time` must be like"),
        (&[STRUCTURED], with("data", json!("x".repeat(1 << 20))).to_string(), "400 data and attributes are"),
        (&[STRUCTURED], "[".repeat(100_000), "400 not a JSON object"),
        (&[BATCH], json!([event("1"), 7]).to_string(), "400 event 2: not a JSON object"),
        (
            &[BATCH],
            json!([event("1"), with("type", json!("owed"))]).to_string(),
            "422 event 2: `type` is wrong",
        ),
        (&[("ce-specversion", "1.0")], String::new(), "400 not a CloudEvent: `id` is missing"),
        (&[("content-type", "application/cloudevents+avro")], String::new(), "400 only the JSON format"),
        (
            &[STRUCTURED, ("origin", "https://elsewhere.example")],
            event("1").to_string(),
            "401 an unsigned route",
        ),
    ] {
        let refusal = post(&ensue, headers, body).await.unwrap_err();
        assert!(refusal.starts_with(expected), "{refusal}");
    }
    assert_eq!(ensue.inbox().receive("other", &HeaderMap::new(), b"").await.unwrap_err().status, 404);
    assert_eq!(ids(&ensue).await.len(), 0);
}

async fn a_signature_must_be_right_and_recent(world: World) {
    let inbound = Inbound::http("in").secret(STANDARD.encode("old")).secret(STANDARD.encode("new"));
    let ensue = world.builder().inbound(inbound).build().await.unwrap();
    let body = event("1").to_string();
    let signed = async |key: &str, age: i64, sent: &str| {
        let time = (chrono::Utc::now().timestamp() - age).to_string();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes())
            .unwrap()
            .chain_update(format!("m.{time}.{body}"));
        let signatures = format!("v1,AAAA v1a,x v1,{}", STANDARD.encode(mac.finalize().into_bytes()));
        post(
            &ensue,
            &[("webhook-id", "m"), ("webhook-timestamp", &time), ("webhook-signature", &signatures)],
            sent,
        )
        .await
    };
    assert_eq!(signed("other", 0, &body).await.unwrap_err(), "401 the signature is wrong");
    assert_eq!(signed("new", 0, &event("2").to_string()).await.unwrap_err(), "401 the signature is wrong");
    for age in [600, -600] {
        assert!(signed("new", age, &body).await.unwrap_err().contains("over five minutes"));
    }
    assert!(
        post(&ensue, &[], &body).await.unwrap_err().starts_with("401 it needs a Standard Webhooks signature")
    );
    assert_eq!([signed("old", 60, &body).await, signed("new", 0, &body).await], [Ok((1, 0)), Ok((0, 1))]);
}

async fn a_token_must_be_right(world: World) {
    let ensue = world.builder().inbound(Inbound::http("in").token("t0ken\n")).build().await.unwrap();
    let with = async |value| post(&ensue, &[("authorization", value)], event("1").to_string()).await;
    for wrong in ["Bearer t0ke", "Bearer ", "Basic t0ken", "t0ken"] {
        assert!(with(wrong).await.unwrap_err().starts_with("401"), "{wrong}");
    }
    assert_eq!(with("bearer t0ken").await, Ok((1, 0)));
}

async fn a_paused_route_asks_senders_to_come_back(world: World) {
    let ensue = world.builder().inbound(open()).handler(recorder()).build().await.unwrap();
    let note = json!({ "specversion": "1.0", "id": "A1", "source": "there", "type": Note::TYPE, "data": { "stream": "A" } });
    ensue.operator().pause("in").await.unwrap();
    assert!(post(&ensue, &[], note.to_string()).await.unwrap_err().starts_with("503"));
    ensue.operator().resume("in").await.unwrap();
    assert_eq!(post(&ensue, &[], note.to_string()).await, Ok((1, 0)));
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1"]);
}
