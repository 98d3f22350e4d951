//! What a projection's rules do, and that every way of folding them agrees.

use std::collections::BTreeMap;

use super::support::*;

tests![
    rules_set_add_keep_children_and_delete,
    a_key_can_be_computed,
    a_failed_event_holds_its_key_and_says_why,
    an_event_changes_all_of_its_keys_or_none,
    live_folding_replays_and_previews_agree,
    a_preview_stores_nothing_and_says_how_far_it_read,
    a_preview_of_rules_from_anyone_is_bounded,
];

fn rule(event_type: &str) -> ProjectionRule {
    ProjectionRule::new([event_type])
}

async fn start(world: &World, projection: Projection) -> Ensue<Db> {
    world.builder().projection(projection).build().await.unwrap()
}

async fn rules_set_add_keep_children_and_delete(world: World) {
    let line = rule("line.*")
        .when("data.quantity != 0")
        .set("country", "data.country")
        .add("total", "data.quantity * data.price")
        .add("products[data.product].units", "data.quantity")
        .min("cheapest", "data.price")
        .max("most", "data.quantity");
    let emptied = rule("line.cancelled")
        .when("model.products[data.product].units | default(1) == 0")
        .remove("products[data.product]");
    let customers = Projection::new("customers")
        .key_fields(["customer"])
        .on(line)
        .on(emptied)
        .on(rule("closed").delete());
    let ensue = start(&world, customers).await;
    let line = |customer: &str, product: &str, quantity: i32, price: &str| {
        format!(
            r#"{{"customer":{customer},"product":"{product}","quantity":{quantity},"price":"{price}","country":"NO"}}"#
        )
    };
    let events = [
        ("line.ordered", "", &*line("7", "mug", 3, "0.10")),
        ("line.ordered", "", &line("7", "tea", 10, "2.505")),
        ("line.cancelled", "", &line("7", "mug", -3, "0.10")),
        ("line.ordered", "", &line("8", "mug", 1, "9")),
        ("closed", "", r#"{"customer":8}"#),
        ("line.ordered", "", &line("null", "mug", 1, "9")),
        ("line.ordered", "", &line("9", "mug", 0, "9")),
        ("line.cancelled", "", &line("10", "mug", 0, "9")),
    ];
    publish_json(&ensue, &events).await;
    ensue.drain().await.unwrap();

    let model =
        r#"{"cheapest":0.10,"country":"NO","most":10,"products":{"tea":{"units":10}},"total":25.050}"#;
    assert_eq!(view(&world, "customers").await, [format!("7={model}@3")]);
    assert_eq!(status(&ensue, "customers").await.skipped, 2);
    assert_eq!(handlings(&ensue, "customers", 7).await[4..], ["done", "skipped", "skipped"]);
    let history = ensue.operator().history("customers", None, "7", 0, 10).await.unwrap();
    assert_eq!((history.steps.len(), history.steps[2].model.as_deref()), (3, Some(model)));
}

async fn a_key_can_be_computed(world: World) {
    let revenue = Projection::new("revenue")
        .key_fields(["country", "{{ time | month('Europe/Berlin') }}"])
        .on(rule("sale").add("total", "data.amount"))
        .on(rule("refund").key_fields(["{{ 'refunds' }}"]).add("total", "data.amount"));
    let ensue = start(&world, revenue).await;
    for (event_type, time) in [
        ("sale", "2024-01-31T22:59:00Z"),
        ("sale", "2024-01-31T23:00:00Z"),
        ("refund", "2024-02-01T00:00:00Z"),
    ] {
        let event = NewEvent::new(event_type).json(r#"{"country":"DE","amount":"1.10"}"#);
        ensue.publish(event.time(time.parse().unwrap())).await.unwrap();
    }
    ensue.drain().await.unwrap();
    let expected = [
        r#"["DE","2024-01"]={"total":1.10}@1"#,
        r#"["DE","2024-02"]={"total":1.10}@2"#,
        r#"refunds={"total":1.10}@3"#,
    ];
    assert_eq!(view(&world, "revenue").await, expected);
}

async fn a_failed_event_holds_its_key_and_says_why(world: World) {
    let totals = Projection::new("totals")
        .on(rule("sale").when("data.paid").add("n", "1").add("total", "data.amount"));
    let ensue = start(&world, totals).await;
    let (good, events) = (r#"{"paid":true,"amount":1}"#, [r#"{"paid":true}"#, r#"{"amount":1}"#]);
    let events = [
        ("sale", "a", good),
        ("sale", "a", events[0]),
        ("sale", "b", events[1]),
        ("sale", "a", good),
        ("sale", "b", good),
    ];
    publish_json(&ensue, &events).await;
    ensue.drain().await.unwrap();
    let causes = ["a: rule 1 fails: `data.amount` is missing", "b: rule 1 fails: `data.paid` is missing"];
    let journal = journal(&ensue).await;
    assert!(
        journal.len() == 2 && journal.iter().zip(causes).all(|(found, cause)| found.starts_with(cause)),
        "{journal:?}"
    );
    assert_eq!(queue(&ensue, "totals").await, [0, 0, 0, 2, 2]);
    assert_eq!(view(&world, "totals").await, [r#"a={"n":1,"total":1}@1"#]);
}

fn balances() -> Projection {
    Projection::new("balances")
        .on(rule("transfer").key_fields(["from"]).add("balance", "-data.amount").set("last", "data.amount"))
        .on(rule("transfer")
            .key_fields(["to"])
            .add("balance", "data.amount * data.rate")
            .set("last", "data.amount"))
        .on(rule("transfer").key_fields(["to"]).when("data.note is defined").set("note", "data.note"))
}

async fn an_event_changes_all_of_its_keys_or_none(world: World) {
    let ensue = start(&world, balances().index_number("note")).await;
    let events = [
        r#"{"from":"a","to":"b","amount":1,"rate":1}"#,
        r#"{"from":"a","to":"b","amount":10,"rate":1,"note":"x"}"#,
        r#"{"from":"b","to":"a","amount":100,"rate":1}"#,
        r#"{"from":"c","to":"c","amount":5,"rate":2}"#,
    ];
    publish_json(&ensue, &events.map(|data| ("transfer", "", data))).await;
    ensue.drain().await.unwrap();
    let models = |sum: i32, note: &str| {
        [
            format!(r#"a={{"balance":{sum},"last":100}}@3"#),
            format!(r#"b={{"balance":-{sum},"last":100{note}}}@3"#),
            r#"c={"balance":5,"last":5}@4"#.to_owned(),
        ]
    };
    assert_eq!(view(&world, "balances").await, models(99, ""));
    assert_eq!(queue(&ensue, "balances").await, [0, 0, 0, 0, 1]);

    // A retry puts the event in its place under both keys, so the later transfer stays the last.
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!((view(&world, "balances").await, journal(&ensue).await.len()), (models(99, "").to_vec(), 1));
    let ensue = start(&world, balances()).await;
    let operator = ensue.operator();
    operator.retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        (view(&world, "balances").await, journal(&ensue).await),
        (models(89, r#","note":"x""#).to_vec(), vec![])
    );
    operator.reindex("balances").await.unwrap();
    assert_eq!(operator.history("balances", None, "b", 0, 10).await.unwrap().events, 3);
}

/// Makes a projection of a few rules, which between them read the model, fail, delete, and use several keys.
fn random_projection(seed: u64) -> Projection {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut rules = vec![
        rule("*").add("total", "data.n * data.price").max("latest", "time"),
        rule("a").add("children[data.child].units", "data.n").min("least", "data.price"),
        rule("b").when("data.n > 3").remove("children[data.child]"),
        rule("*").set("trail", "((model.trail | default('')) ~ data.n)[-12:]"),
        rule("b").when("model.total | default(0) > 40").delete(),
        rule("a").when("data.n == 7").set("share", "data.price / (model.total | default(0))"),
        rule("*").set("before", "model.latest | default(none)").set("copy", "data"),
    ];
    random.shuffle(&mut rules);
    rules.truncate(random.usize(4..=7));
    if seed % 3 == 2 {
        rules.push(rule("a").key_fields(["child"]).add("seen", "data.n").set("price", "data.price * 1"));
    }
    let projection =
        Projection::new("random").key_fields(["key"].into_iter().filter(|_| !seed.is_multiple_of(3)));
    rules.into_iter().fold(projection, Projection::on)
}

fn random_event(random: &mut fastrand::Rng) -> NewEvent {
    let (key, child, n) = (random.u8(..12), random.u8(..4), random.i8(-2..9));
    let price = match random.u8(..60) {
        0 => "null".to_owned(),
        1..30 => format!("\"{}.{:02}\"", random.u8(..5), random.u8(..100)),
        _ => format!("{}.{}", random.u8(..5), random.u8(..10)),
    };
    let (event_type, field) = [("a", "key"), ("b", "key"), ("old", "id")][random.usize(..3)];
    let event = NewEvent::new(event_type)
        .json(format!(r#"{{"{field}":{key},"child":{child},"n":{n},"price":{price}}}"#));
    let time = ensue::chrono::DateTime::from_timestamp_millis(random.i64(0..4_000_000_000_000));
    event.stream(format!("s{key}")).time(time.unwrap())
}

async fn live_folding_replays_and_previews_agree(world: World) {
    let mut totals = [0; 3];
    for seed in 0..6 {
        let (world, mut random) = (world.another().await, fastrand::Rng::with_seed(seed));
        let release = async |batch| {
            let renamed = Upcast::new(["old"]).rename("id", "key").event_type("a");
            world
                .builder()
                .upcast(renamed)
                .projection(random_projection(seed).batch_size(batch))
                .build()
                .await
                .unwrap()
        };
        let live = release(5000).await;
        let worker = Worker::start(&live);
        for _ in 0..20 {
            let events = Vec::from_iter((0..random.usize(1..10)).map(|_| random_event(&mut random)));
            live.publish_all(events).await.unwrap();
            until([0, 0], async || queue(&live, "random").await[..2].to_vec()).await;
        }
        worker.stop().await;
        let outcome = async |ensue: &Ensue<Db>| {
            let models = ensue.operator().models("random", None, None, 1000).await.unwrap();
            let status = status(ensue, "random").await;
            (
                BTreeMap::from_iter(
                    models.into_iter().map(|model| (model.key, (model.json, model.position))),
                ),
                status.failed,
                status.held,
            )
        };
        let expected = outcome(&live).await;

        let preview = live.operator().preview("random").models(1000).await.unwrap();
        let models = BTreeMap::from_iter(
            preview.models.into_iter().map(|model| (model.key, (model.json, model.position))),
        );
        assert_eq!((models, preview.failed, preview.held), expected, "the preview, with the seed {seed}");
        for batch in [random.u32(1..4), random.u32(4..40), 5000] {
            let ensue = release(batch).await;
            ensue.operator().replay("random").await.unwrap();
            ensue.drain().await.unwrap();
            ensue.operator().swap("random", true).await.unwrap();
            assert_eq!(outcome(&ensue).await, expected, "batches of {batch}, with the seed {seed}");
        }
        totals = [totals[0] + expected.0.len() as u64, totals[1] + expected.1, totals[2] + expected.2];
    }
    assert!(
        totals[0] > 30 && totals[1] > 3 && totals[2] > 3,
        "the seeds give too few models or failures: {totals:?}"
    );
}

async fn a_preview_stores_nothing_and_says_how_far_it_read(world: World) {
    let ensue = world.bare().await;
    let events =
        [("sale", "a", "{}"), ("other", "a", "{}"), ("sale", "b", r#"{"n":2}"#), ("sale", "c", r#"{"n":3}"#)];
    for (event_type, stream, data) in events {
        let arguments = [("type", event_type), ("stream", stream), ("data", data)]
            .map(|(name, text)| (name, format!("'{text}'")));
        sqlx::raw_sql(publish_by_sql(&arguments.each_ref().map(|(name, sql)| (*name, sql.as_str()))))
            .execute(&world.pool)
            .await
            .unwrap();
    }
    let sums = || Projection::new("sums").on(rule("sale").add("n", "data.n"));
    // On PostgreSQL the events have no positions yet, and this process may not give them any.
    let reader =
        world.builder().projection(sums()).registration(ensue::Registration::ReadOnly).build().await.unwrap();
    let whole = reader.operator().preview("sums").await.unwrap();
    assert_eq!((whole.events, whole.model_count, whole.failed, whole.until, whole.head), (3, 2, 1, 4, 4));
    assert_eq!((whole.failures[0].position, whole.failures[0].key.as_deref()), (1, Some("a")));
    let first = reader.operator().preview("sums").events(1).await.unwrap();
    assert_eq!((first.events, first.until, first.head), (1, 1, 4));

    let part = ensue.operator().preview_projection(sums()).after(1).events(1).await.unwrap();
    assert_eq!((part.events, part.until, part.head, &*part.models[0].json), (1, 3, 4, r#"{"n":2}"#));
    assert_eq!(world.number("SELECT count(*) FROM ensue._observers").await, 0);
}

async fn a_preview_of_rules_from_anyone_is_bounded(world: World) {
    let ensue = world.bare().await;
    ensue.publish_all((0..200).map(|n| NewEvent::new("sale").stream(format!("s{n}")))).await.unwrap();
    let (operator, large) = (ensue.operator(), || rule("sale").set("text", "'x' | pad(1000000)"));
    let refusal = operator.preview_projection(Projection::new("many").on(large())).await.unwrap_err();
    assert!(refusal.to_string().contains("over 128 MiB of models"), "{refusal}");

    let copies = (0..100).fold(rule("sale"), |rule, n| rule.set(format!("n{n}"), "model.text | length"));
    let preview =
        operator.preview_projection(Projection::new("slow").on(large()).on(copies)).events(1).await.unwrap();
    assert!(preview.failures[0].cause.contains("over 64 MiB"), "{:?}", preview.failures);
}
