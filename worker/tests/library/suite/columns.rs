//! Typed columns in a reducer's view: their indexes, and how they change from release to release.

use ensue::ColumnType::{Boolean, Date, Integer, Jsonb, Numeric, Text, Timestamp};
use serde_json::{Value, json};

use super::{reducers::plan, support::*};

tests![
    plain_queries_use_the_indexes_of_columns,
    a_fields_index_stays_when_a_column_takes_its_name,
    a_view_over_the_view_survives_added_columns_and_a_swap,
    a_column_outlives_its_declaration_until_the_view_is_dropped,
    a_column_can_change_its_type_and_its_field,
    a_column_moves_to_another_field_only_after_the_swap,
    an_older_release_does_not_change_a_column_back,
    the_printed_sql_is_all_that_a_program_needs,
    a_declaration_is_stored_the_same_in_any_order,
    a_bad_column_is_refused,
];

async fn deploy(world: &World, reducer: Reducer<Value>) -> Ensue<Db> {
    world.builder().reducer(reducer).build().await.unwrap()
}

async fn store(ensue: &Ensue<Db>, key: &str, model: Value) {
    ensue.publish(set(key, model)).await.unwrap();
    ensue.drain().await.unwrap();
}

/// Returns the names of the view's columns after the three that every view has.
async fn columns(world: &World) -> Vec<String> {
    let sql = match ON_POSTGRES {
        true => {
            "SELECT attname::text FROM pg_attribute WHERE attrelid = 'ensue.latest'::regclass ORDER BY attnum"
        }
        false => "SELECT name FROM pragma_table_info('ensue_latest') ORDER BY cid",
    };
    world.texts(sql).await.split_off(3)
}

async fn plain_queries_use_the_indexes_of_columns(world: World) {
    let kinds = [("total", Numeric), ("n", Integer), ("at", Timestamp), ("day", Date), ("vip", Boolean)];
    let plain = || {
        let reducer = latest().column_from("city", "address.city", Text).column("tags", Jsonb);
        kinds.into_iter().fold(reducer, |reducer, (name, kind)| reducer.column(name, kind))
    };
    let ensue = deploy(&world, plain()).await;
    let model = |n: i32| {
        // The later the time is written, the earlier it is.
        let at = format!("2011-12-09T12:{:02}:{:02}+{:02}:00", n / 60, n % 60, n / 300);
        json!({
            "total": format!("{n}.10"), "n": n, "at": at, "day": format!("{}-01-01", 1000 + n), "vip": n == 5,
            "address": { "city": format!("city {n}") }, "tags": [n],
        })
    };
    ensue.publish_all((0..3000).map(|n| set(n, model(n)))).await.unwrap();
    ensue.drain().await.unwrap();
    let names = ["total", "n", "at", "day", "vip", "city", "tags"];
    deploy(&world, names.into_iter().fold(plain(), Reducer::index)).await;
    world.sql("ANALYZE").await;

    let zone = if ON_POSTGRES { "Z" } else { "" };
    for (clause, key) in [
        ("WHERE total > 2998.5", "2999"),
        // Django binds a decimal as text on SQLite.
        ("WHERE total BETWEEN '9' AND '10'", "9"),
        ("WHERE total = 7.1", "7"),
        ("ORDER BY total DESC LIMIT 1", "2999"),
        ("WHERE n = 12", "12"),
        ("ORDER BY at LIMIT 1", "2700"),
        (&format!("WHERE at = '2011-12-09 11:05:00{zone}'"), "300"),
        ("WHERE day < '1001-01-01'", "0"),
        ("WHERE vip = TRUE", "5"),
        ("WHERE city = 'city 7'", "7"),
        (if ON_POSTGRES { "WHERE tags @> '[8]'" } else { "WHERE tags = '[8]'" }, "8"),
    ] {
        let query = format!("SELECT key FROM ensue.latest {clause}");
        assert_eq!(world.texts(&query).await, [key], "{query}");
        let plan = plan(&world, &query).await;
        assert!(plan.contains("_column_"), "{query}: {plan}");
    }
    if ON_POSTGRES {
        assert_eq!(world.texts("SELECT sum(total)::text FROM ensue.latest").await, ["4498800.00"]);
    }

    deploy(&world, plain()).await;
    assert!(!plan(&world, "SELECT key FROM ensue.latest WHERE n = 12").await.contains("_column_"));
}

async fn a_fields_index_stays_when_a_column_takes_its_name(world: World) {
    let old = deploy(&world, latest().index("country")).await;
    old.publish_all((0..3000).map(|n| set(n, json!({ "country": format!("c{n}") })))).await.unwrap();
    old.drain().await.unwrap();
    let new = || latest().column("country", Text).index("country");
    deploy(&world, new()).await;
    let newest = deploy(&world, new().keep_retired(2)).await;
    world.sql("ANALYZE").await;

    let field = if ON_POSTGRES { "model ->> 'country'" } else { "json_extract(model, '$.country')" };
    for (value, index) in [(field, "_field_"), ("country", "_column_")] {
        let plan = plan(&world, &format!("SELECT key FROM ensue.latest WHERE {value} = 'c7'")).await;
        assert!(plan.contains(index), "{plan}");
    }
    // PostgreSQL would refuse the whole batch for the field's index, so this one event must still fail.
    store(&newest, "A", json!({ "country": "\0" })).await;
    assert_eq!(journal(&newest).await.len(), usize::from(ON_POSTGRES));
}

async fn a_view_over_the_view_survives_added_columns_and_a_swap(world: World) {
    let first = || latest().column("total", Integer);
    store(&deploy(&world, first()).await, "A", json!({ "total": 5 })).await;
    world.sql("CREATE VIEW report AS SELECT key || '=' || total AS line FROM ensue.latest").await;

    let fold = |_: Set, _: &Metadata, _: Option<Value>| json!({ "total": 6, "order": "x" });
    let second = Reducer::<Value>::new("latest").version(2).on_key(|set: &Set| set.key.clone(), fold);
    let both = world.builder().reducer(first()).reducer(second.column("order", Text)).build().await.unwrap();
    assert_eq!(columns(&world).await, ["total", "order"]);
    assert_eq!(world.texts("SELECT line FROM report").await, ["A=5"]);

    both.operator().replay("latest").await.unwrap();
    both.drain().await.unwrap();
    both.operator().swap("latest", false).await.unwrap();
    assert_eq!(world.texts("SELECT line FROM report").await, ["A=6"]);
    assert_eq!(world.texts(r#"SELECT "order" FROM ensue.latest"#).await, ["x"]);
}

async fn a_column_outlives_its_declaration_until_the_view_is_dropped(world: World) {
    let old =
        latest().column_from("city", "address.city", Text).column_from("whole", ".", Jsonb).index("city");
    drop(deploy(&world, old).await);
    let new = deploy(&world, latest().column("age", Integer)).await;
    store(&new, "A", json!({ "address": { "city": "Porto" }, "age": 3 })).await;
    let both = "SELECT city || age FROM ensue.latest WHERE whole IS NOT NULL";
    assert_eq!(world.texts(both).await, ["Porto3"]);

    world.sql("DROP VIEW ensue.latest").await;
    deploy(&world, latest().column("age", Integer)).await;
    assert_eq!(columns(&world).await, ["age"]);

    drop(new);
    world.bare().await.operator().forget("latest").await.unwrap();
    deploy(&world, latest()).await;
    assert_eq!(columns(&world).await, [""; 0]);
}

async fn a_column_can_change_its_type_and_its_field(world: World) {
    let total = "SELECT coalesce(CAST(total AS text), 'NULL') FROM ensue.latest";
    store(&deploy(&world, latest().column("total", Integer)).await, "A", json!({ "total": 1.5, "net": 2 }))
        .await;
    assert_eq!(world.texts(total).await, ["NULL"]);
    if !ON_POSTGRES {
        world.sql("CREATE TRIGGER mine INSTEAD OF DELETE ON ensue.latest BEGIN SELECT 1; END").await;
    }
    deploy(&world, latest().column("total", Numeric)).await;
    assert_eq!(world.texts(total).await, ["1.5"]);
    deploy(&world, latest().column_from("total", "net", Numeric)).await;
    assert_eq!(world.texts(total).await, ["2"]);
    if !ON_POSTGRES {
        assert_eq!(world.number("SELECT count(*) FROM sqlite_master WHERE name = 'mine'").await, 1);
    }
}

async fn a_column_moves_to_another_field_only_after_the_swap(world: World) {
    let release = |fields: &[&str], shown: &str| {
        let rule =
            fields.iter().fold(ProjectionRule::new(["note.made"]), |rule, field| rule.add(*field, "1"));
        world
            .builder()
            .projection(Projection::new("counts").on(rule).column_from("n", shown, Integer))
            .build()
    };
    let n = async || world.number("SELECT n FROM ensue.counts").await;
    let ensue = release(&["old"], "old").await.unwrap();
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();

    let refusal = release(&["new"], "new").await.err().unwrap().to_string();
    assert!(
        refusal.contains("the column `n` cannot move from `old` to `new` before the new models"),
        "{refusal}"
    );
    let both = release(&["old", "new"], "old").await.unwrap();
    both.drain().await.unwrap();
    assert!(release(&["old", "new"], "new").await.is_err());
    assert_eq!(n().await, 1);
    both.operator().swap("counts", true).await.unwrap();
    release(&["old", "new"], "new").await.unwrap();
    let new = release(&["new"], "new").await.unwrap();
    new.drain().await.unwrap();
    new.operator().swap("counts", true).await.unwrap();
    assert_eq!(n().await, 1);

    // The hot models now lack `old`, so the column stays on `new` until the earlier release's models are back.
    let earlier = release(&["old"], "old").await.expect("a rollback starts");
    assert_eq!(n().await, 1);
    earlier.drain().await.unwrap();
    world.bare().await.operator().swap("counts", true).await.unwrap();
    assert_eq!(view(&world, "counts").await.concat().matches("old").count(), 1);
    assert_eq!(n().await, 1);
}

async fn an_older_release_does_not_change_a_column_back(world: World) {
    store(&deploy(&world, latest().column("total", Integer)).await, "A", json!({ "total": 1.5 })).await;
    let new = deploy(&world, latest().column("total", Numeric)).await;
    let _worker = Worker::start(&new);
    until(true, async || status(&new, "latest").await.served).await;
    let _old = deploy(&world, latest().column("total", Integer)).await;
    assert_eq!(world.number("SELECT count(total) FROM ensue.latest").await, 1);
}

async fn the_printed_sql_is_all_that_a_program_needs(world: World) {
    let releases: [fn() -> Reducer<Value>; 3] = [
        || latest().column("total", Integer),
        || latest().column("total", Integer).column("city", Text).index("city"),
        || latest().column("total", Numeric).column("city", Text).index("total"),
    ];
    for release in releases {
        let program = || world.builder().migrate(false).reducer(release());
        let refusal = program().build().await.err().unwrap().to_string();
        assert!(refusal.contains("migrate --print"), "{refusal}");
        let sql = program().migration_sql().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&world.pool).await.unwrap();
        assert_eq!(program().migration_sql().await.unwrap(), "");
        store(&program().build().await.unwrap(), "A", json!({ "total": 1.5, "city": "Porto" })).await;
    }
    assert_eq!(world.texts("SELECT city || total FROM ensue.latest").await, ["Porto1.5"]);
}

async fn a_declaration_is_stored_the_same_in_any_order(world: World) {
    deploy(&world, latest()).await;
    let details = world.texts("SELECT details FROM ensue._observers").await.remove(0);
    assert!(details.contains("indexes") && !details.contains("columns"), "{details}");

    deploy(&world, latest().index("a").column("a", Text).column("b", Date)).await;
    deploy(&world, latest().column("b", Date).column("a", Text).index("a")).await;
    assert_eq!(world.number("SELECT count(*) FROM ensue._declarations").await, 2);
}

async fn a_bad_column_is_refused(world: World) {
    let second = || latest().version(2);
    let many = (0..100).fold(second(), |reducer, n| reducer.column(format!("c{n}"), Text));
    for (reducer, cause) in [
        (second().column("position", Integer), "every view has a column of that name"),
        (second().column("true", Boolean), "SQLite would rename it"),
        (second().column("unitPrice", Numeric), "lower-case letters"),
        (second().column("a\"b", Text), "lower-case letters"),
        (second().column("a".repeat(64), Text), "at most 63"),
        (second().column_from("a", "b'c", Text), "cannot show"),
        (second().column_from("a", "", Text), "cannot show"),
        (second().column("a", Text).column("a", Text), "declared twice"),
        (second().column("total", Integer), "numeric from `total` in version 1, and integer from `total` in"),
        (second().column_from("total", "net", Numeric), "versions share one view"),
        (many, "101 columns"),
    ] {
        let program = world.builder().reducer(latest().column("total", Numeric)).reducer(reducer);
        let Some(Error::Wiring(error)) = program.build().await.err() else {
            panic!("no refusal with {cause}")
        };
        assert!(error.to_string().contains(cause) && error.setting == Some("columns"), "{error}");
    }
}
