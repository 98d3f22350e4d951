//! A database that is not UTF8, and that an earlier release set up. A text fails only its own message there.

use ensue::{ColumnType, Destination, Inbound, Poller, model::EventFilter};
use serde_json::{json, value::RawValue};

use super::suite::support::*;

tests![
    an_event_that_cannot_be_stored_is_refused_alone,
    a_key_or_a_model_that_cannot_be_stored_fails_its_event,
    an_escape_that_cannot_be_stored_makes_columns_null,
    an_event_that_cannot_be_read_fails_alone,
    a_pattern_matches_by_characters_in_a_database_of_bytes,
    a_row_that_cannot_be_stored_or_read_is_unfit,
];

/// Each with bytes that it stores, and cannot give as UTF-8.
const UNREADABLE: [(&str, &str); 2] = [("SQL_ASCII", "e9"), ("WIN1252", "9d")];

async fn set_up_in(world: &World, encoding: &str) -> World {
    let mut world = world.another().await;
    world.url = new_postgres_database(&format!("ENCODING '{encoding}' TEMPLATE template0")).await;
    world.pool = Db::open(&world.url).await.unwrap();
    world.sql(&EFFECTS_TABLE.replace("COUNTER", "bigserial")).await;
    let first = include_str!("../../migrations/postgres/0001_ensue.sql");
    let record = "CREATE TABLE ensue._migrations (version bigint PRIMARY KEY); INSERT INTO ensue._migrations VALUES (1)";
    world.sql(&format!("CREATE SCHEMA ensue; {first} {record}")).await;
    world
}

/// SQL for a text with these bytes in it.
fn with_bytes(before: &str, bytes: &str, after: &str) -> String {
    format!("'{before}' || convert_from(decode('{bytes}', 'hex'), getdatabaseencoding()) || '{after}'")
}

async fn an_event_that_cannot_be_stored_is_refused_alone(world: World) {
    let world = set_up_in(&world, "LATIN1").await;
    let ensue = world
        .builder()
        .inbound(Inbound::http("shop").token("secret-token-of-the-shop"))
        .build()
        .await
        .unwrap();
    let mut transaction = ensue.begin().await.unwrap();
    for event in [NewEvent::new("priced").data(&"5 €"), NewEvent::new("priced").stream("€")] {
        let refusal = ensue.publish(event).within(&mut transaction).await.unwrap_err().to_string();
        assert_eq!(
            refusal,
            "invalid event: it has U+20AC, which the database's encoding, LATIN1, cannot store"
        );
    }
    ensue.publish(NewEvent::new("priced").id("é").data(&"5 £")).within(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();

    let lines = "{\"type\":\"a\",\"id\":\"kept\"}\n{\"type\":\"€\"}\n";
    let stopped = ensue.import(lines.as_bytes()).await;
    assert!(matches!(stopped, Err(Error::Import { line: 2, stored: 1, .. })), "{stopped:?}");

    let headers = [
        ("authorization", "Bearer secret-token-of-the-shop"),
        ("content-type", "application/cloudevents+json"),
    ];
    let headers =
        headers.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let body = r#"{"specversion":"1.0","id":"1","source":"shop","type":"€"}"#;
    let refusal = ensue.inbox().receive("shop", &headers, body.as_bytes()).await.unwrap_err();
    assert!(refusal.status == 400 && refusal.detail.contains("U+20AC"), "{refusal:?}");
    assert_eq!(ids(&ensue).await, ["é", "kept"]);
}

async fn a_key_or_a_model_that_cannot_be_stored_fails_its_event(world: World) {
    async fn complain(set: Set, _: Context<'_, Db>) -> Result<(), Failure> {
        if set.key == "€" { Err(format!("no {} here", set.key).into()) } else { Ok(()) }
    }
    let world = set_up_in(&world, "LATIN1").await;
    let handler = Handler::new("picky").on_key(|set: &Set| set.key.clone(), complain).retries(0);
    let ensue = world.builder().handler(handler).reducer(latest()).build().await.unwrap();
    let data =
        [r#"{"key":"\u20ac","model":1}"#, r#"{"key":"a","model":"\u20ac"}"#, r#"{"key":"é","model":"£"}"#];
    let events = [data[0], data[1], data[2], data[0]].map(|data| NewEvent::new(Set::TYPE).json(data));
    ensue.publish_all(events).await.unwrap();
    ensue.drain().await.unwrap();

    let cannot = "has U+20AC, which the database's encoding, LATIN1, cannot store";
    assert_eq!(
        journal(&ensue).await,
        [
            r"\u20ac: no \u20ac here".to_owned(),
            format!(r"\u20ac: the key {cannot}"),
            format!("a: the model {cannot}")
        ]
    );
    assert_eq!(view(&world, "latest").await, [r#"é="£"@3"#]);
    assert_eq!(queue(&ensue, "picky").await, [0, 0, 0, 1, 1]);
    assert_eq!(ensue.model::<i64>("latest", "€").await.unwrap(), None);
    ensue.operator().by("Łukasz").pause("picky").await.unwrap();
}

async fn an_escape_that_cannot_be_stored_makes_columns_null(world: World) {
    for encoding in ["LATIN1", "SQL_ASCII"] {
        let world = set_up_in(&world, encoding).await;
        let fold = |_: Note, meta: &Metadata, _: Option<Box<RawValue>>| {
            let text = if meta.stream() == Some("A") { r"\u20ac" } else { r"é\u0021" };
            RawValue::from_string(format!(r#"{{"text": "{text}"}}"#)).unwrap()
        };
        let reducer = Reducer::<Box<RawValue>>::new("texts").on(fold).column("text", ColumnType::Text);
        let ensue = world.builder().reducer(reducer.index("text")).build().await.unwrap();
        publish(&ensue, &["A1", "B1"]).await;
        ensue.drain().await.unwrap();
        let texts = world.texts("SELECT coalesce(text, 'NULL') FROM ensue.texts ORDER BY key").await;
        assert_eq!(texts, ["NULL", "é!"], "{encoding}");
    }
}

async fn an_event_that_cannot_be_read_fails_alone(world: World) {
    for (encoding, bytes) in UNREADABLE {
        let (world, receiver) = (set_up_in(&world, encoding).await, Receiver::start().await);
        let out = Destination::new("out", &receiver.url).events(["*"]);
        let ensue =
            world.builder().handler(recorder()).reducer(counter()).destination(out).build().await.unwrap();
        publish(&ensue, &["é1"]).await;
        let (data, stream) = (with_bytes(r#"{"stream":"B"#, bytes, r#""}"#), with_bytes("C", bytes, ""));
        world.sql(&format!("SELECT ensue.publish('note.made', 'B', {data}, 'B1')")).await;
        world.sql(&format!(r#"SELECT ensue.publish('note.made', {stream}, '{{"stream":"C"}}', 'C1')"#)).await;
        publish(&ensue, &["é2"]).await;
        ensue.drain().await.unwrap();

        assert_eq!(world.effects().await, ["é1", "é2"]);
        assert_eq!(receiver.requests().len(), 2);
        let said = journal(&ensue).await;
        assert!(
            said.len() == 6 && said.iter().all(|line| line.ends_with("cannot be read as UTF-8")),
            "{said:?}"
        );
        assert_eq!(ensue.read(2..=2).await.unwrap()[0].json(), Some("{\"stream\":\"B\u{fffd}\"}"));
        let operator = ensue.operator();
        assert_eq!(operator.events(&EventFilter::default(), None, 10).await.unwrap().events.len(), 4);
        operator.event("main", 2).await.unwrap();

        let failed = operator.failed(&JournalFilter::observer("recorder").key("B"), None, 1).await.unwrap();
        operator.edit_and_retry(failed[0].id, 0, r#"{"stream":"B"}"#).await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!(world.effects().await[2..], ["B1"]);
    }
}

async fn a_pattern_matches_by_characters_in_a_database_of_bytes(world: World) {
    let (world, receiver) = (set_up_in(&world, "SQL_ASCII").await, Receiver::start().await);
    let ensue = world.builder().destination(Destination::new("out", &receiver.url).events(["café.*"]));
    let ensue = ensue.build().await.unwrap();
    ensue.publish(NewEvent::new("café.opened").id("one").data(&"é".repeat(400))).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(receiver.ids(), ["one"]);
    assert_eq!(ensue.operator().events(&EventFilter::default(), None, 10).await.unwrap().events.len(), 1);
}

async fn a_row_that_cannot_be_stored_or_read_is_unfit(world: World) {
    let latin = set_up_in(&world, "LATIN1").await;
    let mut cases = vec![(latin, world.another().await, "'€'".to_owned())];
    for (encoding, bytes) in UNREADABLE {
        cases.push((world.another().await, set_up_in(&world, encoding).await, with_bytes("", bytes, "")));
    }
    for (own, source, name) in cases {
        source.sql("CREATE TABLE items (id int PRIMARY KEY, name text, updated_at timestamptz)").await;
        source
            .sql(&format!("INSERT INTO items VALUES (1, {name}, '2020-01-01'), (2, 'é', '2020-01-01')"))
            .await;
        let poller = Poller::new("items").source(&source.url).columns(["name"]);
        let ensue = own.builder().poller(poller).build().await.unwrap();
        ensue.drain().await.unwrap();
        let events = ensue.read(..).await.unwrap();
        assert_eq!(
            Vec::from_iter(events.iter().map(|event| event.decode().ok())),
            [Some(json!({"name": "é"}))]
        );
        let warnings = ensue.operator().status().await.unwrap().pollers.remove(0).warnings.concat();
        assert!(warnings.contains("the row `1` makes no event"), "{warnings}");
    }
}
