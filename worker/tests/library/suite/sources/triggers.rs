//! On PostgreSQL the delete trigger runs with its owner's rights, which no other role may borrow.

use ensue::Deletes;

use super::*;

declare_tests![
    ignore = "needs PostgreSQL: make test-servers";
    the_printed_trigger_lends_its_rights_to_nobody,
    a_trigger_of_the_old_form_is_warned_of_until_it_is_replaced,
];

/// With `items`, and a session of a role that may only delete from it.
async fn shop() -> (Source, Poller, Source) {
    let mut source = Source::on_server("ENSUE_TEST_POSTGRES").await;
    let (poller, role) =
        (source.items(2).await.deletes(Deletes::Trigger), format!("shop{}", fastrand::u32(..)));
    source.sql(&format!("CREATE USER {role}; GRANT SELECT, DELETE ON items TO {role}")).await;
    source.sql("CREATE INDEX by_time ON items (updated_at, id)").await;
    let session = Source::open(source.url_of(&role)).await;
    (source, poller, session)
}

async fn assert_it_lends_nothing(source: &mut Source, session: &mut Source) {
    let twin = "CREATE TEMPORARY TABLE items_ensue_deleted (id bigint, who text DEFAULT current_user)";
    session.sql(&format!("{twin}; DELETE FROM items WHERE id = 1")).await;
    assert_eq!(session.sql("SELECT who FROM pg_temp.items_ensue_deleted").await, [""; 0]);
    assert_eq!(source.sql("SELECT id::text FROM items_ensue_deleted").await, ["1"]);

    // With that right, a role could put the function on a table of its own, whose columns have its own casts.
    let may_attach = "SELECT has_function_privilege('items_ensue_deleted()', 'EXECUTE')::text";
    assert_eq!(session.sql(may_attach).await, ["false"]);
}

async fn the_printed_trigger_lends_its_rights_to_nobody(world: World) {
    let (mut source, poller, mut session) = shop().await;
    let owner = format!("owner{}", fastrand::u32(..));
    source.sql(&format!("CREATE ROLE {owner}; ALTER TABLE items OWNER TO {owner}")).await;
    source.follow(&world, &poller).await;
    assert_it_lends_nothing(&mut source, &mut session).await;
    // A table's owner can give its key a type with a cast of their own, so the function may have no more rights.
    let runs_as = "SELECT pg_get_userbyid(proowner)::text FROM pg_proc WHERE proname = 'items_ensue_deleted'";
    assert_eq!(source.sql(runs_as).await, [owner]);
}

async fn a_trigger_of_the_old_form_is_warned_of_until_it_is_replaced(world: World) {
    let (mut source, poller, mut session) = shop().await;
    let old = r#"CREATE TABLE "items_ensue_deleted" ("id" bigint, ensue_deleted_at timestamptz NOT NULL DEFAULT clock_timestamp());
        CREATE INDEX ON "items_ensue_deleted" (ensue_deleted_at, "id");
        CREATE FUNCTION "items_ensue_deleted"() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT AS $ensue$
        BEGIN
            INSERT INTO "items_ensue_deleted" ("id") VALUES (OLD."id");
            IF TG_OP = 'UPDATE' THEN INSERT INTO "items_ensue_deleted" ("id") VALUES (NEW."id"); END IF;
            RETURN NULL;
        END $ensue$;
        CREATE TRIGGER "items_ensue_deleted" AFTER DELETE ON "items" FOR EACH ROW EXECUTE FUNCTION "items_ensue_deleted"()"#;
    source.sql(old).await;
    for poller in [&poller, &poller.clone().deletes(Deletes::Sweep)] {
        let said = advice(&world, poller).await.unwrap();
        assert!(said.len() == 1 && said[0].starts_with("its trigger lets other roles run code"), "{said:?}");
    }
    source.follow(&world, &poller).await;
    assert_it_lends_nothing(&mut source, &mut session).await;
}
