//! An HTTP server that no client can hold up. `axum::serve` has no time-outs, and no cap on connections.

mod clock;
mod connections;
mod metered;
#[cfg(test)]
mod tests;

use std::{net::SocketAddr, pin::pin, time::Duration};

use axum::{
    Router,
    extract::{ConnectInfo, Request},
    http::{HeaderValue, header::CONNECTION},
    serve::Listener,
};
use connections::{ConnectionSlot, OpenConnections};
use futures_util::TryFutureExt;
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use metered::{MeteredBody, MeteredStream};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

const MOST_CONNECTIONS: usize = 1024;
/// One listener may use an eighth of the process's descriptors. `run` has up to three, and outgoing requests take
/// three eighths, which leaves a quarter for the database and all else.
const DESCRIPTOR_SHARES: usize = 8;

#[derive(Clone, Copy)]
struct Limits {
    connections: usize,
    /// How long the client has to send the head of its first request.
    first_head: Duration,
    /// How far a request's body may fall behind the lowest rate.
    body: Duration,
    /// How long the client has to take an answer, and to send the head of its next request. It is longer than the
    /// minute for which proxies keep a connection, so that no proxy sends a request on one that is being closed.
    idle: Duration,
}

/// Serves a router over HTTP/1 as `run` does, until `shutdown` has ended and the requests under way are answered.
///
/// It closes connections that are idle or too slow, and keeps at most 1,024 open, or an eighth of the process's
/// limit on open files. At that cap, the one that has kept it waiting longest makes way for a new one. Each request
/// has axum's `ConnectInfo<SocketAddr>`. There are no WebSockets, and an answer may not pause for over a minute.
///
/// ```no_run
/// # async fn example(inbox: ensue::Inbox) -> std::io::Result<()> {
/// let listener = tokio::net::TcpListener::bind("127.0.0.1:7341").await?;
/// ensue_server::serve(listener, ensue_server::inbound_router(inbox), tokio::signal::ctrl_c()).await;
/// # Ok(())
/// # }
/// ```
pub async fn serve(listener: TcpListener, router: Router, shutdown: impl Future) {
    let limits = Limits {
        connections: (descriptor_limit() / DESCRIPTOR_SHARES).clamp(1, MOST_CONNECTIONS),
        first_head: Duration::from_secs(10),
        body: Duration::from_secs(20),
        idle: Duration::from_secs(75),
    };
    serve_within(limits, listener, router, shutdown).await;
}

async fn serve_within(limits: Limits, mut listener: TcpListener, router: Router, shutdown: impl Future) {
    let (connections, stop) = (OpenConnections::new(limits), CancellationToken::new());
    let accept = async {
        loop {
            // Axum's `accept` waits and tries again after an error.
            let (stream, peer) = Listener::accept(&mut listener).await;
            let slot = connections.admit(stream.local_addr().ok()).await;
            tokio::spawn(serve_connection(stream, peer, slot, router.clone(), stop.clone()));
        }
    };
    tokio::select! {
        () = accept => {}
        _ = shutdown => {}
    }
    drop(listener);
    stop.cancel();
    connections.all_closed().await;
}

async fn serve_connection(
    stream: TcpStream,
    peer: SocketAddr,
    slot: ConnectionSlot,
    router: Router,
    stop: CancellationToken,
) {
    let (router, slot) = (TowerToHyperService::new(router), &slot);
    let service = service_fn(|mut request: Request<Incoming>| {
        slot.clock.request_began();
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request.map(|body| MeteredBody::new(body, slot.clock.clone()))).map_ok(|mut response| {
            slot.clock.answer_began();
            // A client that sends requests without a pause would otherwise keep its slot while others wait for one.
            if slot.is_wanted() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let stream = TokioIo::new(MeteredStream::new(stream, slot.clock.clone()));
    let mut connection = pin!(http1::Builder::new().serve_connection(stream, service));
    // The connection is polled first, so that bytes which have arrived are read before the clock is checked.
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = slot.clock.expired() => return,
        () = stop.cancelled() => connection.as_mut().graceful_shutdown(),
    }
    tokio::select! {
        _ = connection => {}
        () = slot.clock.expired() => {}
    }
}

fn descriptor_limit() -> usize {
    #[cfg(unix)]
    if let Ok((soft, _)) = rlimit::Resource::NOFILE.get() {
        return soft.try_into().unwrap_or(usize::MAX);
    }
    usize::MAX
}
