//! An edit of a projection builds a new generation by itself, while the old one goes on under its stored definition.

use ensue::model::ConcernCause;

use super::{deploys::LEASE, support::*};

tests![
    an_edit_builds_a_cold_generation_while_the_hot_one_goes_on,
    a_change_of_layout_or_of_other_settings_is_no_edit,
    a_further_edit_replaces_the_replay_and_taking_it_back_ends_it,
    an_option_swaps_when_the_replay_has_caught_up,
    releases_side_by_side_start_one_replay,
    a_reducer_in_code_can_take_over_from_a_projection,
];

/// Counts notes, and with a `step` of 2 or more also another type, under another key.
fn counts(step: u32) -> Projection {
    let events = if step > 1 { &["note.made", "other"][..] } else { &["note.made"] };
    let projection = Projection::new("counts").key_fields(["stream"].into_iter().filter(|_| step > 1));
    projection.on(ProjectionRule::new(events.iter().copied()).add("n", step.to_string()))
}

async fn release(world: &World, projection: Projection) -> Ensue<Db> {
    world.builder().projection(projection).build().await.unwrap()
}

/// Each generation as its number and state, with a mark if it is outdated.
async fn generations(ensue: &Ensue<Db>) -> Vec<String> {
    let all = status(ensue, "counts").await.reducer.unwrap().generations;
    all.iter()
        .map(|one| format!("{} {}{}", one.number, one.state, if one.outdated { "*" } else { "" }))
        .collect()
}

async fn is_said_to_be_outdated(ensue: &Ensue<Db>) -> bool {
    ensue
        .operator()
        .status()
        .await
        .unwrap()
        .concerns()
        .iter()
        .any(|concern| concern.cause == ConcernCause::Outdated)
}

async fn an_edit_builds_a_cold_generation_while_the_hot_one_goes_on(world: World) {
    let old = release(&world, counts(1)).await;
    publish_json(&old, &[("note.made", "A", r#"{"stream":"A"}"#), ("other", "B", r#"{"stream":"B"}"#)]).await;
    old.drain().await.unwrap();

    let new = release(&world, counts(2)).await;
    publish(&new, &["A2"]).await;
    new.drain().await.unwrap();
    assert_eq!(generations(&new).await, ["1 hot*", "2 cold"]);
    assert_eq!(view(&world, "counts").await, [r#"A={"n":2}@3"#]);
    assert!(!is_said_to_be_outdated(&new).await);
    let diff = new.operator().diff("counts", None, 10).await.unwrap();
    assert_eq!((diff.added, diff.changed), (1, 1));

    new.operator().swap("counts", false).await.unwrap();
    publish(&new, &["A3"]).await;
    new.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A={"n":6}@4"#, r#"B={"n":2}@2"#]);

    // The rollback has its code, although no program has the old rules any more. A restart does not undo it.
    new.operator().rollback("counts").await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A={"n":3}@4"#]);
    let restarted = release(&world, counts(2).keep_retired(2)).await;
    assert_eq!(generations(&restarted).await, ["1 hot*", "2 retired"]);
    assert!(is_said_to_be_outdated(&restarted).await);
    assert_eq!(restarted.operator().history("counts", None, "A", 0, 10).await.unwrap().events, 3);
    assert_eq!(generations(&release(&world, counts(1)).await).await, ["1 hot", "2 retired*"]);
}

async fn a_change_of_layout_or_of_other_settings_is_no_edit(world: World) {
    let one = ProjectionRule::new(["a", "b"]).when("data.x=='y'").add("p", "data.n*2").add("q.r", "1");
    release(&world, Projection::new("counts").key_fields(["{{type}}"]).on(one)).await;
    let other = ProjectionRule::new(["b", "a"])
        .when(" ( data['x'] == \"y\" ) ")
        .add("q['r']", "1")
        .add("p", "data.n\n* 2");
    let projection = Projection::new("counts").key_fields(["{{ type }}"]).on(other).index("p").batch_size(7);
    assert_eq!(generations(&release(&world, projection).await).await, ["1 hot"]);
}

async fn a_further_edit_replaces_the_replay_and_taking_it_back_ends_it(world: World) {
    publish(&release(&world, counts(1)).await, &["A1"]).await;
    release(&world, counts(2)).await.drain().await.unwrap();
    let third = release(&world, counts(3)).await;
    assert_eq!(generations(&third).await, ["1 hot*", "3 cold"]);
    until(0, async || world.number("SELECT count(*) FROM ensue._models_counts WHERE generation = 2").await)
        .await;

    // A restart does not start again what an operator has cancelled.
    third.operator().cancel_replay("counts").await.unwrap();
    assert_eq!(generations(&release(&world, counts(3)).await).await, ["1 hot*"]);
    let command = world.builder().projection(counts(4)).registration(ensue::Registration::Existing(None));
    let refusal = command.build().await.unwrap().operator().replay("counts").await.unwrap_err();
    assert!(refusal.to_string().contains("is not the deployed one"), "{refusal}");
    third.operator().replay("counts").await.unwrap();
    assert_eq!(generations(&third).await, ["1 hot*", "4 cold"]);
    assert_eq!(generations(&release(&world, counts(1)).await).await, ["1 hot"]);
}

async fn an_option_swaps_when_the_replay_has_caught_up(world: World) {
    publish(&release(&world, counts(1)).await, &["A1"]).await;
    let new = release(&world, counts(2).auto_swap(true)).await;
    let worker = Worker::start(&new);
    until(["1 retired*", "2 hot"], async || generations(&new).await).await;
    assert_eq!(view(&world, "counts").await, [r#"A={"n":2}@1"#]);

    // The option does not undo a rollback.
    new.operator().rollback("counts").await.unwrap();
    worker.stop().await;
    let restarted = release(&world, counts(2).auto_swap(true)).await;
    restarted.drain().await.unwrap();
    assert_eq!(generations(&restarted).await, ["1 hot*", "2 retired"]);
}

async fn releases_side_by_side_start_one_replay(world: World) {
    let start = async |step| {
        let builder = world.builder().lease(LEASE).registration(ensue::Registration::Run);
        let ensue = builder.projection(counts(step).auto_swap(true)).build().await.unwrap();
        (Worker::start(&ensue), ensue)
    };
    let (mut old, mut new) = (start(1).await, start(2).await);
    publish(&old.1, &["A1"]).await;
    until(["1 retired*", "2 hot"], async || generations(&new.1).await).await;
    for _ in 0..2 {
        old.0.stop().await;
        old = start(1).await;
        new.0.stop().await;
        // The old release runs the new definition while the new release is away.
        let published = old.1.publish(NewEvent::new("other").json(r#"{"stream":"A"}"#)).await.unwrap();
        old.1.wait_for("counts", &published, PATIENCE).await.unwrap();
        new = start(2).await;
    }
    assert_eq!(generations(&new.1).await, ["1 retired*", "2 hot"]);
    assert_eq!(view(&world, "counts").await, [r#"A={"n":6}@3"#]);

    // Once the new release has gone for good, the old one's definition comes back.
    new.0.stop().await;
    until(["2 retired*", "3 hot"], async || generations(&old.1).await).await;
    assert_eq!(view(&world, "counts").await, [r#"A={"n":1}@1"#]);
}

async fn a_reducer_in_code_can_take_over_from_a_projection(world: World) {
    release(&world, counts(1)).await;
    let in_code = world.builder().reducer(counter()).build().await.unwrap();
    publish(&in_code, &["A1"]).await;
    in_code.operator().replay("counts").await.unwrap();
    in_code.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A={"n":1}@1"#]);
    in_code.operator().swap("counts", false).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=1@1"]);

    let declared = release(&world, counts(2)).await;
    declared.drain().await.unwrap();
    assert_eq!(generations(&declared).await, ["1 retired*", "2 hot*", "3 cold"]);
}
