use axum::http::StatusCode;
use base64::{Engine, engine::general_purpose::STANDARD};
use ensue::Destination;
use hmac::{Hmac, KeyInit, Mac};

use super::support::*;

tests![
    matching_events_arrive_as_signed_cloudevents,
    each_answer_is_retried_or_goes_to_the_journal,
    a_retry_is_never_earlier_than_the_receiver_asks,
    an_answer_is_kept_in_part_whatever_its_bytes,
    an_unreachable_or_silent_receiver_is_recorded_without_its_url,
];

async fn program(world: &World, destination: Destination) -> Ensue<Db> {
    let destination = destination.events(["note.*"]).backoff(Backoff::fixed(HOUR));
    world.builder().destination(destination).build().await.unwrap()
}

async fn matching_events_arrive_as_signed_cloudevents(world: World) {
    let receiver = Receiver::start().await;
    let secret = format!("whsec_{}", STANDARD.encode("a secret"));
    let ensue = program(&world, Destination::new("out", &receiver.url).secret(secret)).await;
    ensue
        .publish_all([note("A1"), NewEvent::new("other"), note("A2").id("über 2").causation_id("A1")])
        .await
        .unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(receiver.ids(), ["A1", "%C3%BCber%202"]);
    let (headers, body) = receiver.requests().remove(1);
    let header = |name: &str| headers[name].to_str().unwrap();
    assert_eq!(header("content-type"), "application/cloudevents+json; charset=utf-8");
    let event: serde_json::Value = serde_json::from_str(&body).unwrap();
    assert_eq!(
        [&event["id"], &event["subject"], &event["causationid"], &event["data"]["stream"]],
        ["über 2", "A", "A1", "A"]
    );

    let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
    let signature = STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
    Hmac::<sha2::Sha256>::new_from_slice(b"a secret")
        .unwrap()
        .chain_update(signed)
        .verify_slice(&signature)
        .unwrap();
}

async fn each_answer_is_retried_or_goes_to_the_journal(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url).concurrency(1)).await;
    let codes = [204, 401, 408, 429, 500, 503, 307, 400, 404, 422];
    for code in codes {
        receiver.answer((StatusCode::from_u16(code).unwrap(), [("location", receiver.url.clone())]));
    }
    ensue
        .publish_all(codes.map(|code| note("any").stream(code.to_string()).id(code.to_string())))
        .await
        .unwrap();
    ensue.drain().await.unwrap();
    assert_eq!((queue(&ensue, "out").await, receiver.ids().len()), ([0, 0, 5, 0, 4], 10));

    ensue.advance(HOUR).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(receiver.ids()[10..], ["401", "408", "429", "500", "503"]);
    let failed = ensue.operator().failed(&JournalFilter::default(), None, 10).await.unwrap();
    assert_eq!(
        failed.iter().map(|message| message.attempts[0].status.unwrap()).collect::<Vec<_>>(),
        [422, 404, 400, 307]
    );
}

async fn a_retry_is_never_earlier_than_the_receiver_asks(world: World) {
    let receiver = Receiver::start().await;
    let destination =
        Destination::new("out", &receiver.url).events(["*"]).backoff(Backoff::fixed(Duration::ZERO));
    let ensue = world.builder().destination(destination).build().await.unwrap();
    let as_a_date = (chrono::Utc::now() + HOUR / 2).format("%a, %d %b %Y %H:%M:%S GMT").to_string();
    for wait in ["1800".to_owned(), as_a_date] {
        receiver.answer((StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)]));
    }
    publish(&ensue, &["A1", "B1"]).await;
    for (minutes, requests) in [(0, 2), (20, 2), (11, 4)] {
        ensue.advance(Duration::from_secs(minutes * 60)).await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!(receiver.ids().len(), requests);
    }
}

async fn an_answer_is_kept_in_part_whatever_its_bytes(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url)).await;
    receiver.answer((StatusCode::UNPROCESSABLE_ENTITY, b"no \0\xff".repeat(1_000_000)));
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();

    let attempt = ensue
        .operator()
        .failed(&JournalFilter::default(), None, 1)
        .await
        .unwrap()
        .remove(0)
        .attempts
        .remove(0);
    assert_eq!(
        (attempt.class, &*attempt.message),
        (FailureClass::Refused, "the receiver answered 422 Unprocessable Entity")
    );
    let answer = attempt.answer.unwrap();
    assert!(
        answer.starts_with("no \u{fffd}\u{fffd}no") && answer.ends_with('…') && answer.len() < 3000,
        "{answer}"
    );
}

async fn an_unreachable_or_silent_receiver_is_recorded_without_its_url(world: World) {
    // One socket is bound and does not listen, and the other listens and never answers.
    let (closed, silent) =
        (tokio::net::TcpSocket::new_v4().unwrap(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let destination = |name, address| {
        let url = format!("http://user:hunter2@{address}/?token=hunter2");
        Destination::new(name, url).events(["*"]).retries(0).timeout(Duration::from_secs(1))
    };
    let program = world.builder().destination(destination("closed", closed.local_addr().unwrap()));
    let program = program.destination(destination("silent", silent.local_addr().unwrap()));
    let checks = program.check_connections().await;
    let refusal = checks[0].2.as_ref().unwrap_err().to_string();
    assert!(refusal.starts_with("cannot connect to 127.0.0.1:") && checks[1].2.is_ok(), "{checks:?}");

    let ensue = program.build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();

    for (name, class, cause) in
        [("closed", FailureClass::Network, "refused"), ("silent", FailureClass::Timeout, "within 1s")]
    {
        let failed = ensue.operator().failed(&JournalFilter::observer(name), None, 1).await.unwrap();
        let attempt = &failed[0].attempts[0];
        assert_eq!(attempt.class, class);
        assert!(
            attempt.message.contains(cause) && !attempt.message.contains("hunter2"),
            "{}",
            attempt.message
        );
    }
}
