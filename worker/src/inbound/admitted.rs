//! The events of a broker's messages, from their admission until they are stored.
//!
//! A Kafka tombstone has only a key, while the records that it deletes may have taken their stream from a subject or
//! from their data. So the stream of each key's last record is stored with the events, and the tombstone goes there.

use std::collections::BTreeMap;

use super::{
    queries::record_streams,
    source::{InboundSource, store},
};
use crate::{
    Result,
    db::Conn,
    json::Fields,
    log::{Draft, mark_duplicates},
    transport::Incoming,
};

#[derive(Default)]
pub(super) struct Admitted {
    pub(super) drafts: Vec<Draft>,
    records: Vec<KeyedRecord>,
}

struct KeyedRecord {
    key: String,
    /// The index of its last event among the drafts.
    draft: usize,
    /// Whether it is a tombstone that names no stream of its own.
    takes_last_stream: bool,
    /// The stream that the key's next tombstone must go to, unless that tombstone would find it unaided.
    leaves: Option<String>,
}

impl Admitted {
    pub(super) fn add(&mut self, inbound: &InboundSource, message: &Incoming, drafts: Vec<Draft>) {
        if let Some(key) = message.header(Incoming::KEY).filter(|_| inbound.takes_tombstones)
            && let Some(last) = drafts.last()
        {
            let is_tombstone = message.header(Incoming::TOMBSTONE).is_some();
            let has_subject = message.is_binary() && message.header("ce-subject").is_some();
            // A tombstone whose key is a JSON object may find a stream there that the record's data did not give.
            let stream =
                last.event.meta.stream().filter(|stream| *stream != key || Fields::parse(key).is_ok());
            self.records.push(KeyedRecord {
                key: key.to_owned(),
                draft: self.drafts.len() + drafts.len() - 1,
                takes_last_stream: is_tombstone && !has_subject,
                leaves: stream.filter(|_| !is_tombstone).map(str::to_owned),
            });
        }
        self.drafts.extend(drafts);
    }

    /// Returns how many of the events are new.
    pub(super) async fn store(&mut self, conn: &mut Conn<'_>, track: i64) -> Result<u64> {
        if let Some(record) = self.records.first() {
            let sequence = self.drafts[record.draft].event.meta.sequence().to_owned();
            mark_duplicates(conn, &sequence, &mut self.drafts, false).await?;
        }
        // A repeat is not stored, so it must not change its key's stream.
        let records =
            Vec::from_iter(self.records.iter().filter(|record| !self.drafts[record.draft].duplicate));
        let tombstones = records.iter().filter(|record| record.takes_last_stream);
        let keys = Vec::from_iter(tombstones.map(|record| &*record.key));
        let stored = record_streams::of(conn, track, &keys).await?;
        let mut streams = BTreeMap::from_iter(keys.into_iter().zip(stored));
        for record in records {
            let last = streams.insert(&record.key, record.leaves.clone()).flatten();
            if let Some(stream) = last.filter(|_| record.takes_last_stream) {
                self.drafts[record.draft].event.meta.move_to_stream(&stream);
            }
        }
        record_streams::set(conn, track, &streams).await?;
        store(conn, &mut self.drafts).await
    }
}
