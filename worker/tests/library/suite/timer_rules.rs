//! Rules that keep a timer for each stream.

use ensue::{TimerRule, model::ConcernCause};

use super::support::*;

tests![
    a_rule_starts_anew_cancels_and_fires_with_the_last_data,
    the_result_is_the_same_however_far_behind_the_worker_is,
    a_due_timer_waits_for_an_unread_cancel_and_for_one_in_the_journal,
    rules_that_were_behind_fire_a_streams_timers_in_order,
    a_pattern_yields_to_a_closer_match_and_covers_no_event_that_a_rule_fires,
    rules_that_follow_rules_give_the_same_result_however_late_they_fire,
    a_rule_that_is_behind_holds_only_the_streams_that_it_has_to_read,
    a_fired_event_is_read_before_the_next_timer_of_its_stream_fires,
    an_imported_history_does_not_restart_a_rule_that_repeats,
    an_event_with_no_stream_goes_to_the_journal,
    a_paused_or_removed_rule_fires_nothing_and_forgetting_it_drops_its_timers,
];

fn abandoned() -> TimerRule {
    TimerRule::new("abandoned", HOUR * 2, "cart.abandoned")
        .events(["cart.updated"])
        .cancel(["cart.checked_out"])
}

async fn with(world: &World, rule: TimerRule) -> Ensue<Db> {
    world.builder().timer(rule).build().await.unwrap()
}

/// The events of a type, each as its stream and data.
async fn fired(ensue: &Ensue<Db>, event_type: &str) -> Vec<String> {
    let own = ensue
        .read(..)
        .as_stored()
        .await
        .unwrap()
        .into_iter()
        .filter(|event| event.meta.event_type() == event_type);
    own.map(|event| format!("{}{}", event.meta.stream().unwrap(), event.json().unwrap_or_default())).collect()
}

async fn a_rule_starts_anew_cancels_and_fires_with_the_last_data(world: World) {
    let ensue = with(&world, abandoned()).await;
    publish_json(
        &ensue,
        &[("cart.updated", "A", "1"), ("cart.updated", "B", "1"), ("cart.updated", "C", "1")],
    )
    .await;
    pass(&ensue, HOUR).await;
    let again = NewEvent::new("cart.updated").stream("A").json("2.50").id("again").correlation_id("visit");
    ensue.publish(again.time(Default::default())).await.unwrap();
    publish_json(&ensue, &[("cart.checked_out", "B", "0"), ("cart.checked_out", "D", "0")]).await;
    pass(&ensue, MINUTE * 58).await;

    let figures = status(&ensue, "abandoned").await;
    assert_eq!((figures.waiting, figures.done, figures.timer.unwrap().timers.pending), (0, 6, 2));
    assert_eq!(concerns(&ensue, ConcernCause::Overdue).await, [""; 0]);
    assert!(!ensue.cancel("A").await.unwrap(), "an application's names are apart from a rule's");
    pass(&ensue, MINUTE * 3).await;
    assert_eq!(fired(&ensue, "cart.abandoned").await, ["C1"]);
    pass(&ensue, HOUR * 9).await;
    assert_eq!(fired(&ensue, "cart.abandoned").await, ["C1", "A2.50"]);

    let [_, cause, RecordedEvent { meta, .. }] = &ensue.read_stream("A", ..).await.unwrap()[..] else {
        panic!()
    };
    assert_eq!((meta.correlation_id(), meta.causation_id()), ("visit", Some("again")));
    assert_eq!(meta.time(), cause.meta.recorded_at() + HOUR * 2);
}

async fn the_result_is_the_same_however_far_behind_the_worker_is(world: World) {
    for (seed, drains_every) in [(1, 1), (1, 7), (1, 1000), (2, 3), (2, 1000)] {
        let (world, mut random) = (world.another().await, fastrand::Rng::with_seed(seed));
        let ensue = with(&world, abandoned()).await;
        // Time moves in steps of 50 minutes, so a timer runs out between the second and the third step after its event.
        let (mut running, mut expected) = ([None::<u32>; 4], Vec::new());
        for step in 0..30 {
            for (stream, timer) in ["A", "B", "C", "D"].into_iter().zip(&mut running) {
                expected.extend(
                    timer.take_if(|set_at| step == *set_at + 3).map(|set_at| format!("{stream}{set_at}")),
                );
                let event_type = match random.u8(0..8) {
                    _ if step > 26 => continue,
                    0 | 1 => "cart.updated",
                    2 => "cart.checked_out",
                    _ => continue,
                };
                *timer = (event_type == "cart.updated").then_some(step);
                publish_json(&ensue, &[(event_type, stream, &step.to_string())]).await;
            }
            ensue.advance(MINUTE * 50).await.unwrap();
            if (step + 1) % drains_every == 0 {
                ensue.drain().await.unwrap();
            }
        }
        ensue.drain().await.unwrap();
        let mut found = fired(&ensue, "cart.abandoned").await;
        for events in [&mut found, &mut expected] {
            events.sort_by_key(|event| event.chars().next());
        }
        assert!(expected.len() > 4);
        assert_eq!(found, expected, "with the seed {seed}, and a drain every {drains_every} steps");
    }
}

async fn a_due_timer_waits_for_an_unread_cancel_and_for_one_in_the_journal(world: World) {
    let program = |upcast: Upcast| world.builder().upcast(upcast).timer(abandoned());
    let needs_total = || Upcast::new(["cart.checked_out"]).set("cents", "data.total * 100");
    let ensue = program(needs_total()).build().await.unwrap();
    publish_json(
        &ensue,
        &[("cart.updated", "A", "1"), ("cart.updated", "B", "1"), ("cart.updated", "C", "1")],
    )
    .await;
    ensue.drain().await.unwrap();
    ensue.publish_all((0..6000).map(|_| NewEvent::new("other"))).await.unwrap();
    publish_json(&ensue, &[("cart.checked_out", "A", r#"{"total": 1}"#), ("cart.checked_out", "B", "{}")])
        .await;
    pass(&ensue, HOUR * 3).await;
    assert_eq!(fired(&ensue, "cart.abandoned").await, ["C1"]);

    let _worker = Worker::start(&ensue);
    until_overdue(&ensue, "an event of B is in the rule's queue or journal, and may cancel it.").await;
    ensue.operator().discard(&JournalFilter::default()).await.unwrap();
    until(["C1", "B1"], async || fired(&ensue, "cart.abandoned").await).await;
}

async fn rules_that_were_behind_fire_a_streams_timers_in_order(world: World) {
    let remind = TimerRule::new("remind", HOUR, "cart.reminder").events(["cart.updated"]);
    let ensue = world.builder().timer(abandoned()).timer(remind).build().await.unwrap();
    publish_json(&ensue, &[("cart.updated", "A", "1")]).await;
    for (event_type, minutes) in [("first", 30), ("third", 90), ("fifth", 150)] {
        ensue.publish(NewEvent::new(event_type).stream("A")).after(MINUTE * minutes).await.unwrap();
    }
    pass(&ensue, HOUR * 5).await;
    let types = ensue.read(2..).await.unwrap().into_iter().map(|event| event.meta.event_type().to_owned());
    assert_eq!(Vec::from_iter(types), ["first", "cart.reminder", "third", "cart.abandoned", "fifth"]);
}

async fn a_pattern_yields_to_a_closer_match_and_covers_no_event_that_a_rule_fires(world: World) {
    let idle = TimerRule::new("idle", HOUR, "cart.idle")
        .events(["cart.*", "cart.paid.partly"])
        .cancel(["cart.paid*"]);
    let nag = TimerRule::new("nag", HOUR, "nag").events(["nag"]);
    let remind = TimerRule::new("remind", HOUR / 2, "cart.reminder").events(["cart.*"]);
    let ensue = world.builder().timer(idle).timer(remind).timer(nag).build().await.unwrap();
    let events = [
        ("cart.opened", "A"),
        ("cart.opened", "B"),
        ("cart.paid", "B"),
        ("cart.paid.partly", "C"),
        ("nag", "D"),
    ];
    publish_json(&ensue, &events.map(|(event_type, stream)| (event_type, stream, "1"))).await;
    for _ in 0..3 {
        pass(&ensue, MINUTE * 61).await;
    }
    assert_eq!(fired(&ensue, "cart.idle").await, ["A1", "C1"]);
    assert_eq!((fired(&ensue, "cart.reminder").await.len(), fired(&ensue, "nag").await.len()), (3, 4));
}

async fn an_event_with_no_stream_goes_to_the_journal(world: World) {
    let ensue = with(&world, abandoned()).await;
    publish_json(&ensue, &[("cart.updated", "", "1"), ("cart.updated", "A", "1")]).await;
    pass(&ensue, HOUR * 3).await;
    assert_eq!(fired(&ensue, "cart.abandoned").await, ["A1"]);
    assert!(journal(&ensue).await[0].starts_with(": it has no stream"));
}

async fn a_paused_or_removed_rule_fires_nothing_and_forgetting_it_drops_its_timers(world: World) {
    let ensue = with(&world, abandoned()).await;
    publish_json(&ensue, &[("cart.updated", "A", "1")]).await;
    ensue.publish(note("A1")).after(HOUR * 3).await.unwrap();

    ensue.drain().await.unwrap();
    ensue.operator().pause("abandoned").await.unwrap();
    pass(&ensue, HOUR * 4).await;
    assert_eq!(
        fired(&ensue, "note.made").await,
        [r#"A{"stream":"A"}"#],
        "a paused rule holds up no other timer"
    );
    let worker = Worker::start(&ensue);
    until_overdue(&ensue, "1 timer of abandoned is overdue by 2 h: the rule is paused.").await;

    worker.stop().await;

    let without = world.bare().await;
    without.operator().resume("abandoned").await.unwrap();
    pass(&without, HOUR * 4).await;
    let _worker = Worker::start(&without);
    until_overdue(&without, "no live worker has the rule.").await;
    without.operator().forget("abandoned").await.unwrap();

    assert_eq!(
        (fired(&ensue, "cart.abandoned").await, world.number("SELECT count(*) FROM ensue._timers").await),
        (vec![], 0)
    );
}

async fn rules_that_follow_rules_give_the_same_result_however_late_they_fire(world: World) {
    for drains_every in [1, 4, 1000] {
        let world = world.another().await;
        let rule = |name, minutes, events: &[&str], cancel: &[&str]| {
            TimerRule::new(name, MINUTE * minutes, name).events(events.to_vec()).cancel(cancel.to_vec())
        };
        let rules = [
            rule("nag", 65, &["ordered", "nag"], &["paid"]),
            rule("reminded", 45, &["ordered"], &["paid"]),
            rule("expired", 110, &["reminded"], &["paid"]),
            rule("unreminded", 75, &["ordered"], &["reminded"]),
        ];
        let ensue = rules.into_iter().fold(world.builder(), Builder::timer).build().await.unwrap();
        for step in 0..10 {
            let events: &[_] = match step {
                0 => &[("ordered", "A"), ("ordered", "B"), ("ordered", "C"), ("ordered", "D")],
                1 => &[("paid", "A")],
                3 => &[("paid", "B")],
                4 => &[("ordered", "D")],
                7 => &[("paid", "C")],
                _ => &[],
            };
            publish_json(
                &ensue,
                &Vec::from_iter(events.iter().map(|&(event_type, stream)| (event_type, stream, "0"))),
            )
            .await;
            ensue.advance(MINUTE * 30).await.unwrap();
            if (step + 1) % drains_every == 0 {
                ensue.drain().await.unwrap();
            }
        }
        ensue.drain().await.unwrap();

        let mut found = Vec::new();
        for stream in ["A", "B", "C", "D"] {
            let events = ensue.read_stream(stream, ..).await.unwrap();
            let fired = events.iter().filter(|event| event.meta.attribute::<String>("timerrule").is_some());
            let minute =
                |event: &RecordedEvent| (event.meta.time() - events[0].meta.time()).num_minutes() / 5 * 5;
            found.push(
                Vec::from_iter(fired.map(|event| format!("{} {}", event.meta.event_type(), minute(event))))
                    .join(", "),
            );
        }
        let expected = [
            "unreminded 75",
            "reminded 45, nag 65",
            "reminded 45, nag 65, nag 130, expired 155, nag 195",
            "reminded 45, nag 65, expired 155, reminded 165, nag 185, nag 250, expired 275",
        ];
        assert_eq!(found, expected, "with a drain every {drains_every} steps");
    }
}

async fn a_rule_that_is_behind_holds_only_the_streams_that_it_has_to_read(world: World) {
    let ensue = with(&world, abandoned()).await;
    // Another worker has the rule's lane, and never moves on.
    world
        .sql(
            r#"INSERT INTO ensue._workers (id, abilities, filters, stalls, migrations, started_at, beat_at, expires_at, process, host)
            VALUES ('stuck', '[{"code": ["abandoned", 1]}]', '[]', '[]', 99, 0, 0, 9000000000000000, 1, 'host')"#,
        )
        .await;
    world.sql("UPDATE ensue._lanes SET worker = 'stuck'").await;
    publish_json(&ensue, &[("cart.updated", "A", "1"), ("other", "B", "1")]).await;
    for (name, hours) in [("A1", 1), ("A3", 3), ("B3", 3)] {
        ensue.publish(note(name)).after(HOUR * hours).await.unwrap();
    }
    ensue.advance(HOUR * 4).await.unwrap();
    let _worker = Worker::start(&ensue);
    until(["A1", "B3"], async || ids(&ensue).await.split_off(2)).await;
    until_overdue(&ensue, "the rule abandoned has yet to read an earlier event of A.").await;
}

async fn a_fired_event_is_read_before_the_next_timer_of_its_stream_fires(world: World) {
    let first = TimerRule::new("a", HOUR * 2, "a").events(["x"]).cancel(["b"]);
    let ensue = world
        .builder()
        .timer(first)
        .timer(TimerRule::new("b", HOUR, "b").events(["a"]))
        .build()
        .await
        .unwrap();
    for _ in 0..2 {
        publish_json(&ensue, &[("x", "A", "0")]).await;
        ensue.advance(MINUTE * 150).await.unwrap();
    }
    pass(&ensue, HOUR * 9).await;
    let types = ensue.read(..).await.unwrap().into_iter().map(|event| event.meta.event_type().to_owned());
    assert_eq!(Vec::from_iter(types), ["x", "x", "a", "b"]);
}

async fn an_imported_history_does_not_restart_a_rule_that_repeats(world: World) {
    let ensue = with(&world, TimerRule::new("nag", HOUR, "nag").events(["x", "nag"]).cancel(["done"])).await;
    let line = |event_type, hours, more| {
        let time = (ensue.now() - HOUR * hours).to_rfc3339();
        format!(r#"{{"type": "{event_type}", "subject": "A", "time": "{time}"{more}}}"#)
    };
    let lines =
        [line("x", 30, ""), line("nag", 29, r#", "timerrule": "nag""#), line("done", 27, "")].join("\n");
    ensue.import(lines.as_bytes()).await.unwrap();
    pass(&ensue, HOUR * 3).await;
    assert_eq!((fired(&ensue, "nag").await.len(), timers(&ensue).await), (1, vec![]));

    // The stream now has an event of its own that is older than the imported one.
    pass(&ensue, HOUR * 100).await;
    ensue.import(line("nag", 50, r#", "timerrule": "nag""#).as_bytes()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!((fired(&ensue, "nag").await.len(), timers(&ensue).await.len()), (2, 1));
}
