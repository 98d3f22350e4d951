//! The two clients that see Ensue from outside and keep a record: a destination's receiver, and a reader of the models.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use serde::Deserialize;
use serde_json::value::RawValue;
use sqlx::Pool;
use tokio::net::UnixListener;

use super::network::Link;
use crate::{
    record::{Delivery, Models, Reading, Record},
    sql::Db,
};

pub(super) fn start_receiver(folder: &Path) -> Result<Link> {
    let socket = folder.join("receiver.sock");
    let router = Router::new().route("/", post(receive)).with_state(Arc::new(Record::open(folder)?));
    tokio::spawn(axum::serve(UnixListener::bind(&socket)?, router).into_future());
    Link::to(socket)
}

async fn receive(
    State(record): State<Arc<Record<Delivery>>>,
    headers: HeaderMap,
    body: String,
) -> StatusCode {
    #[derive(Deserialize)]
    struct CloudEvent {
        id: String,
        data: Box<RawValue>,
    }

    let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok());
    let (Ok(CloudEvent { id, data }), Some(key)) = (serde_json::from_str(&body), key) else {
        return StatusCode::BAD_REQUEST;
    };
    let delivery = Delivery { idempotency_key: key.to_owned(), id, data: data.get().to_owned() };
    // Now and then the receiver fails, either before it has recorded the event or after.
    match fastrand::u16(0..1000) {
        0 => StatusCode::INTERNAL_SERVER_ERROR,
        roll if record.add(&delivery).is_err() || roll == 1 => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::OK,
    }
}

pub(super) async fn read_models<DB: Db>(pool: &Pool<DB>, folder: &Path) -> Result<Infallible> {
    let record = Record::open(folder)?;
    loop {
        match count_models(pool).await {
            Ok(models) => record.add(&Reading::Found(models))?,
            // Errors of SQLSTATE class 57 come from a server that is starting or stopping, and are not recorded.
            Err(sqlx::Error::Database(error)) if !error.code().is_some_and(|code| code.starts_with("57")) => {
                record.add(&Reading::Refused(error.to_string()))?;
            }
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub(super) async fn count_models<DB: Db>(pool: &Pool<DB>) -> sqlx::Result<Models> {
    let columns =
        ["count(*)", "sum(CAST(model ->> 'events' AS bigint))", "count(DISTINCT model ->> 'version')"];
    let rows = DB::rows(pool, columns, "ensue.balances").await?;
    let [models, events, versions] = rows[0].each_ref().map(|figure| figure.parse().unwrap_or(0));
    Ok(Models { models, events, versions })
}
