use axum::http::StatusCode;
use base64::{Engine, engine::general_purpose::STANDARD};
use ensue::{Destination, Outgoing, Transport};
use hmac::{Hmac, KeyInit, Mac};

use super::support::*;

tests![
    matching_events_arrive_as_signed_cloudevents,
    each_answer_is_retried_or_goes_to_the_journal,
    a_retry_is_never_earlier_than_the_receiver_asks,
    an_answer_is_kept_in_part_whatever_its_bytes,
    an_unreachable_or_silent_receiver_is_recorded_without_its_url,
    an_answer_that_repeats_a_secret_is_kept_without_it,
    a_token_in_the_path_is_kept_out_of_the_journal,
    an_answer_that_never_ends_is_cut_off,
    a_receiver_that_is_gone_pauses_its_destination,
    bare_data_travels_with_its_attributes_and_its_trace,
    a_batch_is_narrowed_to_the_message_at_fault,
    a_rule_stops_a_publish_or_else_the_sending,
    a_key_of_ones_own_orders_and_holds,
    a_private_certificate_authority_is_trusted_only_where_given,
    a_transport_of_ones_own_gets_the_same_journal,
    delivered_messages_are_sent_again_by_range,
    data_that_is_not_json_spoils_no_batch,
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
    let codes = [401, 408, 204, 429, 500, 307, 503, 400, 413, 422];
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
        [422, 413, 400, 307]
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
    let refusal = checks[0].outcome.as_ref().unwrap_err().to_string();
    assert!(refusal.starts_with("cannot connect to 127.0.0.1:") && checks[1].outcome.is_ok(), "{checks:?}");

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

async fn an_answer_that_repeats_a_secret_is_kept_without_it(world: World) {
    let receiver = Receiver::start().await;
    let url = receiver.url.replace("//", "//me:pass%20word@") + "?key=hunter2";
    let ensue = program(&world, Destination::new("out", url).header("X-Auth", "Token t0ps3cret")).await;
    let basic = STANDARD.encode("me:pass word");
    let padding = " ".repeat(1930);
    receiver.answer((
        StatusCode::BAD_REQUEST,
        format!("t0ps3cret, pass word, hunter2 and {basic} are wrong{padding}t0ps3cret t0ps3cret"),
    ));
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();

    assert_eq!(receiver.requests()[0].0["authorization"], format!("Basic {basic}"));
    let failed = ensue.operator().failed(&JournalFilter::default(), None, 1).await.unwrap();
    assert_eq!(failed[0].attempts[0].answer.as_ref().unwrap().replace(['*', ' '], ""), ",,andarewrong…");
}

async fn a_token_in_the_path_is_kept_out_of_the_journal(world: World) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/services/sesame/xKfTqLmZpWvRbNcYsHd3", listener.local_addr().unwrap());
    let echo = async |uri: axum::http::Uri| (StatusCode::BAD_REQUEST, format!("Cannot POST {uri}"));
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
    let ensue = program(&world, Destination::new("out", url).redact("sesame")).await;
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();

    let failed = ensue.operator().failed(&JournalFilter::default(), None, 1).await.unwrap();
    assert_eq!(
        failed[0].attempts[0].answer.as_ref().unwrap(),
        "Cannot POST /services/******/********************"
    );
}

async fn an_answer_that_never_ends_is_cut_off(world: World) {
    let receiver = Receiver::start().await;
    let endless = futures_util::stream::pending::<std::io::Result<String>>();
    receiver.answer((StatusCode::BAD_REQUEST, axum::body::Body::from_stream(endless)));
    let ensue = program(&world, Destination::new("out", &receiver.url).timeout(Duration::from_secs(2))).await;
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(journal(&ensue).await, ["A: the receiver answered 400 Bad Request"]);
}

async fn a_receiver_that_is_gone_pauses_its_destination(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url).concurrency(1).retries(0)).await;
    receiver.answer(StatusCode::GONE);
    publish(&ensue, &["A1", "B1", "A2"]).await;
    ensue.drain().await.unwrap();
    let paused = status(&ensue, "out").await;
    assert_eq!((paused.paused, paused.failed, receiver.ids()), (true, 0, vec!["A1".to_owned()]));

    ensue.operator().resume("out").await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        receiver.ids().iter().filter(|id| id.starts_with('A')).collect::<Vec<_>>(),
        ["A1", "A1", "A2"]
    );
    assert_eq!(status(&ensue, "out").await.done, 3);
}

async fn bare_data_travels_with_its_attributes_and_its_trace(world: World) {
    const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    async fn follow_up(_: RecordedEvent, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.publish(NewEvent::new("note.made").stream("ü \"x\"").json("{\"n\": 1.50}")).await?;
        Ok(())
    }

    let receiver = Receiver::start().await;
    let destination = Destination::new("out", &receiver.url).events(["note.*"]).bare_data();
    let program = world.builder().handler(Handler::new("follow").on_any(["first"], follow_up));
    let ensue = program.destination(destination).build().await.unwrap();
    ensue
        .publish(NewEvent::new("first").id("1").correlation_id("c").attribute("traceparent", TRACE))
        .await
        .unwrap();
    ensue.drain().await.unwrap();

    let (headers, body) = receiver.requests().remove(0);
    let names =
        ["content-type", "ce-type", "ce-subject", "ce-correlationid", "ce-causationid", "traceparent"];
    assert_eq!(
        names.map(|name| &headers[name]),
        ["application/json", "note.made", "%C3%BC%20%22x%22", "c", "1", TRACE]
    );
    assert_eq!(body, "{\"n\": 1.50}");
}

async fn a_batch_is_narrowed_to_the_message_at_fault(world: World) {
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains("\"B2\"") { 422 } else { 200 });
    let destination = Destination::new("out", &receiver.url).batch_size(50).concurrency(1);
    let no_c2 = |event: &RecordedEvent| if event.meta.id() == "C2" { Err("no".to_owned()) } else { Ok(()) };
    let ensue = program(&world, destination.validate(no_c2)).await;
    publish(&world.bare().await, &["A1", "B1", "C1", "A2", "B2", "C2", "A3", "B3", "C3", "A4"]).await;
    ensue.drain().await.unwrap();

    let requests = receiver.requests();
    assert!(
        requests.iter().all(|(headers, _)| headers["content-type"] == "application/cloudevents-batch+json")
    );
    let accepted = requests.iter().filter(|(_, body)| !body.contains("\"B2\""));
    let events = accepted.flat_map(|(_, body)| serde_json::from_str::<Vec<serde_json::Value>>(body).unwrap());
    assert_eq!(
        Vec::from_iter(events.map(|mut event| event["id"].take())),
        ["A1", "B1", "C1", "A2", "A3", "A4"]
    );
    assert_eq!(queue(&ensue, "out").await, [0, 0, 0, 2, 2]);
}

async fn a_rule_stops_a_publish_or_else_the_sending(world: World) {
    let (receiver, folder) = (Receiver::start().await, world.folder.path());
    let schema = r#"{"required": ["stream"], "properties": {"lines": {"items": {"$ref": "line.json"}}}}"#;
    std::fs::write(folder.join("note.json"), format!("\u{feff}{schema}")).unwrap();
    std::fs::write(folder.join("line.json"), r#"{"properties": {"price": {"type": "number"}}}"#).unwrap();
    let ensue =
        program(&world, Destination::new("out", &receiver.url).schema(folder.join("note.json"))).await;

    let bad = || note("A1").json(r#"{"lines": [{"price": "free"}]}"#);
    let refusal = ensue.publish_all([note("B1"), bad()]).await.unwrap_err().to_string();
    assert!(
        ["`out`", "data/lines/0/price", "'stream'"].iter().all(|part| refusal.contains(part)),
        "{refusal}"
    );
    ensue.publish(NewEvent::new("other")).await.unwrap();
    assert_eq!(ids(&ensue).await.len(), 1);

    world.bare().await.publish_all([bad(), note("B1")]).await.unwrap();
    ensue.drain().await.unwrap();
    let failed = ensue.operator().failed(&JournalFilter::default(), None, 9).await.unwrap();
    assert_eq!((failed[0].attempts[0].class, receiver.ids()), (FailureClass::Invalid, vec!["B1".to_owned()]));
}

async fn a_key_of_ones_own_orders_and_holds(world: World) {
    let receiver = Receiver::start().await;
    receiver.answer(StatusCode::BAD_REQUEST);
    let ensue =
        program(&world, Destination::new("out", &receiver.url).key_fields(["who"]).concurrency(1)).await;
    let by = |id, who: u8| note(id).json(format!(r#"{{"who": {who}}}"#));
    ensue.publish_all([by("A1", 1), by("B1", 1), by("A2", 2)]).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        (receiver.ids(), queue(&ensue, "out").await),
        (vec!["A1".to_owned(), "A2".to_owned()], [0, 0, 0, 1, 1])
    );
}

async fn a_private_certificate_authority_is_trusted_only_where_given(world: World) {
    let (receiver, ca) = (Receiver::start().await, world.folder.path().join("ca.pem"));
    let url = receiver.behind_tls(&ca).await;
    let destination = |name| Destination::new(name, &url).events(["*"]).retries(0);
    let ensue = world.builder().destination(destination("trusting").ca(&ca)).destination(destination("wary"));
    let checks = ensue.check_connections().await;
    let refusal = checks[1].outcome.as_ref().unwrap_err().to_string();
    assert!(checks[0].outcome.is_ok() && refusal.contains("certificate"), "{checks:?}");

    let ensue = ensue.build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!((receiver.ids().len(), status(&ensue, "trusting").await.done), (1, 1));
    assert!(journal(&ensue).await[0].contains("certificate"));
}

async fn a_transport_of_ones_own_gets_the_same_journal(world: World) {
    struct Scripted(Script);

    impl Transport for Scripted {
        async fn send(&self, batch: &[Outgoing<'_>]) -> Result<(), Failure> {
            assert_ne!(batch[0].key.as_deref(), Some("P"), "a bug");
            self.0.begin(batch[0].event.meta.id()).await;
            Ok(())
        }
    }

    let destination = Destination::via("out", Scripted(world.script.clone()));
    let ensue = program(&world, destination.retries(0).timeout(Duration::from_millis(500))).await;
    world.script.stall("S1");
    publish(&ensue, &["P1", "A1", "S1"]).await;
    ensue.drain().await.unwrap();
    let journal = journal(&ensue).await;
    assert!(
        journal[0].starts_with("P: panicked") && journal[1] == "S: no answer within 500ms",
        "{journal:?}"
    );
    assert_eq!(status(&ensue, "out").await.done, 1);
}

async fn delivered_messages_are_sent_again_by_range(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url)).await;
    publish(&ensue, &["A1", "A2", "A3", "A4"]).await;
    ensue.drain().await.unwrap();
    let operator = ensue.operator();
    assert!(matches!(operator.backfill("out").positions(2..=3).await, Err(Error::ConsentNeeded(_))));
    operator.backfill("out").positions(2..=3).consent(true).await.unwrap();
    assert_eq!(receiver.ids()[4..], ["A2", "A3"]);
}

async fn data_that_is_not_json_spoils_no_batch(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url).bare_data().batch_size(10)).await;
    let text = note("B1").attribute("datacontenttype", "text/plain").json(r#""hello""#);
    ensue.publish_all([note("A1"), text]).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        Vec::from_iter(receiver.requests().into_iter().map(|(_, body)| body)),
        [r#"[{"stream":"A"}]"#]
    );
    assert_eq!(journal(&ensue).await, ["B: its data is not JSON, so it cannot be in a batch"]);
}
