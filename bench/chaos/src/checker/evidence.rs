//! Gathers the evidence that the checker tests. It reads the tables with plain SQL, and does not rely on Ensue's code.

use std::{collections::HashMap, path::Path};

use anyhow::Result;
use sqlx::Pool;

use crate::{
    events,
    program::Balance,
    record::{Delivery, Loss, Publication, Reading, Record},
    sql::Db,
};

#[derive(Clone)]
pub(super) struct Evidence {
    pub(super) publications: Vec<Publication>,
    pub(super) deliveries: Vec<Delivery>,
    pub(super) readings: Vec<Reading>,
    pub(super) losses: Vec<Loss>,
    /// The events of the sequence `main`, in order of position.
    pub(super) log: Vec<LoggedEvent>,
    /// The stream and the type of each event of the sequence `alerts`, in order of position. Each alert has a stream.
    pub(super) alerts: Vec<[String; 2]>,
    /// The rows of `writes`, each of which has the id of the first event of a publisher's transaction.
    pub(super) writes: Vec<String>,
    /// The rows that `book` wrote, in the order of writing.
    pub(super) booked: Vec<Booked>,
    /// The ids that `audit` wrote, in the order of writing.
    pub(super) audited: Vec<String>,
    /// The id and the data of each event that `copy`, in Python, wrote, in the order of writing.
    pub(super) copied: Vec<[String; 2]>,
    pub(super) balances: HashMap<String, Balance>,
    /// The label of each row of the polled table, by the row's stream.
    pub(super) products: HashMap<String, String>,
    /// The state of each queued message, by observer and event id. A message that waits for another release has the
    /// state `undeployed` here, and not `failed`. None may be left, because the last release has the code for every
    /// type.
    pub(super) queued: HashMap<(String, String), String>,
}

#[derive(Clone)]
pub(super) struct LoggedEvent {
    /// The event's position, or `None` if it was never numbered.
    pub(super) position: Option<usize>,
    pub(super) version: Option<usize>,
    pub(super) id: String,
    pub(super) event_type: String,
    pub(super) stream: String,
    pub(super) correlation: String,
    pub(super) causation: String,
    pub(super) data: String,
}

#[derive(Clone)]
pub(super) struct Booked {
    pub(super) id: String,
    pub(super) data: String,
    pub(super) correlation: String,
    pub(super) is_sync: bool,
    pub(super) process: String,
    pub(super) lease_holder: String,
}

impl LoggedEvent {
    /// Returns the release that has built, if this is the event that announces a build.
    pub(super) fn built_release(&self) -> Option<u32> {
        self.data.parse().ok().filter(|_| self.event_type == events::BUILT)
    }
}

impl Evidence {
    pub(super) async fn gather<DB: Db>(pool: &Pool<DB>, folder: &Path) -> Result<Self> {
        let columns =
            ["position", "version", "id", "type", "stream", "correlation_id", "causation_id", "data"];
        let events_of = |sequence: &str| {
            format!("ensue._events e WHERE e.sequence = '{sequence}' ORDER BY e.position NULLS LAST, e.type")
        };
        let log = DB::rows(pool, columns, &events_of("main")).await?.into_iter();
        let log = log.map(|[position, version, id, event_type, stream, correlation, causation, data]| {
            let (position, version) = (position.parse().ok(), version.parse().ok());
            LoggedEvent { position, version, id, event_type, stream, correlation, causation, data }
        });
        let columns = ["id", "data", "correlation", "mode", "process", "lease_holder"];
        let booked = DB::rows(pool, columns, "booked ORDER BY n").await?.into_iter();
        let booked = booked.map(|[id, data, correlation, mode, process, lease_holder]| Booked {
            id,
            data,
            correlation,
            is_sync: mode == "sync",
            process,
            lease_holder,
        });
        let balances = DB::rows(pool, ["key", "model"], "ensue.balances").await?.into_iter();
        let queues = "ensue._queue q JOIN ensue._tracks t ON t.id = q.track AND t.role = 'live'
            JOIN ensue._observers o ON o.name = t.observer AND o.sequence = 'main'
            JOIN ensue._events e ON e.sequence = 'main' AND e.position = q.position";
        let state = "CASE WHEN q.state = 'failed' AND q.class = 'undeployed' THEN q.class ELSE q.state END";
        let queued = DB::rows(pool, ["t.observer", "e.id", state], queues).await?.into_iter();
        let products = DB::rows(pool, ["'products-' || code", "label"], "products").await?.into_iter();
        Ok(Self {
            publications: Record::read(folder)?,
            deliveries: Record::read(folder)?,
            readings: Record::read(folder)?,
            losses: if DB::IS_POSTGRES { Record::read(folder)? } else { Vec::new() },
            log: log.collect(),
            alerts: DB::rows(pool, ["stream", "type"], &events_of("alerts")).await?,
            writes: DB::rows(pool, ["id"], "writes").await?.into_flattened(),
            booked: booked.collect(),
            audited: DB::rows(pool, ["id"], "audited ORDER BY n").await?.into_flattened(),
            copied: DB::rows(pool, ["id", "data"], "copied ORDER BY n").await?,
            balances: balances
                .map(|[key, json]| Ok((key, serde_json::from_str(&json)?)))
                .collect::<Result<_>>()?,
            products: products.map(|[stream, label]| (stream, label)).collect(),
            queued: queued.map(|[observer, id, state]| ((observer, id), state)).collect(),
        })
    }
}
