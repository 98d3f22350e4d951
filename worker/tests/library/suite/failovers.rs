//! The database goes back in time under a running worker: PostgreSQL fails over, and SQLite is restored in place.

use ensue::Destination;
use serde_json::json;

use super::{
    deploys::{wide_counter, wide_recorder},
    sinks::Memory,
    support::*,
};

tests![
    promise_2_nothing_lost_in_a_failover_that_loses_commits,
    a_run_that_was_under_way_commits_nothing_and_hides_no_later_event,
    sinks_outside_the_database_are_brought_back_in_line,
    a_registration_that_was_lost_is_made_again,
    a_type_whose_registration_was_lost_stays_wanted,
    a_lane_whose_checkpoints_were_lost_starts_again_from_the_last_that_is_left,
];

/// A way back to how the database was at one time.
enum Backup {
    Standby(Server),
    File(String),
}

impl Backup {
    /// On PostgreSQL it moves the world to a server of its own.
    async fn prepare(world: &mut World) -> Self {
        if !ON_POSTGRES {
            return Self::File(world.folder.path().join("backup.db").display().to_string());
        }
        let server = Server::start("");
        world.move_to(&server.url).await;
        Self::Standby(server)
    }

    async fn take(&self, world: &World) {
        match self {
            Self::Standby(server) => tokio::task::block_in_place(|| server.make_standby()),
            Self::File(file) => world.sql(&format!("VACUUM INTO '{file}'")).await,
        }
    }

    /// On SQLite, `then` is committed with the restore, so that no worker can see the log at its shortest.
    async fn go_back(&self, world: &World, then: &str) {
        let file = match self {
            Self::File(file) => file,
            Self::Standby(server) => {
                tokio::task::block_in_place(|| server.fail_over());
                return world.sql(then).await;
            }
        };
        // The tables that triggers write to come after those that have the triggers.
        let tables = "SELECT name FROM sqlite_master WHERE type = 'table'
            ORDER BY name IN ('ensue__counts', 'ensue__wants', 'sqlite_sequence')";
        let copy = |table: String| {
            format!("DELETE FROM main.{table}; INSERT INTO main.{table} SELECT * FROM backup.{table};")
        };
        let copies: String = world.texts(tables).await.into_iter().map(copy).collect();
        let copies = copies.replace(
            "DELETE FROM main.ensue__tracks;",
            "DELETE FROM ensue__wants; DELETE FROM ensue__tracks;",
        );
        world
            .sql(&format!(
                "ATTACH '{file}' AS backup; BEGIN IMMEDIATE; {copies} {then}; COMMIT; DETACH backup"
            ))
            .await;
    }
}

fn publishing(names: &[&str]) -> String {
    let one = |name: &&str| {
        let (id, stream) = (format!("'{name}'"), format!("'{}'", &name[..1]));
        let data = format!(r#"'{{"stream": "{}"}}'"#, &name[..1]);
        publish_by_sql(&[("type", "'note.made'"), ("id", &id), ("stream", &stream), ("data", &data)]).0
    };
    names.iter().map(one).collect::<Vec<_>>().join("; ")
}

async fn until_all_are_at(ensue: &Ensue<Db>, position: i64) {
    let cursors = async || {
        let status = ensue.operator().status().await.ok()?;
        Some(status.observers.iter().all(|observer| observer.cursor == position && observer.running == 0))
    };
    until(Some(true), cursors).await;
}

async fn promise_2_nothing_lost_in_a_failover_that_loses_commits(mut world: World) {
    let (backup, receiver) = (Backup::prepare(&mut world).await, Receiver::start().await);
    let billing = Destination::new("billing", &receiver.url).events(["*"]);
    let ensue = world.builder().handler(recorder().lanes(2)).reducer(counter()).destination(billing);
    let ensue = ensue.build().await.unwrap();
    let _worker = Worker::start(&ensue);
    publish(&ensue, &["A1", "A2"]).await;
    until_all_are_at(&ensue, 2).await;
    backup.take(&world).await;
    publish(&ensue, &["A-lost1", "A-lost2", "A-lost3"]).await;
    until_all_are_at(&ensue, 5).await;

    let later = ["A3", "A4", "A5", "A6", "A7", "A8", "A9", "A10"];
    backup.go_back(&world, &publishing(&later)).await;
    until_all_are_at(&ensue, 10).await;
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
    assert_eq!(view(&world, "counts").await, ["A=10@10"]);
    assert_eq!(receiver.ids()[5..], later);
}

async fn a_run_that_was_under_way_commits_nothing_and_hides_no_later_event(mut world: World) {
    let backup = Backup::prepare(&mut world).await;
    let ensue = world.with(recorder()).await;
    let _worker = Worker::start(&ensue);
    publish(&ensue, &["A1"]).await;
    until_all_are_at(&ensue, 1).await;
    backup.take(&world).await;
    world.script.stall("B1");
    publish(&ensue, &["B1"]).await;
    until(1, async || world.script.times_begun("B1")).await;

    backup.go_back(&world, &publishing(&["C1"])).await;
    world.script.release("B1");
    until(["A1", "C1"], async || world.effects().await).await;
    publish(&ensue, &["C2"]).await;
    until_all_are_at(&ensue, 3).await;
    assert_eq!(world.effects().await, ["A1", "C1", "C2"]);
}

async fn sinks_outside_the_database_are_brought_back_in_line(mut world: World) {
    let backup = Backup::prepare(&mut world).await;
    let (in_place, switching) = (Memory::<false>::default(), Memory::<true>::default());
    let ensue =
        world.builder().reducer(latest()).sink("latest", in_place.clone()).sink("latest", switching.clone());
    let ensue = ensue.build().await.unwrap();
    let _worker = Worker::start(&ensue);
    let both = async || json!([in_place.models(), switching.models()]);

    ensue.publish_all([set("changed", json!(1)), set("deleted", json!(1))]).await.unwrap();
    let before = json!({"changed": 1, "deleted": 1});
    until(json!([before, before]), both).await;
    until(0, async || world.number("SELECT count(*) FROM ensue._unsent").await).await;
    backup.take(&world).await;
    let lost = [set("changed", json!(2)), set("deleted", json!(null)), set("added", json!(2))];
    ensue.publish_all(lost).await.unwrap();
    let after = json!({"changed": 2, "added": 2});
    until(json!([after, after]), both).await;

    backup.go_back(&world, "SELECT 1").await;
    until(json!([before, before]), both).await;
}

async fn a_registration_that_was_lost_is_made_again(mut world: World) {
    let backup = Backup::prepare(&mut world).await;
    publish(&world.bare().await, &["A1"]).await;
    backup.take(&world).await;
    let ensue = world.with(recorder()).await;
    let _worker = Worker::start(&ensue);
    publish(&ensue, &["B1"]).await;
    until_all_are_at(&ensue, 2).await;

    backup.go_back(&world, &publishing(&["C1"])).await;
    until(["C1"], async || world.effects().await).await;
}

async fn a_type_whose_registration_was_lost_stays_wanted(mut world: World) {
    let backup = Backup::prepare(&mut world).await;
    let old = world.builder().handler(recorder()).reducer(counter()).build().await.unwrap();
    let worker = Worker::start(&old);
    backup.take(&world).await;
    let newer = || world.builder().handler(wide_recorder()).reducer(wide_counter()).build();
    // It is gone at once, so only the old worker can know of it afterwards.
    drop(newer().await.unwrap());
    publish(&old, &["B1"]).await;
    until_all_are_at(&old, 1).await;

    let memo = [("type", "'memo.made'"), ("id", "'A2'"), ("stream", "'A'"), ("data", r#"'{"stream": "A"}'"#)];
    backup.go_back(&world, &format!("{}; {}", publishing(&["A1"]), publish_by_sql(&memo).0)).await;
    until_all_are_at(&old, 2).await;
    worker.stop().await;
    newer().await.unwrap().drain().await.unwrap();
    assert_eq!(world.effects().await, ["A1", "A2"]);
    assert_eq!(view(&world, "counts").await, ["A=10@2"]);
}

async fn a_lane_whose_checkpoints_were_lost_starts_again_from_the_last_that_is_left(world: World) {
    let ensue = world.builder().reducer(counter()).build().await.unwrap();
    let _worker = Worker::start(&ensue);
    publish(&ensue, &["A1"]).await;
    let lose = "DELETE FROM ensue._models_counts;
        UPDATE ensue._lanes SET cursor = 0, models = 0, checkpoints = 0";
    until_all_are_at(&ensue, 1).await;
    world.sql(lose).await;
    until(["A=1@1"], async || view(&world, "counts").await).await;

    // Here the lane's own next checkpoint comes first.
    world.sql(lose).await;
    publish(&ensue, &["A2"]).await;
    until(["A=2@2"], async || view(&world, "counts").await).await;
}
