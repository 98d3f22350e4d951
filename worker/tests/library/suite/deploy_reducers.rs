//! A reducer that gains an event type in a deploy has right models, or is refused.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use super::{
    deploys::{Memo, memo, wide_counter},
    support::*,
};

tests![
    a_reducer_that_gains_a_type_has_right_sums_whichever_release_reads_it,
    a_reducer_cannot_gain_a_type_that_it_has_passed,
    nor_one_whose_events_were_given_up,
    many_events_that_had_no_key_are_placed_in_one_fold,
];

async fn a_reducer_that_gains_a_type_has_right_sums_whichever_release_reads_it(world: World) {
    for keyed in BY_STREAM_AND_BY_OWN_KEY {
        let world = world.another().await;
        let old = world.builder().reducer(keyed(counter())).build().await.unwrap();
        let old_worker = Worker::start(&old);
        old.wait_for("counts", &old.publish(note("A1")).await.unwrap(), PATIENCE).await.unwrap();

        let new = world.builder().reducer(keyed(wide_counter())).build().await.unwrap();
        new.publish_all([note("A2"), memo("A3"), note("A4"), memo("A5"), note("B1")]).await.unwrap();
        until(Some(1), async || old.model::<i64>("counts", "B").await.unwrap()).await;
        old_worker.stop().await;
        new.drain().await.unwrap();
        assert_eq!(view(&world, "counts").await, ["A=210@5", "B=1@6"]);
    }
}

async fn a_reducer_cannot_gain_a_type_that_it_has_passed(world: World) {
    let old = world.builder().reducer(counter()).build().await.unwrap();
    old.publish_all([note("A1"), memo("A2")]).await.unwrap();
    old.drain().await.unwrap();

    let refusal = world.builder().reducer(wide_counter()).build().await.err().unwrap().to_string();
    assert_eq!(
        world.builder().reducer(wide_counter()).migration_sql().await.unwrap_err().to_string(),
        refusal
    );
    assert_eq!(
        refusal,
        "reducer `counts`: version 1 has already passed events of the type `memo.made`, from position 2 on, so its \
         models would lack them; give this code a new version, and run `replay counts --swap`"
    );
    assert_eq!(status(&old, "counts").await.events, [Note::TYPE]);

    let new = world.builder().reducer(wide_counter().version(2)).build().await.unwrap();
    new.operator().replay("counts").await.unwrap();
    new.operator().finish_replay("counts").then_swap().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=10@2"]);

    // It has folded all of the type's events, so it may lose the type and have it again.
    world.builder().unwanted_after(Duration::ZERO).reducer(counter().version(2)).build().await.unwrap();
    assert_eq!(status(&old, "counts").await.events, [Note::TYPE]);
    world.builder().reducer(wide_counter().version(2)).build().await.unwrap();
}

async fn nor_one_whose_events_were_given_up(world: World) {
    world.builder().reducer(wide_counter()).build().await.unwrap();
    let old = world.builder().reducer(counter()).build().await.unwrap();
    old.publish(memo("A1")).await.unwrap();
    old.drain().await.unwrap();
    old.operator().discard(&JournalFilter::observer("counts").class(FailureClass::Undeployed)).await.unwrap();
    let refusal = world.builder().reducer(wide_counter()).build().await.err().unwrap();
    assert!(refusal.to_string().contains("give this code a new version"), "{refusal}");
}

async fn many_events_that_had_no_key_are_placed_in_one_fold(world: World) {
    let (keyed, folds) = (BY_STREAM_AND_BY_OWN_KEY[1], Arc::new(AtomicUsize::new(0)));
    let counted = folds.clone();
    let counting = counter().on(move |_: Memo, _: &Metadata, count: i64| {
        counted.fetch_add(1, Ordering::Relaxed);
        count + 100
    });
    let new = world.builder().reducer(keyed(counting)).build().await.unwrap();
    let old = world.builder().reducer(keyed(counter())).build().await.unwrap();
    old.publish_all((1..=50).map(|number| memo(&format!("A{number}"))).chain([note("A51")])).await.unwrap();
    old.drain().await.unwrap();
    new.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=5001@51"]);
    assert_eq!(folds.load(Ordering::Relaxed), 50);
}
