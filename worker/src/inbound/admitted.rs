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

/// The events of the messages that have been admitted, and are yet to be stored.
#[derive(Default)]
pub(super) struct Admitted {
    pub(super) drafts: Vec<Draft>,
    records: Vec<KeyedRecord>,
}

/// A Kafka record that has a key, in a source that takes tombstones.
struct KeyedRecord {
    key: String,
    /// The index of the record's last event among the drafts.
    last_draft: usize,
    /// Whether the record is a tombstone that names no stream of its own.
    takes_last_stream: bool,
    /// The stream to record for the key's next tombstone. It is `None` if this record is a tombstone, or if a tombstone
    /// would get the same stream from its key alone.
    stream_to_record: Option<String>,
}

impl Admitted {
    pub(super) fn add(&mut self, inbound: &InboundSource, message: &Incoming, drafts: Vec<Draft>) {
        if let Some(key) = message.header(Incoming::KEY).filter(|_| inbound.takes_tombstones)
            && let Some(last) = drafts.last()
        {
            let is_tombstone = message.header(Incoming::TOMBSTONE).is_some();
            let has_subject = message.is_binary() && message.header("ce-subject").is_some();
            // A stream that equals the key needs no row, unless the key is a JSON object. The source's `stream` fields
            // could then find another stream in a tombstone's key.
            let stream =
                last.event.meta.stream().filter(|stream| *stream != key || Fields::parse(key).is_ok());
            self.records.push(KeyedRecord {
                key: key.to_owned(),
                last_draft: self.drafts.len() + drafts.len() - 1,
                takes_last_stream: is_tombstone && !has_subject,
                stream_to_record: stream.filter(|_| !is_tombstone).map(str::to_owned),
            });
        }
        self.drafts.extend(drafts);
    }

    /// Appends the events, and records the stream of each key's last record. Returns how many of the events are new.
    pub(super) async fn store(&mut self, conn: &mut Conn<'_>, track: i64) -> Result<u64> {
        self.move_tombstones(conn, track).await?;
        let stored = store(conn, &mut self.drafts).await?;
        // The append has marked the repeats. A repeat is not stored, so it must not change its key's stream.
        // The keys' rows are written after the append in every batch, so that the consumer and a retry from the
        // journal take their locks in the same order.
        let mut streams = BTreeMap::new();
        for record in self.records.iter().filter(|record| !self.drafts[record.last_draft].duplicate) {
            streams.insert(&*record.key, record.stream_to_record.clone());
        }
        record_streams::set(conn, track, &streams).await?;
        Ok(stored)
    }

    /// Moves each tombstone that has no subject to the stream of its key's last record. That record may be earlier
    /// in this batch, or may have been stored before. A batch without such a tombstone costs no query.
    async fn move_tombstones(&mut self, conn: &mut Conn<'_>, track: i64) -> Result<()> {
        let Some(tombstone) = self.records.iter().find(|record| record.takes_last_stream) else {
            return Ok(());
        };
        // A repeat does not count as its key's last record. The append would find the repeats too late, because it
        // needs the tombstones' streams.
        let sequence = self.drafts[tombstone.last_draft].event.meta.sequence().to_owned();
        mark_duplicates(conn, &sequence, &mut self.drafts, false).await?;
        let records =
            Vec::from_iter(self.records.iter().filter(|record| !self.drafts[record.last_draft].duplicate));
        let tombstones = records.iter().filter(|record| record.takes_last_stream);
        let keys = Vec::from_iter(tombstones.map(|record| &*record.key));
        let stored = record_streams::of(conn, track, &keys).await?;
        let mut streams = BTreeMap::from_iter(keys.into_iter().zip(stored));
        for record in records {
            let last = streams.insert(&record.key, record.stream_to_record.clone()).flatten();
            if let Some(stream) = last.filter(|_| record.takes_last_stream) {
                self.drafts[record.last_draft].event.meta.move_to_stream(&stream);
            }
        }
        Ok(())
    }
}
