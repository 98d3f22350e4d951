//! A replay in the middle of a deploy keeps what other releases want of its version, and no more.

use ensue::Registration;

use super::{
    deploys::{LEASE, memo, wide_counter},
    support::*,
};

tests![
    a_replay_by_an_older_release_passes_over_nothing,
    the_first_replay_of_a_version_keeps_the_types_of_a_release_that_was_rolled_back,
    and_of_one_that_had_long_been_live,
    and_of_the_release_in_force_when_a_stale_command_starts_it,
    it_keeps_none_of_a_release_that_has_expired,
    nor_one_that_only_another_version_still_has,
    nor_any_from_before_the_reducer_was_forgotten,
    a_type_that_was_given_up_comes_back_in_no_later_generation,
    a_version_is_never_folded_under_two_kinds_of_key,
];

/// Version 1 is hot, so version 2 has no generation to hold its wants.
fn release(world: &World, second: Reducer<i64>) -> Builder<Db> {
    world.builder().reducer(counter().hot_at_first()).reducer(second.version(2))
}

async fn deploy(world: &World, second: Reducer<i64>) -> Ensue<Db> {
    release(world, second).build().await.unwrap()
}

async fn command(world: &World, second: Reducer<i64>) -> Ensue<Db> {
    release(world, second).registration(Registration::Only("counts".to_owned())).build().await.unwrap()
}

async fn publish_a_memo_between_notes(ensue: &Ensue<Db>) {
    ensue.publish_all([note("A1"), memo("A2"), note("A3")]).await.unwrap();
}

async fn assert_that_a_replay_keeps_the_memo(old: &Ensue<Db>) {
    old.operator().replay("counts").await.unwrap();
    let refusal = old.operator().finish_replay("counts").then_swap().await.unwrap_err();
    let Error::ConsentNeeded(risk) = refusal else { panic!("{refusal}") };
    assert!(
        risk.ends_with("waits for a release that handles memo.made, so some models are out of date"),
        "{risk}"
    );
    assert_eq!(status(old, "counts").await.reducer.unwrap().generations.pop().unwrap().risk, Some(risk));
}

async fn assert_that_a_replay_passes_the_memo(world: &World, old: &Ensue<Db>) {
    old.operator().replay("counts").await.unwrap();
    old.operator().finish_replay("counts").then_swap().await.unwrap();
    assert_eq!(view(world, "counts").await, ["A=2@3"]);
}

async fn a_replay_by_an_older_release_passes_over_nothing(world: World) {
    let new = world.builder().reducer(wide_counter()).build().await.unwrap();
    new.publish_all([note("A1"), memo("A2")]).await.unwrap();
    new.drain().await.unwrap();

    let old = world.builder().reducer(counter()).build().await.unwrap();
    old.operator().replay("counts").await.unwrap();
    let swapped = old.operator().finish_replay("counts").then_swap().await;
    assert!(matches!(swapped, Err(Error::ConsentNeeded(_))), "{swapped:?}");
    new.drain().await.unwrap();
    new.operator().swap("counts", false).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=10@2"]);
}

async fn the_first_replay_of_a_version_keeps_the_types_of_a_release_that_was_rolled_back(world: World) {
    deploy(&world, wide_counter()).await;
    let old = deploy(&world, counter()).await;
    publish_a_memo_between_notes(&old).await;
    // A cancelled replay leaves no generation either.
    old.operator().replay("counts").await.unwrap();
    old.operator().cancel_replay("counts").await.unwrap();
    assert_that_a_replay_keeps_the_memo(&old).await;

    let new = deploy(&world, wide_counter()).await;
    new.drain().await.unwrap();
    new.operator().swap("counts", false).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=11@3"]);
}

async fn and_of_one_that_had_long_been_live(world: World) {
    let new = release(&world, wide_counter()).lease(LEASE).build().await.unwrap();
    world.sql("UPDATE ensue._version_wants SET declared_at = 0").await;
    until(0, async || world.number("SELECT count(*) FROM ensue._version_wants WHERE declared_at = 0").await)
        .await;
    drop(new);
    let last_beat_ends = "SELECT max(expires_at) FROM ensue._processes";
    until(true, async || world.number(last_beat_ends).await < chrono::Utc::now().timestamp_micros()).await;

    let old = deploy(&world, counter()).await;
    publish_a_memo_between_notes(&old).await;
    assert_that_a_replay_keeps_the_memo(&old).await;
}

async fn and_of_the_release_in_force_when_a_stale_command_starts_it(world: World) {
    deploy(&world, wide_counter()).await;
    let stale = command(&world, counter()).await;
    publish_a_memo_between_notes(&stale).await;
    stale.advance(HOUR * 2).await.unwrap();
    assert_that_a_replay_keeps_the_memo(&stale).await;
}

async fn it_keeps_none_of_a_release_that_has_expired(world: World) {
    for has_a_generation in [false, true] {
        let world = world.another().await;
        let new = deploy(&world, wide_counter()).await;
        if has_a_generation {
            new.operator().replay("counts").await.unwrap();
            new.operator().finish_replay("counts").then_swap().await.unwrap();
        }
        drop(new);
        let old = deploy(&world, counter()).await;
        old.advance(HOUR * 2).await.unwrap();
        publish_a_memo_between_notes(&old).await;
        assert_that_a_replay_passes_the_memo(&world, &old).await;
    }
}

async fn nor_one_that_only_another_version_still_has(world: World) {
    let release = |second: Reducer<i64>| {
        let builder = world.builder().unwanted_after(Duration::ZERO);
        builder.reducer(wide_counter().hot_at_first()).reducer(second.version(2)).build()
    };
    release(wide_counter()).await.unwrap();
    let narrow = release(counter()).await.unwrap();
    publish_a_memo_between_notes(&narrow).await;
    assert_that_a_replay_passes_the_memo(&world, &narrow).await;
}

async fn nor_any_from_before_the_reducer_was_forgotten(world: World) {
    deploy(&world, wide_counter()).await;
    world.builder().build().await.unwrap().operator().forget("counts").await.unwrap();
    let old = deploy(&world, counter()).await;
    publish_a_memo_between_notes(&old).await;
    assert_that_a_replay_passes_the_memo(&world, &old).await;
}

async fn a_type_that_was_given_up_comes_back_in_no_later_generation(world: World) {
    for has_a_retired_generation in [false, true] {
        let world = world.another().await;
        let old = deploy(&world, counter()).await;
        for _ in 0..if has_a_retired_generation { 2 } else { 0 } {
            old.operator().replay("counts").await.unwrap();
            old.operator().finish_replay("counts").then_swap().await.unwrap();
        }
        deploy(&world, wide_counter()).await;
        publish_a_memo_between_notes(&old).await;
        assert_that_a_replay_keeps_the_memo(&old).await;
        old.drain().await.unwrap();
        old.operator()
            .discard(&JournalFilter::observer("counts").class(FailureClass::Undeployed))
            .await
            .unwrap();
        old.operator().cancel_replay("counts").await.unwrap();
        assert_that_a_replay_passes_the_memo(&world, &old).await;
    }
}

async fn a_version_is_never_folded_under_two_kinds_of_key(world: World) {
    let by_own_key = || BY_STREAM_AND_BY_OWN_KEY[1](counter());
    deploy(&world, counter()).await;
    let new = deploy(&world, by_own_key()).await;
    publish_a_memo_between_notes(&new).await;
    let stale = command(&world, counter()).await;
    let refusal = stale.operator().replay("counts").await.unwrap_err().to_string();
    assert!(refusal.contains("gives version 2 of `counts` other keys"), "{refusal}");

    new.operator().replay("counts").await.unwrap();
    let refusal = stale.operator().finish_replay("counts").await.unwrap_err();
    assert!(matches!(refusal, Error::Refused(_)), "{refusal}");

    // A newer release is live, so the older one has nothing to record.
    let _worker = Worker::start(&new);
    until(1, async || world.number("SELECT count(*) FROM ensue._processes").await).await;
    let refusal = release(&world, counter()).build().await.err().unwrap().to_string();
    assert!(refusal.contains("version 2 has models under other keys"), "{refusal}");
}
