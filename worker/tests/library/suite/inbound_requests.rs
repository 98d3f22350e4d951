//! The encodings and headers of inbound requests, and the counts of those that are refused.

use std::io::Read;

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use ensue::{Destination, Inbound, model::RefusalCause};
use flate2::{
    Compression,
    read::{DeflateEncoder, GzEncoder, ZlibEncoder},
};
use hmac::{Hmac, KeyInit, Mac};

use super::support::*;

tests![
    a_compressed_body_is_stored_unpacked,
    a_body_that_cannot_be_unpacked_is_refused,
    a_signature_may_cover_the_packed_or_the_unpacked_body,
    text_in_utf16_is_kept_as_bytes,
    attributes_are_unquoted_and_then_percent_decoded,
    a_header_that_is_not_valid_is_refused,
    any_id_passes_from_one_ensue_to_another,
    refusals_are_counted_by_cause_for_other_processes,
    a_flood_of_refusals_takes_one_row,
    refusals_outlast_a_database_that_takes_no_writes,
];

type Header<'a> = (&'a str, &'a [u8]);

const DATA: &[u8] = br#"{"total": 12}"#;

async fn open(world: &World) -> Ensue<Db> {
    world.builder().inbound(Inbound::http("in").unsigned(true).plain_json("paid")).build().await.unwrap()
}

async fn post(ensue: &Ensue<Db>, headers: &[Header<'_>], body: &[u8]) -> Result<u64, String> {
    let header = |(name, value): &Header<'_>| {
        (name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value).unwrap())
    };
    let outcome = ensue.inbox().receive("in", &headers.iter().map(header).collect(), body).await;
    outcome.map(|counts| counts.stored).map_err(|refusal| format!("{} {refusal}", refusal.status))
}

fn binary<'a>(more: &[Header<'a>]) -> Vec<Header<'a>> {
    [&[("ce-specversion", &b"1.0"[..]), ("ce-source", b"there"), ("ce-type", b"paid")], more].concat()
}

fn packed(mut encoder: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    encoder.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    packed(GzEncoder::new(bytes, Compression::fast()))
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    packed(ZlibEncoder::new(bytes, Compression::fast()))
}

async fn post_signed(
    ensue: &Ensue<Db>,
    key: &[u8],
    age: i64,
    signed: &[u8],
    gzipped: &[u8],
) -> Result<u64, String> {
    let (id, time) = (fastrand::u64(..).to_string(), (chrono::Utc::now().timestamp() - age).to_string());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(format!("{id}.{time}."));
    let signature = format!("v1,{}", STANDARD.encode(mac.chain_update(signed).finalize().into_bytes()));
    let headers = [
        ("webhook-id", &*id),
        ("webhook-timestamp", &time),
        ("webhook-signature", &signature),
        ("content-encoding", "gzip"),
    ];
    post(ensue, &headers.map(|(name, value)| (name, value.as_bytes())), gzipped).await
}

async fn refused(ensue: &Ensue<Db>) -> Vec<(&'static str, u64)> {
    let mut counts =
        Vec::from_iter(status(ensue, "in").await.refused.iter().map(|one| (one.cause.as_str(), one.count)));
    counts.sort_unstable();
    counts
}

async fn a_compressed_body_is_stored_unpacked(world: World) {
    let ensue = open(&world).await;
    let bodies = [
        ("gzip", gzip(DATA)),
        ("X-GZip", [gzip(&DATA[..5]), gzip(&DATA[5..])].concat()),
        ("deflate", zlib(DATA)),
        ("identity", DATA.to_vec()),
        ("deflate, gzip", gzip(&zlib(DATA))),
    ];
    for (number, (encoding, body)) in (b'0'..).zip(&bodies) {
        let encoding = ("content-encoding", encoding.as_bytes());
        assert_eq!(post(&ensue, &binary(&[encoding, ("ce-id", &[number])]), body).await, Ok(1));
        assert_eq!(post(&ensue, &[encoding], body).await, Ok(1));
    }
    assert_eq!(post(&ensue, &[("transfer-encoding", b"gzip, chunked")], &gzip(DATA)).await, Ok(1));
    let events = ensue.read(..).await.unwrap();
    assert_eq!(Vec::from_iter(events.iter().map(|event| event.json().map(str::as_bytes))), [Some(DATA); 11]);
}

async fn text_in_utf16_is_kept_as_bytes(world: World) {
    let ensue = open(&world).await;
    let mut headers = binary(&[("ce-id", b"1")]);
    headers.retain(|(name, _)| *name != "content-type");
    headers.push(("content-type", b"text/plain; charset=utf-16le"));
    assert_eq!(post(&ensue, &headers, b"h\0i\0").await, Ok(1));
    let event = ensue.read(..).await.unwrap()[0].to_cloudevent();
    assert!(event.contains(r#""data_base64":"aABpAA==""#), "{event}");
}

async fn a_body_that_cannot_be_unpacked_is_refused(world: World) {
    let ensue = open(&world).await;
    let cut = |bytes: Vec<u8>| bytes[..bytes.len() - 2].to_vec();
    let gigabyte = gzip(&vec![b' '; 1 << 20]).repeat(1024);
    for (encoding, body, expected) in [
        ("gzip", DATA.to_vec(), "400 the body is not valid gzip"),
        ("gzip", cut(gzip(DATA)), "400 the body is not valid gzip"),
        ("gzip", [&gzip(DATA), DATA].concat(), "400 the body is not valid gzip"),
        (
            "deflate",
            packed(DeflateEncoder::new(DATA, Compression::fast())),
            "400 the body is not valid deflate",
        ),
        ("deflate", cut(zlib(DATA)), "400 the body is not valid deflate"),
        ("deflate", [&zlib(DATA), DATA].concat(), "400 the body is not valid deflate"),
        ("gzip", gigabyte.clone(), "413 the body is over 8 MiB once"),
        ("gzip, gzip", gzip(&gigabyte), "413 the body is over 8 MiB once"),
        ("br", DATA.to_vec(), "415 the content encoding `br` is not"),
        ("gzip,gzip,gzip", gzip(&gzip(&gzip(DATA))), "415 the body has 3 content encodings"),
    ] {
        let headers = binary(&[("content-encoding", encoding.as_bytes()), ("ce-id", b"1")]);
        let refusal = post(&ensue, &headers, &body).await.unwrap_err();
        assert!(refusal.starts_with(expected), "{refusal}");
    }
    assert_eq!(ids(&ensue).await.len(), 0);
}

async fn a_signature_may_cover_the_packed_or_the_unpacked_body(world: World) {
    let inbound = Inbound::http("in").secret(STANDARD.encode("key")).plain_json("paid");
    let (ensue, body) = (world.builder().inbound(inbound).build().await.unwrap(), gzip(DATA));
    for signed in [DATA, &body] {
        assert_eq!(post_signed(&ensue, b"key", 0, signed, &body).await, Ok(1));
        assert_eq!(
            post_signed(&ensue, b"old", 0, signed, &body).await.unwrap_err(),
            "401 the signature is wrong"
        );
        assert!(post_signed(&ensue, b"key", 600, signed, &body).await.unwrap_err().contains("five minutes"));
    }
    // With no signature, a body is refused before anyone looks into it.
    assert!(post(&ensue, &[("content-encoding", b"gzip")], DATA).await.unwrap_err().starts_with("401"));
    until(vec![("stale", 2), ("unauthorized", 3)], async || refused(&ensue).await).await;
}

async fn attributes_are_unquoted_and_then_percent_decoded(world: World) {
    let ensue = open(&world).await;
    let subjects = [
        (r#""order 42""#, "order 42"),
        (r#""a \"b\" \\ c""#, r#"a "b" \ c"#),
        (r#""caf%c3%a9 %2541""#, "café %41"),
        ("%22kept%22", r#""kept""#),
        (r"back\slash", r"back\slash"),
        ("é+1", "é+1"),
    ];
    for (number, (sent, _)) in (b'0'..).zip(subjects) {
        let id = ("ce-id", &[number][..]);
        assert_eq!(post(&ensue, &binary(&[id, id, ("ce-subject", sent.as_bytes())]), DATA).await, Ok(1));
    }
    let events = ensue.read(..).await.unwrap();
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| event.meta.stream().unwrap())),
        subjects.map(|(_, read)| read)
    );
}

async fn a_header_that_is_not_valid_is_refused(world: World) {
    let ensue = open(&world).await;
    for (headers, expected) in [
        (binary(&[("ce-id", b"caf%E9")]), "`ce-id` is not UTF-8"),
        (binary(&[("ce-id", b"caf\xe8")]), "`ce-id` is not UTF-8"),
        (binary(&[("ce-id", b"%C0%A0")]), "`ce-id` is not UTF-8"),
        (binary(&[("ce-id", b"%ED%A0%80")]), "`ce-id` is not UTF-8"),
        (binary(&[("ce-id", b"100%")]), "`ce-id` has a `%`"),
        (binary(&[("ce-id", b"\"open\\\"")]), "`ce-id` has a quote"),
        (binary(&[("ce-id", br#"a"b"c"#)]), "`ce-id` has a quote"),
        (binary(&[("ce-id", br#""a"b"#)]), "`ce-id` has a quote"),
        (binary(&[("ce-id", b"1"), ("ce-id", b"2")]), "`ce-id` is given twice"),
        (binary(&[("ce-id", b"1"), ("ce-note", b"%FF")]), "`ce-note` is not UTF-8"),
        (vec![("webhook-id", &b"caf\xe9"[..])], "`webhook-id` is not UTF-8"),
        (vec![("idempotency-key", &b"caf\xe9"[..])], "`idempotency-key` is not UTF-8"),
        (vec![("idempotency-key", &b"1"[..]), ("idempotency-key", b"2")], "`idempotency-key` is given twice"),
        (vec![("x-correlation-id", &b"caf\xe9"[..])], "`x-correlation-id` is not UTF-8"),
    ] {
        let refusal = post(&ensue, &headers, DATA).await.unwrap_err();
        assert!(refusal.starts_with(&format!("400 the header {expected}")), "{refusal}");
    }
    assert_eq!(ids(&ensue).await.len(), 0);

    // A structured event has all of its attributes in its body.
    let headers = binary(&[
        ("content-type", b"application/cloudevents+json"),
        ("ce-id", b"100%"),
        ("traceparent", b"\xff"),
    ]);
    let event = br#"{"specversion": "1.0", "id": "100%", "source": "there", "type": "paid"}"#;
    assert_eq!(post(&ensue, &headers, event).await, Ok(1));
}

async fn any_id_passes_from_one_ensue_to_another(world: World) {
    let (other, secret) = (world.another().await, STANDARD.encode("key"));
    let receiving = other.builder().inbound(Inbound::http("in").secret(&secret)).build().await.unwrap();
    let inbox = receiving.inbox();
    let receive = async move |headers: HeaderMap, body: Bytes| {
        inbox
            .receive("in", &headers, &body)
            .await
            .map(drop)
            .map_err(|refusal| (StatusCode::BAD_REQUEST, refusal.detail))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let destination = Destination::new("out", format!("http://{}/", listener.local_addr().unwrap()));
    tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
    let sending = world
        .builder()
        .destination(destination.events(["*"]).bare_data().secret(secret))
        .build()
        .await
        .unwrap();

    let texts = [r#""quoted""#, r#"a\"b"#, "100%", "%41", "A", " café 😀 ", "a, b"];
    sending.publish_all(texts.map(|id| NewEvent::new("made").stream("one").id(id).json("1"))).await.unwrap();
    sending.drain().await.unwrap();
    assert_eq!(ids(&receiving).await, texts);
}

async fn refusals_are_counted_by_cause_for_other_processes(world: World) {
    let no_zero =
        |event: &RecordedEvent| if event.json() == Some("0") { Err("zero".to_owned()) } else { Ok(()) };
    let inbound = Inbound::http("in").token("right").plain_json("paid").validate(no_zero);
    let (ensue, watcher) = (world.builder().inbound(inbound).build().await.unwrap(), world.bare().await);
    let began = watcher.operator().status().await.unwrap().at;
    let right = ("authorization", &b"Bearer right"[..]);
    for (headers, body) in [
        (&[("authorization", &b"Bearer wrong"[..])][..], "1"),
        (&[], "1"),
        (&[right], "{"),
        (&[right], "0"),
        (&[right, ("content-encoding", b"br")], "1"),
    ] {
        post(&ensue, headers, body.as_bytes()).await.unwrap_err();
    }
    assert_eq!(post(&ensue, &[right], b"1").await, Ok(1));
    assert_eq!(ensue.inbox().refuse("in", RefusalCause::Busy, "later").status, 503);
    ensue.operator().pause("in").await.unwrap();
    post(&ensue, &[right], b"1").await.unwrap_err();

    let expected =
        [("busy", 1), ("encoding", 1), ("invalid", 1), ("paused", 1), ("unauthorized", 2), ("unreadable", 1)];
    until(expected, async || refused(&watcher).await).await;
    assert!(status(&watcher, "in").await.refused.iter().all(|one| one.last >= began));

    watcher.operator().forget("in").await.unwrap();
    assert_eq!(world.number("SELECT count(*) FROM ensue._refusals").await, 0);
}

async fn a_flood_of_refusals_takes_one_row(world: World) {
    let ensue = open(&world).await;
    for number in 0..20_000 {
        let refusal = ensue.inbox().receive(&format!("route-{number}"), &HeaderMap::new(), b"").await;
        assert_eq!(refusal.unwrap_err().cause, RefusalCause::UnknownRoute);
    }
    ensue.inbox().flush().await.unwrap();
    assert_eq!(ensue.operator().status().await.unwrap().unknown_routes.unwrap().count, 20_000);
    assert_eq!(world.number("SELECT count(*) FROM ensue._refusals").await, 1);
}

async fn refusals_outlast_a_database_that_takes_no_writes(world: World) {
    let ensue = open(&world).await;
    let rename = async |from: &str, to: &str| {
        let prefix = if ON_POSTGRES { "" } else { "ensue_" };
        for table in ["_activity", "_refusals"] {
            world.sql(&format!("ALTER TABLE ensue.{table}{from} RENAME TO {prefix}{table}{to}")).await;
        }
    };
    rename("", "_away").await;
    for _ in 0..3 {
        assert!(post(&ensue, &[], DATA).await.unwrap_err().starts_with("503 it could not be stored"));
    }
    ensue.inbox().flush().await.unwrap_err();
    rename("_away", "").await;
    until([("not_stored", 3)], async || refused(&ensue).await).await;
}
