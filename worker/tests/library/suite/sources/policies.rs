//! Row-level security, and whatever else makes a read or a delete do less with no error.

use super::*;

on_each_source![an_outbox_whose_deletes_do_nothing_says_so];

async fn trouble(ensue: &Ensue<Db>) -> String {
    let (worker, mut said) = (Worker::start(ensue), None);
    until(true, async || {
        said = poller_status(ensue).await.trouble;
        said.is_some()
    })
    .await;
    worker.stop().await;
    said.unwrap()
}

async fn an_outbox_whose_deletes_do_nothing_says_so(world: World, mut source: Source) {
    let poller = source.poller("outbox").outbox(true);
    source.sql(sql_of(&advice(&world, &poller).await.unwrap_err())).await;
    // MySQL has no way to skip a row's delete, but a trigger can fail it.
    let (sql, cause) = source.pick([
        ("CREATE TRIGGER keep BEFORE DELETE ON outbox BEGIN SELECT RAISE(IGNORE); END", "its delete left the row there"),
        ("CREATE RULE keep AS ON DELETE TO outbox DO INSTEAD NOTHING", "its delete left the row there"),
        ("CREATE TRIGGER keep BEFORE DELETE ON outbox FOR EACH ROW SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'kept'", "(kept)"),
    ]);
    source.sql(sql).await;
    source.sql("INSERT INTO outbox (type) VALUES ('one')").await;
    let ensue = program(&world, poller).await;
    let said = trouble(&ensue).await;
    assert!(said.contains(cause), "{said}");
    assert_eq!(ids(&ensue).await.len(), 1);
}

mod on_postgres {
    use super::*;

    declare_tests![
        ignore = "needs PostgreSQL: make test-servers";
        a_policy_is_an_error_unless_it_is_meant,
        another_role_or_search_path_deletes_nothing_unconfirmed,
        a_policy_that_lets_an_outbox_be_read_and_not_emptied_is_named,
    ];

    async fn with_user(source: &mut Source, rights: &str) -> String {
        let user = format!("reader{}", fastrand::u32(..));
        source.sql(&format!("CREATE USER {user}; GRANT {rights} TO {user}")).await;
        source.url_of(&user)
    }

    async fn a_policy_is_an_error_unless_it_is_meant(world: World) {
        let mut source = Source::on_server("ENSUE_TEST_POSTGRES").await;
        let poller = source.items(3).await;
        let poller = poller.source(with_user(&mut source, "SELECT ON items").await);
        let ensue = program(&world, poller.clone()).await;
        assert_eq!(news(&ensue).await.len(), 3);

        source
            .sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON items USING (id < 3)")
            .await;
        ensue.operator().sweep("items").await.unwrap();
        for said in [advice(&world, &poller).await.unwrap_err(), trouble(&ensue).await] {
            assert!(
                said.starts_with("row-level security") && said.contains("`row_security = true`"),
                "{said}"
            );
        }
        assert_eq!(published(&ensue).await, 3);

        let meant = program(&world, poller.clone().row_security(true)).await;
        assert_eq!(news_of_a_sweep(&meant).await, [""; 0]);
        assert_eq!(meant.operator().confirm_deletes("items").await.unwrap(), 1);
        assert_eq!(news(&meant).await, ["items.deleted items-3"]);
        source.sql("ALTER POLICY few ON items USING (id < 2)").await;
        assert_eq!(news_of_a_sweep(&meant).await, ["items.deleted items-2"]);
    }

    async fn another_role_or_search_path_deletes_nothing_unconfirmed(world: World) {
        let mut source = Source::on_server("ENSUE_TEST_POSTGRES").await;
        let poller = source.items(3).await.row_security(true);
        source.sql("CREATE SCHEMA other; CREATE TABLE other.items (LIKE items INCLUDING ALL)").await;
        source.sql("ALTER TABLE items ENABLE ROW LEVEL SECURITY").await;
        assert_eq!(news(&program(&world, poller.clone()).await).await.len(), 3);

        let stranger =
            program(&world, poller.clone().source(with_user(&mut source, "SELECT ON items").await)).await;
        assert_eq!(news_of_a_sweep(&stranger).await, [""; 0]);
        assert_eq!(poller_status(&stranger).await.withheld_deletes, 3);
        let back = program(&world, poller).await;
        assert_eq!(news_of_a_sweep(&back).await, [""; 0]);
        assert_eq!(poller_status(&back).await.withheld_deletes, 0);

        set_default(&source.url, "search_path = other").await;
        assert_eq!(news_of_a_sweep(&back).await, [""; 0]);
        assert_eq!(poller_status(&back).await.withheld_deletes, 3);
    }

    async fn a_policy_that_lets_an_outbox_be_read_and_not_emptied_is_named(world: World) {
        let mut source = Source::on_server("ENSUE_TEST_POSTGRES").await;
        let poller = source.poller("outbox").outbox(true);
        source.sql(sql_of(&advice(&world, &poller).await.unwrap_err())).await;
        source.sql("ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; CREATE POLICY seen ON outbox FOR SELECT USING (TRUE)").await;
        source.sql("INSERT INTO outbox (type) VALUES ('one')").await;
        let poller = poller.source(with_user(&mut source, "SELECT, DELETE ON outbox").await);
        assert!(advice(&world, &poller).await.unwrap_err().starts_with("row-level security"));
        let poller = poller.row_security(true);
        assert!(
            advice(&world, &poller)
                .await
                .unwrap_err()
                .starts_with("no row-level security policy lets it delete")
        );

        // Only a real delete shows which rows a policy lets go.
        source.sql("CREATE POLICY some_gone ON outbox FOR DELETE USING (type = 'other')").await;
        advice(&world, &poller).await.unwrap();
        let said = trouble(&program(&world, poller).await).await;
        assert!(
            said.contains("its delete left the row there; see that no row-level security policy"),
            "{said}"
        );
    }
}
