use ensue::Poller;

use super::support::*;

tests![
    changes_to_watched_columns_become_events,
    rows_that_share_a_timestamp_are_each_published_once_through_a_crash,
    a_row_that_commits_late_is_caught_by_the_overlap,
    starting_now_publishes_only_what_changes_later,
    odd_names_stay_names,
    trouble_with_a_table_is_that_pollers_alone_and_passes,
];

const NOW: &str = "CURRENT_TIMESTAMP";

async fn products(world: &World) {
    world
        .sql("CREATE TABLE products (id bigint PRIMARY KEY, name text, views bigint, updated_at timestamp)")
        .await;
}

async fn polled(ensue: &Ensue<Db>) -> Vec<String> {
    ensue.drain().await.unwrap();
    let name = |event: &RecordedEvent| {
        event.decode::<serde_json::Value>().unwrap()["name"].as_str().unwrap().to_owned()
    };
    ensue
        .read(..)
        .await
        .unwrap()
        .iter()
        .map(|event| format!("{} {}", event.meta.stream().unwrap(), name(event)))
        .collect()
}

async fn changes_to_watched_columns_become_events(world: World) {
    products(&world).await;
    world.sql("INSERT INTO products VALUES (9007199254740993, 'mug', 0, '2020-01-01 00:00:00')").await;
    let ensue =
        world.builder().poller(Poller::new("products").watch(["name"]).overlap(HOUR)).build().await.unwrap();
    for change in ["views = 1", "name = 'cup'", "views = 2", "name = 'mug'"] {
        ensue.drain().await.unwrap();
        world.sql(&format!("UPDATE products SET {change}, updated_at = {NOW}")).await;
    }
    assert_eq!(
        polled(&ensue).await,
        ["mug", "cup", "mug"].map(|name| format!("products-9007199254740993 {name}"))
    );

    let first = ensue.read(..).await.unwrap().remove(0);
    assert_eq!(first.meta.event_type(), "products.changed");
    assert!(
        first
            .json()
            .unwrap()
            .starts_with(r#"{"id":9007199254740993,"name":"mug","views":0,"updated_at":"2020-01-01"#)
    );
    assert_eq!(ensue.operator().status().await.unwrap().pollers[0].published, 3);
}

async fn rows_that_share_a_timestamp_are_each_published_once_through_a_crash(world: World) {
    world
        .sql(
            "CREATE TABLE pairs (b text, a integer, updated_at timestamp, PRIMARY KEY (a, b));
            WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 1499)
            INSERT INTO pairs SELECT 'b' || (i % 50), i / 50, '2006-02-15 21:30:53.123456' FROM n",
        )
        .await;
    let program =
        world.builder().lease(Duration::from_millis(500)).poller(Poller::new("pairs").batch_size(7));
    let ensue = program.build().await.unwrap();
    let worker = Worker::start(&ensue);
    until(true, async || world.number("SELECT count(*) FROM ensue._events").await > 20).await;
    worker.crash().await;
    ensue.drain().await.unwrap();
    ensue.drain().await.unwrap();

    let events = ensue.read(..).await.unwrap();
    assert_eq!(events.iter().map(|event| event.meta.version()).collect::<Vec<_>>(), [Some(1); 1500]);
    assert_eq!(events[0].meta.stream(), Some(r#"pairs-[0,"b0"]"#));
}

async fn a_row_that_commits_late_is_caught_by_the_overlap(world: World) {
    products(&world).await;
    let ago = |minutes| (chrono::Utc::now() - chrono::TimeDelta::minutes(minutes)).format("%FT%TZ");
    let ensue = world.builder().poller(Poller::new("products").overlap(HOUR)).build().await.unwrap();
    world.sql(&format!("INSERT INTO products VALUES (1, 'first', 0, {NOW})")).await;
    ensue.drain().await.unwrap();
    world
        .sql(&format!(
            "INSERT INTO products VALUES (2, 'late', 0, '{}'), (3, 'too late', 0, '{}')",
            ago(30),
            ago(90)
        ))
        .await;
    assert_eq!(polled(&ensue).await, ["products-1 first", "products-2 late"]);
}

async fn starting_now_publishes_only_what_changes_later(world: World) {
    products(&world).await;
    world.sql(&format!("INSERT INTO products VALUES (1, 'mug', 0, {NOW}), (2, 'pot', 0, {NOW})")).await;
    let poller = Poller::new("products").start(Start::Now).overlap(HOUR).batch_size(1);
    let ensue = world.builder().poller(poller).build().await.unwrap();
    assert_eq!(polled(&ensue).await, [""; 0]);

    ensue.operator().pause("products").await.unwrap();
    world.sql(&format!("UPDATE products SET name = 'pan', updated_at = {NOW} WHERE id = 2")).await;
    assert_eq!(polled(&ensue).await, [""; 0]);
    ensue.operator().resume("products").await.unwrap();
    assert_eq!(polled(&ensue).await, ["products-2 pan"]);
}

async fn odd_names_stay_names(world: World) {
    let binary =
        if ON_POSTGRES { ["bytea", r"E'\\x00ff'", r"E'\\x01'"] } else { ["BLOB", "x'00ff'", "x'01'"] };
    let [kind, first, second] = binary;
    world
        .sql(&format!(
            r#"CREATE TABLE "My {{Odd}} ""T""" ("it's @ {{key}}" {kind} PRIMARY KEY, name text, "Changed At" timestamp);
            INSERT INTO "My {{Odd}} ""T""" VALUES ({first}, 'a', '2020-01-01'), ({second}, 'b', '2020-01-01')"#
        ))
        .await;
    let poller = Poller::new("odd").table(r#"My {Odd} "T""#).column("Changed At").batch_size(1);
    let ensue = world.builder().poller(poller).build().await.unwrap();
    assert_eq!(polled(&ensue).await, [r"odd-\x00ff a", r"odd-\x01 b"]);
}

async fn trouble_with_a_table_is_that_pollers_alone_and_passes(world: World) {
    let program = || {
        let poller = Poller::new("products").watch(["name"]).every(Duration::from_millis(10));
        world.builder().poller(poller).handler(recorder())
    };
    assert_eq!(
        program().check_connections().await[0].outcome.as_ref().unwrap_err().to_string(),
        "there is no table or view `products`"
    );
    let ensue = program().build().await.unwrap();
    let error =
        async || ensue.operator().status().await.unwrap().pollers.remove(0).trouble.unwrap_or_default();
    let worker = Worker::start(&ensue);
    until("there is no table or view `products`", error).await;

    world.sql("CREATE TABLE products (id bigint PRIMARY KEY, nome text, updated_at timestamp)").await;
    until("`products` has no column `name`; did you mean `nome`?", error).await;
    publish(&ensue, &["A1"]).await;
    until(["A1"], async || world.effects().await).await;

    world
        .sql(&format!(
            "ALTER TABLE products RENAME nome TO name; INSERT INTO products VALUES (1, 'mug', {NOW})"
        ))
        .await;
    until("", error).await;
    until(2, async || ids(&ensue).await.len()).await;
    worker.stop().await;
    program().check_connections().await.remove(0).outcome.unwrap();
}
