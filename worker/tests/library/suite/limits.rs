//! Every way in draws its limits at the same place, and what is within them reaches every observer.

use ensue::{Destination, Inbound};
use serde_json::Value;

use super::support::*;

tests![
    every_way_in_takes_the_largest_event_and_no_larger,
    every_way_in_takes_the_deepest_event_and_no_deeper,
    attributes_are_limited_to_what_headers_can_carry,
    the_size_limit_belongs_to_the_database,
    a_batch_past_its_limit_is_refused_whole,
    events_at_the_limits_reach_every_kind_of_observer,
];

const TOKEN: &str = "0123456789abcdef0123456789abcdef";

fn text_of(bytes: usize) -> String {
    format!("\"{}\"", "x".repeat(bytes - 2))
}

/// With brackets, quotes and backslashes in strings, and with siblings, none of which add to the depth.
fn nested(depth: usize) -> String {
    let around = |inner: String, level| match level % 2 {
        0 => format!(r#"{{"[{{\\": "\"]]", "a.b": {inner}}}"#),
        _ => format!("[[], {inner}, {{}}]"),
    };
    (0..depth - 1).fold("[]".to_owned(), around)
}

fn with_route(world: &World) -> Builder<Db> {
    world.builder().inbound(Inbound::http("in").token(TOKEN))
}

async fn receive(ensue: &Ensue<Db>, body: &str) -> Result<(), String> {
    let headers = [("authorization".parse().unwrap(), format!("Bearer {TOKEN}").parse().unwrap())];
    let outcome = ensue.inbox().receive("in", &FromIterator::from_iter(headers), body.as_bytes()).await;
    outcome.map(drop).map_err(|refusal| refusal.detail)
}

fn cloudevent(data: &str) -> String {
    format!(r#"{{"specversion":"1.0","id":"{}","source":"s","type":"a","data":{data}}}"#, fastrand::u64(..))
}

fn told<T>(outcome: Result<T, impl ToString>) -> Result<(), String> {
    outcome.map(drop).map_err(|error| error.to_string())
}

async fn by_each_way_in(world: &World, ensue: &Ensue<Db>, data: &str) -> [Result<(), String>; 5] {
    let operator = ensue.operator();
    [
        told(ensue.publish(NewEvent::new("a").json(data)).await),
        told(
            sqlx::query(publish_by_sql(&[("type", "'a'"), ("data", "$1")]))
                .bind(data)
                .execute(&world.pool)
                .await,
        ),
        told(ensue.import(cloudevent(data).as_bytes()).await),
        told(async { operator.publish_json(&cloudevent(data))?.await }.await),
        receive(ensue, &cloudevent(data)).await,
    ]
}

async fn assert_limit(world: &World, ensue: &Ensue<Db>, within: &str, past: &[String], cause: &str) {
    let before = ids(ensue).await.len();
    assert_eq!(by_each_way_in(world, ensue, within).await, [const { Ok(()) }; 5]);
    for data in past {
        for (way, outcome) in by_each_way_in(world, ensue, data).await.into_iter().enumerate() {
            let refusal = outcome.unwrap_err();
            assert!(refusal.contains(cause) && refusal.len() < 400, "way {way}: {refusal:.400}");
        }
    }
    let stored = ensue.read(before as i64 + 1..).await.unwrap();
    assert!(stored.len() == 5 && stored.iter().all(|event| event.json() == Some(within)));
}

async fn every_way_in_takes_the_largest_event_and_no_larger(world: World) {
    let ensue = with_route(&world).build().await.unwrap();
    assert_limit(&world, &ensue, &text_of(1 << 20), &[text_of((1 << 20) + 1)], "at most 1 MiB").await;
    for size in [1024, 3 << 20] {
        let ensue = with_route(&world).max_event_size(size).build().await.unwrap();
        assert_limit(&world, &ensue, &text_of(size), &[text_of(size + 1)], "max_event_size").await;
    }
}

async fn every_way_in_takes_the_deepest_event_and_no_deeper(world: World) {
    let ensue = with_route(&world).build().await.unwrap();
    let arrays = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert_limit(
        &world,
        &ensue,
        &nested(64),
        &[nested(65), arrays(65), arrays(400_000)],
        "at most 64 levels",
    )
    .await;
    assert_limit(&world, &ensue, &arrays(64), &[], "").await;
    assert_limit(&world, &ensue, &format!("\"{}\"", "[".repeat(200)), &[], "").await;
    assert_limit(&world, &ensue, &format!("[{}[]]", "{},".repeat(100_000)), &[], "").await;
}

async fn attributes_are_limited_to_what_headers_can_carry(world: World) {
    let receiver = Receiver::start().await;
    let destination = Destination::new("out", receiver.url.clone()).events(["a"]).bare_data();
    let ensue = with_route(&world).destination(destination).build().await.unwrap();
    let many = |count| (0..count).map(|n| (format!("a{n}"), String::new())).collect::<Vec<_>>();
    let long = |bytes: usize| vec![("a".to_owned(), "x".repeat(bytes - r#"a"""#.len()))];

    for (attributes, fits) in [(many(50), true), (long(8192), true), (many(51), false), (long(8193), false)] {
        let fields: String =
            attributes.iter().map(|(name, value)| format!(r#","{name}":"{value}""#)).collect();
        let json = || cloudevent(&format!(r#"1,"time":"2026-01-31T09:30:00+01:00"{fields}"#));
        let event =
            attributes.iter().fold(NewEvent::new("a"), |event, (name, value)| event.attribute(name, value));
        for outcome in [
            told(ensue.publish(event).await),
            told(ensue.import(json().as_bytes()).await),
            told(async { ensue.operator().publish_json(&json())?.await }.await),
            receive(&ensue, &json()).await,
        ] {
            assert_eq!(outcome.is_ok(), fits, "{outcome:?}");
            assert!(outcome.err().is_none_or(|refusal| refusal.contains("at most 50 further attributes")));
        }
    }
    ensue.drain().await.unwrap();
    assert_eq!((journal(&ensue).await, receiver.requests().len()), (vec![], 8));
}

async fn the_size_limit_belongs_to_the_database(world: World) {
    world.builder().max_event_size(2 << 20).build().await.unwrap();
    world.bare().await.publish(NewEvent::new("a").json(text_of(2 << 20))).await.unwrap();
    for size in [1023, (16 << 20) + 1] {
        let refusal = world.builder().max_event_size(size).build().await.err().unwrap();
        assert!(refusal.to_string().contains("from 1 KiB to 16 MiB"), "{refusal}");
    }
}

async fn a_batch_past_its_limit_is_refused_whole(world: World) {
    let ensue = with_route(&world).build().await.unwrap();
    let batch = format!("[{}]", vec![cloudevent("1"); 10_001].join(","));
    let by_api = ensue.operator().publish_json(&batch).err().unwrap().to_string();
    for refusal in [by_api, receive(&ensue, &batch).await.unwrap_err()] {
        assert!(refusal.contains("has 10001 events, and may have 10000"), "{refusal}");
    }
    let refusal = ensue.publish_all(std::iter::repeat(NewEvent::default())).await.unwrap_err();
    assert!(refusal.to_string().contains("at most 1000000 events"), "{refusal}");
    assert_eq!(ids(&ensue).await, [""; 0]);
}

async fn events_at_the_limits_reach_every_kind_of_observer(world: World) {
    const LARGEST: usize = 16 << 20;

    #[derive(serde::Serialize, serde::Deserialize)]
    struct Any(Value);

    impl Event for Any {
        const TYPE: &str = "a";
    }

    async fn decode(_: Any, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let meta = cx.meta();
        Ok(write_effect(cx.db().await?, meta, "async").await?)
    }
    let receiver = Receiver::start().await;
    let keeper = Reducer::<Value>::new("kept").on(|any: Any, _: &Metadata, _: Option<Value>| any.0);
    let program = world.builder().max_event_size(LARGEST).reducer(keeper);
    let program = program.destination(Destination::new("out", receiver.url.clone()).events(["a"]));
    let ensue = program.handler(Handler::new("decode").on(decode)).build().await.unwrap();

    let all = [text_of(LARGEST), nested(64)];
    let longest = |letter: usize| letter.to_string().repeat(1000);
    for (n, data) in all.iter().enumerate() {
        let event = NewEvent::new("a").id(longest(n)).source(longest(n)).stream(longest(n));
        ensue.publish(event.json(data)).await.unwrap();
    }
    ensue.drain().await.unwrap();
    assert_eq!((journal(&ensue).await, world.effect_count().await), (vec![], 2));
    for (n, data) in all.iter().enumerate() {
        let model: Option<Value> = ensue.model("kept", longest(n)).await.unwrap();
        assert!(model == serde_json::from_str(data).ok());
        assert!(receiver.requests().iter().any(|(_, body)| body.contains(data)));
    }
}
