//! What a source says of time: its clock, its zones, and the transactions that have yet to commit.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Query, Source, fault::Fault};
use crate::{Error, Result};

/// How a database lists its unfinished transactions.
pub(crate) struct TransactionList {
    /// Gives the fields of each [`Transaction`], with its start in microseconds.
    pub(super) query: Query,
    /// What lets a user run it.
    pub(super) grant: &'static str,
    /// If set, the query is to be run only at multiples of this on the clock.
    pub(super) beat: Option<Duration>,
}

/// Something unfinished that may commit rows with an earlier timestamp.
pub(crate) struct Transaction {
    /// The same for as long as it is listed in one form.
    pub(crate) id: String,
    pub(crate) start: Option<DateTime<Utc>>,
    /// If it may have been listed in another form before, how the ids of that form begin.
    pub(crate) follows: Option<String>,
}

impl Source<'_> {
    /// On a standby, it is the primary's time up to which commits have arrived.
    pub(crate) async fn clock(&mut self) -> Result<DateTime<Utc>> {
        let Some(query) = self.flavor.clock() else { return Ok(Utc::now()) };
        let time = self.texts(query).await?.concat().pop().and_then(from_micros);
        time.ok_or_else(|| Error::Unavailable("its source does not tell the time".to_owned()))
    }

    /// For each zone that the database may fill a column in, its offsets from UTC at two times.
    pub(crate) async fn zone_offsets(&mut self, times: [DateTime<Utc>; 2]) -> Result<Vec<[TimeDelta; 2]>> {
        let times = times.map(|time| time.timestamp());
        let mut rows = self.texts(self.flavor.zone_offsets(times)).await?;
        if let Some((right, query)) = self.flavor.guarded_zone_offsets(times)
            && !self.texts(right.to_owned()).await?.is_empty()
        {
            rows.extend(self.texts(query).await?);
        }
        let offset = |cell: &Option<String>| Some(TimeDelta::seconds(cell.as_ref()?.parse().ok()?));
        Ok(rows.iter().filter_map(|row| Some([offset(row.first()?)?, offset(row.last()?)?])).collect())
    }

    /// `listed` has the ids that it gave the last time. If this user may not see them, it gives the grant for that.
    pub(crate) async fn open_transactions(
        &mut self,
        listed: &[&str],
    ) -> Result<Result<Vec<Transaction>, &'static str>> {
        let Some(list) = self.flavor.open_transactions(listed) else { return Ok(Ok(Vec::new())) };
        if let Some(beat) = list.beat {
            let past = Utc::now().timestamp_millis().unsigned_abs() % beat.as_millis() as u64;
            tokio::time::sleep(beat - Duration::from_millis(past)).await;
        }
        let transaction = |row: Vec<Option<String>>| {
            let [id, start, follows] = row.try_into().ok()?;
            Some(Transaction { id: id?, start: from_micros(start), follows })
        };
        match self.attempt(list.query).await {
            Ok(rows) => Ok(Ok(rows.into_iter().filter_map(transaction).collect())),
            Err(Fault::Denied(_) | Fault::Refused(_)) => Ok(Err(list.grant)),
            Err(fault) => Err(fault.into()),
        }
    }
}

fn from_micros(text: Option<String>) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp_micros(text?.parse().ok()?)
}
