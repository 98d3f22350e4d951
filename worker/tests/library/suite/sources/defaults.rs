//! What a poller does unasked, and what it does not do without a confirmation.

use ensue::Deletes;
use serde_json::json;

use super::*;

on_each_source![
    deletes_are_published_unless_turned_off,
    secrets_are_left_out_and_named,
    a_secret_that_a_setting_needs_is_sent,
    leaving_a_column_out_publishes_no_row_again,
    the_deletes_of_an_edited_filter_wait_for_a_confirmation,
    an_edit_that_removes_no_row_needs_no_confirmation,
    the_deletes_of_an_edited_table_wait_until_it_is_put_back,
];

async fn users(source: &mut Source) -> Poller {
    let table = "CREATE TABLE users (id integer PRIMARY KEY, password_digest text, api_token varchar(9),
        token_count integer, password_changed_at text, has_password boolean, updated_at STAMP)";
    source.sql(table).await;
    source.insert("users", (1..=2).map(|id| format!("{id}, 'hush', 't{id}', 3, 'never', TRUE, NULL"))).await;
    source.poller("users")
}

async fn withheld(ensue: &Ensue<Db>) -> u64 {
    poller_status(ensue).await.withheld_deletes
}

async fn deletes_are_published_unless_turned_off(world: World, mut source: Source) {
    let poller = source.items(2).await;
    let ensue = program(&world, poller.clone()).await;
    ensue.drain().await.unwrap();
    source.sql("DELETE FROM items WHERE id = 1").await;
    assert_eq!(news_of_a_sweep(&ensue).await, ["items.deleted items-1"]);
    source.sql("DELETE FROM items").await;
    assert_eq!(news_of_a_sweep(&program(&world, poller.deletes(Deletes::None)).await).await, [""; 0]);
}

async fn secrets_are_left_out_and_named(world: World, mut source: Source) {
    let poller = users(&mut source).await;
    let said = advice(&world, &poller).await.unwrap().concat();
    assert!(
        said.contains("it leaves out what looks like a secret: `password_digest`, `api_token`."),
        "{said}"
    );
    let ensue = program(&world, poller).await;
    assert_eq!(
        data(&next_events(&ensue).await[0]),
        json!({"id": 1, "token_count": 3, "password_changed_at": "never", "has_password": true, "updated_at": null})
    );
    assert_eq!(poller_status(&ensue).await.left_out, ["password_digest", "api_token"]);

    source.sql("UPDATE users SET password_digest = 'new'; ALTER TABLE users ADD otp_secret text").await;
    assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
}

async fn a_secret_that_a_setting_needs_is_sent(world: World, mut source: Source) {
    let poller = users(&mut source).await;
    for needy in [
        poller.clone().key(["api_token"]),
        poller.clone().watch(["api_token"]),
        poller.clone().stream("by-{{ data.api_token }}"),
        poller.clone().stream("password_digest-{{ data['api_token'] }}"),
        poller.clone().columns(["api_token"]),
    ] {
        let world = world.another().await;
        let row = data(&next_events(&program(&world, needy).await).await[0]);
        assert_eq!((&row["api_token"], row.get("password_digest")), (&json!("t1"), None));
    }
    let filtered = program(&world, poller.filter("api_token = 't2'")).await;
    let events = next_events(&filtered).await;
    assert!(events.len() == 1 && data(&events[0]).get("api_token").is_none());
}

async fn leaving_a_column_out_publishes_no_row_again(world: World, mut source: Source) {
    let poller = users(&mut source).await;
    let all = [
        "id",
        "password_digest",
        "api_token",
        "token_count",
        "password_changed_at",
        "has_password",
        "updated_at",
    ];
    for is_of_first_release in [false, true] {
        let world = world.another().await;
        assert_eq!(news(&program(&world, poller.clone().columns(all)).await).await.len(), 2);
        if is_of_first_release {
            let bookmark = json!({
                "settled": "2026-01-01T00:00:00Z", "swept_at": "2026-01-01T00:00:00Z", "key": ["id"],
                "open": ["2026-01-01T00:00:00Z"]
            });
            world.sql(&format!("UPDATE ensue._pollers SET bookmark = '{bookmark}'")).await;
        }
        source.sql("UPDATE users SET token_count = token_count + 1 WHERE id = 2").await;
        let ensue = program(&world, poller.clone()).await;
        assert_eq!(news_of_a_sweep(&ensue).await, ["users.changed users-2"]);
        source.sql("UPDATE users SET password_digest = concat(password_digest, '!')").await;
        assert_eq!(news_of_a_sweep(&ensue).await, [""; 0]);
    }
}

async fn the_deletes_of_an_edited_filter_wait_for_a_confirmation(world: World, mut source: Source) {
    let poller = source.items(5).await.overlap(HOUR).sweep(HOUR);
    assert_eq!(news(&program(&world, poller.clone().filter("views = 0")).await).await.len(), 5);

    let ensue = program(&world, poller.filter("views = 0 AND id < 4")).await;
    assert_eq!((news(&ensue).await, withheld(&ensue).await), (Vec::new(), 2));
    // These would have gone under the old filter too.
    source
        .sql("UPDATE items SET views = 1, updated_at = NOW WHERE id = 1; DELETE FROM items WHERE id = 2")
        .await;
    assert_eq!(news(&ensue).await, ["items.deleted items-1"]);
    assert_eq!(
        (news_of_a_sweep(&ensue).await, withheld(&ensue).await),
        (vec!["items.deleted items-2".to_owned()], 2)
    );

    assert_eq!(ensue.operator().confirm_deletes("items").await.unwrap(), 2);
    assert_eq!(news(&ensue).await, ["items.deleted items-4", "items.deleted items-5"]);
    assert!(matches!(ensue.operator().confirm_deletes("items").await, Err(Error::Refused(_))));
}

async fn an_edit_that_removes_no_row_needs_no_confirmation(world: World, mut source: Source) {
    let poller = source.items(3).await.overlap(HOUR).sweep(HOUR);
    assert_eq!(news(&program(&world, poller.clone().filter("id < 3")).await).await.len(), 2);
    let ensue = program(&world, poller.filter("views = 0")).await;
    assert_eq!((news(&ensue).await, withheld(&ensue).await), (vec!["items.changed items-3".to_owned()], 0));
    source.sql("UPDATE items SET views = 1, updated_at = NOW WHERE id = 1").await;
    assert_eq!(news(&ensue).await, ["items.deleted items-1"]);
}

async fn the_deletes_of_an_edited_table_wait_until_it_is_put_back(world: World, mut source: Source) {
    let poller = source.items(3).await.sweep(HOUR);
    source.sql("CREATE TABLE other (id bigint PRIMARY KEY, name text, views bigint, updated_at STAMP)").await;
    assert_eq!(news(&program(&world, poller.clone()).await).await.len(), 3);
    let astray = program(&world, poller.clone().table("other")).await;
    assert_eq!((news(&astray).await, withheld(&astray).await), (Vec::new(), 3));
    let back = program(&world, poller).await;
    assert_eq!((news(&back).await, withheld(&back).await), (Vec::new(), 0));
}
