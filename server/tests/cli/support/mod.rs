//! A folder and a database for each test, the binaries to run there, and a receiver.

mod guard;
mod process;
mod project;
mod receiver;

use std::{
    net::{SocketAddr, TcpListener},
    time::Duration,
};

pub(crate) use axum::http::StatusCode;
pub(crate) use process::{Invocation, Process};
pub(crate) use project::Project;
pub(crate) use receiver::Receiver;
pub(crate) use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

/// Only a test that has already failed waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

pub(crate) async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            sleep(Duration::from_millis(25)).await;
        }
    };
    assert!(timeout(PATIENCE, waiting).await.is_ok(), "gave up waiting until {what}");
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// Returns the text's words with one space between them, so that a test need not know the widths of a table's columns.
pub(crate) fn one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// It follows no redirect, and ignores the developer's proxy.
pub(crate) fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap()
}

/// Serves a router on a free loopback port, and returns its address.
pub(crate) async fn listen(router: axum::Router) -> SocketAddr {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    address
}

/// A loopback address that refuses connections.
pub(crate) fn closed_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// A free port for a server that is stopped and started again. It is below the range that outgoing connections draw
/// from, so that none of them takes it meanwhile.
pub(crate) fn lasting_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..20_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A line to import for the demo's shop: customer 7 orders at 2.50 each, or cancels if the quantity is negative.
pub(crate) fn shop_line(invoice: u32, quantity: i64) -> String {
    let event_type = if quantity < 0 { "shop.line_cancelled" } else { "shop.line_ordered" };
    let data = json!({
        "invoice": invoice.to_string(), "product": format!("product-{invoice}"), "quantity": quantity,
        "unit_price": "2.50", "customer": 7, "country": "France",
    });
    format!("{}\n", json!({ "type": event_type, "subject": format!("invoice-{invoice}"), "data": data }))
}
