//! The limits on a fold whose rules nobody has vetted, as in the dashboard's editor.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

const MAX_TIME: Duration = Duration::from_secs(30);
const MAX_BATCH_BYTES: usize = 128 << 20;

/// The time and the memory that a fold has used. The limits on an expression bound one event's work, but a batch may
/// have thousands of events and keys.
#[derive(Default)]
pub(crate) struct FoldBudget {
    began: OnceLock<Instant>,
    /// The size of the models that the current batch has made.
    batch_bytes: AtomicUsize,
}

impl FoldBudget {
    pub(crate) fn begin_batch(&self) {
        self.batch_bytes.store(0, Ordering::Relaxed);
    }

    /// Whether half of the time is left, so that another batch is likely to finish.
    pub(crate) fn has_time_for_batch(&self) -> bool {
        self.elapsed() < MAX_TIME / 2
    }

    pub(super) fn count_model(&self, json: &str) {
        self.batch_bytes.fetch_add(json.len(), Ordering::Relaxed);
    }

    /// Fails once the budget is spent, with the limit that was passed.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.batch_bytes.load(Ordering::Relaxed) > MAX_BATCH_BYTES {
            Err(format!("the rules make over {} MiB of models from a few events", MAX_BATCH_BYTES >> 20))
        } else if self.elapsed() > MAX_TIME {
            Err(format!("the rules take over {} seconds", MAX_TIME.as_secs()))
        } else {
            Ok(())
        }
    }

    fn elapsed(&self) -> Duration {
        self.began.get_or_init(Instant::now).elapsed()
    }
}
