//! Rows that are older than the overlap when they first show, as on a replica that lags.
//!
//! No source can be relied on to say that it lags. But rows arrive in about the order of their timestamps, so those
//! that the clock has passed lie after the latest one that has been read. A look-back glances at that gap, and reads
//! all of it only if the glance shows news. The same finds rows in a zone that the source does not name.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{
    bookmark::Scan,
    poll::{LONGEST_REST, REST_FACTOR},
    reader::Reader,
    shape::Shape,
    stamps::DAY,
    window::Window,
};
use crate::Result;

/// A glance reads at most so many of the gap's newest rows.
const GLANCE_ROWS: u32 = 100;
/// The least pause after a glance that showed nothing.
const GLANCE_PAUSE: Duration = Duration::from_secs(2);
/// A year after the Unix epoch, so that no zone and no overlap makes a bound negative.
const LONG_AGO: DateTime<Utc> = DateTime::from_timestamp_nanos(365 * 86_400 * 1_000_000_000);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Arrivals {
    /// The latest timestamp that had been read before the last glance.
    checked: Latest,
    /// Where the gap begins, but for the overlap. It is earlier than `checked` after a slow transaction has ended.
    gap_start: DateTime<Utc>,
    seen: Latest,
}

/// The greatest timestamp of some rows, of those that are not in the future. With no zone given, one that has none
/// counts as UTC here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Latest {
    pub(super) time: DateTime<Utc>,
    pub(super) is_date: bool,
}

impl Arrivals {
    pub(super) fn see(&mut self, latest: Latest) {
        self.seen = self.seen.max(latest);
    }

    pub(super) fn reach_back(&mut self, span: TimeDelta) {
        self.gap_start = self.gap_start.min(self.checked.time - span);
    }

    /// Records that all which arrived before this timestamp did has been read.
    pub(super) fn pass(&mut self, latest: Latest) {
        (self.checked, self.gap_start) = (latest, latest.time);
    }
}

impl Reader<'_> {
    /// Returns what a look-back over this window must read besides, and the timestamp that it will then have passed.
    /// That one was read before the glance, so nothing that arrives meanwhile can move the gap's start past unread rows.
    pub(super) async fn glance_at_gap(
        &mut self,
        shape: &Shape,
        window: &Window,
    ) -> Result<(Vec<Scan>, Option<Latest>)> {
        let Some(Arrivals { checked, gap_start, seen }) = self.bookmark.arrivals else {
            let latest = self.latest_in_table(shape, window.now).await?;
            self.bookmark.arrivals = Some(Arrivals { checked: latest, gap_start: latest.time, seen: latest });
            return Ok((Vec::new(), None));
        };
        // Until the first reading has ended, every row would be news.
        if self.bookmark.swept_at.is_none() || Instant::now() < self.glance_at {
            return Ok((Vec::new(), None));
        }
        let gap = Window::as_written(gap_start - self.overlap(), window.since, &self.zones);
        if checked.is_date && checked.time + DAY > window.since || gap.is_empty() {
            return Ok((Vec::new(), Some(seen)));
        }

        let (began, limit) = (Instant::now(), self.poller.settings.batch.min(GLANCE_ROWS));
        let (mut scans, mut has_changes) = (Vec::new(), false);
        for scan in self.scans_by_time(shape, &gap).await? {
            let Some((timeline, range)) = scan.range(shape) else { continue };
            let mut page = timeline.newest(&mut self.source, range, limit).await?;
            let noted = self.noted_rows(shape, &scan, &mut page).await?;
            let is_full = page.is_full;
            let changes = self.compare(shape, page, noted, window.now).await?;
            has_changes |= !changes.is_empty();
            if is_full && (!changes.is_empty() || changes.latest > Some(checked)) {
                scans.push(scan);
            }
            self.commit(changes).await?;
        }
        if !has_changes {
            self.glance_at =
                Instant::now() + (began.elapsed() * REST_FACTOR).clamp(GLANCE_PAUSE, LONGEST_REST);
        }
        Ok((scans, Some(seen)))
    }

    async fn latest_in_table(&mut self, shape: &Shape, now: DateTime<Utc>) -> Result<Latest> {
        let mut latest = Latest { time: LONG_AGO, is_date: false };
        for scan in self.scans_by_time(shape, &Window::as_written(LONG_AGO, now, &self.zones)).await? {
            let (Scan::Stamped(..), Some((timeline, range))) = (&scan, scan.range(shape)) else { continue };
            let page = timeline.newest(&mut self.source, range, 1).await?;
            latest =
                page.rows.iter().filter_map(|row| shape.latest(row, &self.zones, now)).fold(latest, Ord::max);
        }
        Ok(latest)
    }
}
