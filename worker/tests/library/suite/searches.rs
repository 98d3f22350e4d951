use ensue::model::{EventFilter, Found, Kind};
use serde_json::json;

use super::support::*;

tests![
    a_search_in_steps_finds_each_matching_event_once,
    a_condition_says_why_it_could_not_be_read_or_tested,
    failed_messages_are_searched_by_the_data_that_their_observer_gets,
    a_text_finds_whatever_has_it_as_an_id_a_key_or_a_name,
    a_stream_has_its_models_and_its_failures,
];

fn refuser(name: &str) -> Handler<Db> {
    Handler::new(name)
        .on_any(["sale"], async |_: RecordedEvent, _: Context<'_, Db>| Err::<(), _>(Failure::permanent("no")))
}

fn sale(n: i64) -> NewEvent {
    NewEvent::new("sale").data(&json!({ "n": n, "till": format!("till-{}", n % 2) }))
}

async fn a_search_in_steps_finds_each_matching_event_once(world: World) {
    let ensue = world.bare().await;
    let event = |n: i64| {
        if n % 10 == 5 {
            NewEvent::new("other")
        } else {
            sale(n).stream(format!("s{}", n % 2)).correlation_id(format!("c{}", n % 1000))
        }
    };
    ensue.publish_all((1..=6000).map(event)).await.unwrap();
    let search = async |filter: EventFilter, limit| {
        let (mut found, mut before, mut steps) = (Vec::new(), None, 0);
        while steps == 0 || before.is_some() {
            let page = ensue.operator().events_within(&filter, before, limit, Duration::ZERO).await.unwrap();
            assert!(page.events.len() <= limit as usize && page.search.unwrap().tested <= 2500);
            found.extend(page.events.iter().map(|event| event.position));
            (before, steps) = (page.next, steps + 1);
        }
        (found, steps)
    };

    let rare = EventFilter::default().condition("data.n in [1, 1000, 1001, 3500, 3501, 6000]");
    assert_eq!(search(rare.clone(), 10).await, (vec![6000, 3501, 3500, 1001, 1000, 1], 3));
    assert_eq!(search(rare.clone().event_type("sale"), 1).await.0, [6000, 3501, 3500, 1001, 1000, 1]);
    assert_eq!(search(rare.clone().stream("s1"), 2).await.0, [3501, 1001, 1]);
    assert_eq!(search(rare.clone().correlation_id("c1"), 2).await.0, [1001, 1]);
    assert_eq!(search(rare.until(ensue::chrono::DateTime::UNIX_EPOCH), 9).await.0, [0; 0]);
    let all = search(EventFilter::default().condition("type == 'other'"), 170).await.0;
    assert_eq!(all, Vec::from_iter((5..6000_i32).step_by(10).rev().map(i64::from)));
}

async fn a_condition_says_why_it_could_not_be_read_or_tested(world: World) {
    let ensue = world.bare().await;
    let data = [r#"{"n":9007199254740993}"#, r#"{"n":9007199254740992}"#, r#"{"m":1}"#];
    ensue.publish_all(data.map(|json| NewEvent::new("sale").json(json))).await.unwrap();
    let search = async |text| ensue.operator().events(&EventFilter::default().condition(text), None, 9).await;

    let page = search("data.n > 9007199254740992").await.unwrap();
    let step = page.search.unwrap();
    assert_eq!((page.events.len(), page.events[0].position, step.tested, step.undecided), (1, 1, 3, 1));
    assert_eq!(step.error.as_deref(), Some("`data.n` is missing"));
    assert!(
        matches!(search("data.n = ").await, Err(Error::InvalidArgument(text)) if text.starts_with("the condition cannot be read"))
    );
}

async fn failed_messages_are_searched_by_the_data_that_their_observer_gets(world: World) {
    let ensue = world.builder().handler(refuser("one")).handler(refuser("other")).build().await.unwrap();
    let operator = ensue.operator();
    ensue.publish_all((1..=600).map(sale)).await.unwrap();
    ensue.drain().await.unwrap();
    let search = async |filter: JournalFilter, limit| {
        let (mut found, mut before, mut steps) = (Vec::new(), None, 0);
        while steps == 0 || before.is_some() {
            let page = operator
                .search_failed_within(&filter, "data.n in [1, 600]", (before, limit), Duration::ZERO)
                .await
                .unwrap();
            found.extend(
                page.messages.into_iter().map(|message| (message.observer, message.position, message.id)),
            );
            (before, steps) = (page.next, steps + 1);
        }
        assert!(found.is_sorted_by(|one, next| one.2 > next.2));
        found.sort();
        (found, steps)
    };
    let (all, steps) = search(JournalFilter::default(), 9).await;
    let places = |found: &[(String, i64, i64)]| {
        Vec::from_iter(found.iter().map(|(name, position, _)| format!("{name} {position}")))
    };
    assert_eq!(
        (places(&all), steps),
        (["one 1", "one 600", "other 1", "other 600"].map(String::from).to_vec(), 3)
    );
    assert_eq!(search(JournalFilter::default(), 1).await.0, all);

    operator.edit_and_retry(all[0].2, 0, r#"{"n":0}"#).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(places(&search(JournalFilter::observer("one"), 9).await.0), ["one 600"]);
}

async fn shop(world: &World) -> Ensue<Db> {
    let by_stream = Projection::new("orders").on(ProjectionRule::new(["sale"]).add("sales", "1"));
    let by_till =
        Projection::new("tills").key_fields(["till"]).on(ProjectionRule::new(["sale"]).add("sales", "1"));
    let builder =
        world.builder().projection(by_stream).projection(by_till).handler(
            refuser("billing").key(|event| event.decode::<serde_json::Value>().unwrap()["n"].clone()),
        );
    let ensue = builder.build().await.unwrap();
    let events = [
        sale(71).stream("order-1").id("first").correlation_id("visit"),
        sale(72).stream("order-1"),
        sale(73).stream("order-2"),
    ];
    ensue.publish_all(events).await.unwrap();
    ensue.publish(NewEvent::new("reminder")).after(HOUR).timer("nudge").await.unwrap();
    ensue.drain().await.unwrap();
    ensue
}

async fn a_text_finds_whatever_has_it_as_an_id_a_key_or_a_name(world: World) {
    let ensue = shop(&world).await;
    let find = async |text: &str| ensue.operator().find(text).await.unwrap();
    let (main, billing) = (|| "main".to_owned(), Found::Name { name: "billing".into(), kind: Kind::Handler });
    for (text, expected) in [
        ("first", Found::Event { sequence: main(), position: 1, event_type: "sale".into() }),
        ("visit", Found::Chain),
        ("order-1", Found::Stream { sequence: main() }),
        ("till-0", Found::Model { reducer: "tills".into() }),
        ("73", Found::FailedKey),
        ("#2", Found::FailedMessage { id: 2 }),
        ("nudge", Found::Timer),
        ("sale", Found::EventType { sequence: main(), name: "sale".into() }),
        ("billing", billing.clone()),
        ("BILL", billing.clone()),
        ("biling", billing),
    ] {
        assert_eq!(find(text).await, [expected], "{text}");
    }
    assert_eq!([find("%").await, find("").await, find(&"x".repeat(20_000)).await], [[], [], []]);
}

async fn a_stream_has_its_models_and_its_failures(world: World) {
    let ensue = shop(&world).await;
    let story = ensue.operator().stream("main", "order-1").await.unwrap();
    let models = story
        .models
        .iter()
        .map(|one| format!("{} {} {}", one.reducer, one.model.key, one.model.json.replace(' ', "")));
    assert_eq!(
        Vec::from_iter(models),
        [r#"orders order-1 {"sales":2}"#, r#"tills till-0 {"sales":1}"#, r#"tills till-1 {"sales":2}"#]
    );
    let mut failed = Vec::from_iter(story.failed.iter().map(|message| message.position));
    failed.sort_unstable();
    assert_eq!((story.version, failed), (2, vec![1, 2]));
    assert!(matches!(ensue.operator().stream("main", "order-9").await, Err(Error::NotFound(_))));
}
