//! A lane that cannot go on says why.

use super::support::*;

tests![
    promise_9_never_silent_a_lane_that_cannot_checkpoint,
    promise_9_never_silent_a_lane_that_cannot_read,
    promise_9_never_silent_a_lane_that_cannot_be_taken,
];

async fn program(world: &World) -> Ensue<Db> {
    let builder = world.builder().lease(Duration::from_secs(3));
    builder.handler(recorder()).reducer(counter()).build().await.unwrap()
}

/// Makes each change of these columns of a lane fail.
async fn refuse(world: &World, columns: &str) {
    world
        .sql(&match ON_POSTGRES {
            true => format!(
                "CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
                CREATE TRIGGER refuse BEFORE UPDATE OF {columns} ON ensue._lanes EXECUTE FUNCTION public.refuse()"
            ),
            false => format!(
                "CREATE TRIGGER refuse BEFORE UPDATE OF {columns} ON ensue._lanes
                BEGIN SELECT RAISE(ABORT, 'not today'); END"
            ),
        })
        .await;
}

async fn allow(world: &World) {
    world.sql(if ON_POSTGRES { "DROP TRIGGER refuse ON ensue._lanes" } else { "DROP TRIGGER refuse" }).await;
}

async fn until_both_show(ensue: &Ensue<Db>, start: &str, end: &str) {
    for name in ["recorder", "counts"] {
        let shown = async || status(ensue, name).await.trouble.filter(|cause| cause.ends_with(end));
        until(true, async || shown().await.is_some()).await;
        let cause = shown().await.unwrap();
        assert!(cause.starts_with(start), "{cause}");
    }
}

async fn assert_it_recovers(world: &World, ensue: &Ensue<Db>) {
    for name in ["recorder", "counts"] {
        until(1, async || status(ensue, name).await.cursor).await;
        until(None, async || status(ensue, name).await.trouble).await;
    }
    assert_eq!(world.effects().await, ["A1"]);
    assert_eq!(view(world, "counts").await, ["A=1@1"]);
}

async fn promise_9_never_silent_a_lane_that_cannot_checkpoint(world: World) {
    let ensue = program(&world).await;
    let _worker = Worker::start(&ensue);
    until(2, async || world.number("SELECT count(worker) FROM ensue._lanes").await).await;
    // The lane's own row cannot take the cause either.
    refuse(&world, "cursor, trouble").await;
    publish(&ensue, &["A1"]).await;
    until_both_show(&ensue, "its worker cannot read the log or record its progress", "not today").await;
    allow(&world).await;
    assert_it_recovers(&world, &ensue).await;
}

async fn promise_9_never_silent_a_lane_that_cannot_read(world: World) {
    let ensue = program(&world).await;
    publish(&ensue, &["A1"]).await;
    world.sql("UPDATE ensue._events SET time = 9000000000000000000").await;
    let _worker = Worker::start(&ensue);
    until_both_show(&ensue, "its worker cannot read the log", "a time out of range").await;
    world.sql("UPDATE ensue._events SET time = recorded_at").await;
    assert_it_recovers(&world, &ensue).await;
}

async fn promise_9_never_silent_a_lane_that_cannot_be_taken(world: World) {
    let ensue = program(&world).await;
    publish(&ensue, &["A1"]).await;
    refuse(&world, "worker").await;
    let _worker = Worker::start(&ensue);
    until_both_show(&ensue, "its worker cannot take a lane", "not today").await;
    allow(&world).await;
    assert_it_recovers(&world, &ensue).await;
}
