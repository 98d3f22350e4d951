//! Upcasts give old events today's shape on every read.

use ensue::Destination;
use serde_json::{Value, json};

use super::support::*;

tests![
    one_upcast_gives_the_totals_of_a_log_whose_key_was_never_renamed,
    handlers_get_todays_shape_inline_in_retries_and_in_backfills,
    reads_and_destinations_can_keep_the_stored_shape,
    an_edit_of_the_steps_is_a_change_of_the_reducers_that_they_reach,
    a_generation_needs_the_version_of_the_function_that_built_it,
    a_failing_upcast_fails_its_event_and_a_check_finds_it,
    a_type_that_only_an_upcast_gives_is_not_lost_when_an_observer_gains_it,
    an_event_for_another_release_waits_under_its_upcast_key,
];

/// Turns the events that an older release published into notes.
fn memos_to_notes() -> Upcast {
    Upcast::new(["memo"]).rename("about", "stream").event_type("note.made")
}

fn memo(name: &str) -> NewEvent {
    let stream = &name[..1];
    NewEvent::new("memo").id(name).stream(stream).json(format!(r#"{{"about":"{stream}"}}"#))
}

async fn one_upcast_gives_the_totals_of_a_log_whose_key_was_never_renamed(world: World) {
    let totals = || {
        let rule =
            ProjectionRule::new(["order.placed"]).add("total", "data.amount").set("last", "data.amount");
        Projection::new("totals").key_fields(["customer_id"]).on(rule)
    };
    let order = |field: &str, n: u32| {
        NewEvent::new("order.placed").json(format!(r#"{{"{field}":{},"amount":"{n}.01"}}"#, n % 7))
    };
    let unbroken = world.another().await;
    let ensue = unbroken.builder().projection(totals()).build().await.unwrap();
    ensue.publish_all((0..100).map(|n| order("customer_id", n))).await.unwrap();
    ensue.drain().await.unwrap();

    let renamed =
        Upcast::new(["order.placed"]).when("data.customer is defined").rename("customer", "customer_id");
    let ensue = world.builder().projection(totals()).upcast(renamed).build().await.unwrap();
    ensue
        .publish_all((0..100).map(|n| order(if n < 50 { "customer" } else { "customer_id" }, n)))
        .await
        .unwrap();
    ensue.drain().await.unwrap();
    let expected = view(&unbroken, "totals").await;
    assert_eq!(expected[0], r#"0={"last":"98.01","total":735.15}@99"#);
    assert_eq!(view(&world, "totals").await, expected);

    let operator = ensue.operator();
    operator.reindex("totals").await.unwrap();
    operator.replay_key("totals", "0", false).await.unwrap();
    assert_eq!(view(&world, "totals").await, expected);
    let history = operator.history("totals", None, "0", 0, 100).await.unwrap();
    assert_eq!(
        (history.events, history.steps[0].data.as_deref()),
        (15, Some(r#"{"customer_id":0,"amount":"0.01"}"#))
    );
}

async fn handlers_get_todays_shape_inline_in_retries_and_in_backfills(world: World) {
    world.bare().await.publish(memo("B1")).await.unwrap();
    let retired = Upcast::new(["note.made"]).when("stream == 'Z'").event_type("note.retired");
    let ensue =
        world.builder().handler(recorder()).upcast(memos_to_notes()).upcast(retired).build().await.unwrap();
    world.script.fail("C1");
    ensue.publish_all([memo("A1"), note("Z1"), memo("Z2")]).mode(Mode::Sync).await.unwrap();
    ensue.publish_all([memo("C1"), note("C2")]).await.unwrap();
    ensue.drain().await.unwrap();
    let failed =
        ensue.operator().failed(&JournalFilter::default().event_type("memo"), None, 10).await.unwrap();
    assert_eq!((failed.len(), queue(&ensue, "recorder").await), (1, [0, 0, 0, 1, 1]));

    world.script.fix("C1");
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    ensue.operator().backfill("recorder").await.unwrap();
    let effects = world.texts("SELECT id || ' ' || how FROM effects ORDER BY n").await;
    assert_eq!(effects, ["A1 sync", "C1 async", "C2 async", "B1 backfill"]);
    assert_eq!(handlings(&ensue, "recorder", 4).await, ["done", "done", "filtered", "filtered"]);
}

async fn reads_and_destinations_can_keep_the_stored_shape(world: World) {
    let (today, archive) = (Receiver::start().await, Receiver::start().await);
    let builder = world.builder().upcast(memos_to_notes());
    let builder =
        builder.destination(Destination::new("today", &today.url).events(["note.made"]).bare_data());
    let stored = Destination::new("archive", &archive.url).events(["memo"]).bare_data().upcasts(false);
    let ensue = builder.destination(stored).build().await.unwrap();
    ensue.publish(memo("A1")).await.unwrap();
    ensue.drain().await.unwrap();
    let (new, old) = (("note.made", r#"{"stream":"A"}"#), ("memo", r#"{"about":"A"}"#));
    for (receiver, expected) in [(today, new), (archive, old)] {
        let (headers, body) = receiver.requests().remove(0);
        assert_eq!((headers["ce-type"].to_str().unwrap(), &*body), expected);
    }

    for (read, expected) in
        [(ensue.read(..), new), (ensue.read_stream("A", ..), new), (ensue.read(..).as_stored(), old)]
    {
        let event = read.await.unwrap().remove(0);
        assert_eq!((event.meta.event_type(), event.json().unwrap()), expected);
    }
    let mut exported = Vec::new();
    ensue.read(..).export(&mut exported).await.unwrap();
    let exported: Value = serde_json::from_slice(&exported).unwrap();
    assert_eq!((&exported["type"], &exported["data"]), (&json!("memo"), &json!({"about": "A"})));
    let story = ensue.operator().event("main", 1).await.unwrap();
    let upcast = story.upcast.unwrap();
    assert_eq!((&*story.event.event_type, story.event.data.as_deref().unwrap()), old);
    assert_eq!((&*upcast.event_type, upcast.data.as_deref().unwrap()), new);
}

async fn an_edit_of_the_steps_is_a_change_of_the_reducers_that_they_reach(world: World) {
    let release = async |steps: Vec<Upcast>| {
        let builder = world.builder().reducer(counter()).reducer(latest());
        steps.into_iter().fold(builder, Builder::upcast).build().await.unwrap()
    };
    let generation_count =
        async |ensue: &Ensue<Db>, name| status(ensue, name).await.reducer.unwrap().generations.len();
    let old = release(vec![]).await;
    old.publish_all([memo("A1"), note("A2")]).await.unwrap();
    old.drain().await.unwrap();

    let new = release(vec![memos_to_notes()]).await;
    new.publish_all([memo("A3"), note("A4")]).await.unwrap();
    new.drain().await.unwrap();
    assert_eq!((generation_count(&new, "counts").await, generation_count(&new, "latest").await), (2, 1));
    assert_eq!(view(&world, "counts").await, ["A=2@4"]);
    new.operator().swap("counts", false).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=4@4"]);

    // With the step gone, the hot generation keeps it, and the replay neither has it nor waits for its type.
    let without = release(vec![]).await;
    without.publish(memo("A5")).await.unwrap();
    without.drain().await.unwrap();
    assert_eq!((view(&world, "counts").await, journal(&without).await), (vec!["A=5@5".to_owned()], vec![]));
    without.operator().swap("counts", false).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=2@4"]);
}

async fn a_generation_needs_the_version_of_the_function_that_built_it(world: World) {
    let release = async |versions: &[u32]| {
        let step = |&version: &u32| {
            let scale = move |event: &RecordedEvent| Ok(json!({"n": event.decode::<u32>()? * version}));
            Upcast::new(["bare"]).function("scale", version, scale)
        };
        let sums = Projection::new("counts").on(ProjectionRule::new(["bare"]).add("n", "data.n"));
        versions
            .iter()
            .map(step)
            .fold(world.builder().projection(sums), Builder::upcast)
            .build()
            .await
            .unwrap()
    };
    publish_json(&release(&[1]).await, &[("bare", "A", "1")]).await;
    release(&[1, 10]).await.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A={"n":1}@1"#]);

    let new = release(&[10]).await;
    let _worker = Worker::start(&new);
    publish_json(&new, &[("bare", "A", "2")]).await;
    until(2, async || generation(&new, GenerationState::Cold).await.unwrap().cursor).await;
    let hot = generation(&new, GenerationState::Hot).await.unwrap();
    assert_eq!((hot.served, hot.cursor), (false, 1));
    new.operator().swap("counts", false).await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A={"n":30}@2"#]);
}

async fn a_failing_upcast_fails_its_event_and_a_check_finds_it(world: World) {
    let builder = || {
        let unused = Upcast::new(["memo"]).rename("abuot", "x");
        let step = Upcast::new(["memo"]).set("stream", "data.about | upper").event_type("note.made");
        world.builder().upcast(unused).upcast(step).handler(recorder()).reducer(counter())
    };
    assert_eq!(builder().check_upcasts().await.unwrap().steps[1].tried, 0);
    let ensue = builder().build().await.unwrap();
    let mut transaction = ensue.begin().await.unwrap();
    ensue
        .publish_all([memo("A1"), memo("A2").json("{}"), note("A3")])
        .within(&mut transaction)
        .await
        .unwrap();
    transaction.commit().await.unwrap();
    let figures = async || {
        let check = builder().check_upcasts().await.unwrap();
        assert!(check.is_whole);
        Vec::from_iter(check.steps.iter().map(|step| (step.tried, step.changed, step.failed)))
    };
    assert_eq!(figures().await, [(2, 0, 0), (2, 1, 1)]);
    ensue.drain().await.unwrap();
    assert_eq!(figures().await, [(2, 0, 0), (2, 1, 1)]);

    let cause = "an upcast of `memo` fails: `data.about` is missing";
    let journal = journal(&ensue).await;
    assert!(
        journal.len() == 2 && journal.iter().all(|line| line.starts_with(&format!("A: {cause}"))),
        "{journal:?}"
    );
    assert_eq!(
        (queue(&ensue, "recorder").await, queue(&ensue, "counts").await),
        ([0, 0, 0, 1, 1], [0, 0, 0, 1, 1])
    );
    assert!(ensue.read(..).await.unwrap_err().to_string().contains(cause));
    assert!(ensue.operator().event("main", 2).await.unwrap().upcast.unwrap().error.unwrap().contains(cause));
}

async fn a_type_that_only_an_upcast_gives_is_not_lost_when_an_observer_gains_it(world: World) {
    let receiver = Receiver::start().await;
    let release = async |gains: bool| {
        let step = Upcast::new([Note::TYPE]).when("stream == 'Z'").set("key", "stream").event_type(Set::TYPE);
        let types = [Note::TYPE, Set::TYPE].into_iter().take(1 + usize::from(gains));
        let counts =
            if gains { counter().on(|_: Set, _: &Metadata, count: i64| count + 10) } else { counter() };
        let destination = Destination::new("out", &receiver.url).events(types);
        world.builder().upcast(step).destination(destination).reducer(counts).build().await.unwrap()
    };
    let old = release(false).await;
    publish(&old, &["Z1"]).await;
    old.drain().await.unwrap();

    let new = release(true).await;
    publish(&new, &["Z2"]).await;
    old.drain().await.unwrap();
    assert_eq!(status(&new, "out").await.undeployed, 1);
    new.drain().await.unwrap();
    assert_eq!((receiver.requests().len(), view(&world, "counts").await), (1, vec![]));
    assert!(generation(&new, GenerationState::Hot).await.unwrap().outdated);
    new.operator().swap("counts", false).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["Z=20@2"]);
}

async fn an_event_for_another_release_waits_under_its_upcast_key(world: World) {
    let receiver = Receiver::start().await;
    let release = async |types: &[&str]| {
        let destination =
            Destination::new("out", &receiver.url).events(types.iter().copied()).key_fields(["id"]);
        let step = Upcast::new(["order.*"]).rename("customer", "id");
        world.builder().upcast(step).destination(destination.bare_data()).build().await.unwrap()
    };
    let (old, new) = (release(&["order.placed"]).await, release(&["order.placed", "order.paid"]).await);
    publish_json(
        &new,
        &[("order.paid", "", r#"{"customer":7,"n":1}"#), ("order.placed", "", r#"{"customer":7,"n":2}"#)],
    )
    .await;
    old.drain().await.unwrap();
    new.drain().await.unwrap();
    let bodies = Vec::from_iter(receiver.requests().into_iter().map(|(_, body)| body));
    assert_eq!(bodies, [r#"{"id":7,"n":1}"#, r#"{"id":7,"n":2}"#]);
}
