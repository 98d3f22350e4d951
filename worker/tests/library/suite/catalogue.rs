use ensue::{
    Inbound, Poller, Schedule, SequenceSink, TimerRule,
    model::{Catalogue, EventType},
};
use serde_json::{Value, json};

use super::support::*;

tests![
    each_type_has_its_publishers_and_takers_before_and_after_a_worker_counts_it,
    a_filter_that_nothing_has_matched_is_pointed_out,
    a_long_log_is_counted_once_by_workers_that_race,
    a_type_shows_the_fields_of_its_latest_events,
];

fn listed(catalogue: &Catalogue) -> Vec<String> {
    let line = |one: &EventType| {
        let publishers = one.publishers.iter().map(|by| {
            format!("{} {} {}", by.kind.map_or("source", |kind| kind.as_str()), by.name, by.counts.total)
        });
        format!("{}: {} > {}", one.name, Vec::from_iter(publishers).join(", "), one.takers.join(", "))
    };
    catalogue.types.iter().map(line).collect()
}

fn follower(name: &str, patterns: &[&str]) -> Handler<Db> {
    Handler::new(name)
        .on_any(patterns.to_vec(), async |_: RecordedEvent, _: Context<'_, Db>| Ok::<_, Failure>(()))
}

async fn counted(world: &World) -> i64 {
    world.number("SELECT CAST(coalesce(sum(total), 0) AS bigint) FROM ensue._flows").await
}

async fn each_type_has_its_publishers_and_takers_before_and_after_a_worker_counts_it(world: World) {
    world.sql("CREATE TABLE items (id integer PRIMARY KEY, updated_at timestamp)").await;
    world.sql("INSERT INTO items VALUES (1, '2020-01-01'), (2, '2020-01-01'), (3, '2020-01-01')").await;
    let echo = async |_: Note, mut cx: Context<'_, Db>| {
        cx.publish(NewEvent::new("echoed")).await?;
        Ok::<_, Failure>(())
    };
    let count = |_: Note, _: &Metadata, count: Option<u32>| count.unwrap_or(0) + 1;
    let ensue = (world.builder().source("shop"))
        .handler(Handler::new("later").on(echo))
        .handler(Handler::new("at-once").on(echo).mode(Mode::Sync))
        .handler(follower("listener", &["echo*", "quiet"]))
        .reducer(Reducer::<u32>::new("counts").on(count))
        .sink("counts", SequenceSink::new("changes"))
        .poller(Poller::new("items"))
        .inbound(Inbound::http("partner").unsigned(true))
        .schedule(Schedule::new("yearly", "@yearly", NewEvent::new("report")))
        .timer(TimerRule::new("silence", HOUR, "quiet").events(["note.made"]));
    let ensue = ensue.build().await.unwrap();
    let operator = ensue.operator();
    publish(&ensue, &["A1", "B1"]).await;
    ensue.publish(NewEvent::new("echoed")).await.unwrap();
    let sent = json!({ "specversion": "1.0", "id": "1", "source": "there", "type": "paid" }).to_string();
    ensue.inbox().receive("partner", &Default::default(), sent.as_bytes()).await.unwrap();
    ensue.drain().await.unwrap();
    let unseen = listed(&operator.catalogue().await.unwrap());
    assert!(unseen.contains(&"quiet: timer silence 0 > listener".to_owned()), "{unseen:?}");
    operator.pause("yearly").await.unwrap();
    operator.fire_schedule("yearly").await.unwrap();
    pass(&ensue, 2 * HOUR).await;

    let expected = [
        "echoed: handler at-once 2, handler later 2, source shop 1 > listener",
        "items.changed: poller items 3 > ",
        "note.made: source shop 2 > at-once, counts, later, silence",
        "paid: inbound partner 1 > ",
        "quiet: timer silence 2 > listener",
        "report: schedule yearly 1 > ",
        "counts.changed: sink sequence:changes 2 > ",
    ];
    assert_eq!(listed(&operator.catalogue().await.unwrap()), expected);
    let worker = Worker::start(&ensue);
    until(16, async || counted(&world).await).await;
    worker.stop().await;
    let catalogue = operator.catalogue().await.unwrap();
    assert_eq!(listed(&catalogue), expected);
    assert_eq!(world.number("SELECT count(*) FROM ensue._attributions").await, 0);
    let rates =
        |index: usize| (catalogue.types[index].counts.per_hour, catalogue.types[index].counts.per_day);
    assert_eq!((rates(2), rates(4)), ((0, 2), (2, 2)));
    assert_eq!(catalogue.types.iter().filter(|one| one.is_untaken()).count(), 4);
}

async fn a_filter_that_nothing_has_matched_is_pointed_out(world: World) {
    let ensue = (world.builder())
        .handler(follower("billing", &["order.placed", "order.canceled", "invoice.*"]))
        .handler(follower("renamed", &["order.made"]))
        .upcast(Upcast::new(["order.placed.v0"]).event_type("order.made"));
    let ensue = ensue.build().await.unwrap();
    ensue
        .publish_all(["order.placed", "order.cancelled", "order.placed.v0"].map(NewEvent::new))
        .await
        .unwrap();
    ensue.publish(NewEvent::new("invoice.sent")).sequence("books").await.unwrap();
    ensue.publish_all((0..1002).map(|n| NewEvent::new(format!("seen.{n}")))).sequence("many").await.unwrap();

    let Catalogue { unmatched, unlisted, .. } = ensue.operator().catalogue().await.unwrap();
    assert_eq!(unlisted, 2);
    assert_eq!(
        Vec::from_iter(unmatched.iter().map(|one| format!(
            "{} {}: {}",
            one.observer,
            one.pattern,
            one.hint().unwrap()
        ))),
        [
            "billing order.canceled: Did you mean `order.cancelled`?",
            "billing invoice.*: Such events are in the sequence `books`."
        ]
    );
}

async fn a_long_log_is_counted_once_by_workers_that_race(world: World) {
    let program = async || world.with(follower("rare", &["rare"])).await;
    let (one, other) = (program().await, program().await);
    one.publish(NewEvent::new("rare")).await.unwrap();
    for _ in 0..3 {
        one.publish_all((0..7000).map(|_| NewEvent::new("common"))).await.unwrap();
    }
    let early = one.operator().catalogue().await.unwrap();
    assert_eq!(
        (early.uncounted, listed(&early), early.unmatched),
        (11_001, vec!["common: source ensue 10000 > ".to_owned()], vec![])
    );

    let workers = [&one, &other].map(Worker::start);
    until(21_001, async || counted(&world).await).await;
    for worker in workers {
        worker.stop().await;
    }
    let late = one.operator().catalogue().await.unwrap();
    assert_eq!(listed(&late), ["common: source ensue 21000 > ", "rare: source ensue 1 > rare"]);
    assert_eq!((late.uncounted, late.types[1].last_position), (0, Some(1)));
}

async fn a_type_shows_the_fields_of_its_latest_events(world: World) {
    let ensue = world.bare().await;
    let data =
        [r#"{"n":1,"lines":[{"sku":"a"},{"sku":2}]}"#, r#"{"n":12345678901234567890.10,"odd name":null}"#];
    ensue.publish_all(data.map(|json| NewEvent::new("order").json(json))).await.unwrap();
    ensue.publish(NewEvent::new("other").data(&Value::Null)).await.unwrap();

    let detail = ensue.operator().event_type("main", "order").await.unwrap();
    assert_eq!(
        Vec::from_iter(detail.fields.iter().map(|field| format!(
            "{} {} {}",
            field.path,
            field.kinds.join("/"),
            field.events
        ))),
        [
            "data.n number 2",
            r#"data["odd name"] null 1"#,
            "data.lines array 1",
            "data.lines[] object 1",
            "data.lines[].sku string/number 1"
        ]
    );
    assert_eq!((detail.sampled, detail.sample.unwrap().data.as_deref()), (2, Some(data[1])));
    let missing = ensue.operator().event_type("main", "ordr").await.unwrap_err().to_string();
    assert!(missing.ends_with("did you mean `order`?"), "{missing}");
}
