use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::support::*;

tests![
    models_are_kept_by_stream_or_by_a_key_of_ones_own,
    the_key_of_a_type_wins_over_that_of_the_reducer,
    a_function_can_delete_the_model_or_fail,
    an_event_whose_key_was_unknown_is_folded_in_its_place,
    a_double_survives_being_stored,
    other_keys_need_another_version,
    an_index_that_old_models_do_not_fit_stops_nothing,
    a_reducer_follows_its_own_sequence,
    models_are_read_page_by_page,
    queries_through_the_view_use_declared_indexes,
    a_model_that_an_index_cannot_hold_fails_its_event,
];

#[derive(Serialize, Deserialize)]
struct Added {
    shop: Option<String>,
    product: u32,
    amount: i64,
}

impl Event for Added {
    const TYPE: &str = "added";
}

async fn models_are_kept_by_stream_or_by_a_key_of_ones_own(world: World) {
    let stock = Reducer::new("shop-stock").on_key(
        |added: &Added| (added.shop.clone(), added.product),
        |added: Added, _: &Metadata, total: i64| total + added.amount,
    );
    let ensue = world.builder().reducer(counter().batch_size(2)).reducer(stock).build().await.unwrap();
    publish(&ensue, &["A1", "B1", "A2"]).await;
    let added = |shop: Option<&str>, amount| Added { shop: shop.map(str::to_owned), product: 7, amount };
    ensue.publish_all([added(Some("Leeds"), 3), added(None, 100), added(Some("Leeds"), 4)]).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(view(&world, "counts").await, ["A=2@3", "B=1@2"]);
    assert_eq!(view(&world, "shop_stock").await, [r#"["Leeds",7]=7@6"#]);
    assert_eq!(ensue.model("shop-stock", ("Leeds", 7)).await.unwrap(), Some(7));
    assert_eq!(ensue.model::<i64>("counts", "AA").await.unwrap(), None);
    let stock = status(&ensue, "shop-stock").await;
    assert_eq!((stock.done, stock.skipped), (2, 1));
    let page = ensue.operator().models("counts", None, Some("B"), 10).await.unwrap();
    assert_eq!(page.iter().map(|model| (&*model.key, &*model.json)).collect::<Vec<_>>(), [("B", "1")]);
}

async fn the_key_of_a_type_wins_over_that_of_the_reducer(world: World) {
    let reducer = counter()
        .key(|_| "all")
        .on_key(|added: &Added| added.product, |_: Added, _: &Metadata, n: i64| n + 1);
    let ensue = world.builder().reducer(reducer).build().await.unwrap();
    publish(&ensue, &["A1", "B1"]).await;
    ensue.publish(Added { shop: None, product: 7, amount: 1 }).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["7=1@3", "all=2@2"]);
}

async fn a_function_can_delete_the_model_or_fail(world: World) {
    let script = world.script.clone();
    let names =
        move |_: Note, meta: &Metadata, mut names: Vec<String>| -> Result<Option<Vec<String>>, Failure> {
            script.verdict(meta.id())?;
            assert_ne!(meta.id(), "P1");
            names.push(meta.id().to_owned());
            Ok(Some(names).filter(|_| !meta.id().ends_with('0')))
        };
    let ensue =
        world.builder().reducer(Reducer::<Vec<String>>::new("counts").on(names)).build().await.unwrap();
    world.script.fail("A2");
    publish(&ensue, &["A1", "A2", "A3", "B1", "C1", "P1"]).await;
    ensue.drain().await.unwrap();
    publish(&ensue, &["A4", "B0", "C0", "C2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A=["A1"]@1"#, r#"C=["C2"]@10"#]);
    assert_eq!(queue(&ensue, "counts").await, [0, 0, 0, 2, 2]);

    world.script.fix("A2");
    ensue.operator().retry(&JournalFilter::observer("counts")).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await[0], r#"A=["A1","A2","A3","A4"]@7"#);
    assert_eq!(generation(&ensue, GenerationState::Hot).await.unwrap().models, 2);
}

async fn an_event_whose_key_was_unknown_is_folded_in_its_place(world: World) {
    let script = world.script.clone();
    let key = move |event: &RecordedEvent| {
        script.verdict(event.meta.id()).map(|()| event.meta.stream().map(str::to_owned)).unwrap()
    };
    let names = |_: Note, meta: &Metadata, names: String| {
        Some(names + meta.id()).filter(|_| !meta.id().ends_with('0'))
    };
    let ensue =
        world.builder().reducer(Reducer::<String>::new("counts").key(key).on(names)).build().await.unwrap();
    let unreadable = ["A2", "A4", "B1", "C1"];
    unreadable.iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "A2", "A3", "A4", "A5", "B1", "B0", "C1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A="A1A3A5"@5"#]);

    unreadable.iter().for_each(|id| world.script.fix(id));
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    publish(&ensue, &["A6"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A="A1A2A3A4A5A6"@9"#, r#"C="C1"@8"#]);
    assert_eq!(ensue.operator().history("counts", None, "A", 0, 1).await.unwrap().events, 6);
    assert_eq!(generation(&ensue, GenerationState::Hot).await.unwrap().models, 2);
}

async fn a_double_survives_being_stored(world: World) {
    let step = |so_far: f64| (so_far + 0.1).sqrt() / 3.0;
    let fold = move |note: Note, _: &Metadata, so_far: f64| {
        if note.stream == "A" { step(so_far) * 1.7 + so_far } else { f64::INFINITY }
    };
    let ensue =
        world.builder().reducer(Reducer::<f64>::new("counts").batch_size(1).on(fold)).build().await.unwrap();
    ensue.publish_all((0..60).map(|n| note(&format!("A{n}"))).chain([note("B1")])).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        ensue.model("counts", "A").await.unwrap(),
        Some((0..60).fold(0.0, |so_far, _| step(so_far) * 1.7 + so_far))
    );
    assert!(journal(&ensue).await[0].starts_with("B: the model cannot be stored"));
}

async fn other_keys_need_another_version(world: World) {
    world.builder().reducer(counter()).build().await.unwrap();
    let refusal = world.builder().reducer(counter().key_fields(["stream"])).build().await.err().unwrap();
    assert!(refusal.to_string().contains("give the new keys a new version"), "{refusal}");
}

async fn an_index_that_old_models_do_not_fit_stops_nothing(world: World) {
    let numbers = || {
        let fold = |_: Set, _: &Metadata, _: Option<Value>| json!({ "total": 5 });
        Reducer::<Value>::new("latest")
            .version(2)
            .index_number("total")
            .on_key(|set: &Set| set.key.clone(), fold)
    };
    let first = world.builder().reducer(latest()).build().await.unwrap();
    first.publish(set("A", json!({ "total": "£5" }))).await.unwrap();
    first.drain().await.unwrap();

    let both = world.builder().reducer(latest()).reducer(numbers()).build().await.unwrap();
    both.publish(set("B", json!({ "total": "£6" }))).await.unwrap();
    both.operator().replay("latest").await.unwrap();
    both.drain().await.unwrap();
    assert_eq!(view(&world, "latest").await.len(), 2);
    both.operator().swap("latest", false).await.unwrap();
    both.operator().drop_retired("latest").await.unwrap();
    if ON_POSTGRES {
        // An index also covers deleted rows until all older transactions have ended, other tests' too.
        let dropped = world.number("SELECT txid_current()").await;
        let older = format!(
            "SELECT count(*) FROM pg_stat_activity
            WHERE datname = current_database() AND backend_xmin::text::bigint <= {dropped}"
        );
        until(0, async || world.number(&older).await).await;
    }

    world.builder().reducer(numbers()).build().await.unwrap();
    let indexes = if ON_POSTGRES { "pg_indexes WHERE indexname" } else { "sqlite_master WHERE name" };
    assert_eq!(world.number(&format!("SELECT count(*) FROM {indexes} LIKE '%field%number'")).await, 1);
}

async fn a_reducer_follows_its_own_sequence(world: World) {
    let ensue = world.builder().reducer(counter().sequence("other")).build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    ensue.publish(note("B1")).sequence("other").await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["B=1@1"]);
}

async fn models_are_read_page_by_page(world: World) {
    let ensue = world.builder().reducer(counter()).build().await.unwrap();
    publish(&ensue, &["a1", "B1", "a b1", "é1", "a2"]).await;
    ensue.drain().await.unwrap();
    let page = async |after| ensue.models::<i64>("counts", after, 2).await.unwrap();
    let pair = |key: &str, count| (key.to_owned(), count);
    assert_eq!(page(None).await, [pair("B", 1), pair("a", 2)]);
    assert_eq!(page(Some("a")).await, [pair("a b", 1), pair("é", 1)]);
    assert_eq!(page(Some("é")).await, []);
}

async fn queries_through_the_view_use_declared_indexes(world: World) {
    let program = async |reducer| world.builder().reducer(reducer).build().await.unwrap();
    let ensue = program(latest().index("address.city").index_number("total")).await;
    let model =
        |n: i32| json!({ "address": { "city": format!("city {}", n % 1000) }, "total": format!("{n}.5") });
    ensue.publish_all((0..3000).map(|n| set(n, model(n)))).await.unwrap();
    ensue.drain().await.unwrap();
    world.sql("ANALYZE").await;

    // As the manual spells them.
    let (city, total) = match ON_POSTGRES {
        true => ("model -> 'address' ->> 'city'", "CAST(model ->> 'total' AS numeric)"),
        false => ("json_extract(model, '$.address.city')", "CAST(json_extract(model, '$.total') AS numeric)"),
    };
    let by_city = format!("SELECT key FROM ensue.latest WHERE {city} = 'city 7'");
    let in_range = format!("SELECT key FROM ensue.latest WHERE {total} BETWEEN 9 AND 11");
    let highest = format!("SELECT key FROM ensue.latest ORDER BY {total} DESC LIMIT 1");
    for (query, keys) in
        [(&by_city, &["1007", "2007", "7"][..]), (&in_range, &["10", "9"]), (&highest, &["2999"])]
    {
        let mut found = world.texts(query).await;
        found.sort();
        assert_eq!(found, keys);
        let plan = plan(&world, query).await;
        assert!(plan.contains("_field_"), "{query}: {plan}");
    }

    program(latest().index_number("total")).await;
    assert!(!plan(&world, &by_city).await.contains("_text"));
}

pub(super) async fn plan(world: &World, query: &str) -> String {
    use sqlx::Row;
    let explain = if ON_POSTGRES { "EXPLAIN" } else { "EXPLAIN QUERY PLAN" };
    // A connection of its own, since SQLite explains with whatever schema it last read.
    let pool = Db::open(&world.url).await.unwrap();
    let rows = sqlx::raw_sql(AssertSqlSafe(own_names(&format!("{explain} {query}")))).fetch_all(&pool).await;
    rows.unwrap().iter().map(|row| row.get::<String, _>(row.len() - 1) + "\n").collect()
}

async fn a_model_that_an_index_cannot_hold_fails_its_event(world: World) {
    let ensue = world.builder().reducer(latest().index_number("total")).build().await.unwrap();
    let totals = [("A", json!(1)), ("A", json!("many")), ("B", Value::Null)];
    ensue.publish_all(totals.map(|(key, total)| set(key, json!({ "total": total })))).await.unwrap();
    ensue.drain().await.unwrap();
    ensue.publish(set("A", json!({ "total": 3 }))).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(view(&world, "latest").await, [r#"A={"total":1}@1"#, r#"B={"total":null}@3"#]);
    assert_eq!(queue(&ensue, "latest").await, [0, 0, 0, 1, 1]);
    assert_eq!(journal(&ensue).await, [r#"A: `total` is indexed as a number, and is "many""#]);
}
