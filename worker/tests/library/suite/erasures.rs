//! The places that an erasure reaches.

use axum::http::StatusCode;
use ensue::{Aggregate, Alerting, Destination, Poller, SequenceSink, Thresholds, TimerRule, model::Erased};
use serde_json::{Value, json};

use super::support::*;

tests![
    promise_11_erased_is_gone,
    a_wholly_erased_event_is_passed_over_counted_and_still_a_duplicate,
    a_message_that_is_not_yet_sent_goes_in_its_erased_form,
    follow_ups_are_named_and_can_be_taken_in,
    others_are_told_and_the_audit_keeps_no_value,
    a_timer_that_a_guard_has_refused_is_erased,
    a_rules_copy_is_erased_just_like_its_cause,
    every_table_says_how_it_is_erased,
];

fn order(stream: &str, customer: u32, email: &str, cents: i64) -> NewEvent {
    NewEvent::new("order.placed")
        .stream(stream)
        .data(&json!({ "customer": customer, "email": email, "cents": cents }))
}

/// A shop that keeps copies of an order's email wherever Ensue can.
pub(super) async fn shop(world: &World, receiver: &Receiver) -> Builder<Db> {
    world.sql("CREATE TABLE users (email text PRIMARY KEY, customer bigint, updated_at timestamp)").await;
    let orders = || ProjectionRule::new(["order.placed"]).add("cents", "data.cents");
    let customers =
        Projection::new("customers").key_fields(["customer"]).on(orders().set("email", "data.email"));
    let by_email = Projection::new("by-email").key_fields(["email"]).on(orders());
    let quote = async |event: RecordedEvent, _: Context<'_, Db>| {
        Err::<(), _>(Failure::permanent(format!("no mailbox for {}", event.json().unwrap())))
    };
    world
        .builder()
        .projection(customers)
        .projection(by_email)
        .sink("customers", SequenceSink::new("changes"))
        .handler(Handler::new("mail").on_any(["order.placed"], quote).key(field("email")))
        .destination(Destination::new("crm", &receiver.url).events(["order.placed"]).retries(0))
        .timer(TimerRule::new("review", HOUR, "review.due").events(["order.placed"]))
        .poller(Poller::new("users").stream("user-{{ data.customer }}"))
        .alerting(Alerting::new().thresholds(Thresholds::new().after(Duration::ZERO)))
}

/// Plants the marker everywhere, erases it, and calls `check` after that, after a replay and after a rollback.
pub(super) async fn plant_and_erase(
    world: &World,
    ensue: &Ensue<Db>,
    receiver: &Receiver,
    check: impl AsyncFn(),
) {
    let operator = ensue.operator();
    world.sql(&format!("INSERT INTO users VALUES ('{MARKER}', 7, '2020-01-01 00:00:00')")).await;
    receiver.answer((StatusCode::BAD_REQUEST, format!("unknown: {MARKER}")));
    ensue.publish(order("order-1", 7, MARKER, 100)).await.unwrap();
    ensue.drain().await.unwrap();
    ensue
        .publish_all([order("order-2", 7, MARKER, 20), order("order-3", 8, "bob@shop.example", 3)])
        .await
        .unwrap();
    ensue.publish(order("order-4", 7, MARKER, 4000)).after(HOUR).timer("later").await.unwrap();
    ensue.drain().await.unwrap();
    for reducer in ["customers", "by-email"] {
        operator.replay(reducer).await.unwrap();
        operator.finish_replay(reducer).then_swap().await.unwrap();
    }
    let [failed] = &operator.failed(&JournalFilter::observer("mail").key(MARKER), None, 9).await.unwrap()[..]
    else {
        panic!()
    };
    let edit = json!({ "customer": 7, "email": MARKER, "contact": MARKER, "cents": 101 }).to_string();
    operator.edit_and_retry(failed.id, 0, &edit).await.unwrap();
    ensue.drain().await.unwrap();
    operator.retry(&JournalFilter::observer("mail").key(MARKER)).await.unwrap();
    // An alert quotes the trouble of a lane, which here has the marker from a receiver's answer.
    let worker = Worker::start(ensue);
    until(true, async || !operator.alerts(None, None, 9).await.unwrap().is_empty()).await;
    worker.stop().await;
    world
        .sql(&format!(
            r#"UPDATE ensue._alerts SET concern = replace(concern, '"text":"', '"text":"{MARKER} ')"#
        ))
        .await;
    world.sql(&format!(r#"UPDATE ensue._events SET data = replace(data, '"text":"', '"text":"{MARKER} ') WHERE sequence = 'alerts'"#)).await;
    ensue.drain().await.unwrap();
    world.sql("DELETE FROM users").await;
    // On PostgreSQL this event has no position yet.
    ensue.publish(order("order-5", 7, MARKER, 50_000)).await.unwrap();
    let planted = "alerts attempts audit counts edits events key_events models_by_email models_customers operations queue row_hashes timers";
    assert_eq!(world.tables_with_marker().await.join(" "), planted);

    let order = where_("data.customer == 7").field("email");
    let previewed = preview(ensue, order.clone()).await;
    assert_eq!(risks(&previewed), ["keys-by-email:1", "forgets-users:1"]);
    let receipt = erase(ensue, order).await;
    use ErasurePlace::*;
    for (place, count) in
        [(Events, 4), (Timers, 3), (Edits, 1), (Messages, 3), (Models, 4), (SourceRecords, 1)]
    {
        assert_eq!((previewed.count(place), receipt.count(place)), (count, count), "{place}");
    }
    assert!(receipt.out_of_reach.iter().any(|text| text.contains("`crm`")), "{receipt:?}");
    world.assert_marker_is_gone().await;
    check().await;

    let models = [r#"7={"cents":50120,"email":null}@5"#, r#"8={"cents":3,"email":"bob@shop.example"}@4"#];
    ensue.drain().await.unwrap();
    assert_eq!(view(world, "customers").await, models);
    assert_eq!(followed_latest(ensue).await, json!({ "cents": 50120, "email": null }));
    for reducer in ["customers", "by-email"] {
        operator.rollback(reducer).await.unwrap();
    }
    ensue.drain().await.unwrap();
    assert_eq!(view(world, "customers").await, models);
    assert_eq!(view(world, "by_email").await, [r#"bob@shop.example={"cents":3}@4"#]);
    world.assert_marker_is_gone().await;
    check().await;

    operator.replay("customers").await.unwrap();
    operator.finish_replay("customers").then_swap().await.unwrap();
    pass(ensue, HOUR).await;
    assert_eq!(
        ensue.model::<Value>("customers", 7).await.unwrap(),
        Some(json!({ "cents": 54120, "email": null }))
    );
    world.assert_marker_is_gone().await;
    check().await;
}

/// The model that the sink's sequence has last for customer 7.
async fn followed_latest(ensue: &Ensue<Db>) -> Value {
    ensue.read_stream("7", ..).sequence("changes").await.unwrap().last().unwrap().decode().unwrap()
}

async fn promise_11_erased_is_gone(world: World) {
    let receiver = Receiver::start().await;
    let ensue = shop(&world, &receiver).await.build().await.unwrap();
    plant_and_erase(&world, &ensue, &receiver, async || ()).await;
}

#[derive(Default)]
struct Notes(u32);

impl Aggregate for Notes {
    type Event = Note;
    fn apply(&mut self, _: Note, _: &Metadata) {
        self.0 += 1;
    }
}

async fn a_wholly_erased_event_is_passed_over_counted_and_still_a_duplicate(world: World) {
    let ensue = world.builder().handler(recorder()).reducer(counter()).build().await.unwrap();
    world.script.fail("A1");
    publish(&ensue, &["A1", "A2", "B1"]).await;
    ensue.drain().await.unwrap();
    ensue.publish(note("A3").attribute("tenant", MARKER)).await.unwrap();
    publish(&ensue, &["A4"]).await;

    let order = ErasureOrder::new(EventSelection::default().id("A1").id("A3"));
    assert_eq!(risks(&preview(&ensue, order.clone()).await), ["totals-counts:1"]);
    erase(&ensue, order.clone()).await;
    ensue.drain().await.unwrap();
    world.assert_marker_is_gone().await;
    assert_eq!(world.effects().await, ["B1", "A2", "A4"]);
    let figures = status(&ensue, "recorder").await;
    assert_eq!((figures.done, figures.erased, figures.filtered, figures.failed), (3, 2, 0, 0));
    assert_eq!(handlings(&ensue, "recorder", 2).await, ["erased", "done"]);
    assert_eq!(view(&world, "counts").await, ["A=2@5", "B=1@3"]);
    let loaded = ensue.load::<Notes>("A").await.unwrap();
    assert_eq!((loaded.state.0, loaded.version), (2, 4));

    publish(&ensue, &["A1"]).await;
    let first = ensue.read(..).await.unwrap().remove(0);
    assert_eq!((first.meta.id(), first.json(), first.meta.erased()), ("A1", None, Some(Erased::All)));
    assert_eq!(ids(&ensue).await.len(), 5);
    assert_eq!(why_refused(&ensue, order).await, "nothing is left to erase in the events that match");

    // The mark goes with an export, so the event is passed over in the next database too.
    let (other, mut lines) = (world.another().await, Vec::new());
    ensue.read(..).export(&mut lines).await.unwrap();
    let imported = other.with(recorder().start(Start::Beginning)).await;
    imported.import(&lines[..]).await.unwrap();
    imported.drain().await.unwrap();
    assert_eq!(status(&imported, "recorder").await.erased, 2);
}

async fn a_message_that_is_not_yet_sent_goes_in_its_erased_form(world: World) {
    let (receiver, listen) = Receiver::not_yet_listening();
    let quickly = Backoff::exponential(Duration::from_millis(20), Duration::from_millis(50));
    let crm =
        Destination::new("crm", &receiver.url).events(["order.placed"]).backoff(quickly).retries(100_000);
    let ensue = world.builder().destination(crm).build().await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.publish_all((1..=3).map(|cents| order("order-1", 7, MARKER, cents))).await.unwrap();
    until(true, async || status(&ensue, "crm").await.failures > 0).await;

    erase(&ensue, of_stream("order-1").replace("email", r#""nobody""#)).await;
    listen();
    until(3, async || status(&ensue, "crm").await.done).await;
    worker.stop().await;
    let sent = receiver.bodies().into_iter().map(|body| serde_json::from_str::<Value>(&body).unwrap());
    let sent = Vec::from_iter(sent.map(|event| (event["data"].clone(), event["ensueerased"].clone())));
    let expected = |cents| (json!({ "customer": 7, "email": "nobody", "cents": cents }), json!("fields"));
    assert_eq!(sent, [1, 2, 3].map(expected));
}

async fn a_rules_copy_is_erased_just_like_its_cause(world: World) {
    let ensue = world
        .builder()
        .timer(TimerRule::new("review", MINUTE, "due").events(["placed"]))
        .build()
        .await
        .unwrap();
    ensue
        .publish(NewEvent::new("placed").id("1").stream("a").json(r#"{"city":"London","shop":"London"}"#))
        .await
        .unwrap();
    ensue.drain().await.unwrap();
    pass(&ensue, HOUR).await;
    let order = ErasureOrder::new(EventSelection::default().id("1").id("mistyped")).field("city");
    assert_eq!(risks(&preview(&ensue, order.clone()).await), ["unused-id:1"]);
    erase(&ensue, order).await;
    assert_eq!(data(&ensue).await, [r#"{"city":null,"shop":"London"}"#; 2]);
}

async fn follow_ups_are_named_and_can_be_taken_in(world: World) {
    let greet = async |event: RecordedEvent, mut cx: Context<'_, Db>| {
        let next = match event.meta.event_type() {
            "order.placed" => NewEvent::new("mail.sent").data(&json!({ "to": format!("<{}>", event.decode::<Value>()?["email"].as_str().unwrap()), "n": 1 })),
            _ => NewEvent::new("mail.logged").json(event.json().unwrap()),
        };
        cx.publish(next).await?;
        Ok::<_, Failure>(())
    };
    let ensue = world.with(Handler::new("greet").on_any(["order.placed", "mail.sent"], greet)).await;
    for (stream, email) in [("order-1", MARKER), ("order-2", "bob@shop.example")] {
        ensue.publish(order(stream, 7, email, 1)).await.unwrap();
        ensue.drain().await.unwrap();
    }

    let order = of_stream("order-1").field("email");
    let left = preview(&ensue, order.clone()).await.follow_ups;
    let left = Vec::from_iter(left.iter().map(|one| (&*one.event_type, one.count, one.with_copies)));
    assert_eq!(left, [("mail.logged", 1, 1), ("mail.sent", 1, 1)]);
    let named = preview(&ensue, order.clone()).await.out_of_reach.join(" ");
    assert!(named.contains("An erased value stays in 1 follow-up event of `mail.sent`"), "{named}");
    assert_eq!(erase(&ensue, order.follow_ups(true)).await.count(ErasurePlace::FollowUps), 2);
    world.assert_marker_is_gone().await;
    let mails = Vec::from_iter(data(&ensue).await.into_iter().filter(|json| json.contains("to\"")));
    let (erased, kept) = (r#"{"n":1,"to":"<[erased]>"}"#, r#"{"n":1,"to":"<bob@shop.example>"}"#);
    let parsed = |json: &str| serde_json::from_str::<Value>(json).unwrap();
    assert_eq!(
        Vec::from_iter(mails.iter().map(|json| parsed(json))),
        [erased, erased, kept, kept].map(parsed)
    );
}

async fn others_are_told_and_the_audit_keeps_no_value(world: World) {
    let receiver = Receiver::start().await;
    let told = Destination::new("told", &receiver.url).sequence("erasures").events(["ensue.erased"]);
    let ensue = world.builder().destination(told).build().await.unwrap();
    let named = format!("user-{MARKER}");
    ensue
        .publish_all([order("order-1", 7, MARKER, 1).id("one"), order(&named, 7, MARKER, 2).id("two")])
        .await
        .unwrap();

    let order = where_(&format!("data.email == '{MARKER}'")).field("email");
    let plan = ensue.operator().by("grace").plan_erasure(order).await.unwrap();
    let confirmation = plan.preview().confirmation.clone().unwrap();
    let receipt = finish_erasure(&ensue, plan.start(&confirmation, false).await.unwrap().id).await;
    assert!(
        receipt.out_of_reach.iter().any(|text| text.ends_with("is part of those of 1 event.")),
        "{receipt:?}"
    );
    ensue.drain().await.unwrap();
    assert_eq!(world.tables_with_marker().await, ["events", "streams"]);

    let entry = |position, id, stream: Value| json!({ "sequence": "main", "position": position, "source": "ensue", "id": id, "type": "order.placed", "stream": stream, "erased": "fields" });
    let events = [entry(1, "one", json!("order-1")), entry(2, "two", Value::Null)];
    let [body] = &receiver.bodies()[..] else { panic!() };
    let expected = json!({ "erasure": 1, "fields": ["email"], "part": 1, "parts": 1, "events": events });
    assert_eq!(serde_json::from_str::<Value>(body).unwrap()["data"], expected);
    let audit = ensue.operator().audit(&Default::default(), None, 9).await.unwrap();
    assert_eq!(
        Vec::from_iter(audit.iter().map(|entry| format!("{}: {}", entry.by, entry.what))),
        [
            "grace: finished erasure 1, of 2 events and 0 models",
            "grace: started erasure 1, of 1 field of 2 events"
        ]
    );
}

async fn a_timer_that_a_guard_has_refused_is_erased(world: World) {
    let refuse = async |event: RecordedEvent, _: Context<'_, Db>| match event.json().unwrap() {
        json if json.contains(MARKER) => Err(Failure::permanent(format!("not {json}"))),
        _ => Ok(()),
    };
    let ensue = world.with(Handler::new("vet").on_any(["order.placed"], refuse).guard()).await;
    ensue.publish(order("order-1", 7, MARKER, 1).id("one")).after(MINUTE).await.unwrap();
    pass(&ensue, HOUR).await;
    assert_eq!(world.tables_with_marker().await, ["attempts", "counts", "events", "queue"]);

    let by_id = ErasureOrder::new(EventSelection::default().id("one")).field("email");
    assert_eq!(erase(&ensue, by_id).await.count(ErasurePlace::Timers), 1);
    world.assert_marker_is_gone().await;
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    let published = ensue.read(..).await.unwrap().remove(0);
    assert_eq!(
        (published.meta.id(), published.decode::<Value>().unwrap()["email"].clone()),
        ("one", Value::Null)
    );
}

/// A new table fails this test until someone has decided which list it belongs in.
async fn every_table_says_how_it_is_erased(world: World) {
    const ERASED: &str =
        "alerts attempts audit counts edits erasure_events erasure_keys erasure_values erasures events
        key_events lanes operations pollers queue record_streams row_hashes timers unsent workers";
    const WITHOUT_EVENT_DATA: &str = "activity alerting backfills claims client_appended client_last_call consents copies
        decisions declarations definitions discards early_starts erased_counts guards hints keyings leases migrations observers
        processes receipts refusals replaced_versions revision revoked_runs schedules selectors sequences servers settings spans
        stream_offsets streams tracks version_wants wants attributions deploys flow_cursors flows history runs sampling sessions";
    world.bare().await;
    let mut tables = match ON_POSTGRES {
        true => {
            world
                .texts("SELECT substr(CAST(tablename AS text), 2) FROM pg_tables WHERE schemaname = 'ensue'")
                .await
        }
        false => {
            world
                .texts(
                    "SELECT substr(name, 8) FROM sqlite_master WHERE type = 'table' AND name LIKE 'ensue%'",
                )
                .await
        }
    };
    assert!(tables.iter().any(|table| table == "events"));
    tables.retain(|table| {
        !ERASED.split_whitespace().chain(WITHOUT_EVENT_DATA.split_whitespace()).any(|known| known == table)
    });
    assert_eq!(
        tables, [""; 0],
        "if such a table can hold anything of an event's data, its feature's `Eraser` must erase that"
    );
}
