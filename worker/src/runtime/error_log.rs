//! Keeps an error that repeats from flooding the log.

use std::{
    collections::HashMap,
    fmt::Display,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// A message is logged at most once in this time.
const REPEAT_INTERVAL: Duration = Duration::from_secs(30);

/// Logs errors that will be retried. When the database goes away every lane meets the same one, over and over,
/// so each is logged only now and then.
#[derive(Default)]
pub(crate) struct ErrorLog(Mutex<HashMap<String, Instant>>);

impl ErrorLog {
    pub(crate) fn report(&self, doing: &str, error: &impl Display) {
        self.log_unless_recent(error.to_string(), || tracing::warn!("{doing}: {error}; trying again"));
    }

    /// Logs that an event has failed again. Each observer is logged only now and then, whatever its events and causes.
    pub(crate) fn report_repeated_failure(&self, observer: &str, event: &str, attempt: u32, cause: &str) {
        self.log_unless_recent(format!("{observer} keeps failing"), || {
            tracing::warn!(
                observer,
                event,
                "keeps failing, now at attempt {attempt}, and will be retried: {cause}"
            )
        });
    }

    /// Logs why a message was refused. Each source is logged only now and then, whatever the causes.
    pub(crate) fn report_refusal(&self, source: &str, cause: &impl Display) {
        self.log_unless_recent(format!("{source} refuses"), || {
            tracing::warn!("{source}: cannot take a message: {cause}")
        });
    }

    pub(crate) fn report_recovery(&self) {
        const MESSAGE: &str = "the database answers again";
        self.log_unless_recent(MESSAGE.to_owned(), || tracing::info!("{MESSAGE}"));
    }

    fn log_unless_recent(&self, subject: String, log: impl FnOnce()) {
        let mut logged = self.0.lock();
        logged.retain(|_, at| at.elapsed() < REPEAT_INTERVAL);
        logged.entry(subject).or_insert_with(|| {
            log();
            Instant::now()
        });
    }
}
