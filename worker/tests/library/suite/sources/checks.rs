//! What `check` and `status` say is wrong, and whether the SQL that they give fixes it.

use ensue::Deletes;

use super::*;

on_each_source![
    an_index_is_asked_for_until_it_has_the_timestamp_and_the_key,
    the_printed_sql_works_with_the_longest_names,
    a_bad_filter_is_named,
    an_outbox_needs_a_unique_key_apart_from_its_id,
    a_sqlite_file_that_is_missing_is_named,
];

mod on_servers {
    use super::*;

    on_each_server![each_missing_right_comes_with_its_grant, a_connection_that_is_ended_is_explained];

    async fn each_missing_right_comes_with_its_grant(world: World, mut source: Source) {
        let user = format!("reader{}", fastrand::u32(..));
        let items = source.items(1).await.deletes(Deletes::Trigger);
        let outbox = source.poller("outbox").outbox(true);
        source.follow(&world, &items).await;
        source.sql(sql_of(&advice(&world, &outbox).await.unwrap_err())).await;
        source
            .sql(&format!(
                "CREATE USER {user}; CREATE TABLE other (id integer PRIMARY KEY, updated_at STAMP)"
            ))
            .await;
        let url = source.url_of(&user);

        // MariaDB first refuses the whole database, and then hides the other table.
        for (poller, table) in
            [(items.clone().deletes(Deletes::Sweep), "items"), (source.poller("other"), "other")]
        {
            let poller = poller.source(&url);
            let error = advice(&world, &poller).await.unwrap_err();
            assert!(
                error.contains(&format!("`{table}`")) && sql_of(&error).starts_with("GRANT SELECT ON"),
                "{error}"
            );
            source.sql(sql_of(&error)).await;
            advice(&world, &poller).await.unwrap();
        }
        let said = advice(&world, &items.source(&url)).await.map_or_else(|error| error, |all| all[0].clone());
        let grant = said.lines().last().unwrap();
        assert!(grant.starts_with("GRANT SELECT ON") && grant.contains("items_ensue_deleted"), "{said}");

        source.sql(&format!("GRANT SELECT ON outbox TO {user}")).await;
        let outbox = outbox.source(&url);
        let error = advice(&world, &outbox).await.unwrap_err();
        assert!(error.starts_with("it may not read and delete from `outbox`"), "{error}");
        source.sql(sql_of(&error)).await;
        source.sql("INSERT INTO outbox (type) VALUES ('kept')").await;
        assert_eq!(advice(&world, &outbox).await.unwrap(), [""; 0]);
        assert_eq!(source.sql("SELECT type FROM outbox").await, ["kept"]);
    }

    async fn a_connection_that_is_ended_is_explained(world: World, mut source: Source) {
        let ensue = program(&world, source.items(1).await.every(HOUR).overlap(HOUR)).await;
        let worker = Worker::start(&ensue);
        until(true, async || poller_status(&ensue).await.swept_at.is_some()).await;
        let (others, kill) = source.pick([
            ("", ""),
            (
                "SELECT pid::text FROM pg_stat_activity WHERE datname = current_database()
                    AND backend_type = 'client backend' AND pid <> pg_backend_pid()",
                "SELECT pg_terminate_backend(ID, 60000)::text",
            ),
            (
                "SELECT CAST(id AS char) FROM information_schema.processlist
                WHERE db = database() AND id <> connection_id()",
                "KILL ID",
            ),
        ]);
        for id in source.sql(others).await {
            source.sql(&kill.replace("ID", &id)).await;
        }
        source.sql("INSERT INTO items VALUES (2, 'new', 0, NOW)").await;
        ensue.operator().poll_now("items").await.unwrap();
        let mut said = String::new();
        until(false, async || {
            said = poller_status(&ensue).await.trouble.unwrap_or_default();
            said.is_empty()
        })
        .await;
        assert!(said.starts_with("the connection to its source was lost") && !said.contains("EOF"), "{said}");

        ensue.operator().poll_now("items").await.unwrap();
        until(2, async || published(&ensue).await).await;
        worker.stop().await;
    }
}

async fn an_index_is_asked_for_until_it_has_the_timestamp_and_the_key(world: World, mut source: Source) {
    let poller = source.items(1).await;
    assert!(advice(&world, &poller).await.unwrap()[0].starts_with("`updated_at` has no index"));
    source.sql("CREATE INDEX by_time ON items (updated_at)").await;
    let said = advice(&world, &poller).await.unwrap().concat();
    // InnoDB ends each index with the primary key.
    assert_eq!(said.contains("does not go on with the key"), source.pick([true, true, false]), "{said}");
    source.follow(&world, &poller).await;

    source.sql("CREATE TABLE plain (id integer PRIMARY KEY, updated_at STAMP)").await;
    source.sql("CREATE INDEX plain_by_time ON plain (updated_at)").await;
    assert_eq!(advice(&world, &source.poller("plain")).await.unwrap().len(), source.pick([0, 1, 0]));

    source.sql("CREATE TABLE history (id integer, updated_at STAMP, PRIMARY KEY (id, updated_at))").await;
    let said = advice(&world, &source.poller("history")).await.unwrap().remove(0);
    assert!(said.replace('`', "\"").ends_with(r#"("updated_at", "id");"#), "{said}");
    source.follow(&world, &source.poller("history")).await;
}

async fn the_printed_sql_works_with_the_longest_names(world: World, mut source: Source) {
    for end in ["a", "b"] {
        let table = format!("{}{end}", "n".repeat(62));
        source.sql(&format!("CREATE TABLE {table} (id integer PRIMARY KEY, updated_at STAMP)")).await;
        source.sql(&format!("INSERT INTO {table} VALUES (1, NOW)")).await;
        let poller = source.poller("t").table(&table).deletes(Deletes::Trigger).overlap(HOUR);
        source.follow(&world, &poller).await;
        let world = world.another().await;
        let ensue = program(&world, poller).await;
        assert_eq!(news(&ensue).await, ["t.changed t-1"]);
        source.sql(&format!("DELETE FROM {table}")).await;
        assert_eq!(news(&ensue).await, ["t.deleted t-1"]);
    }
}

async fn a_bad_filter_is_named(world: World, mut source: Source) {
    let poller = source.items(1).await.filter("vews > 1").start(Start::Now);
    let error = advice(&world, &poller).await.unwrap_err();
    assert!(error.starts_with("its filter fails (") && error.contains("vews"), "{error}");
    let ensue = program(&world, poller).await;
    let worker = Worker::start(&ensue);
    until(Some(error), async || poller_status(&ensue).await.trouble).await;
    worker.stop().await;
}

async fn an_outbox_needs_a_unique_key_apart_from_its_id(world: World, mut source: Source) {
    let poller = source.poller("outbox").outbox(true);
    source.sql(sql_of(&advice(&world, &poller).await.unwrap_err())).await;
    assert!(
        advice(&world, &poller.clone().key(["stream"]))
            .await
            .unwrap_err()
            .starts_with("its key has no unique index")
    );
    source.sql("CREATE UNIQUE INDEX outbox_by_id ON outbox (id)").await;
    assert!(
        advice(&world, &poller.key(["id"])).await.unwrap_err().contains("a rising column apart from `id`")
    );
}

async fn a_sqlite_file_that_is_missing_is_named(world: World, source: Source) {
    let file = world.folder.path().join("absent.db").display().to_string();
    let error = advice(&world, &source.poller("items").source(format!("sqlite://{file}"))).await.unwrap_err();
    assert_eq!(error, format!("cannot open its source: there is no file {file}; correct the path"));
}
