//! Counts the statements that a pool's connections run, by means of the driver's log. Unlike a server's own count, that
//! works on SQLite too, and is never out of date.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow};
use log::{LevelFilter, Log, Metadata, Record};
use sqlx::{ConnectOptions, Database, Pool};

static COUNTER: StatementCounter = StatementCounter(AtomicU64::new(0));

struct StatementCounter(AtomicU64);

/// Returns a pool with the same settings, whose statements are counted. A process may call this once.
pub(super) fn counted<DB: Database>(pool: &Pool<DB>) -> Result<Pool<DB>> {
    log::set_logger(&COUNTER).map_err(|error| anyhow!("cannot count statements: {error}"))?;
    log::set_max_level(LevelFilter::Debug);
    // The driver logs a statement either as slow or as usual, and both must count.
    let options = (*pool.connect_options()).clone().log_statements(LevelFilter::Debug);
    let options = options.log_slow_statements(LevelFilter::Debug, Duration::ZERO);
    Ok(pool.options().clone().connect_lazy_with(options))
}

/// Returns how many statements the counted pool has run so far.
pub(super) fn count() -> u64 {
    COUNTER.0.load(Relaxed)
}

impl Log for StatementCounter {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "sqlx::query"
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    fn flush(&self) {}
}
