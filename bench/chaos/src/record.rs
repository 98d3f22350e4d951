//! The records, which are files of JSON lines. Each line is one write, so it outlives a process that is killed.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Write,
    marker::PhantomData,
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub(crate) trait Entry: Serialize + DeserializeOwned {
    const FILE: &str;
}

/// One transaction of a publisher. The publisher writes an entry before the transaction, and another after it, which
/// says how it ended if that is known.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Publication {
    /// The name of the publisher's client.
    pub(crate) hand: String,
    pub(crate) numbers: std::ops::Range<u64>,
    /// Whether the transaction also writes a row to the application's table `writes`.
    pub(crate) is_witnessed: bool,
    pub(crate) committed: Option<bool>,
}

/// One transaction that sets or cancels a named timer. The publisher writes an entry before it ends the transaction,
/// and another after that, which says how it ended if that is known.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TimerRequest {
    /// The timer's name, which is also its stream.
    pub(crate) timer: String,
    /// The number of earlier requests for the name.
    pub(crate) step: u32,
    pub(crate) is_sql: bool,
    /// The time in microseconds before which the timer must not fire, or `None` if the request is a cancel.
    pub(crate) not_before: Option<i64>,
    /// Whether the publisher was told that a timer of the name had yet to fire, and so was cancelled or replaced.
    pub(crate) was_pending: bool,
    pub(crate) committed: Option<bool>,
}

/// An event for the timer rule, whose publisher was told that it was committed.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CartCommit {
    pub(crate) id: String,
    /// When the publisher had that answer, in microseconds.
    pub(crate) answered_at: i64,
}

/// A request that the receiver accepted.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub(crate) idempotency_key: String,
    pub(crate) id: String,
    pub(crate) data: String,
}

/// The result of one query of the reducer's view.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Reading {
    Found(Models),
    /// What a server held when it had lost commits, before any process could reach it.
    AfterLoss(Models),
    Refused(String),
}

/// The number of models, of the events in them, and of the versions that made them.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Models {
    pub(crate) models: u64,
    pub(crate) events: u64,
    pub(crate) versions: u64,
}

/// The ids of the latest events before and after a failover or a crash that may have lost commits. No process could
/// reach the database between the two queries.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub(crate) before: Vec<String>,
    pub(crate) after: Vec<String>,
}

/// A search of every table for a person's secret, at the moment when the person's erasure reported success.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Search {
    pub(crate) person: u32,
    /// The tables that had the secret.
    pub(crate) places: Vec<String>,
}

impl TimerRequest {
    /// Returns the id of the event that the request's transaction publishes.
    pub(crate) fn id(&self) -> String {
        format!("{}.{}", self.timer, self.step)
    }
}

impl Loss {
    pub(crate) fn lost(&self) -> impl Iterator<Item = &str> {
        let kept: HashSet<_> = self.after.iter().collect();
        self.before.iter().filter(move |id| !kept.contains(id)).map(String::as_str)
    }
}

impl Entry for Search {
    const FILE: &str = "searches.jsonl";
}

impl Entry for Loss {
    const FILE: &str = "losses.jsonl";
}

impl Entry for Publication {
    const FILE: &str = "publications.jsonl";
}

impl Entry for TimerRequest {
    const FILE: &str = "timer-requests.jsonl";
}

impl Entry for CartCommit {
    const FILE: &str = "cart-commits.jsonl";
}

impl Entry for Delivery {
    const FILE: &str = "deliveries.jsonl";
}

impl Entry for Reading {
    const FILE: &str = "readings.jsonl";
}

pub(crate) struct Record<E>(File, PhantomData<fn(E)>);

impl<E: Entry> Record<E> {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Ok(Self(File::options().create(true).append(true).open(folder.join(E::FILE))?, PhantomData))
    }

    /// Appends an entry. The line break comes first, so that a line which a kill cut short spoils no other.
    pub(crate) fn add(&self, entry: &E) -> Result<()> {
        Ok((&self.0).write_all(format!("\n{}", serde_json::to_string(entry)?).as_bytes())?)
    }

    pub(crate) fn read(folder: &Path) -> Result<Vec<E>> {
        let text = fs::read_to_string(folder.join(E::FILE)).context(E::FILE)?;
        let entries = text.lines().map(serde_json::from_str);
        Ok(entries
            .filter(|entry| !entry.as_ref().is_err_and(serde_json::Error::is_eof))
            .collect::<Result<_, _>>()?)
    }
}
