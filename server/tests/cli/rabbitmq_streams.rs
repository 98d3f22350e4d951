//! A RabbitMQ stream as an inbound source.

use std::ops::Range;

use crate::{
    rabbitmq::{Broker, replace},
    support::*,
};

async fn stream(project: &Project, arguments: &[(&str, i64)]) -> Broker {
    let broker = Broker::connect().await;
    broker.declare_as("stream", arguments).await;
    project.configure(&broker.as_source(&broker.url));
    project.ensue("migrate").await.success();
    broker
}

async fn numbers(project: &Project) -> Vec<u64> {
    project.events().await.iter().map(|event| event["data"].as_u64().unwrap()).collect()
}

/// Runs a worker until the log ends with these numbers, and kills it.
async fn run_until(project: &Project, last: Range<u64>) {
    let (worker, last) = (project.ensue("run --only worker").start(), Vec::from_iter(last));
    until("the messages are stored", async || numbers(project).await.ends_with(&last)).await;
    worker.kill().await;
}

async fn journal(project: &Project, count: u64) -> Vec<String> {
    let _worker = project.ensue("run --only worker").start();
    project.until_count("in", "failed", count).await;
    let failed = project.ensue("failed in --json").await.json();
    failed["messages"].as_array().unwrap().iter().map(|message| message["data"].to_string()).collect()
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_stream_is_read_from_its_start_and_then_from_its_stored_offset() {
    for project in [Project::sqlite(), Project::postgres().await] {
        let broker = stream(&project, &[]).await;
        for range in [0..700, 700..701, 701..1400] {
            broker.publish_numbers(range.clone()).await;
            run_until(&project, range).await;
        }
        assert_eq!(numbers(&project).await, Vec::from_iter(0..1400));

        // With its offset gone, it reads all again, and knows each message by its place.
        project
            .sql(&format!(
                "DELETE FROM ensue{}_stream_offsets",
                if project.is_postgres() { "." } else { "_" }
            ))
            .await;
        broker.publish_numbers(1400..1401).await;
        run_until(&project, 1400..1401).await;
        assert_eq!(numbers(&project).await, Vec::from_iter(0..1401));
        assert_eq!(project.observer("in").await["failed"], 0);
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_stream_that_is_made_again_is_read_from_its_start_and_is_on_record() {
    let project = Project::sqlite();
    let broker = stream(&project, &[]).await;
    broker.publish_numbers(0..5).await;
    run_until(&project, 0..5).await;

    // A longer one has another message at the stored offset, and a shorter one has none.
    for range in [10..20, 10..12] {
        broker.delete_queue().await;
        broker.declare_as("stream", &[]).await;
        broker.publish_numbers(range.clone()).await;
        run_until(&project, range).await;
    }
    assert_eq!(numbers(&project).await, Vec::from_iter((0..5).chain(10..20).chain(10..12)));
    let journal = journal(&project, 2).await;
    assert!(journal.iter().all(|entry| entry.contains("was deleted and made again")), "{journal:?}");
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn no_queue_is_declared_in_the_place_of_a_deleted_stream() {
    let project = Project::sqlite();
    let broker = stream(&project, &[]).await;
    let _worker = project.ensue("run --only worker").start();
    broker.publish_numbers(0..1).await;
    project.until_count("in", "done", 1).await;
    broker.delete_queue().await;
    until("it is missed", async || project.observer("in").await["trouble"].to_string().contains("no queue"))
        .await;
    broker.declare_as("stream", &[]).await;
    broker.publish_numbers(1..3).await;
    project.until_count("in", "done", 3).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn offsets_that_retention_took_unread_are_on_record_and_the_brokers_own_are_not() {
    // The broker puts a record of its own at the start of each small segment.
    let segments = ("x-stream-max-segment-size-bytes", 500);
    let project = Project::sqlite();
    let broker = stream(&project, &[segments]).await;
    for number in 0..40 {
        broker.publish_numbers(number..number + 1).await;
    }
    run_until(&project, 0..40).await;
    let last = project.value("SELECT last_offset FROM ensue__stream_offsets").await;
    assert!(last.parse::<u64>().unwrap() > 39);
    assert_eq!(project.value("SELECT count(*) FROM ensue__events").await, "40");

    let project = Project::sqlite();
    let broker = stream(&project, &[segments, ("x-max-length-bytes", 1000)]).await;
    broker.publish_numbers(0..1).await;
    run_until(&project, 0..1).await;
    for number in 1..200 {
        broker.publish_numbers(number..number + 1).await;
    }
    run_until(&project, 199..200).await;
    assert!(numbers(&project).await.len() < 200);
    let _worker = project.ensue("run --only worker").start();
    let failed = async || project.ensue("failed in --json").await.success();
    until("the gap is in the journal", async || failed().await.contains("deleted offsets 1 to ")).await;
}

#[tokio::test]
#[ignore = "needs RabbitMQ: make test-servers"]
async fn a_queue_is_read_on_a_broker_that_ignores_offsets() {
    let (broker, project) = (Broker::connect().await, Project::sqlite());
    let url = broker.through(|_, bytes| replace(bytes, b"x-stream-offset", b"x-no-such-thing")).await;
    project.configure(&broker.as_source(&url));
    project.ensue("migrate").await.success();
    broker.declare_as("classic", &[]).await;
    broker.publish_numbers(0..5).await;
    run_until(&project, 0..5).await;
    assert_eq!(numbers(&project).await.len(), 5);
}
