use std::{
    collections::HashMap,
    fmt::Display,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const QUIET: Duration = Duration::from_secs(30);

/// Logs errors that will be retried. When the database goes away every lane meets the same one, over and over,
/// so each is logged only now and then.
#[derive(Default)]
pub(crate) struct ErrorLog(Mutex<HashMap<String, Instant>>);

impl ErrorLog {
    pub(crate) fn report(&self, doing: &str, error: &impl Display) {
        self.now_and_then(error.to_string(), || tracing::warn!("{doing}: {error}; trying again"));
    }

    pub(crate) fn report_recovery(&self) {
        const NEWS: &str = "the database answers again";
        self.now_and_then(NEWS.to_owned(), || tracing::info!("{NEWS}"));
    }

    fn now_and_then(&self, subject: String, log: impl FnOnce()) {
        let mut logged = self.0.lock();
        logged.retain(|_, at| at.elapsed() < QUIET);
        logged.entry(subject).or_insert_with(|| {
            log();
            Instant::now()
        });
    }
}
