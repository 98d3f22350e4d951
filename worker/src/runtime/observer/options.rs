//! The settings that all observers have, with their defaults, their checks and their builder methods.

use std::time::Duration;

use super::keying::{BY_POSITION, BY_STREAM};
use crate::{backoff::RetryPolicy, error::Mistake, names::DEFAULT_SEQUENCE};

const MAX_LANES: u32 = 256;
const MAX_CONCURRENCY: u32 = 1000;

/// Where a new observer or poller begins. The setting is read once, when the name is first seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Start {
    /// It begins with what happens from now on.
    Now,
    /// It begins with all that is already there.
    Beginning,
}

/// The settings that the loop reads.
#[derive(Debug, Clone)]
pub(crate) struct Options {
    pub(crate) sequence: String,
    pub(crate) start: Start,
    /// The condition that an event must meet.
    pub(crate) when: Option<String>,
    /// Whether the program's upcasts apply to the observer's events.
    pub(crate) upcasts: bool,
    pub(crate) ordered: bool,
    /// A description of how keys are found. It tells key functions apart as far as that is possible without running
    /// them.
    pub(crate) keyed_by: String,
    pub(crate) lanes: u32,
    pub(crate) concurrency: u32,
    pub(crate) timeout: Duration,
    pub(crate) retry: RetryPolicy,
    /// The most events a second, over all lanes.
    pub(crate) rate: Option<u32>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            sequence: DEFAULT_SEQUENCE.to_owned(),
            start: Start::Now,
            when: None,
            upcasts: true,
            ordered: true,
            keyed_by: BY_STREAM.to_owned(),
            lanes: 1,
            concurrency: 16,
            timeout: Duration::from_secs(60),
            retry: RetryPolicy::default(),
            rate: None,
        }
    }
}

impl Options {
    /// Returns how the observer finds an event's key.
    pub(super) fn keying(&self) -> &str {
        if self.ordered { &self.keyed_by } else { BY_POSITION }
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        if !(1..=MAX_LANES).contains(&self.lanes) {
            Err(Mistake::new("lanes", format!("lanes must be 1 to {MAX_LANES}, not {}", self.lanes)))
        } else if !(1..=MAX_CONCURRENCY).contains(&self.concurrency) {
            Err(Mistake::new(
                "concurrency",
                format!("concurrency must be 1 to {MAX_CONCURRENCY}, not {}", self.concurrency),
            ))
        } else if self.rate == Some(0) {
            Err(Mistake::new("rate", "at a rate of 0 nothing would be sent; pause it instead"))
        } else if self.timeout.is_zero() {
            Err(Mistake::new("timeout", "its timeout is zero; give it some time"))
        } else {
            Ok(())
        }
    }
}

/// The setters that handlers and destinations share, for a builder with an `options` field.
macro_rules! observer_options {
    () => {
        /// Follows this sequence in place of `main`.
        pub fn sequence(mut self, name: impl Into<String>) -> Self {
            self.options.sequence = name.into();
            self
        }

        /// Sets where the observer begins when its name is first seen. The default is now.
        pub fn start(mut self, start: $crate::Start) -> Self {
            self.options.start = start;
            self
        }

        /// Takes only the events for which this expression is true, such as `data.total > 100`. The others are counted
        /// as filtered. An event that the expression fails on goes to the journal.
        pub fn when(mut self, condition: impl Into<String>) -> Self {
            self.options.when = Some(condition.into());
            self
        }

        /// Sets whether the events of one key run in order. With `false` they may run at once, and a failure holds
        /// nothing up.
        pub fn ordered(mut self, ordered: bool) -> Self {
            self.options.ordered = ordered;
            self
        }

        /// Splits the observer's keys among this many lanes, so that several workers can share it. The default is one.
        pub fn lanes(mut self, lanes: u32) -> Self {
            self.options.lanes = lanes;
            self
        }

        /// Sets how many runs each lane may have going at once. The default is 16.
        pub fn concurrency(mut self, runs: u32) -> Self {
            self.options.concurrency = runs;
            self
        }

        /// Sets how long one attempt may take. The default is 60 seconds for a handler, and 20 for a destination.
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.options.timeout = timeout;
            self
        }

        /// Sets how many more attempts follow a failed first one before the event goes to the journal. The default is
        /// 8. With a list of waits it is their number, and with a custom backoff there is no limit.
        pub fn retries(mut self, retries: u32) -> Self {
            self.options.retry.retries = Some(retries);
            self
        }

        /// Sets how long to wait between attempts.
        pub fn backoff(mut self, backoff: $crate::Backoff) -> Self {
            self.options.retry.backoff = backoff;
            self
        }
    };
}

pub(crate) use observer_options;
