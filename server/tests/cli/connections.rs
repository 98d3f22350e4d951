//! Connections in and out stay within the process's limit on open files.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::Router;
use ensue::{Database, sqlx::Postgres};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::watch,
    time::timeout,
};

use crate::support::*;

on_both_databases!(
    stalled_connections_starve_nothing_and_are_closed,
    many_destinations_keep_within_the_descriptors_and_lose_no_attempt,
);

const LIMIT: &str = "-n 256";
const INBOUND: &str = "[inbound.in]\ntoken = \"sesame\"\ntype = \"paid\"\n";

/// More connections than the server has descriptors: idle, with half a head, and with half a body.
async fn stall(url: &str) -> Vec<TcpStream> {
    let head = "POST /inbound/in HTTP/1.1\r\nhost: localhost\r\ncontent-length: 100\r\n";
    let mut streams = Vec::new();
    for text in ["", head, &format!("{head}\r\n{{")].repeat(90) {
        let connecting = timeout(PATIENCE, TcpStream::connect(url.split('/').nth(2).unwrap()));
        let mut stream = connecting.await.expect("the server accepts no more").unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        streams.push(stream);
    }
    streams
}

async fn stalled_connections_starve_nothing_and_are_closed(project: Project) {
    rlimit::increase_nofile_limit(8192).unwrap();
    let receiver = Receiver::start().await;
    project.configure(&format!(
        "open_loopback = true\ninbound_listen = \"127.0.0.1:0\"\n{INBOUND}{}",
        receiver.as_destination()
    ));
    let mut server = project.ensue("run --health 127.0.0.1:0").limited(LIMIT).start();
    let (dashboard, inbound, health) = (
        server.line_after("Dashboard: ").await,
        server.line_after("Inbound routes: ").await,
        server.line_after("Health: ").await,
    );
    let stalled = tokio::join!(stall(&inbound), stall(&dashboard), stall(&health));

    for request in [
        client().get(health),
        client().get(format!("{dashboard}/healthz")),
        client().post(format!("{dashboard}/api/v1/events")).body(r#"{"type": "a"}"#),
        client().post(format!("{inbound}/inbound/in")).bearer_auth("sesame").body("{}"),
    ] {
        assert_eq!(request.timeout(PATIENCE).send().await.unwrap().status(), 200);
    }
    receiver.events(2).await;

    for mut stream in stalled.0 {
        let _ = timeout(PATIENCE, stream.read_to_end(&mut Vec::new())).await.expect("it stays open");
    }
    server.terminate().await;
    let log = server.finish().await.stderr;
    assert_has(&log, "all 32 connections are in use");
    assert!(!log.contains("open files"), "{log}");
}

#[tokio::test]
async fn half_sent_bodies_fill_only_so_much_memory() {
    let project = Project::sqlite();
    project.configure(INBOUND);
    let mut server = project.ensue("run --only web").start();
    let url = server.line_after("Dashboard: ").await;
    let length = 8 << 20;
    let head = format!("POST /inbound/in HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n\r\n");
    let request = head + &" ".repeat(length - 1);
    // The server may hang up on a body that it refuses, before the client has read its answer.
    let post = async |token, padding| {
        let request = client().post(format!("{url}/inbound/in")).bearer_auth(token);
        request.body(" ".repeat(padding) + "{}").send().await.map_or(503, |answer| answer.status().as_u16())
    };
    let mut streams = Vec::new();
    while post("wrong", 2 << 20).await != 503 {
        assert!(streams.len() < 40, "it holds over 300 MiB");
        let mut stream = TcpStream::connect(url.strip_prefix("http://").unwrap()).await.unwrap();
        let _ = stream.write_all(request.as_bytes()).await;
        streams.push(stream);
    }
    assert_eq!(post("sesame", 1000).await, 200);
    drop(streams);
    until("there is room again", async || post("wrong", 2 << 20).await == 401).await;
}

/// On SQLite, writers wait their turn before they take a connection.
#[tokio::test]
#[ignore = "needs PostgreSQL: make test-servers"]
async fn inbound_requests_leave_room_in_the_pool() {
    let project = Project::postgres().await;
    project.configure(&format!("open_loopback = true\n{INBOUND}"));
    let mut server = project.ensue("run --only web").start();
    let url = server.line_after("Dashboard: ").await;
    let pool = Postgres::open(&project.url).await.unwrap();
    let lock = pool.begin_with("BEGIN; LOCK TABLE ensue._events IN EXCLUSIVE MODE").await.unwrap();

    let client = client();
    let send = || client.post(format!("{url}/inbound/in")).bearer_auth("sesame").body("{}").send();
    let requests: Vec<_> = (0..40).map(|_| tokio::spawn(send())).collect();
    let blocked = async || -> u32 {
        let query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'";
        project.value(query).await.parse().unwrap()
    };
    until("requests wait for the lock", async || blocked().await >= 4).await;
    assert_eq!(client.get(format!("{url}/healthz")).send().await.unwrap().status(), 200);
    assert_eq!(blocked().await, 4);

    lock.commit().await.unwrap();
    for request in requests {
        assert_eq!(request.await.unwrap().unwrap().status(), 200);
    }
}

/// Each receiver is an origin of its own, and at 16 connections each they would need twice the descriptors.
async fn many_destinations_keep_within_the_descriptors_and_lose_no_attempt(project: Project) {
    const DESTINATIONS: usize = 32;
    const EVENTS: usize = 16;
    rlimit::increase_nofile_limit(8192).unwrap();
    let (arrived, (open, is_open)) = (Arc::new(AtomicUsize::new(0)), watch::channel(false));
    let mut config = String::new();
    for number in 0..DESTINATIONS {
        let (arrived, mut is_open) = (arrived.clone(), is_open.clone());
        let address = listen(Router::new().fallback(move |_: String| async move {
            arrived.fetch_add(1, Ordering::Relaxed);
            let _ = is_open.wait_for(|is_open| *is_open).await;
        }));
        config += &format!(
            "[destinations.to-{number}]\nurl = \"http://{}\"\nevents = [\"*\"]\nretries = 0\ntimeout = \"3m\"\n",
            address.await
        );
    }
    project.configure(&config);
    let lines =
        (0..EVENTS).map(|number| format!("{}\n", json!({ "type": "a", "subject": number.to_string() })));
    project.ensue("import -").stdin(&lines.collect::<String>()).await.success();
    let total = async |state: &str| -> u64 {
        let status = project.ensue("status --json").await.json();
        status["observers"].as_array().unwrap().iter().map(|observer| observer[state].as_u64().unwrap()).sum()
    };

    let _worker = project.ensue("run --only worker").limited(LIMIT).start();
    let all = (DESTINATIONS * EVENTS) as u64;
    until("the most requests are under way", async || arrived.load(Ordering::Relaxed) >= 256 / 4).await;
    assert_eq!((total("failed").await, arrived.load(Ordering::Relaxed)), (0, 256 / 4));
    open.send_replace(true);
    until("every message is finished", async || total("done").await + total("failed").await == all).await;
    assert_eq!(total("done").await, all);
}

#[tokio::test]
async fn the_wait_for_a_connection_is_no_part_of_the_time_out() {
    let (project, hung, healthy) = (Project::sqlite(), Receiver::start().await, Receiver::start().await);
    hung.hold_requests();
    let hog = |name| {
        let url = &hung.url;
        format!(
            "[destinations.{name}]\nurl = \"{url}\"\nevents = [\"a\"]\nconcurrency = 100\ntimeout = \"3m\"\n"
        )
    };
    let billing = healthy.as_destination().replace('*', "b");
    project.configure(&format!("{}{}{billing}timeout = \"2s\"\nretries = 0", hog("one"), hog("two")));
    project.ensue("import -").stdin(&"{\"type\": \"a\"}\n".repeat(100)).await.success();
    let _worker = project.ensue("run --only worker").limited(LIMIT).start();
    hung.events(64).await;

    project.publish("b", "order-1", "{}").await;
    project.until_count("billing", "running", 1).await;
    // What is tested is that nothing happens when the time-out has passed.
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert!(healthy.bodies().is_empty());
    hung.answer(StatusCode::OK);
    project.until_count("billing", "done", 1).await;
}

#[tokio::test]
async fn a_low_soft_limit_is_raised() {
    let (project, receiver) = (Project::sqlite(), Receiver::start().await);
    receiver.hold_requests();
    project.configure(&format!("{}concurrency = 100\ntimeout = \"5m\"", receiver.as_destination()));
    project.ensue("import -").stdin(&"{\"type\": \"a\"}\n".repeat(100)).await.success();
    let _worker = project.ensue("run --only worker").limited("-S -n 64").start();
    receiver.events(100).await;
}
