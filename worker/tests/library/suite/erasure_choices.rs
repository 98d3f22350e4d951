//! Which events and fields an erasure chooses, and what confirms it.

use serde_json::{Value, json};

use super::support::*;

tests![
    a_selection_looks_in_one_sequence_or_all_and_can_be_exported,
    an_order_that_would_erase_nothing_or_is_malformed_is_an_error,
    a_confirmation_starts_only_the_erasure_of_its_preview,
    fields_are_followed_back_through_upcasts,
    what_cannot_be_followed_back_is_refused,
];

async fn a_selection_looks_in_one_sequence_or_all_and_can_be_exported(world: World) {
    let ensue = world.bare().await;
    let person = r#"{"who":7,"price":1.10,"lines":[{"note":"a","n":1},{"note":"b"}],"address":{"street":"Elm","city":"X"}}"#;
    publish_json(
        &ensue,
        &[("t", "a", person), ("t", "b", r#"{"who":8,"lines":[{"note":"c"}]}"#), ("t", "", "{}")],
    )
    .await;
    ensue.publish(NewEvent::new("t").stream("a").json(person)).sequence("other").await.unwrap();

    let (selection, mut lines) = (EventSelection::default().condition("data.who == 7"), Vec::new());
    assert_eq!(ensue.operator().export_selection(selection.clone(), &mut lines).await.unwrap(), 2);
    assert!(
        str::from_utf8(&lines).unwrap().lines().all(|line| line.ends_with(&format!(r#""data":{person}}}"#)))
    );

    let order =
        |selection| ErasureOrder::new(selection).field("lines.note").replace("address.street", r#""""#);
    let everywhere = preview(&ensue, order(selection.clone())).await;
    assert_eq!((everywhere.count(ErasurePlace::Events), everywhere.undecided), (2, 1));
    assert_eq!(
        preview(&ensue, order(selection.clone().stream("a").sequence("other")))
            .await
            .count(ErasurePlace::Events),
        1
    );
    erase(&ensue, order(selection.sequence("main"))).await;
    let erased = r#"{"who":7,"price":1.10,"lines":[{"note":null,"n":1},{"note":null}],"address":{"street":"","city":"X"}}"#;
    assert_eq!(data(&ensue).await, [erased, r#"{"who":8,"lines":[{"note":"c"}]}"#, "{}"]);
    assert_eq!(ensue.read(..).sequence("other").await.unwrap()[0].json(), Some(person));
}

async fn an_order_that_would_erase_nothing_or_is_malformed_is_an_error(world: World) {
    let ensue = world.bare().await;
    publish_json(&ensue, &[("t", "a", r#"{"who":7,"email":"x","address":{"street":"y"}}"#)]).await;
    for (order, cause) in [
        (where_("data.who == '7'"), "no event matches"),
        (where_("data.whom == 7"), "the condition fails on 1 event"),
        (where_("data.who = 7"), "the condition is not valid"),
        (ErasureOrder::default(), "choose the events by a stream, an id or a condition"),
        (ErasureOrder::new(EventSelection::default().stream("a").sequence("mian")), "did you mean `main`?"),
        (of_stream("a\0"), "the stream"),
        (of_stream("a").field("email").field("phone"), "no chosen event has the field `phone`"),
        (of_stream("a").field("data.email"), "without `data.`, as `email`"),
        (of_stream("a").field(""), "is not valid"),
        (of_stream("a").field("address").field("address.street"), "one is inside the other"),
        (of_stream("a").replace("email", "nobody"), "must be JSON"),
        (of_stream("a").delete_models("nothing"), "nothing is registered as `nothing`"),
    ] {
        let found = why_refused(&ensue, order).await;
        assert!(found.contains(cause), "{cause}: {found}");
    }
    let exported = ensue.operator().export_selection(EventSelection::default().stream("b"), Vec::new()).await;
    assert_eq!(exported.unwrap_err().to_string(), "no event matches");
    assert_eq!(ensue.operator().erasures(None, 9).await.unwrap(), []);
}

async fn a_confirmation_starts_only_the_erasure_of_its_preview(world: World) {
    let ensue = world.bare().await;
    let event = ("t", "a", r#"{"email":"x","name":"y"}"#);
    publish_json(&ensue, &[event]).await;
    let start =
        async |order, code: &str| ensue.operator().plan_erasure(order).await.unwrap().start(code, true).await;
    let order = of_stream("a").field("email");
    let code = preview(&ensue, order.clone()).await.confirmation.unwrap();
    for other in [
        of_stream("a"),
        of_stream("a").field("name"),
        of_stream("a").replace("email", "0"),
        order.clone().follow_ups(true),
    ] {
        assert!(matches!(start(other, &code).await, Err(Error::Refused(_))));
    }
    publish_json(&ensue, &[event]).await;
    assert!(matches!(start(order.clone(), &code).await, Err(Error::Refused(_))));
    assert_eq!(ensue.operator().erasures(None, 9).await.unwrap(), []);

    // Other streams' events leave a confirmation valid, and an event that comes after the start is not chosen.
    let code = preview(&ensue, order.clone()).await.confirmation.unwrap();
    publish_json(&ensue, &[("t", "b", "{}")]).await;
    let started = start(order, &code).await.unwrap();
    publish_json(&ensue, &[event]).await;
    finish_erasure(&ensue, started.id).await;
    let erased = r#"{"email":null,"name":"y"}"#;
    assert_eq!(data(&ensue).await, [erased, erased, "{}", event.2]);
}

async fn fields_are_followed_back_through_upcasts(world: World) {
    let ensue = world
        .builder()
        .upcast(Upcast::new(["old"]).rename("mail", "email").rename("client", "who").event_type("new"))
        .upcast(Upcast::new(["new"]).rename("city", "address.city").when("data.city is defined"))
        .upcast(Upcast::new(["new"]).set("phone", "data.tel").remove("tel").when("data.tel is defined"))
        .build()
        .await
        .unwrap();
    let old = r#"{"client":7,"mail":"a","city":"b","tel":"c","n":1}"#;
    publish_json(
        &ensue,
        &[("old", "", old), ("new", "", r#"{"who":7,"email":"d","address":{"city":"e"},"phone":"f"}"#)],
    )
    .await;

    let order = where_("type == 'new' and data.who == 7");
    assert!(
        why_refused(&ensue, order.clone().field("mail"))
            .await
            .contains("no chosen event has the field `mail`")
    );
    erase(&ensue, order.field("email").field("address").replace("phone", "0")).await;
    let stored =
        [r#"{"client":7,"mail":null,"tel":0,"n":1}"#, r#"{"who":7,"email":null,"address":null,"phone":0}"#];
    assert_eq!(data(&ensue).await, stored);
    let today: Value = ensue.read(..).await.unwrap()[0].decode().unwrap();
    assert_eq!(today, json!({ "who": 7, "email": null, "phone": 0, "n": 1 }));
}

async fn what_cannot_be_followed_back_is_refused(world: World) {
    let moved = |event: &RecordedEvent| Ok(json!({ "email": event.decode::<Value>()?["mail"] }));
    let ensue = world
        .builder()
        .upcast(Upcast::new(["joined"]).set("name", "data.first ~ data.last"))
        .upcast(Upcast::new(["lowered"]).set("email", "data.email | lower"))
        .upcast(Upcast::new(["moved"]).function("move", 1, moved))
        .handler(
            Handler::new("any")
                .on_any(["*"], async |_: RecordedEvent, _: Context<'_, Db>| Ok::<_, Failure>(())),
        )
        .build()
        .await
        .unwrap();
    let events = [
        ("joined", "a", r#"{"first":"A","last":"B"}"#),
        ("lowered", "b", r#"{"email":"C"}"#),
        ("moved", "c", r#"{"mail":"D"}"#),
    ];
    publish_json(&ensue, &events).await;
    for (order, cause) in [
        (of_stream("a").field("name"), "an upcast computes it from several fields"),
        (of_stream("b").field("email"), "give the field a value that fits"),
        (of_stream("c").field("email"), "an upcast makes it"),
    ] {
        let found = why_refused(&ensue, order).await;
        assert!(found.contains(cause), "{cause}: {found}");
    }
    let found = why_refused(&world.bare().await, of_stream("a")).await;
    assert!(found.starts_with("`any` is deployed with an upcast that this program lacks"), "{found}");

    erase(&ensue, of_stream("b").replace("email", r#""nobody""#)).await;
    erase(&ensue, of_stream("c")).await;
    assert_eq!(data(&ensue).await, [events[0].2, r#"{"email":"nobody"}"#, "none"]);
    assert_eq!(ensue.read(..).await.unwrap()[2].json(), None);
}
