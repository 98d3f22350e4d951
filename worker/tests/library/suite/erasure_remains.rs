//! What stays after an erasure, and how its preview and its receipt say so.

use ensue::{Poller, SequenceSink, Upcast};
use serde_json::{Value, json};

use super::support::*;

tests![
    a_rows_delete_loses_its_key_only_if_that_field_is_erased,
    each_name_and_field_that_keeps_a_value_is_named,
    a_model_that_two_rounds_fold_counts_once,
];

async fn a_rows_delete_loses_its_key_only_if_that_field_is_erased(world: World) {
    let then = "'2020-01-01 00:00:00'";
    world
        .sql(&format!(
            "CREATE TABLE users (email text PRIMARY KEY, visits bigint, updated_at timestamp);
            INSERT INTO users VALUES ('whole', 1, {then}), ('field', 1, {then}), ('renamed', 1, {then}), ('kept', 1, {then})"
        ))
        .await;
    let rename = Upcast::new(["users.changed"]).when("data.email == 'renamed'").rename("email", "contact");
    let ensue = world.builder().upcast(rename).poller(Poller::new("users")).build().await.unwrap();
    ensue.drain().await.unwrap();
    world.sql("UPDATE users SET visits = 2, updated_at = CURRENT_TIMESTAMP").await;
    ensue.drain().await.unwrap();

    assert_eq!(risks(&preview(&ensue, of_stream("users-whole")).await), [""; 0]);
    assert_eq!(risks(&preview(&ensue, of_stream("users-field").field("email")).await), ["unkeys-users:1"]);
    erase(&ensue, of_stream("users-whole")).await;
    erase(&ensue, of_stream("users-field").replace("email", r#""nobody""#)).await;
    erase(&ensue, of_stream("users-renamed").field("contact")).await;
    // Only an older event of this row is erased, so its delete must still say which row it is.
    erase(&ensue, where_("stream == 'users-kept' and data.visits == 1")).await;
    world.sql("DELETE FROM users").await;
    ensue.operator().sweep("users").await.unwrap();
    ensue.drain().await.unwrap();

    for (key, email) in [
        ("whole", json!("whole")),
        ("field", json!("nobody")),
        ("renamed", json!(null)),
        ("kept", json!("kept")),
    ] {
        let last = ensue.read_stream(format!("users-{key}"), ..).await.unwrap().pop().unwrap();
        assert_eq!(
            (last.meta.event_type(), last.decode::<Value>().unwrap()),
            ("users.deleted", json!({ "email": email })),
            "{key}"
        );
    }
}

async fn each_name_and_field_that_keeps_a_value_is_named(world: World) {
    let by_email = Projection::new("by-email")
        .key_fields(["email"])
        .on(ProjectionRule::new(["joined"]).add("times", "1"));
    let program = world.builder().projection(by_email).sink("by-email", SequenceSink::new("changes"));
    let ensue = program.build().await.unwrap();
    let joined = NewEvent::new("joined").stream("ada").data(&json!({ "email": MARKER }));
    ensue.publish(joined.correlation_id(format!("signup-{MARKER}"))).await.unwrap();
    let reminder = NewEvent::new("reminded").stream("ada").data(&json!({ "email": MARKER, "copy": MARKER }));
    ensue.publish(reminder).after(HOUR).timer(format!("remind-{MARKER}")).await.unwrap();
    ensue.drain().await.unwrap();

    let said = erase(&ensue, of_stream("ada").field("email")).await.out_of_reach.join("\n");
    for part in [
        "is part of those of 1 event.",
        "stays in the name of 1 timer,",
        "stays in the name of 1 stream of `changes`",
        "also stands in the field `copy`",
    ] {
        assert!(said.contains(part), "`{part}` is not in: {said}");
    }
    assert!(!said.contains(MARKER));
}

async fn a_model_that_two_rounds_fold_counts_once(world: World) {
    let names = |name, types| Projection::new(name).on(ProjectionRule::new([types]).set("name", "data.name"));
    let program =
        world.builder().projection(names("people", "joined")).sink("people", SequenceSink::new("changes"));
    let ensue =
        program.projection(names("copies", "people.changed").sequence("changes")).build().await.unwrap();
    for _ in 0..2 {
        ensue.publish(NewEvent::new("joined").stream("ada").data(&json!({ "name": MARKER }))).await.unwrap();
        ensue.drain().await.unwrap();
    }
    ensue.publish(NewEvent::new("joined").stream("ada").data(&json!({ "name": "Ada" }))).await.unwrap();
    ensue.drain().await.unwrap();

    let order = where_("type == 'joined'").field("name");
    assert_eq!(preview(&ensue, order.clone()).await.count(ErasurePlace::Models), 2);
    assert_eq!(erase(&ensue, order).await.count(ErasurePlace::Models), 2);
    world.assert_marker_is_gone().await;
}
