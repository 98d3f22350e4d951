//! An action is refused if it would differ from what its user saw.

use super::support::*;

tests![
    a_bulk_action_covers_no_more_than_its_count,
    every_action_on_a_generation_is_held_to_its_number,
    consent_covers_only_the_consequences_that_were_accepted,
    a_stored_rollback_waits_for_a_risk_that_was_not_accepted,
    a_keys_replay_asks_before_it_takes_in_a_discard_or_leaves_out_a_failure,
    a_late_event_does_not_bring_a_discarded_one_back,
    a_refused_rollback_leaves_an_ordered_swap_standing,
];

fn codes(outcome: ensue::Result<impl std::fmt::Debug>) -> Vec<String> {
    let Err(Error::Unconfirmed(preview)) = outcome else { panic!("{outcome:?}") };
    preview.consequences.into_iter().map(|one| one.code).collect()
}

fn accepting(ensue: &Ensue<Db>, codes: &[&str]) -> ensue::Operator {
    let mut expected = Expected::default();
    expected.accept = Some(codes.iter().map(ToString::to_string).collect());
    ensue.operator().expecting(expected)
}

async fn replayed(ensue: &Ensue<Db>, version: u32) {
    ensue.operator().replay("counts").version(version).await.unwrap();
    ensue.drain().await.unwrap();
}

async fn hot(ensue: &Ensue<Db>) -> u32 {
    generation(ensue, GenerationState::Hot).await.unwrap().number
}

async fn a_bulk_action_covers_no_more_than_its_count(world: World) {
    let ensue = world.with(recorder()).await;
    ["A1", "B1", "C1"].into_iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "B1"]).await;
    ensue.drain().await.unwrap();
    let all = JournalFilter::observer("recorder");
    let (count, last) = ensue.operator().count_failed(&all).await.unwrap();
    publish(&ensue, &["C1"]).await;
    ensue.drain().await.unwrap();

    let operator = ensue.operator().expecting(Expected::default().count(count));
    for outcome in [operator.discard(&all).await, operator.retry(&all).await] {
        assert!(outcome.unwrap_err().to_string().contains("would cover 3 messages, and only 2"));
    }
    assert_eq!(queue(&ensue, "recorder").await, [0, 0, 0, 0, 3]);
    assert_eq!(operator.discard(&all.failed_until(last.unwrap())).await.unwrap().total, 2);
}

async fn every_action_on_a_generation_is_held_to_its_number(world: World) {
    let ensue = world.builder().reducer(counter().hot_at_first()).reducer(doubler()).build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    replayed(&ensue, 2).await;
    ensue.operator().swap("counts", false).await.unwrap();
    replayed(&ensue, 2).await;

    let stale = ensue.operator().expecting(Expected::default().generation(9));
    let outcomes = [
        stale.swap("counts", true).await,
        stale.swap_when_caught_up("counts", true).await,
        stale.finish_replay("counts").then_swap().await.map(drop),
        stale.pause_replay("counts").await,
        stale.cancel_replay("counts").await,
        stale.rollback("counts").consent(true).await.map(drop),
        stale.cancel_rollback("counts").await,
        stale.drop_retired("counts").await.map(drop),
        stale.replay_key("counts", "A", true).await.map(drop),
    ];
    for outcome in outcomes {
        assert!(outcome.unwrap_err().to_string().contains("generation 9 of `counts` does not exist now"));
    }

    let once = ensue.operator().expecting(Expected::default().generation(1));
    once.rollback("counts").await.unwrap();
    let twice = once.rollback("counts").await.unwrap_err().to_string();
    assert!(
        twice.contains("generation 1 of `counts` is hot now, and this would act on generation 2"),
        "{twice}"
    );
    assert_eq!(hot(&ensue).await, 1);
}

async fn consent_covers_only_the_consequences_that_were_accepted(world: World) {
    let program = world.builder().reducer(counter().hot_at_first()).reducer(fallible(&world).version(2));
    let ensue = program.build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    replayed(&ensue, 1).await;
    ensue.operator().swap("counts", false).await.unwrap();
    world.script.fail("A1");
    replayed(&ensue, 2).await;

    let asked = ensue.operator().swap("counts", false).await.unwrap_err().to_string();
    assert!(asked.contains("failed on an event") && asked.contains("is empty"), "{asked}");
    let all = ["failed:1", "empty", "deletes-1"];
    let listed = generation(&ensue, GenerationState::Cold).await.unwrap().consequences;
    assert_eq!(listed.into_iter().map(|one| one.code).collect::<Vec<_>>(), all);
    for partial in [["failed:1", "empty"], ["failed:1", "deletes-1"], ["empty", "deletes-1"]] {
        assert_eq!(codes(accepting(&ensue, &partial).swap("counts", true).await), all);
    }

    ensue.operator().swap_when_caught_up("counts", true).await.unwrap();
    assert_eq!(codes(accepting(&ensue, &[]).rollback("counts").await), ["calls-off-3"]);
    assert!(generation(&ensue, GenerationState::Cold).await.unwrap().swapping);
    accepting(&ensue, &all).swap("counts", false).await.unwrap();
    assert_eq!(hot(&ensue).await, 3);
}

async fn a_stored_rollback_waits_for_a_risk_that_was_not_accepted(world: World) {
    let ensue =
        world.builder().reducer(fallible(&world).hot_at_first()).reducer(doubler()).build().await.unwrap();
    publish(&ensue, &["C1"]).await;
    replayed(&ensue, 2).await;
    ensue.operator().swap("counts", false).await.unwrap();
    ["A1", "B1"].into_iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "B1"]).await;
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    let risk = async || generation(&ensue, GenerationState::Retired).await.unwrap().risk.unwrap_or_default();

    accepting(&ensue, &["failed:1"]).rollback("counts").until(async {}).await.unwrap();
    until(true, async || risk().await.contains("failed on 2 events")).await;
    assert_eq!(hot(&ensue).await, 2);
    operator.replay("counts").await.unwrap();
    let order = operator.swap_when_caught_up("counts", true).await.unwrap_err();
    assert!(order.to_string().contains("is being rolled back"), "{order}");
    accepting(&ensue, &["failed:2"]).rollback("counts").until(async {}).await.unwrap();
    until(1, async || hot(&ensue).await).await;
    worker.stop().await;
}

async fn a_keys_replay_asks_before_it_takes_in_a_discard_or_leaves_out_a_failure(world: World) {
    for keyed in BY_STREAM_AND_BY_OWN_KEY {
        let world = world.another().await;
        let ensue = world.builder().reducer(keyed(fallible(&world))).build().await.unwrap();
        let operator = ensue.operator();
        ["A2", "A3"].into_iter().for_each(|id| world.script.fail(id));
        publish(&ensue, &["A1", "A2", "A3", "A4"]).await;
        ensue.drain().await.unwrap();
        operator.discard(&JournalFilter::observer("counts")).await.unwrap();
        ensue.drain().await.unwrap();
        let history = async || {
            let history = operator.history("counts", None, "A", 0, 9).await.unwrap();
            let steps = history.steps.into_iter().map(|step| (step.model.unwrap(), step.discarded));
            (steps.collect::<Vec<_>>(), history.failed, history.unfinished)
        };

        assert_eq!(codes(accepting(&ensue, &[]).replay_key("counts", "A", false).await), ["failed:1"]);
        world.script.fix("A2");
        assert_eq!(history().await, (vec![("1".into(), false), ("1".into(), true)], 1, 1));
        assert_eq!(
            codes(accepting(&ensue, &[]).replay_key("counts", "A", false).await),
            ["discarded:1", "failed:1"]
        );
        assert_eq!(operator.replay_key("counts", "A", true).await.unwrap().unwrap().json, "2");
        assert_eq!(history().await, (vec![("1".into(), false), ("2".into(), false)], 1, 1));
    }
}

async fn a_late_event_does_not_bring_a_discarded_one_back(world: World) {
    let script = world.script.clone();
    let reducer = fallible(&world).key(move |event| {
        assert!(event.meta.id() != "A3" || script.verdict("the key").is_ok(), "it has no key yet");
        event.meta.stream().map(str::to_owned)
    });
    let ensue = world.builder().reducer(reducer).build().await.unwrap();
    ["A2", "the key"].into_iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "A2", "A3"]).await;
    ensue.drain().await.unwrap();
    ensue.operator().discard(&JournalFilter::observer("counts").key("A")).await.unwrap();
    ensue.drain().await.unwrap();

    ["A2", "the key"].into_iter().for_each(|id| world.script.fix(id));
    assert_eq!(ensue.operator().retry(&JournalFilter::observer("counts")).await.unwrap().total, 1);
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=2@3"]);
}

async fn a_refused_rollback_leaves_an_ordered_swap_standing(world: World) {
    let ensue =
        world.builder().reducer(fallible(&world).hot_at_first()).reducer(doubler()).build().await.unwrap();
    let operator = ensue.operator();
    replayed(&ensue, 2).await;
    operator.swap("counts", false).await.unwrap();
    world.script.fail("A1");
    publish(&ensue, &["A1"]).await;
    replayed(&ensue, 1).await;
    operator.swap_when_caught_up("counts", true).await.unwrap();
    let is_ordered = async || generation(&ensue, GenerationState::Cold).await.unwrap().swapping;

    assert!(matches!(operator.rollback("counts").await, Err(Error::ConsentNeeded(_))));
    assert!(is_ordered().await);
    operator.rollback("counts").consent(true).await.unwrap();
    assert!(!is_ordered().await);
}
