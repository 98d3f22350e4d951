//! `run`: the worker and the dashboard, from the config file alone.

use std::net::TcpListener;

use crate::support::*;

on_both_databases!(
    an_event_from_sql_and_a_polled_row_reach_the_receiver,
    sigterm_lets_a_running_delivery_finish
);

async fn get(client: reqwest::Client, url: &str) -> String {
    client.get(url).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
}

async fn an_event_from_sql_and_a_polled_row_reach_the_receiver(project: Project) {
    let receiver = Receiver::start().await;
    project.sql("CREATE TABLE products (code text PRIMARY KEY, name text, updated_at timestamptz)").await;
    project.configure(&format!("{}[pollers.products]\nevery = \"100ms\"", receiver.as_destination()));
    let mut server = project.ensue("run").start();
    let dashboard = server.line_after("Dashboard: ").await;
    assert_eq!(get(client(), &format!("{dashboard}/healthz")).await, "ok\n");
    assert_has(&get(project.operator().await, &dashboard).await, r#"data-tile="billing""#);

    let data = r#"{"total": 12.50, "currency": "EUR"}"#;
    project.publish("order.placed", "order-42", data).await;
    let order = &receiver.events(1).await[0];
    assert_eq!([&order["type"], &order["subject"]], ["order.placed", "order-42"]);
    assert_has(&receiver.bodies()[0], data);

    project.sql("INSERT INTO products VALUES ('a1', 'Teapot', CURRENT_TIMESTAMP)").await;
    let row = &receiver.events(2).await[1];
    let found = [&row["type"], &row["subject"], &row["data"]["name"]];
    assert_eq!(found, ["products.changed", "products-a1", "Teapot"]);
}

async fn sigterm_lets_a_running_delivery_finish(project: Project) {
    let receiver = Receiver::start().await;
    receiver.hold_requests();
    project.configure(&receiver.as_destination());
    let mut server = project.ensue("run").start();
    server.line_after("Dashboard: ").await;
    project.publish("order.placed", "order-1", "{}").await;
    receiver.events(1).await;

    server.terminate().await;
    assert_eq!(project.observer("billing").await["done"], 0);
    receiver.answer(StatusCode::OK);
    server.finish().await.success();

    let status = project.ensue("status --json").await.json();
    assert_eq!([&status["observers"][0]["done"], &status["workers"]], [1, 0]);
    assert_eq!(receiver.bodies().len(), 1);
}

#[tokio::test]
async fn pages_log_nothing_and_failed_requests_log_one_line() {
    let project = Project::sqlite();
    let mut server = project.ensue("run").start();
    let dashboard = server.line_after("Dashboard: ").await;
    get(project.operator().await, &format!("{dashboard}/failed")).await;

    project
        .sql("CREATE TRIGGER full BEFORE INSERT ON ensue__events BEGIN SELECT RAISE(ABORT, 'no room'); END")
        .await;
    let client = project.operator().await;
    for _ in 0..3 {
        let request =
            client.post(format!("{dashboard}/api/v1/events")).header("content-type", "application/json");
        assert_eq!(request.body(r#"{"type": "a"}"#).send().await.unwrap().status(), 503);
    }
    server.terminate().await;
    let log = server.finish().await.stderr;
    let lines: Vec<_> = log.lines().filter(|line| !line.starts_with("Stopping")).collect();
    assert!(matches!(lines[..], [line] if line.contains("no room")), "{log}");
}

#[tokio::test]
async fn a_second_signal_ends_the_process_at_once() {
    let (project, receiver) = (Project::sqlite(), Receiver::start().await);
    receiver.hold_requests();
    project.configure(&receiver.as_destination());
    let mut server = project.ensue("run").start();
    server.line_after("Dashboard: ").await;
    project.publish("order.placed", "order-1", "{}").await;
    receiver.events(1).await;

    server.terminate().await;
    server.terminate().await;
    assert_eq!(server.finish().await.code, Some(130));
}

#[tokio::test]
async fn each_half_runs_alone() {
    let (project, receiver) = (Project::sqlite(), Receiver::start().await);
    project.configure(&receiver.as_destination());
    let mut web = project.ensue("run --only web").start();
    let dashboard = web.line_after("Dashboard: ").await;
    project.publish("order.placed", "order-1", "{}").await;
    assert_eq!(project.observer("billing").await["waiting"], 1);
    assert_has(&get(project.operator().await, &dashboard).await, "No worker is running");

    // The address is taken, which a worker alone does not mind.
    let address = dashboard.strip_prefix("http://").unwrap();
    let mut worker =
        project.ensue("run --only worker --health 127.0.0.1:0").env("ENSUE_LISTEN", address).start();
    worker.line_after("The worker is running").await;
    assert_eq!(get(client(), &worker.line_after("Health: ").await).await, "ok\n");
    assert_eq!(receiver.events(1).await[0]["subject"], "order-1");

    web.terminate().await;
    web.finish().await.success();
}

#[tokio::test]
async fn a_taken_address_stops_it_before_it_touches_the_database() {
    let (project, taken) = (Project::sqlite(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap();
    let error = project.ensue(&format!("run --listen {address}")).await.error();
    assert_has(&error, &format!("cannot listen on {address}"));
    assert!(!project.path("test.db").exists());
}
