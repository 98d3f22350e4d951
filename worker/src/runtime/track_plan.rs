//! Says which events a backfill's track covers between its two ends.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    db::{Conn, Row, Sql},
};

/// A range of times, which includes its start and excludes its end. `None` leaves that side open.
pub(crate) type Times = (Option<DateTime<Utc>>, Option<DateTime<Utc>>);

/// The range that an operator has asked for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BackfillRange {
    /// A pair `(after, until)`, for the positions with `after < position <= until`. `None` leaves that side open.
    pub(crate) positions: (Option<i64>, Option<i64>),
    pub(crate) times: Times,
}

/// The events with `after < position <= until` whose own time is in `times`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coverage {
    pub(crate) after: i64,
    pub(crate) until: i64,
    pub(crate) times: Times,
}

/// Which events between a track's ends are its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrackPlan {
    pub(crate) range: BackfillRange,
    /// What earlier backfills with a range of times have covered, if this one is to repeat nothing.
    pub(crate) except: Vec<Coverage>,
    /// How many receipts the track took over from cancelled backfills. Those events do not count as its own work.
    pub(crate) inherited: u64,
}

impl TrackPlan {
    pub(crate) fn has(&self, position: i64, time: DateTime<Utc>) -> bool {
        let is_within = |(since, before): Times| {
            since.is_none_or(|since| since <= time) && before.is_none_or(|before| time < before)
        };
        let is_excepted =
            |other: &Coverage| other.after < position && position <= other.until && is_within(other.times);
        is_within(self.range.times) && !self.except.iter().any(is_excepted)
    }
}

pub(crate) async fn of(conn: &mut Conn<'_>, track: i64) -> Result<Option<TrackPlan>> {
    let sql = Sql::new("SELECT plan FROM ensue._backfills WHERE track = {track}");
    sql.bind("track", track).first(conn, Row::json).await
}
