//! A pretend warehouse service: an HTTP receiver that, like a real one, has outages and refuses some requests.

use std::{
    collections::HashMap,
    future::pending,
    io,
    net::Ipv4Addr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post},
};
use ensue::sqlx::Pool;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::net::TcpListener;

use crate::{events::Line, tables::Tables};

/// The warehouse is down for this long at the end of each cycle.
pub(crate) const OUTAGE: Duration = Duration::from_secs(3);
const CYCLE: Duration = Duration::from_secs(25);

struct Warehouse<DB: Tables> {
    pool: Pool<DB>,
    opened: Instant,
    /// How many lines of each invoice have arrived.
    received: Mutex<HashMap<String, u64>>,
}

#[derive(Deserialize)]
struct LineEvent {
    data: Line,
}

/// Starts the warehouse on a free loopback port, and returns the URL to post lines to.
/// `GET <url>/<invoice>` says how many of an invoice's lines it has accepted.
pub(crate) async fn open<DB: Tables>(pool: Pool<DB>) -> io::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}/lines", listener.local_addr()?);
    let routes = Router::new()
        .route("/lines", post(receive))
        .route("/lines/{invoice}", get(count))
        .with_state(Arc::new(Warehouse { pool, opened: Instant::now(), received: Mutex::default() }));
    tokio::spawn(ensue_server::serve(listener, routes, pending::<()>()));
    Ok(url)
}

async fn receive<DB: Tables>(
    State(warehouse): State<Arc<Warehouse<DB>>>,
    Json(LineEvent { data: line }): Json<LineEvent>,
) -> Result<(), (StatusCode, String)> {
    // Ensue retries a 503 by itself.
    let unavailable = |why: String| (StatusCode::SERVICE_UNAVAILABLE, why);
    if warehouse.opened.elapsed().as_secs() % CYCLE.as_secs() >= (CYCLE - OUTAGE).as_secs() {
        return Err(unavailable("Closed for stocktaking.".to_owned()));
    }
    // A 422 goes to the journal, and waits there for an operator.
    let is_unlucky = line.invoice.parse::<u64>().is_ok_and(|number| number % 50 == 1);
    if is_unlucky
        && DB::note_refusal(&warehouse.pool, &line.invoice)
            .await
            .map_err(|error| unavailable(error.to_string()))?
    {
        let why = format!("Product {} had no shelf. It has one now, so send this again.", line.product);
        return Err((StatusCode::UNPROCESSABLE_ENTITY, why));
    }
    *warehouse.received.lock().entry(line.invoice).or_default() += 1;
    Ok(())
}

async fn count<DB: Tables>(
    State(warehouse): State<Arc<Warehouse<DB>>>,
    Path(invoice): Path<String>,
) -> Json<u64> {
    Json(warehouse.received.lock().get(&invoice).copied().unwrap_or(0))
}
