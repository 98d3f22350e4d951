use chrono::{DateTime, TimeDelta};
use ensue::model::{EventFilter, Handling, MessageState};

use super::support::*;

tests![
    the_log_is_filtered_and_paged_newest_first,
    a_list_cuts_long_data_and_an_event_gives_it_whole,
    an_event_shows_what_each_observer_did,
    an_event_shows_its_causes_and_effects,
    a_ring_of_causes_lists_each_event_once,
    a_queue_lists_its_events_by_state,
    a_selection_of_messages_is_retried,
    a_long_log_is_searched_through_its_summaries,
];

async fn found(ensue: &Ensue<Db>, change: impl FnOnce(&mut EventFilter)) -> Vec<String> {
    let mut filter = EventFilter::default();
    change(&mut filter);
    let (mut ids, mut before) = (Vec::new(), None);
    loop {
        let page = ensue.operator().events(&filter, before, 2).await.unwrap();
        ids.extend(page.events.into_iter().map(|event| event.id));
        before = page.next;
        if before.is_none() {
            return ids;
        }
    }
}

async fn the_log_is_filtered_and_paged_newest_first(world: World) {
    let (ensue, day) = (world.bare().await, |number| DateTime::UNIX_EPOCH + TimeDelta::days(number));
    let other = NewEvent::new("other.thing").id("X").correlation_id("A1");
    let events = [note("A1"), note("B1"), note("A2").correlation_id("A1"), other, note("A3")];
    ensue
        .publish_all(events.into_iter().zip(1..).map(|(event, number)| event.time(day(number))))
        .await
        .unwrap();
    ensue.publish(note("A9").correlation_id("A1")).sequence("second").await.unwrap();

    assert_eq!(found(&ensue, |_| ()).await, ["A3", "X", "A2", "B1", "A1"]);
    assert_eq!(found(&ensue, |filter| filter.sequence = Some("second".into())).await, ["A9"]);
    assert_eq!(found(&ensue, |filter| filter.event_type = Some("other.*".into())).await, ["X"]);
    assert_eq!(found(&ensue, |filter| filter.stream = Some("A".into())).await, ["A3", "A2", "A1"]);
    assert_eq!(found(&ensue, |filter| filter.id = Some("B1".into())).await, ["B1"]);
    assert_eq!(
        found(&ensue, |filter| filter.correlation_id = Some("A1".into())).await,
        ["A9", "X", "A2", "A1"]
    );
    let in_main = |filter: &mut EventFilter| {
        (filter.correlation_id, filter.sequence) = (Some("A1".into()), Some("main".into()))
    };
    assert_eq!(found(&ensue, in_main).await, ["X", "A2", "A1"]);
    assert!(found(&ensue, |filter| filter.correlation_id = Some("A2".into())).await.is_empty());
    let both = |filter: &mut EventFilter| {
        (filter.correlation_id, filter.stream) = (Some("A1".into()), Some("A".into()))
    };
    assert_eq!(found(&ensue, both).await, ["A9", "A2", "A1"]);
    let times = |filter: &mut EventFilter| (filter.since, filter.until) = (Some(day(2)), Some(day(4)));
    assert_eq!(found(&ensue, times).await, ["A2", "B1"]);

    let reversed =
        ensue.operator().events(&EventFilter::default().since(day(4)).until(day(2)), None, 2).await;
    assert_eq!(reversed.unwrap_err().to_string(), "the range ends before it starts; swap its ends");
    let misplaced_star = EventFilter::default().event_type("*.thing");
    let refusal = ensue.operator().events(&misplaced_star, None, 2).await.unwrap_err();
    assert!(refusal.to_string().contains("`*` can only come last"), "{refusal}");
}

async fn a_list_cuts_long_data_and_an_event_gives_it_whole(world: World) {
    let (ensue, data) = (world.bare().await, format!(r#"{{"z":1.10,"a":"{}"}}"#, "é".repeat(400)));
    ensue.publish(note("A1").json(&data).attribute("tenant", "north")).await.unwrap();

    let listed = ensue.operator().events(&EventFilter::default(), None, 1).await.unwrap().events.remove(0);
    assert_eq!((listed.data, listed.data_cut), (Some(data.chars().take(300).collect()), true));
    let story = ensue.operator().event("main", 1).await.unwrap();
    assert_eq!((story.event.data, story.attributes.as_deref()), (Some(data), Some(r#"{"tenant":"north"}"#)));
    let missing = ensue.operator().event("main", 2).await.unwrap_err();
    assert_eq!(missing.to_string(), "the sequence `main` has no event at position 2");
}

async fn an_event_shows_what_each_observer_did(world: World) {
    publish(&world.bare().await, &["Old1"]).await;
    let ensue = world.with(recorder()).await;
    let (operator, only) = (ensue.operator(), |key: &str| JournalFilter::default().key(key));
    ["B1", "C1", "D1"].iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "B1", "B2", "C1", "D1"]).await;
    ensue.drain().await.unwrap();
    world.script.fix("D1");
    operator.discard(&only("C")).await.unwrap();
    operator.retry(&only("D")).await.unwrap();
    ensue.drain().await.unwrap();
    publish(&ensue, &["E1"]).await;
    ensue.publish(NewEvent::new("unmatched")).await.unwrap();

    let outcomes = async |position| {
        let outcomes = operator.event("main", position).await.unwrap().outcomes;
        Vec::from_iter(outcomes.iter().map(|one| (one.handling, one.attempts.len(), one.message.is_some())))
    };
    assert_eq!(outcomes(1).await, [(Handling::Earlier, 0, false)]);
    assert_eq!(outcomes(2).await, [(Handling::Done, 0, false)]);
    assert_eq!(outcomes(3).await, [(Handling::Failed, 1, true)]);
    assert_eq!(outcomes(4).await, [(Handling::Held, 0, false)]);
    assert_eq!(outcomes(5).await, [(Handling::Discarded, 1, false)]);
    assert_eq!(outcomes(6).await, [(Handling::Done, 1, false)]);
    assert_eq!(outcomes(7).await, [(Handling::Waiting, 0, false)]);
    assert_eq!(outcomes(8).await, []);

    assert_eq!(operator.backfill("recorder").spawn().await.unwrap(), 1);
    until([(Handling::Done, 0, false)], async || outcomes(1).await).await;
    let refusal = operator.backfill("recorder").positions(1..=2).spawn().await.unwrap_err();
    assert!(matches!(refusal, Error::ConsentNeeded(_) | Error::Refused(_)), "{refusal}");
}

async fn tree(ensue: &Ensue<Db>, position: i64) -> Vec<String> {
    let story = ensue.operator().event("main", position).await.unwrap();
    story.tree.iter().map(|one| format!("{}{}", "-".repeat(one.depth as usize), one.event.id)).collect()
}

async fn an_event_shows_its_causes_and_effects(world: World) {
    let ensue = world.bare().await;
    ensue.publish(note("A1")).await.unwrap();
    for (id, cause) in [("B1", "A1"), ("B2", "A1"), ("C1", "B1"), ("C2", "B1")] {
        ensue.publish(note(id).causation_id(cause)).await.unwrap();
    }
    ensue.publish(note("D1").causation_id("C1")).sequence("second").await.unwrap();

    assert_eq!(tree(&ensue, 1).await, ["A1", "-B1", "--C1", "---D1", "--C2", "-B2"]);
    assert_eq!(tree(&ensue, 4).await, ["A1", "-B1", "--C1", "---D1"]);
    assert!(!ensue.operator().event("main", 1).await.unwrap().tree_cut);

    ensue.publish_all((0..101).map(|number| note(&format!("E{number}")).causation_id("B2"))).await.unwrap();
    let crowded = ensue.operator().event("main", 3).await.unwrap();
    assert_eq!((crowded.tree.len(), crowded.tree_cut), (102, true));
}

async fn a_ring_of_causes_lists_each_event_once(world: World) {
    let ensue = world.bare().await;
    let ring = [note("A1").causation_id("B1"), note("B1").causation_id("A1"), note("C1").causation_id("C1")];
    ensue.publish_all(ring).await.unwrap();
    assert_eq!(
        (tree(&ensue, 1).await, tree(&ensue, 3).await),
        (vec!["B1".into(), "-A1".into()], vec!["C1".into()])
    );
}

async fn a_queue_lists_its_events_by_state(world: World) {
    let ensue = world.with(recorder().retries(5).backoff(Backoff::fixed(HOUR))).await;
    ["A1", "B1"].iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "A2", "B1", "B2", "A3", "C1"]).await;
    ensue.drain().await.unwrap();
    publish(&ensue, &["D1", "D2", "D3"]).await;

    let operator = ensue.operator();
    let listed = async |state, key, after| {
        let page = operator.queued("recorder", state, key, after, 2).await.unwrap();
        (page.messages.into_iter().map(|message| message.event.id).collect::<Vec<_>>().join(" "), page.next)
    };
    assert_eq!(listed(MessageState::Waiting, None, None).await, ("D1 D2".into(), Some(8)));
    assert_eq!(listed(MessageState::Waiting, None, Some(8)).await, ("D3".into(), None));
    assert_eq!(listed(MessageState::Held, None, None).await, ("A2 B2".into(), Some(4)));
    assert_eq!(listed(MessageState::Held, Some("A"), None).await, ("A2 A3".into(), None));
    assert_eq!(listed(MessageState::Failed, None, None).await, (String::new(), None));

    let first =
        operator.queued("recorder", MessageState::Retrying, None, None, 1).await.unwrap().messages.remove(0);
    assert_eq!((first.attempts, first.error.as_deref()), (1, Some("A1 is told to fail")));
    assert!(first.due_at.unwrap() > first.event.recorded_at + HOUR / 2);
}

async fn a_selection_of_messages_is_retried(world: World) {
    let ensue = world.with(recorder()).await;
    for id in ["A1", "B1", "C1"] {
        world.script.fail(id);
        publish(&ensue, &[id]).await;
        ensue.drain().await.unwrap();
        world.script.fix(id);
    }
    let operator = ensue.operator();
    let failed = operator.failed(&JournalFilter::default(), None, 10).await.unwrap();
    let among = |ids| JournalFilter::default().ids(ids);
    assert_eq!(operator.retry(&among(vec![])).await.unwrap().total, 0);
    assert_eq!(operator.retry(&among(vec![failed[0].id, failed[2].id])).await.unwrap().total, 2);
    ensue.drain().await.unwrap();
    assert_eq!(operator.failed(&JournalFilter::default(), None, 10).await.unwrap(), failed[1..2]);
}

async fn a_long_log_is_searched_through_its_summaries(world: World) {
    const RARE: [i64; 6] = [20_400, 20_001, 20_000, 10_001, 10_000, 1];
    let (ensue, second) = (world.bare().await, |number| DateTime::UNIX_EPOCH + TimeDelta::seconds(number));
    let line = |number: i64| {
        let event_type = if RARE.contains(&number) { "rare.find" } else { "tick" };
        // Times need not follow positions.
        let time = second(if number == 15_000 { 5 } else { number }).to_rfc3339();
        format!("{{\"id\": \"{number}\", \"type\": \"{event_type}\", \"time\": \"{time}\"}}\n")
    };
    ensue.import((1..=20_500).map(line).collect::<String>().as_bytes()).await.unwrap();
    let blocks = async || world.number("SELECT count(DISTINCT block) FROM ensue._spans").await;
    assert_eq!(blocks().await, 2);

    let search = async || {
        let rare = found(&ensue, |filter| filter.event_type = Some("rare.*".into())).await;
        assert_eq!(rare, RARE.map(|number| number.to_string()));
        let times =
            |filter: &mut EventFilter| (filter.since, filter.until) = (Some(second(4)), Some(second(6)));
        assert_eq!(found(&ensue, times).await, ["15000", "5", "4"]);
        assert!(found(&ensue, |filter| filter.event_type = Some("none".into())).await.is_empty());
    };
    search().await;
    world.sql("DELETE FROM ensue._spans").await;
    search().await;
    let worker = Worker::start(&ensue);
    until(2, blocks).await;
    worker.stop().await;
    search().await;
}
