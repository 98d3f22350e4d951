//! Ensue's own trouble uses up no deliveries. Most of these quorum queues drop a message that is handed back once.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use ensue::{
    Database,
    sqlx::{self, AssertSqlSafe, Postgres, Sqlite},
};
use lapin::BasicProperties;

use crate::{
    rabbitmq::{Broker, replace},
    support::*,
};

const REFUSAL: &str = "no room for events";

async fn quorum_queue(project: &Project, delivery_limit: i64) -> Broker {
    let broker = Broker::connect().await;
    broker.declare_as("quorum", &[("x-delivery-limit", delivery_limit)]).await;
    project.configure(&broker.as_source(&broker.url));
    project.ensue("migrate").await.success();
    broker
}

/// A worker that has stored the message 0, and so takes many at a time.
async fn start_consuming(project: &Project, broker: &Broker) -> Process {
    broker.publish_numbers(0..1).await;
    let worker = project.ensue("run --only worker").start();
    project.until_count("in", "done", 1).await;
    until("its first consumer has made way", async || broker.counts().await == (0, 1)).await;
    worker
}

/// Everything else can still be written, as on a disk that is nearly full.
async fn refuse_events(project: &Project) {
    let sql = match project.is_postgres() {
        true => format!(
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{REFUSAL}'; END $$;
            CREATE TRIGGER refuse BEFORE INSERT ON ensue._events FOR EACH ROW EXECUTE FUNCTION refuse()"
        ),
        false => format!(
            "CREATE TRIGGER refuse BEFORE INSERT ON ensue__events BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END"
        ),
    };
    project.sql(&sql).await;
}

async fn take_events(project: &Project) {
    project
        .sql(if project.is_postgres() { "DROP FUNCTION refuse CASCADE" } else { "DROP TRIGGER refuse" })
        .await;
}

async fn until_trouble(project: &Project, cause: &str) {
    until(cause, async || project.observer("in").await["trouble"].to_string().contains(cause)).await;
}

/// The messages have no ids, so one that was stored and then came again would show.
async fn assert_stores(project: &Project, numbers: impl Iterator<Item = u64>) {
    let numbers = Vec::from_iter(numbers);
    project.until_count("in", "done", numbers.len() as u64).await;
    assert_eq!(
        Vec::from_iter(project.events().await.iter().map(|event| event["data"].as_u64().unwrap())),
        numbers
    );
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_read_only_database_is_named_and_loses_no_message() {
    let project = Project::postgres().await;
    let broker = quorum_queue(&project, 0).await;
    let _worker = start_consuming(&project, &broker).await;
    let admin = Postgres::open(&std::env::var("ENSUE_TEST_POSTGRES").unwrap()).await.unwrap();
    let name = project.url.rsplit_once('/').unwrap().1;
    let run = async |sql: String| _ = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&admin).await.unwrap();

    run(format!("ALTER DATABASE {name} SET default_transaction_read_only = on")).await;
    run(format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"))
        .await;
    broker.publish_numbers(1..700).await;
    until_trouble(&project, "read-only").await;
    run(format!("ALTER DATABASE {name} RESET default_transaction_read_only")).await;
    assert_stores(&project, 0..700).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_locked_database_is_named_and_loses_no_message() {
    let project = Project::sqlite();
    let broker = quorum_queue(&project, 0).await;
    let _worker = start_consuming(&project, &broker).await;
    let lock = Sqlite::open(&project.url).await.unwrap().begin_with("BEGIN IMMEDIATE").await.unwrap();
    broker.publish_numbers(1..700).await;
    until_trouble(&project, "locked").await;
    lock.rollback().await.unwrap();
    assert_stores(&project, 0..700).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_worker_that_keeps_restarting_takes_no_message_that_it_cannot_store() {
    for project in [Project::sqlite(), Project::postgres().await] {
        let broker = quorum_queue(&project, 0).await;
        refuse_events(&project).await;
        broker.publish_numbers(0..20).await;
        for _ in 0..3 {
            let mut worker = project.ensue("run --only worker").start();
            until_trouble(&project, REFUSAL).await;
            assert_eq!(broker.counts().await, (20, 0));
            worker.terminate().await;
            worker.finish().await.success();
        }
        let _worker = project.ensue("run --only worker").start();
        take_events(&project).await;
        assert_stores(&project, 0..20).await;
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_pause_and_a_stop_store_what_was_sent_ahead() {
    let project = Project::postgres().await;
    let broker = quorum_queue(&project, 0).await;
    let mut worker = start_consuming(&project, &broker).await;
    let hold = async |numbers| {
        refuse_events(&project).await;
        broker.publish_numbers(numbers).await;
        until_trouble(&project, REFUSAL).await;
        until("all are sent ahead", async || broker.counts().await.0 == 0).await;
    };

    hold(1..200).await;
    project.ensue("pause in").await.success();
    take_events(&project).await;
    until("it has left the queue", async || broker.counts().await == (0, 0)).await;
    assert_stores(&project, 0..200).await;

    project.ensue("resume in").await.success();
    broker.publish_numbers(200..202).await;
    project.until_count("in", "done", 202).await;
    until("its trouble is over", async || project.observer("in").await["trouble"].is_null()).await;
    hold(202..400).await;
    worker.terminate().await;
    take_events(&project).await;
    worker.finish().await.success();
    assert_stores(&project, 0..400).await;
    assert_eq!(broker.counts().await, (0, 0));
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_lane_that_keeps_being_lost_hands_its_messages_back_only_once() {
    let project = Project::postgres().await;
    let broker = quorum_queue(&project, 1).await;
    let _worker = start_consuming(&project, &broker).await;
    refuse_events(&project).await;
    broker.publish_numbers(1..100).await;
    for _ in 0..3 {
        until_trouble(&project, REFUSAL).await;
        // As a restart of PostgreSQL does.
        project.sql("UPDATE ensue._lanes SET lease = lease + 1, worker = NULL, trouble = NULL").await;
        until("the lane is taken again", async || {
            project.value("SELECT count(worker) FROM ensue._lanes").await == "1"
                && broker.counts().await == (99, 0)
        })
        .await;
    }
    take_events(&project).await;
    assert_stores(&project, 0..100).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn messages_that_are_handed_back_twice_keep_their_order() {
    let project = Project::sqlite();
    let broker = quorum_queue(&project, 20).await;
    // The trial write passes, and so the worker takes messages that it then cannot store.
    let refuse = "CREATE TRIGGER refuse BEFORE INSERT ON ensue__events WHEN length(NEW.data) < 9
        BEGIN SELECT RAISE(ABORT, 'no room'); END";
    project.sql(refuse).await;
    broker.publish_numbers(0..100).await;
    for _ in 0..2 {
        let worker = project.ensue("run --only worker").start();
        until("all are sent ahead", async || broker.counts().await.0 == 0).await;
        worker.kill().await;
        until("the broker has them back", async || broker.counts().await == (100, 0)).await;
    }
    take_events(&project).await;
    let _worker = project.ensue("run --only worker").start();
    assert_stores(&project, 0..100).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn messages_that_the_broker_takes_back_in_an_outage_are_stored_once() {
    let project = Project::sqlite();
    let broker = quorum_queue(&project, 1).await;
    // A frame with a wrong last byte closes the channel, as the broker's consumer timeout would.
    let is_due = Arc::new(AtomicBool::new(true));
    let spoil_once = move |_, bytes: &mut Vec<u8>| {
        if bytes.windows(7).any(|window| window == b"spoiled") && is_due.swap(false, Ordering::Relaxed) {
            replace(bytes, b"spoiled\xce", b"spoiled\0");
        }
    };
    project.configure(&broker.as_source(&broker.through(spoil_once).await));
    let _worker = start_consuming(&project, &broker).await;
    refuse_events(&project).await;
    broker.publish_numbers(1..10).await;
    until_trouble(&project, REFUSAL).await;
    broker.publish_with(b"spoiled", BasicProperties::default()).await;
    until("the broker has them back", async || broker.counts().await == (10, 0)).await;
    take_events(&project).await;
    project.until_count("in", "failed", 1).await;
    assert_stores(&project, 0..10).await;
}
