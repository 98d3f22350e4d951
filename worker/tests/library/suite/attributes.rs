//! The further attributes of an event that is published by SQL.

use super::support::*;

tests![sql_stores_attributes_as_the_library_does, sql_refuses_the_attributes_that_the_library_does];

async fn by_sql(world: &World, attributes: &str) -> Result<(), String> {
    let statement = publish_by_sql(&[("type", "'a'"), ("attributes", &format!("'{attributes}'"))]);
    sqlx::query(statement).execute(&world.pool).await.map(drop).map_err(|error| error.to_string())
}

async fn sql_stores_attributes_as_the_library_does(world: World) {
    let ensue = world.bare().await;
    let given = r#"{ "n": -2147483648, "ok": true, "none": null, "traceparent": "00-é" }"#;
    for attributes in [given, "{}", r#"{"none": null}"#, "null"] {
        by_sql(&world, attributes).await.unwrap();
    }
    let event =
        NewEvent::new("a").attribute("n", i32::MIN).attribute("ok", true).attribute("traceparent", "00-é");
    ensue.publish(event).await.unwrap();

    let stored = world.texts("SELECT coalesce(attributes, '') FROM ensue._events ORDER BY serial").await;
    let whole = r#"{"n":-2147483648,"ok":true,"traceparent":"00-é"}"#;
    assert_eq!(stored, [whole, "", "", "", whole]);
}

async fn sql_refuses_the_attributes_that_the_library_does(world: World) {
    let ensue = world.bare().await;
    let many = |count: usize| {
        format!("{{{}}}", Vec::from_iter((0..count).map(|n| format!(r#""a{n}": 1"#))).join(","))
    };
    let long = |bytes: usize| format!(r#"{{"a": "{}"}}"#, "x".repeat(bytes - 3));
    for (attributes, cause) in [
        ("[1]", "must be a JSON object"),
        (r#"{"Trace": "1"}"#, "only a-z and 0-9"),
        (r#"{"": "1"}"#, "only a-z and 0-9"),
        (r#"{"subject": "1"}"#, "among the attributes"),
        (r#"{"timerrule": "idle"}"#, "among the attributes"),
        (r#"{"a": 1.5}"#, "32-bit integer"),
        (r#"{"a": 2147483648}"#, "32-bit integer"),
        (r#"{"a": {}}"#, "32-bit integer"),
        (r#"{"datacontenttype": "json"}"#, "a media type"),
        (r#"{"dataschema": ""}"#, "a URI"),
        (&many(51), "at most 50"),
        (&long(8193), "8192 bytes"),
    ] {
        let refusal = by_sql(&world, attributes).await.unwrap_err();
        assert!(refusal.contains(cause), "{attributes:.40}: {refusal}");
    }
    assert_eq!(ids(&ensue).await, [""; 0]);
    for attributes in [many(50), long(8192)] {
        by_sql(&world, &attributes).await.unwrap();
    }
}
