//! The server over real sockets, with limits that are short or never reached.

use std::{future::pending, net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Bytes,
    routing::{get, post},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Barrier,
    time::{sleep, timeout},
};

use super::{Limits, serve_within};

const SHORT: Duration = Duration::from_millis(300);
const NEVER: Duration = Duration::from_hours(1);
/// How long a test waits for the server. Only a test that has already failed waits this long.
const TEST_TIMEOUT: Duration = Duration::from_mins(1);
const LAX: Limits = Limits { connections: 100, first_head: NEVER, body: NEVER, idle: NEVER };

const GET: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";
const HALF_A_HEAD: &str = "GET / HTTP/1.1\r\nx: ";
const HALF_A_BODY: &str = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1000000\r\n\r\n";
const LARGE: usize = 64 << 20;

/// Starts a server. A request to `/held` meets the test at the barrier when it has arrived, and again before it is
/// answered.
async fn start(limits: Limits) -> (SocketAddr, Arc<Barrier>) {
    let (listener, barrier) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Barrier::new(2)));
    let (address, held) = (listener.local_addr().unwrap(), barrier.clone());
    let hold = async move |_: Bytes| {
        held.wait().await;
        held.wait().await;
    };
    let router = Router::new()
        .route("/", get(async || ()).post(async |_: Bytes| ()))
        .route("/large", get(async || vec![0; LARGE]))
        .route("/held", post(hold));
    tokio::spawn(serve_within(limits, listener, router, pending::<()>()));
    (address, barrier)
}

async fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

async fn expect_ok(stream: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(timeout(TEST_TIMEOUT, stream.read_u8()).await.expect("no answer comes").unwrap().into());
    }
    assert!(head.starts_with("HTTP/1.1 200"), "{head}");
    head
}

async fn expect_closed(mut stream: TcpStream) {
    let _ = timeout(TEST_TIMEOUT, stream.read_to_end(&mut Vec::new())).await.expect("it stays open");
}

/// Sends a byte now and then, until the server has closed the connection.
async fn expect_closed_despite_trickle(mut stream: TcpStream) {
    let trickle = async {
        while stream.write_all(b"x").await.is_ok() {
            sleep(SHORT / 10).await;
        }
    };
    timeout(TEST_TIMEOUT, trickle).await.expect("it stays open");
}

#[tokio::test]
async fn a_first_head_that_is_missing_or_slow_is_cut_off() {
    let (address, _) = start(Limits { first_head: SHORT, ..LAX }).await;
    expect_closed(send(address, "").await).await;
    expect_closed_despite_trickle(send(address, HALF_A_HEAD).await).await;
}

#[tokio::test]
async fn a_body_that_stops_or_trickles_is_cut_off() {
    let (address, _) = start(Limits { body: SHORT, ..LAX }).await;
    // What has arrived quickly earns no time for later.
    expect_closed(send(address, &(HALF_A_BODY.to_owned() + &"x".repeat(999_999))).await).await;
    expect_closed_despite_trickle(send(address, HALF_A_BODY).await).await;
}

#[tokio::test]
async fn a_steady_body_may_take_longer_than_the_time_out() {
    let (address, _) = start(Limits { body: Duration::from_secs(2), ..LAX }).await;
    let mut stream = send(address, HALF_A_BODY).await;
    for _ in 0..50 {
        stream.write_all(&[b'x'; 20_000]).await.unwrap();
        sleep(Duration::from_millis(60)).await;
    }
    expect_ok(&mut stream).await;
}

#[tokio::test]
async fn a_connection_is_closed_when_it_is_idle_or_its_answer_is_not_taken() {
    let (address, _) = start(Limits { idle: SHORT, ..LAX }).await;
    let mut idle = send(address, GET).await;
    expect_ok(&mut idle).await;
    expect_closed(idle).await;
    expect_closed_despite_trickle(send(address, &format!("{GET}{HALF_A_HEAD}")).await).await;
    expect_closed_despite_trickle(send(address, "GET /large HTTP/1.1\r\nhost: a\r\n\r\n").await).await;
}

#[tokio::test]
async fn at_the_cap_a_stalled_connection_makes_way() {
    for stalled in ["", HALF_A_HEAD, HALF_A_BODY, GET] {
        let (address, _) = start(Limits { connections: 1, ..LAX }).await;
        let stalled = send(address, stalled).await;
        expect_ok(&mut send(address, GET).await).await;
        expect_closed(stalled).await;
    }
}

#[tokio::test]
async fn a_request_that_is_being_served_outlasts_the_time_outs_and_the_cap() {
    let brief = Duration::from_secs(1);
    let (address, barrier) =
        start(Limits { connections: 2, first_head: brief, body: brief, idle: brief }).await;
    let mut served = send(address, "POST /held HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\n\r\nx").await;
    barrier.wait().await;
    let (makes_way, times_out) = (send(address, "").await, send(address, "").await);
    expect_closed(makes_way).await;
    expect_closed(times_out).await;
    barrier.wait().await;
    expect_ok(&mut served).await;
}

#[tokio::test]
async fn at_the_cap_a_client_that_never_rests_takes_turns() {
    let (address, _) = start(Limits { connections: 1, ..LAX }).await;
    let (mut busy, mut waiting) = (send(address, GET).await, send(address, GET).await);
    let keep_asking = async {
        while !expect_ok(&mut busy).await.contains("connection: close") {
            busy.write_all(GET.as_bytes()).await.unwrap();
        }
    };
    timeout(TEST_TIMEOUT, keep_asking).await.expect("it keeps its connection");
    expect_ok(&mut waiting).await;
}
