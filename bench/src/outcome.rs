//! What a trial reports, whether it is ours or a peer's.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{series::EventFile, spread::percentile};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outcome {
    pub(crate) seconds: f64,
    /// The number of events, counted where the work ends: in a handler, at a receiver, or in the database.
    pub(crate) events: u64,
    /// The sum of those events' quantities, which shows that the right events were counted.
    pub(crate) quantity: i64,
    /// The number of models, if the trial is a replay that makes one for each stream.
    pub(crate) models: Option<u64>,
    /// Each event's latency, in milliseconds.
    pub(crate) millis: Vec<f64>,
    /// The most memory that the process had.
    pub(crate) megabytes: f64,
    /// The figures that only this trial measures, by name.
    pub(crate) figures: BTreeMap<String, f64>,
}

impl Outcome {
    pub(crate) fn new(took: Duration, (events, quantity): (u64, i64)) -> Self {
        Self { seconds: took.as_secs_f64(), events, quantity, ..Self::default() }
    }

    pub(crate) fn with(mut self, name: &str, figure: f64) -> Self {
        self.figures.insert(name.to_owned(), figure);
        self
    }

    pub(crate) fn figure(&self, name: &str) -> Result<f64> {
        self.figures.get(name).copied().with_context(|| format!("the trial reported no `{name}`"))
    }

    pub(crate) fn rate(&self) -> f64 {
        self.events as f64 / self.seconds
    }

    pub(crate) fn latency(&self, percent: usize) -> f64 {
        percentile(&self.millis, percent)
    }

    /// Fails unless the trial's totals are those of the events that it was given.
    pub(crate) fn check(&self, given: &EventFile) -> Result<()> {
        let (found, wanted) = ((self.events, self.quantity), (given.events, given.quantity));
        ensure!(found == wanted, "its count and total quantity are {found:?}, and should be {wanted:?}");
        let models = self.models.unwrap_or(given.streams);
        ensure!(models == given.streams, "it made {models} models of {} streams", given.streams);
        Ok(())
    }
}
