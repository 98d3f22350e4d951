//! A poller's part of the status.

use chrono::{DateTime, Utc};
use ensue_model::{PollerStatus, record};

use super::{bookmark::Bookmark, feature::PollerDetails, queries::PollerRow};
use crate::{
    Result,
    runtime::{StatusSnapshot, registry::observers::Registered, tracks::Track},
};

pub(super) fn of(
    snapshot: &StatusSnapshot,
    poller: &Registered,
    track: &Track,
    row: PollerRow,
    now: DateTime<Utc>,
) -> Result<PollerStatus> {
    let (withheld_deletes, details) =
        (row.withheld_deletes(), poller.declared.details.get::<PollerDetails>()?);
    let PollerRow { table, bookmark, published, error, asked, .. } = row;
    let is_asked = (asked.sweeps, asked.resends) != (bookmark.obeyed.sweeps, bookmark.obeyed.resends);
    let (served, trouble) = (snapshot.is_served(track), error.or_else(|| snapshot.stall(track)));
    let behind_since = behind_since(&bookmark, track, served && !poller.paused && trouble.is_none(), now);
    Ok(record!(PollerStatus {
        name: poller.declared.name.clone(),
        table: details.table.unwrap_or(table),
        is_outbox: details.is_outbox,
        paused: poller.paused,
        served,
        published,
        trouble,
        cursor: bookmark.settled,
        lag_seconds: behind_since.map(|since| (now - since).num_seconds().max(0).unsigned_abs()),
        sweeping: bookmark.sweep.is_some() || is_asked,
        swept_at: bookmark.swept_at,
        odd_rows: bookmark.odd,
        warnings: bookmark.warnings.into_iter().chain(bookmark.unfit).chain(bookmark.refused_key).collect(),
        left_out: bookmark.left_out,
        withheld_deletes,
    }))
}

/// Returns the time from which the poller's lag is measured.
///
/// An idle poller stores its bookmark only once a minute, so the bookmark's age says nothing about a poller that is
/// working and has no backlog. A poller with a backlog stores its bookmark with every page.
fn behind_since(
    bookmark: &Bookmark,
    track: &Track,
    is_working: bool,
    now: DateTime<Utc>,
) -> Option<DateTime<Utc>> {
    if bookmark.sweep.is_some() && bookmark.swept_at.is_none() {
        Some(track.started_at)
    } else if is_working && !bookmark.has_backlog() {
        Some(now)
    } else {
        bookmark.due.or(bookmark.settled)
    }
}
