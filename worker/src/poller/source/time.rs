//! Asks a source about time: its clock, its zones, and the transactions that have yet to commit.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use super::{Source, SourceQuery, fault::Fault};
use crate::{Error, Result};

/// How a database lists its unfinished transactions.
pub(crate) struct TransactionList {
    /// A query that gives the fields of each [`Transaction`], with its start in microseconds.
    pub(super) query: SourceQuery,
    /// The SQL that gives a user the right to run the query.
    pub(super) grant: &'static str,
    /// If this is set, the query is run only when the clock is at a multiple of it.
    pub(super) align_to: Option<Duration>,
}

/// An unfinished transaction or statement, which may yet commit rows with an old timestamp.
pub(crate) struct Transaction {
    /// An id that stays the same for as long as the transaction is listed in one form, such as running or prepared.
    pub(crate) id: String,
    pub(crate) start: Option<DateTime<Utc>>,
    /// If the transaction may have been listed in another form before, the prefix of the ids of that form.
    pub(crate) follows: Option<String>,
}

impl Source<'_> {
    /// Returns the time on the source's clock. On a standby, that is the primary's time up to which commits have
    /// arrived.
    pub(crate) async fn clock(&mut self) -> Result<DateTime<Utc>> {
        let Some(query) = self.flavor.clock() else { return Ok(Utc::now()) };
        let time = self.texts(query).await?.concat().pop().and_then(from_micros);
        time.ok_or_else(|| Error::Unavailable("its source does not tell the time".to_owned()))
    }

    /// Returns the offsets from UTC, at two times, of each zone that the database may write stamps in.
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

    /// Lists the source's unfinished transactions. `listed` has the ids from the last call. If this user may not see
    /// the transactions, the inner error is the grant that would allow it.
    pub(crate) async fn open_transactions(
        &mut self,
        listed: &[&str],
    ) -> Result<Result<Vec<Transaction>, &'static str>> {
        let Some(list) = self.flavor.open_transactions(listed) else { return Ok(Ok(Vec::new())) };
        if let Some(align_to) = list.align_to {
            let past = Utc::now().timestamp_millis().unsigned_abs() % align_to.as_millis() as u64;
            tokio::time::sleep(align_to - Duration::from_millis(past)).await;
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
