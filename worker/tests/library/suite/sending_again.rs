use ensue::model::{AuditFilter, Handling};

use super::support::*;

tests![
    an_event_that_is_sent_again_runs_once_more_on_that_observer_alone,
    an_event_is_sent_again_beside_its_keys_other_events,
    only_a_finished_event_of_a_handler_or_a_destination_is_sent_again,
    an_operators_publish_is_audited_only_if_it_stores_an_event,
];

async fn audit(ensue: &Ensue<Db>) -> Vec<String> {
    let entries = ensue.operator().audit(&AuditFilter::default(), None, 9).await.unwrap();
    entries.iter().rev().map(|entry| format!("{} {}", entry.by, entry.what)).collect()
}

async fn an_event_that_is_sent_again_runs_once_more_on_that_observer_alone(world: World) {
    let other = Handler::new("other").on(async |_: Note, _: Context<'_, Db>| Ok::<_, Failure>(()));
    let ensue =
        world.builder().handler(recorder().lanes(2).mode(Mode::Sync)).handler(other).build().await.unwrap();
    publish(&ensue, &["A1", "B1"]).await;
    ensue.drain().await.unwrap();
    ensue.operator().by("ada").send_again("recorder", "main", 1).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(
        (world.effects().await, status(&ensue, "other").await.done),
        (vec!["A1".to_owned(), "B1".into(), "A1".into()], 2)
    );
    assert_eq!(audit(&ensue).await, ["ada sent the event at position 1 of main to recorder again"]);
    let outcome = ensue.operator().event("main", 1).await.unwrap().outcomes.remove(1);
    assert_eq!(
        (outcome.handling, Vec::from_iter(outcome.runs.iter().map(|run| run.is_inline))),
        (Handling::Done, vec![true, false])
    );

    // A failure goes to the journal, where it can be edited and discarded, and then sent and edited once more.
    world.script.fail("A1");
    for edits in 0..2 {
        ensue.operator().send_again("recorder", "main", 1).await.unwrap();
        ensue.drain().await.unwrap();
        let failed = ensue.operator().failed(&JournalFilter::default(), None, 9).await.unwrap().remove(0);
        ensue.operator().edit_and_retry(failed.id, edits, r#"{"stream":"Z"}"#).await.unwrap();
        ensue.drain().await.unwrap();
        ensue.operator().discard(&JournalFilter::observer("recorder")).await.unwrap();
        ensue.drain().await.unwrap();
    }
    world.script.fix("A1");
    ensue.operator().send_again("recorder", "main", 1).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(ensue.operator().event("main", 1).await.unwrap().outcomes[1].handling, Handling::Done);
    assert_eq!((world.effect_count().await, queue(&ensue, "recorder").await), (4, [0; 5]));
}

async fn an_event_is_sent_again_beside_its_keys_other_events(world: World) {
    let ensue = world.with(recorder()).await;
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    world.script.stall("A2");
    publish(&ensue, &["A2", "A3"]).await;
    let worker = Worker::start(&ensue);
    until(1, async || world.script.times_begun("A2")).await;
    ensue.operator().send_again("recorder", "main", 1).await.unwrap();
    until(["A1", "A1"], async || world.effects().await).await;
    world.script.release("A2");
    until(["A1", "A1", "A2", "A3"], async || world.effects().await).await;
    until([0; 5], async || queue(&ensue, "recorder").await).await;
    worker.stop().await;
}

async fn only_a_finished_event_of_a_handler_or_a_destination_is_sent_again(world: World) {
    let nothing = async |_: Note, _: Context<'_, Db>| Ok::<_, Failure>(());
    let ensue = (world.builder().handler(recorder()))
        .handler(Handler::new("picky").on(nothing).when("stream == 'B'"))
        .handler(Handler::new("vet").on(nothing).guard())
        .reducer(Reducer::<u32>::new("counts").on(|_: Note, _: &Metadata, _: Option<u32>| 1));
    let ensue = ensue.build().await.unwrap();
    world.script.fail("B1");
    publish(&ensue, &["A1", "B1", "B2"]).await;
    ensue.publish(NewEvent::new("other")).await.unwrap();
    ensue.drain().await.unwrap();
    publish(&ensue, &["C1"]).await;
    ensue.operator().status().await.unwrap();
    ensue.operator().send_again("recorder", "main", 1).await.unwrap();

    for (name, position, cause) in [
        ("recorder", 1, "has yet to finish"),
        ("recorder", 2, "retry it there"),
        ("recorder", 3, "has yet to finish"),
        ("recorder", 4, "does not follow `other`"),
        ("recorder", 5, "has yet to finish"),
        ("recorder", 6, "has no event at position 6"),
        ("picky", 1, "leaves this event out"),
        ("vet", 1, "belongs to a guard"),
        ("counts", 1, "would fold the event twice"),
    ] {
        let error = ensue.operator().send_again(name, "main", position).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{name} {position}: {error}");
    }
    let late = world.with(Handler::new("late").on(nothing)).await;
    let error = late.operator().send_again("late", "main", 1).await.unwrap_err().to_string();
    assert!(error.ends_with("backfill its position instead"), "{error}");
    assert_eq!(audit(&ensue).await.len(), 1);
}

async fn an_operators_publish_is_audited_only_if_it_stores_an_event(world: World) {
    let ensue = world.with(recorder().mode(Mode::Sync)).await;
    let operator = ensue.operator().by("ada");
    let event = |id: &str| {
        format!(r#"{{"type":"note.made","id":"{id}","subject":"secret","data":{{"stream":"secret"}}}}"#)
    };
    world.script.fail("B1");
    for (json, is_stored) in [
        (event("A1"), true),
        (event("A1"), true),
        (event("B1"), false),
        (format!("[{},{},{}]", event("A1"), event("A2"), event("A3")), true),
    ] {
        assert_eq!(operator.publish_as_operator(&json).unwrap().await.is_ok(), is_stored);
    }
    operator.publish_as_operator(&event("A4")).unwrap().after(HOUR).await.unwrap();
    operator.publish_json(&event("A5")).unwrap().await.unwrap();
    assert_eq!(
        audit(&ensue).await,
        [
            "ada published note.made with the id A1 in main",
            "ada published 2 events, the first a note.made with the id A2, in main",
            "ada set a timer for note.made with the id A4 in main"
        ]
    );
}
