//! Gathers the evidence about timers, from the records and with plain SQL. All times are in microseconds.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::Path,
};

use anyhow::Result;
use sqlx::Pool;

use crate::{
    events,
    record::{CartCommit, Loss, Record, TimerRequest},
    sql::Db,
    timers::{ABANDONED, CHECKED_OUT, EXPIRED, REMINDED, REQUESTED, TICKED, UPDATED},
};

#[derive(Clone)]
pub(in crate::checker) struct TimerEvidence {
    /// The last entry of each request, in the order of timers and then of steps.
    pub(super) requests: Vec<TimerRequest>,
    /// A time by which each of a cart's events had been committed, by id, if its publisher was told so.
    pub(super) committed_by: HashMap<String, i64>,
    /// The ids of the events for which a committed run of `book` has set a timer.
    pub(super) reminders: Vec<String>,
    /// The ids of the events that one server had, and the next did not.
    pub(super) lost: HashSet<String>,
    /// The events that have to do with timers. Those of one stream are in their order.
    pub(super) log: Vec<TimerEvent>,
}

#[derive(Clone, Default)]
pub(super) struct TimerEvent {
    pub(super) id: String,
    pub(super) event_type: String,
    pub(super) stream: String,
    /// The event's place in its stream, or 0 if it has no stream.
    pub(super) version: i64,
    /// The causation id. A tick has none, so its time stands in for it.
    pub(super) cause: String,
    pub(super) data: String,
    pub(super) time: i64,
    pub(super) recorded_at: i64,
}

impl TimerEvidence {
    pub(in crate::checker) async fn gather<DB: Db>(pool: &Pool<DB>, folder: &Path) -> Result<Self> {
        let mut requests = BTreeMap::new();
        for request in Record::<TimerRequest>::read(folder)? {
            requests.insert((request.timer.clone(), request.step), request);
        }
        let commits = Record::<CartCommit>::read(folder)?.into_iter();
        let losses: Vec<Loss> = if DB::IS_POSTGRES { Record::read(folder)? } else { Vec::new() };
        let booked = DB::rows(pool, ["id"], "booked ORDER BY n").await?.into_flattened();
        Ok(Self {
            requests: requests.into_values().collect(),
            committed_by: commits.map(|commit| (commit.id, commit.answered_at)).collect(),
            reminders: booked.into_iter().filter(|id| events::has_reminder(id)).collect(),
            lost: losses.iter().flat_map(Loss::lost).map(str::to_owned).collect(),
            log: read_log(pool).await?,
        })
    }

    pub(super) fn of_types(&self, types: &[&str]) -> Vec<&TimerEvent> {
        self.log.iter().filter(|event| types.contains(&event.event_type.as_str())).collect()
    }
}

async fn read_log<DB: Db>(pool: &Pool<DB>) -> Result<Vec<TimerEvent>> {
    let types = [REQUESTED, EXPIRED, REMINDED, UPDATED, CHECKED_OUT, ABANDONED, TICKED].join("', '");
    let from = format!("ensue._events e WHERE e.type IN ('{types}') ORDER BY e.version");
    let columns =
        ["id", "type", "stream", "coalesce(version, 0)", "causation_id", "data", "e.time", "recorded_at"];
    let rows = DB::rows(pool, columns, &from).await?;
    let mut log = Vec::new();
    for [id, event_type, stream, version, causation, data, time, recorded_at] in rows {
        let cause = if event_type == TICKED { time.clone() } else { causation };
        let (version, time, recorded_at) = (version.parse()?, time.parse()?, recorded_at.parse()?);
        log.push(TimerEvent { id, event_type, stream, version, cause, data, time, recorded_at });
    }
    Ok(log)
}
