//! Finds rows that are already older than the overlap when they first appear, as on a replica that lags.
//!
//! No source can be relied on to say that it lags. But rows arrive in about the order of their stamps. So the late ones
//! lie in the **gap** between the latest stamp that the poller has read and the start of a look-back's window. A
//! look-back samples the newest rows of that gap, and reads all of it only if the sample has rows that are new to the
//! poller. The same check finds rows that are stamped in a zone which the source does not name.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::{
    bookmark::Scan,
    poll::{MAX_PAUSE, PAUSE_FACTOR},
    reader::Reader,
    shape::Shape,
    stamps::DAY,
    window::Window,
};
use crate::Result;

/// A check of the gap reads at most this many of the newest rows in each of the gap's ranges.
const GAP_SAMPLE_ROWS: u32 = 100;
/// The shortest pause after a check of the gap that found no changes.
const MIN_GAP_CHECK_PAUSE: Duration = Duration::from_secs(2);
/// The earliest stamp that is searched for. It is a year after the Unix epoch, so that no zone and no overlap makes a
/// bound negative.
const EARLIEST_STAMP: DateTime<Utc> = DateTime::from_timestamp_nanos(365 * 86_400 * 1_000_000_000);

/// How far the gap has been checked.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Arrivals {
    /// The latest stamp that had been read before the last check of the gap.
    checked: Latest,
    /// Where the gap begins, before the overlap is subtracted. After a slow transaction has ended, this is earlier than
    /// `checked`.
    gap_start: DateTime<Utc>,
    /// The latest stamp that has been read so far.
    seen: Latest,
}

/// The greatest stamp among some rows, leaving out those in the future. If the poller is given no zone, a stamp without
/// one counts as UTC here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Latest {
    pub(super) time: DateTime<Utc>,
    pub(super) is_date: bool,
}

impl Arrivals {
    pub(super) fn note_seen(&mut self, latest: Latest) {
        self.seen = self.seen.max(latest);
    }

    /// Widens the gap to cover the rows of a transaction that was open for this long.
    pub(super) fn reach_back(&mut self, span: TimeDelta) {
        self.gap_start = self.gap_start.min(self.checked.time - span);
    }

    /// Records that every row which arrived before the one with this stamp has been read.
    pub(super) fn advance_to(&mut self, latest: Latest) {
        (self.checked, self.gap_start) = (latest, latest.time);
    }
}

impl Reader<'_> {
    /// Checks the gap before a look-back's window, and commits any changes in the sample. Returns the further scans
    /// that the look-back must read, and the stamp that the gap will start from once it has read them.
    ///
    /// That stamp was read before this check. So no row that arrives meanwhile can move the gap's start past rows that
    /// are still unread.
    pub(super) async fn check_gap(
        &mut self,
        shape: &Shape,
        window: &Window,
    ) -> Result<(Vec<Scan>, Option<Latest>)> {
        let Some(Arrivals { checked, gap_start, seen }) = self.bookmark.arrivals else {
            let latest = self.latest_in_table(shape, window.now).await?;
            self.bookmark.arrivals = Some(Arrivals { checked: latest, gap_start: latest.time, seen: latest });
            return Ok((Vec::new(), None));
        };
        // Until the first sweep has ended, every row in the gap would look new.
        if self.bookmark.swept_at.is_none() || Instant::now() < self.gap_check_at {
            return Ok((Vec::new(), None));
        }
        let gap = Window::as_written(gap_start - self.overlap(), window.since, &self.zones);
        if checked.is_date && checked.time + DAY > window.since || gap.is_empty() {
            return Ok((Vec::new(), Some(seen)));
        }

        let (began, limit) = (Instant::now(), self.poller.settings.batch.min(GAP_SAMPLE_ROWS));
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
            self.gap_check_at =
                Instant::now() + (began.elapsed() * PAUSE_FACTOR).clamp(MIN_GAP_CHECK_PAUSE, MAX_PAUSE);
        }
        Ok((scans, Some(seen)))
    }

    async fn latest_in_table(&mut self, shape: &Shape, now: DateTime<Utc>) -> Result<Latest> {
        let mut latest = Latest { time: EARLIEST_STAMP, is_date: false };
        for scan in self.scans_by_time(shape, &Window::as_written(EARLIEST_STAMP, now, &self.zones)).await? {
            let (Scan::Stamped(..), Some((timeline, range))) = (&scan, scan.range(shape)) else { continue };
            let page = timeline.newest(&mut self.source, range, 1).await?;
            latest =
                page.rows.iter().filter_map(|row| shape.latest(row, &self.zones, now)).fold(latest, Ord::max);
        }
        Ok(latest)
    }
}
