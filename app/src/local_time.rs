//! Whether times are shown in the browser's zone or in UTC.
//!
//! The server renders UTC, since it cannot know the zone. The browser changes to local time once it has hydrated the
//! page, if its user has chosen that.

use chrono::{DateTime, FixedOffset, Utc};
use leptos::prelude::*;
use web_sys::{Storage, js_sys::Date};

const STORAGE_KEY: &str = "ensue-times";

thread_local! {
    static IS_LOCAL: ArcRwSignal<bool> = ArcRwSignal::new(false);
}

/// Returns whether times are local, and tracks that.
pub(crate) fn is_on() -> bool {
    !cfg!(feature = "ssr") && IS_LOCAL.with(ArcRwSignal::get)
}

/// Returns the time in the zone that is shown.
pub(crate) fn shown(at: DateTime<Utc>) -> DateTime<FixedOffset> {
    let minutes_behind = || Date::new(&(at.timestamp_millis() as f64).into()).get_timezone_offset();
    let offset =
        is_on().then(minutes_behind).and_then(|minutes| FixedOffset::west_opt((minutes * 60.0) as i32));
    offset.map_or(at.fixed_offset(), |offset| at.with_timezone(&offset))
}

/// Applies the choice that this browser has stored.
pub(crate) fn restore() {
    if storage().and_then(|storage| storage.get_item(STORAGE_KEY).ok()?).is_some() {
        IS_LOCAL.with(|is_local| is_local.set(true));
    }
}

pub(crate) fn toggle() {
    let is_local = !untrack(is_on);
    IS_LOCAL.with(|signal| signal.set(is_local));
    _ = storage().map(|storage| {
        if is_local { storage.set_item(STORAGE_KEY, "local") } else { storage.remove_item(STORAGE_KEY) }
    });
}

fn storage() -> Option<Storage> {
    window().local_storage().ok()?
}
