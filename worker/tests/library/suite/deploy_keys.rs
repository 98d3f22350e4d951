//! A deploy that changes how several lanes find an event's key loses no event.

use super::{
    deploys::{LEASE, held_lanes},
    support::*,
};

tests![lanes_change_their_key_only_together, lanes_that_stand_apart_lose_nothing_when_their_key_changes,];

async fn lanes_change_their_key_only_together(world: World) {
    let release =
        async |handler: Handler<Db>| world.builder().lease(LEASE * 5).handler(handler.lanes(4)).build().await;
    let old = release(recorder()).await.unwrap();
    let old_worker = Worker::start(&old);
    until([4], async || held_lanes(&old).await).await;
    let new = release(recorder().key(|event| event.meta.id().to_owned())).await.unwrap();
    let _new_worker = Worker::start(&new);
    until(2, async || held_lanes(&old).await.len()).await;

    let notes =
        |range: std::ops::Range<u8>| range.map(|n| note(&format!("{}{n}", char::from(b'A' + n % 20))));
    let first = old.publish_all(notes(0..100)).await.unwrap();
    old.wait_for("recorder", &first, PATIENCE).await.unwrap();
    until([4, 0], async || held_lanes(&old).await).await;
    old_worker.stop().await;
    let second = new.publish_all(notes(100..200)).await.unwrap();
    new.wait_for("recorder", &second, PATIENCE).await.unwrap();
    assert_eq!(world.number("SELECT count(DISTINCT id) FROM effects").await, 200);
    assert_eq!(world.effect_count().await, 200);
}

async fn lanes_that_stand_apart_lose_nothing_when_their_key_changes(world: World) {
    type Release = fn() -> Handler<Db>;
    let by_id: Release = || recorder().key(|event| event.meta.id().to_owned());
    let unordered: Release = || recorder().ordered(false);
    // The last pair has lost the function that dealt its events, so it can only avoid a loss.
    let changes: [(Release, Release, bool); 4] = [
        (recorder, by_id, true),
        (recorder, unordered, true),
        (unordered, recorder, true),
        (by_id, recorder, false),
    ];
    for (old, new, is_exact) in changes {
        let world = world.another().await;
        let old = world.with(old().lanes(2)).await;
        old.publish_all((0..40).map(|n| note(&format!("{}{n}", char::from(b'A' + n % 20))))).await.unwrap();
        // One lane has finished, and the other has not begun.
        world.sql("UPDATE ensue._lanes SET worker = 'away' WHERE number = 1").await;
        world.sql("INSERT INTO ensue._workers VALUES ('away', '[]', 0, 0, 9000000000000000, 1, 'host', '[]', '[]', 2)").await;
        let worker = Worker::start(&old);
        until(40, async || world.number("SELECT max(cursor) FROM ensue._lanes").await).await;
        worker.stop().await;
        world.sql("DELETE FROM ensue._workers").await;
        assert!((1..40).contains(&world.effect_count().await));

        world.with(new().lanes(2)).await.drain().await.unwrap();
        assert_eq!(world.number("SELECT count(DISTINCT id) FROM effects").await, 40);
        assert!(!is_exact || world.effect_count().await == 40);
    }
}
