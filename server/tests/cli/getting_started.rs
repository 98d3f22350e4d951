//! The manual's first steps for another language, with its own config and SQL.

use crate::support::*;

on_both_databases!(the_first_destination_gets_the_first_event);

const PAGE: &str = include_str!("../../../docs/getting-started.md");

async fn the_first_destination_gets_the_first_event(project: Project) {
    let receiver = Receiver::start().await;
    let section = PAGE[PAGE.find("[destinations.").unwrap()..].split("```").next().unwrap();
    project.configure(&section.replace("http://127.0.0.1:8080/hooks", &receiver.url));
    let mut worker = project.ensue("run --only worker").start();
    worker.line_after("The worker is running").await;

    let mark = if project.is_postgres() { "-- PostgreSQL" } else { "-- SQLite" };
    project.sql(PAGE.lines().find(|line| line.ends_with(mark)).unwrap()).await;
    assert_eq!(receiver.events(1).await[0]["subject"], "order-42");
    assert_has(&receiver.bodies()[0], r#""data":{"total": 12}"#);
}
