//! The ranges that a program's own settings must be in.

use std::time::Duration;

use crate::{Result, WiringError, limits::EventSize, names::check_text, runtime::Settings};

const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_SETTING: Duration = Duration::from_secs(24 * 3600);
const LONGEST_UNWANTED_AFTER: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) fn check(settings: &Settings) -> Result<()> {
    let Settings { source, lease, drain_timeout, unwanted_after, declared_event_size, .. } = settings;
    let refuse = |setting, cause: String| Err(WiringError::in_program(setting, cause).into());
    check_text("the source", source).map_err(|cause| WiringError::in_program("source", cause))?;
    if !(SHORTEST_LEASE..=LONGEST_SETTING).contains(lease) {
        return refuse("lease", format!("the lease must be between 100 ms and a day, not {lease:?}"));
    }
    if *drain_timeout > LONGEST_SETTING {
        return refuse(
            "drain_timeout",
            format!("the drain timeout must be at most a day, not {drain_timeout:?}"),
        );
    }
    if *unwanted_after > LONGEST_UNWANTED_AFTER {
        return refuse(
            "unwanted_after",
            format!("the unwanted after time must be at most a year, not {unwanted_after:?}"),
        );
    }
    if let Some(size) = declared_event_size.filter(|size| !EventSize::ALLOWED.contains(&size.0)) {
        return refuse(
            "max_event_size",
            format!("the max event size must be from 1 KiB to 16 MiB, not {size}"),
        );
    }
    Ok(())
}
