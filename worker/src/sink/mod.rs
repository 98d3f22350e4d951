//! Sinks: places that mirror a reducer's SQL collection.

mod declaring;
mod erasure;
mod feature;
mod mirror;
#[cfg(feature = "mongodb")]
mod mongo;
pub(crate) mod queries;
mod sending;
mod sequence;
mod status;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use ensue_model::Kind;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::{
    Error, Failure, Result, error::Mistake, key::Key, log::Draft, names::check_text, runtime::Settings,
};
pub(crate) use feature::Sinks;
#[cfg(feature = "mongodb")]
pub use mongo::MongoSink;
pub use sequence::SequenceSink;

/// How long one call to a sink may take.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// How many of the keys that it has added to a sink a process remembers, in case the database loses its record of them.
const MAX_ADDED_KEYS: usize = 50_000;

/// A place that mirrors a reducer's models, deletes included. Add one with [`Builder::sink`](crate::Builder::sink),
/// and test your own with [`check_sink`](crate::testing::check_sink).
///
/// A sink gets each changed model at least once, in its latest form. It may be down for any time: an error is
/// shown to operators, and the call is made again.
pub trait Sink: Send + Sync + 'static {
    /// Whether the sink keeps a copy of each generation, and can [`switch`](Self::switch) readers between them in one
    /// step. If not, the sink is written in place: it gets only the hot generation, and after a swap it gets the models
    /// that differ.
    const SWITCHES: bool = false;

    /// Returns where the models go, as `kind:name`. Operators know the sink by this text, so it must hold no secret.
    fn target(&self) -> String;

    /// Stores the changes. For each key, the sink must ignore a batch whose revision is not above the last one that it
    /// stored, even if the key was deleted. After a [`Failure::permanent`], Ensue halves the batch until it finds the
    /// models at fault, and sets those aside.
    fn write(&self, batch: &SinkBatch) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Points readers at a copy, and deletes the obsolete copies. The copy may not have had any write yet. Ensue often
    /// repeats this call for the copy that is already shown.
    fn switch(&self, _switch: &SinkSwitch) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }

    /// Tests the connection, and changes nothing.
    fn check(&self) -> impl Future<Output = Result<(), Failure>> + Send {
        async { Ok(()) }
    }
}

/// Changed models, at most one for each key.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SinkBatch {
    /// The reducer's name.
    pub reducer: String,
    /// The copy that the changes belong to, for a sink that switches. No two copies ever have the same number.
    pub copy: i64,
    /// A number that rises with the position that the models were read at. It also rises in two cases where the
    /// position cannot: when a key is replayed, and in a rollback.
    pub revision: i64,
    /// The changes, in order of position, with the deletes last.
    pub changes: Vec<SinkChange>,
    /// Events to append in the transaction that records the batch as sent.
    outbox: Arc<Mutex<Vec<Draft>>>,
    settings: Settings,
}

/// One key's latest model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SinkChange {
    /// The key.
    pub key: String,
    /// The model as JSON text, or `None` if it is deleted.
    pub model: Option<String>,
    /// The position of the last event in the model.
    pub position: Option<i64>,
}

/// An order to show one copy.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SinkSwitch {
    /// The copy that readers are to see.
    pub copy: i64,
    /// The fields that the reducer declares indexes on.
    pub indexes: Vec<String>,
    /// The copies that Ensue had on record when it gave the order.
    kept: Vec<i64>,
    revision: i64,
}

impl SinkSwitch {
    /// Whether a copy that the sink has may be deleted.
    pub fn is_obsolete(&self, copy: i64) -> bool {
        // An order that arrives late knows nothing of newer copies, and must not delete them. Copies' numbers and
        // revisions come from one counter, so a newer copy has a number above this order's revision.
        copy < self.revision && !self.kept.contains(&copy)
    }
}

/// A sink with its type erased, and the reducer that it mirrors.
pub(crate) struct Mirror {
    /// The sink's target.
    pub(crate) name: String,
    pub(crate) reducer: String,
    pub(crate) switches: bool,
    sink: Box<dyn DynSink>,
    /// The keys that this process has most recently added to a sink that is written in place, oldest first. If the
    /// database loses its latest commits, these are the keys that the sink may have without any record.
    added: Mutex<VecDeque<Key>>,
}

enum SinkCall<'a> {
    Write(&'a SinkBatch),
    Switch(&'a SinkSwitch),
    Check,
}

trait DynSink: Send + Sync {
    fn call<'a>(&'a self, call: SinkCall<'a>) -> BoxFuture<'a, Result<(), Failure>>;
}

impl<S: Sink> DynSink for S {
    fn call<'a>(&'a self, call: SinkCall<'a>) -> BoxFuture<'a, Result<(), Failure>> {
        Box::pin(async move {
            match call {
                SinkCall::Write(batch) => self.write(batch).await,
                SinkCall::Switch(switch) => self.switch(switch).await,
                SinkCall::Check => self.check().await,
            }
        })
    }
}

/// Whether the sink with this name writes to Ensue's own database. Its writes then commit together with the record that
/// they were sent.
pub(crate) fn is_in_database(name: &str) -> bool {
    name.starts_with(sequence::PREFIX)
}

/// Returns the setting to name in an error about this target. Only a sequence's target comes from a single setting.
fn target_setting(target: &str) -> Option<&'static str> {
    target.starts_with(sequence::PREFIX).then_some("sequence")
}

impl Mirror {
    pub(crate) fn new<S: Sink>(reducer: String, sink: S) -> Result<Self> {
        let mirror = Self {
            name: sink.target(),
            reducer,
            switches: S::SWITCHES,
            sink: Box::new(sink),
            added: Mutex::default(),
        };
        let checked =
            check_text("its target", &mirror.name).and_then(|()| match mirror.name.split_once(':') {
                Some((kind, name)) if !kind.is_empty() && !name.is_empty() => Ok(()),
                _ => Err("its target must be like `kind:name`".to_owned()),
            });
        checked.map_err(|cause| {
            Mistake::new(target_setting(&mirror.name), cause).into_error(Kind::Sink, &mirror.name)
        })?;
        Ok(mirror)
    }

    /// Returns the sequence that the sink appends to, if it is a [`SequenceSink`].
    pub(crate) fn sequence(&self) -> Option<&str> {
        self.name.strip_prefix(sequence::PREFIX)
    }

    pub(crate) fn added_keys(&self) -> Vec<Key> {
        self.added.lock().iter().cloned().collect()
    }

    fn note_added(&self, keys: impl Iterator<Item = Key>) {
        if !is_in_database(&self.name) {
            let mut added = self.added.lock();
            added.extend(keys);
            let surplus = added.len().saturating_sub(MAX_ADDED_KEYS);
            added.drain(..surplus);
        }
    }

    pub(crate) async fn probe(&self) -> Result<()> {
        self.call(SinkCall::Check).await.map_err(Error::unavailable)
    }

    async fn call(&self, call: SinkCall<'_>) -> Result<(), Failure> {
        Failure::catch_with_timeout(CALL_TIMEOUT, self.sink.call(call)).await
    }
}
