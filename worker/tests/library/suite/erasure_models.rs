//! What an erasure does to models, and to the sinks that mirror them.

use ensue::{Retention, SequenceSink};
use serde_json::{Value, json};

use super::{sinks::Memory, support::*};

tests![
    a_key_or_a_sum_needs_consent_and_the_preview_names_what_changes,
    a_message_that_is_queued_under_an_erased_key_is_folded_under_its_new_one,
    a_generation_without_code_is_left_to_a_worker_or_deleted,
    a_model_with_pruned_events_is_deleted_only_if_that_is_allowed,
    an_erasure_is_not_finished_while_a_sink_has_a_copy,
    models_that_are_folded_from_a_sinks_events_are_reached_too,
    a_sinks_events_stay_if_their_model_never_depended_on_the_field,
    a_sinks_events_are_reached_when_their_generation_or_their_sink_is_gone,
];

fn totals(name: &str, key: &str) -> Projection {
    Projection::new(name)
        .key_fields([key])
        .on(ProjectionRule::new(["paid"]).add("cents", "data.cents").set("name", "data.name"))
}

async fn pay(ensue: &Ensue<Db>, payments: &[(&str, &str, i64)]) {
    let event = |&(stream, name, cents): &(&str, &str, i64)| {
        NewEvent::new("paid").stream(stream).data(&json!({ "account": stream, "name": name, "cents": cents }))
    };
    ensue.publish_all(payments.iter().map(event)).await.unwrap();
    ensue.drain().await.unwrap();
}

async fn a_key_or_a_sum_needs_consent_and_the_preview_names_what_changes(world: World) {
    let ensue = world
        .builder()
        .projection(totals("accounts", "account"))
        .projection(totals("names", "name"))
        .build()
        .await
        .unwrap();
    pay(&ensue, &[("a", MARKER, 1), ("b", "nobody", 20), ("a", MARKER, 300)]).await;

    let summed = preview(&ensue, of_stream("a").field("cents")).await;
    assert_eq!(risks(&summed), ["totals-accounts:1", "fails-accounts:2", "totals-names:1", "fails-names:2"]);
    assert!(
        summed.consequences[1].text.starts_with("`accounts` would fail on 2 erased events (at 1, 3)"),
        "{summed:?}"
    );
    let zeroed = preview(&ensue, of_stream("a").replace("cents", "0")).await;
    assert_eq!(zeroed.consequences[0].text, "numbers would change in 1 model of `accounts` (`a`)");
    assert_eq!(risks(&preview(&ensue, of_stream("a")).await), [""; 0]);

    let order = of_stream("a").replace("name", r#""nobody""#);
    let plan = ensue.operator().plan_erasure(order.clone()).await.unwrap();
    let confirmation = plan.preview().confirmation.clone().unwrap();
    assert_eq!(risks(plan.preview()), ["keys-names:2"]);
    assert!(matches!(plan.start(&confirmation, false).await, Err(Error::ConsentNeeded(_))));
    erase(&ensue, order).await;
    world.assert_marker_is_gone().await;
    assert_eq!(view(&world, "names").await, [r#"nobody={"cents":321,"name":"nobody"}@3"#]);
    assert_eq!(view(&world, "accounts").await[0], r#"a={"cents":301,"name":"nobody"}@3"#);
    assert_eq!(ensue.operator().history("names", None, "nobody", 0, 9).await.unwrap().events, 3);
    assert_eq!(status(&ensue, "names").await.reducer.unwrap().generations[0].models, 1);
}

async fn a_message_that_is_queued_under_an_erased_key_is_folded_under_its_new_one(world: World) {
    let ensue = world.builder().projection(totals("names", "name")).build().await.unwrap();
    let event =
        |cents: Value| NewEvent::new("paid").stream("a").data(&json!({ "name": MARKER, "cents": cents }));
    ensue.publish_all([json!(1), json!("many"), json!(300)].map(event)).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(queue(&ensue, "names").await, [0, 0, 0, 1, 1]);

    erase(&ensue, of_stream("a").replace("name", r#""nobody""#)).await;
    world.assert_marker_is_gone().await;
    let failed = JournalFilter::default().key("nobody");
    ensue.operator().discard(&failed).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "names").await, [r#"nobody={"cents":301,"name":"nobody"}@3"#]);

    // The next erasure leaves out the discarded event, as the generation did.
    erase(&ensue, of_stream("a").replace("name", r#""anyone""#)).await;
    assert_eq!(view(&world, "names").await, [r#"anyone={"cents":301,"name":"anyone"}@3"#]);
}

async fn a_generation_without_code_is_left_to_a_worker_or_deleted(world: World) {
    let names = |version| {
        let name = |event: &Set| event.model.as_ref().map(|model| model["name"].clone());
        Reducer::<Value>::new("names").version(version).on_key(
            |event: &Set| event.key.clone(),
            move |event: Set, _: &Metadata, _: Option<Value>| name(&event),
        )
    };
    let old = world.builder().reducer(names(1).hot_at_first()).reducer(names(2)).build().await.unwrap();
    old.publish_all(["a", "b", "c"].map(|key| set(key, json!({ "name": format!("{key} {MARKER}") }))))
        .await
        .unwrap();
    old.drain().await.unwrap();
    old.operator().replay("names").await.unwrap();
    old.operator().finish_replay("names").then_swap().await.unwrap();
    drop(old);
    let (new, bare) = (world.builder().reducer(names(2)).build().await.unwrap(), world.bare().await);
    let order = |key: &str| where_(&format!("data.key == '{key}'")).replace("model.name", r#""nobody""#);

    let blocked = preview(&new, order("a")).await;
    let obstacle = "Since no running program has the code of generation 1 of `names`, that generation cannot be folded again";
    assert!(matches!(&blocked.obstacles[..], [only] if only.starts_with(obstacle)), "{blocked:?}");
    assert!(new.operator().plan_erasure(order("a")).await.unwrap().start("", true).await.is_err());
    assert_eq!(risks(&preview(&new, order("a").delete_models("names")).await), ["deletes-names-1"]);
    erase(&new, order("a").delete_models("names")).await;
    assert_eq!(status(&new, "names").await.reducer.unwrap().generations.len(), 1);

    // A program with no code leaves the fold to the worker that has it.
    let worker = Worker::start(&new);
    until(true, async || status(&bare, "names").await.served).await;
    assert_eq!(risks(&preview(&bare, order("b")).await), ["unseen-names"]);
    erase(&bare, order("b")).await;
    worker.stop().await;

    erase(&bare, order("c").delete_models("names")).await;
    assert_eq!(view(&world, "names").await, [r#"a="nobody"@1"#, r#"b="nobody"@2"#]);
    world.assert_marker_is_gone().await;
}

async fn a_model_with_pruned_events_is_deleted_only_if_that_is_allowed(world: World) {
    let accounts = Projection::new("accounts")
        .on(ProjectionRule::new(["paid"]).add("cents", "data.cents").set("name", "data.name"));
    let ensue = world
        .builder()
        .projection(accounts)
        .retention(Retention::new("main", HOUR).despite_reducers(true))
        .build()
        .await
        .unwrap();
    pay(&ensue, &[("gone", MARKER, 1), ("part", MARKER, 20)]).await;
    ensue.advance(2 * HOUR).await.unwrap();
    let worker = Worker::start(&ensue);
    until(0, async || ids(&ensue).await.len()).await;
    worker.stop().await;
    pay(&ensue, &[("part", MARKER, 300), ("whole", MARKER, 4000)]).await;

    erase(&ensue, of_stream("whole").field("name")).await;
    for stream in ["gone", "part"] {
        let order = of_stream(stream).field("name");
        let blocked = preview(&ensue, order.clone()).await;
        assert!(blocked.obstacles[0].contains("have since been pruned, 1 model (`"), "{blocked:?}");
        erase(&ensue, order.delete_models("accounts")).await;
    }
    assert_eq!(view(&world, "accounts").await, [r#"whole={"cents":4000,"name":null}@4"#]);
    world.assert_marker_is_gone().await;
}

async fn an_erasure_is_not_finished_while_a_sink_has_a_copy(world: World) {
    let (in_place, switching) = (Memory::<false>::default(), Memory::<true>::default());
    let program =
        world.builder().projection(totals("accounts", "account")).projection(totals("names", "name"));
    let ensue =
        program.sink("accounts", in_place.clone()).sink("names", switching.clone()).build().await.unwrap();
    pay(&ensue, &[("a", MARKER, 1), ("b", "Bob", 20)]).await;
    ensue.operator().replay("names").await.unwrap();
    ensue.operator().finish_replay("names").then_swap().await.unwrap();
    ensue.drain().await.unwrap();
    assert!(in_place.has(MARKER) && switching.has(MARKER));

    in_place.set_down(true);
    let id = start_erasure(&ensue, of_stream("a").field("name")).await;
    until_it_waits(&ensue, id, "the sink `memory:in-place` cannot go on (it is down)").await;
    let status = ensue.operator().status().await.unwrap();
    assert_eq!((status.erasures.len(), ensue.read(..).sequence("erasures").await.unwrap().len()), (1, 0));
    in_place.set_down(false);
    finish_erasure(&ensue, id).await;
    assert!(!in_place.has(MARKER) && !switching.has(MARKER));
    assert_eq!(in_place.models()["a"], json!({ "cents": 1, "name": null }));
    assert_eq!(Vec::from_iter(switching.models().into_keys()), ["Bob"]);
    world.assert_marker_is_gone().await;
}

async fn models_that_are_folded_from_a_sinks_events_are_reached_too(world: World) {
    let copies =
        ProjectionRule::new(["accounts.changed"]).set("name", "data.name").set("cents", "data.cents");
    let program = world
        .builder()
        .projection(totals("accounts", "account"))
        .sink("accounts", SequenceSink::new("changes"));
    let ensue =
        program.projection(Projection::new("copies").sequence("changes").on(copies)).build().await.unwrap();
    // The model no longer has the marker, and the sink's first event does.
    pay(&ensue, &[("a", MARKER, 1)]).await;
    pay(&ensue, &[("a", "Ada", 20), ("b", "Bob", 300)]).await;

    let order = where_(&format!("type == 'paid' and data.name == '{MARKER}'")).field("name");
    let previewed = preview(&ensue, order.clone()).await;
    assert_eq!(previewed.count(ErasurePlace::SinkEvents), 2);
    assert!(matches!(risks(&previewed)[..], [only] if only.starts_with("history-")), "{previewed:?}");
    assert_eq!(erase(&ensue, order).await.count(ErasurePlace::SinkEvents), 2);
    world.assert_marker_is_gone().await;
    ensue.drain().await.unwrap();
    assert_eq!(
        ensue.model::<Value>("copies", "a").await.unwrap(),
        Some(json!({ "cents": 21, "name": "Ada" }))
    );
}

async fn a_sinks_events_stay_if_their_model_never_depended_on_the_field(world: World) {
    let sums = Projection::new("sums").on(ProjectionRule::new(["paid"]).add("cents", "data.cents"));
    let ensue =
        world.builder().projection(sums).sink("sums", SequenceSink::new("changes")).build().await.unwrap();
    for name in ["Bob", MARKER, "Cyd"] {
        pay(&ensue, &[("all", name, 10)]).await;
    }
    let order = where_(&format!("data.name == '{MARKER}'")).field("name");
    assert_eq!(risks(&preview(&ensue, order.clone()).await), [""; 0]);
    erase(&ensue, order).await;
    ensue.drain().await.unwrap();
    let states = ensue.read(..).sequence("changes").await.unwrap();
    let states = Vec::from_iter(states.iter().map(|event| event.json().unwrap_or("none")));
    assert_eq!(states, [r#"{"cents":10}"#, r#"{"cents":20}"#, r#"{"cents":30}"#]);
}

async fn a_sinks_events_are_reached_when_their_generation_or_their_sink_is_gone(world: World) {
    const OTHER: &str = "bob@shop.example";
    let with_sinks = async |key| {
        let program =
            world.builder().projection(totals("accounts", key)).sink("accounts", Memory::<false>::default());
        program.sink("accounts", SequenceSink::new("changes")).build().await.unwrap()
    };
    pay(&with_sinks("account").await, &[("a", MARKER, 1), ("b", OTHER, 20)]).await;
    let ensue = with_sinks("cents").await;
    ensue.operator().finish_replay("accounts").then_swap().await.unwrap();
    ensue.drain().await.unwrap();
    ensue.operator().drop_retired("accounts").await.unwrap();
    ensue.drain().await.unwrap();
    let order = where_("data.account == 'a'").field("name");
    assert_eq!(risks(&preview(&ensue, order.clone()).await), ["leftovers-changes:1"]);
    erase(&ensue, order).await;
    world.assert_marker_is_gone().await;
    drop(ensue);

    let bare = world.bare().await;
    bare.operator().forget("accounts").await.unwrap();
    let receipt = erase(&bare, where_("data.account == 'b'").field("name")).await;
    let changes = bare.read(..).sequence("changes").await.unwrap();
    assert!(changes.iter().filter_map(RecordedEvent::json).all(|json| !json.contains(OTHER)), "{changes:?}");
    let note = "The sink `memory:in-place` has been forgotten, and keeps the models that it was sent.";
    assert!(receipt.out_of_reach.iter().any(|text| text == note), "{receipt:?}");
}
