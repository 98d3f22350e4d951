//! A subscription to a stream. The broker keeps no offset for it, so Ensue commits one with each batch.
//!
//! The broker never says that an offset is wrong. If retention has deleted that offset, the broker starts at its first
//! message. If the stream has not reached the offset, the broker waits. So a subscription starts at the last message
//! that was stored, and checks that this message is still there.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::{
    StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{BoxStream, try_unfold},
};
use lapin::{
    Acker, Channel, Connection, Consumer,
    message::Delivery,
    options::{BasicAckOptions, BasicQosOptions},
    types::{AMQPValue, FieldTable, ShortString},
};
use sha2::{Digest, Sha256};
use tokio::time::timeout;

use super::{
    consumer::{PREFETCH, incoming, number_in, start_consumer},
    failure,
};
use crate::{
    Failure,
    transport::{BROKER_TIMEOUT, Gap, Item, StreamOffset, Subscription},
};

/// The name of both the consumer's argument and each message's header.
pub(super) const OFFSET: &str = "x-stream-offset";
/// What the broker says when a consumer asks a queue for an offset. Any other refusal may come from a stream.
pub(super) const INVALID_OFFSET: &str = "invalid arg 'x-stream-offset'";
/// A stream that sends nothing for this long, while its broker answers, has nothing at that offset or after it.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(4);

/// A consumer that reads the stream from one offset, on a channel of its own.
pub(super) struct StreamCursor {
    consumer: Consumer,
    channel: Channel,
    ignores_offsets: Arc<AtomicBool>,
}

struct StreamEntry {
    offset: i64,
    hash: i64,
    delivery: Delivery,
}

/// Reads a stream's messages in order, and finds the gaps between them.
struct StreamReader {
    cursor: StreamCursor,
    last: Option<StreamOffset>,
    stage: StreamStage,
    /// The message after the gap that was just reported, with its epoch.
    after_gap: Option<(StreamEntry, i64)>,
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamStage {
    /// The next message should be the last one that was stored.
    Resuming,
    /// The last stored message was not found, so the reader has gone back to the stream's first message.
    Restarted,
    Reading,
}

/// An item, and for a message what must be committed and acknowledged with it.
type StreamStep = (Item, Option<(StreamOffset, Acker)>);

struct StreamSubscription {
    steps: BoxStream<'static, Result<StreamStep, Failure>>,
    offset: Option<StreamOffset>,
    unacknowledged: Option<Acker>,
}

pub(super) fn subscription(
    connection: Connection,
    cursor: StreamCursor,
    last: Option<StreamOffset>,
) -> Box<dyn Subscription> {
    let stage = if last.is_some() { StreamStage::Resuming } else { StreamStage::Reading };
    let reader = StreamReader { cursor, last, stage, after_gap: None, connection };
    // A step may take several round trips. `try_unfold` keeps a step that its caller stops waiting for, so `next` may
    // be dropped.
    let steps = try_unfold(reader, |mut reader| async { Ok(Some((reader.step().await?, reader))) });
    Box::new(StreamSubscription { steps: steps.boxed(), offset: None, unacknowledged: None })
}

impl StreamCursor {
    /// Starts to read at the offset, or at the stream's first message if there is none.
    pub(super) async fn open(
        connection: &Connection,
        stream: &ShortString,
        offset: Option<i64>,
        prefetch: u16,
        ignores_offsets: Arc<AtomicBool>,
    ) -> lapin::Result<Self> {
        let (channel, mut arguments) = (connection.create_channel().await?, FieldTable::default());
        arguments.insert(
            OFFSET.into(),
            offset.map_or(AMQPValue::LongString("first".into()), AMQPValue::LongLongInt),
        );
        let consumer = start_consumer(&channel, stream, prefetch, arguments).await?;
        Ok(Self { consumer, channel, ignores_offsets })
    }

    async fn next(&mut self) -> Result<StreamEntry, Failure> {
        let delivery = self.consumer.next().await.ok_or("RabbitMQ has cancelled the consumer")?;
        let delivery = delivery.map_err(failure)?;
        let Some(offset) = number_in(&delivery, OFFSET) else {
            self.ignores_offsets.store(true, Ordering::Relaxed);
            return Err("the broker gives no offsets, so this is read as a queue from now on".into());
        };
        let properties = &delivery.properties;
        let digest = Sha256::new()
            .chain_update(properties.message_id().as_ref().map_or("", ShortString::as_str))
            .chain_update(properties.timestamp().unwrap_or(0).to_be_bytes())
            .chain_update(&delivery.data)
            .finalize();
        let hash = digest.iter().take(8).fold(0, |hash, byte| hash << 8 | i64::from(*byte));
        Ok(StreamEntry { offset, hash, delivery })
    }

    /// Returns the next message, or `None` if the stream has no more.
    async fn next_if_any(&mut self) -> Result<Option<StreamEntry>, Failure> {
        if let Ok(entry) = timeout(SILENCE_TIMEOUT, self.next()).await {
            return entry.map(Some);
        }
        // A slow broker is silent too, so the channel is asked for an answer. The broker reads the stream in the
        // channel's own process, so that answer comes after any message that it has read.
        let answer =
            timeout(BROKER_TIMEOUT, self.channel.basic_qos(PREFETCH, BasicQosOptions::default())).await;
        answer.map_err(|_| Failure::timeout(BROKER_TIMEOUT))?.map_err(failure)?;
        timeout(SILENCE_TIMEOUT / 4, self.next()).await.ok().transpose()
    }
}

impl StreamReader {
    /// Returns the next message. If messages were lost before it, this returns the gap, and the next call returns the
    /// message.
    async fn step(&mut self) -> Result<StreamStep, Failure> {
        if let Some((entry, epoch)) = self.after_gap.take() {
            return Ok(self.message_step(entry, epoch));
        }
        let Some(last) = self.last.clone() else {
            let entry = self.cursor.next().await?;
            return Ok(self.message_step(entry, 0));
        };
        let resumed = if self.stage == StreamStage::Resuming { self.resume(&last).await? } else { None };
        let entry = match resumed {
            Some(entry) => entry,
            None => self.cursor.next().await?,
        };
        let StreamOffset { stream, mut epoch, offset, .. } = last;
        let is_restarted = std::mem::replace(&mut self.stage, StreamStage::Reading) == StreamStage::Restarted;

        // An offset that goes back after a restart shows that the stream was made again. A jump forward is no sign of a
        // loss by itself, because the broker's own records take offsets too. It is a gap only if the stream now starts
        // after the last offset that was read.
        let cause = if entry.offset <= offset && is_restarted {
            epoch += 1;
            format!(
                "the stream `{stream}` was deleted and made again, and is read from its start; any messages that \
                 the old one had after offset {offset} are lost"
            )
        } else if entry.offset > offset + 1 && self.starts_after(offset).await? {
            format!(
                "the stream `{stream}` deleted offsets {} to {} before they were read, so any messages there are lost",
                offset + 1,
                entry.offset - 1
            )
        } else {
            return Ok(self.message_step(entry, epoch));
        };
        let id = format!("{stream}-{epoch}-{offset}-{}", entry.offset);
        self.after_gap = Some((entry, epoch));
        Ok((Item::Gap(Gap { id, cause }), None))
    }

    /// Looks for the last message that was stored, and skips it. If retention has deleted that message, this returns
    /// the one that came in its place. In any other case the stream may have been made again, so the reader goes back
    /// to its start.
    async fn resume(&mut self, last: &StreamOffset) -> Result<Option<StreamEntry>, Failure> {
        match self.cursor.next_if_any().await? {
            Some(entry) if (entry.offset, entry.hash) == (last.offset, last.hash) => {
                self.stage = StreamStage::Reading;
                entry.delivery.acker.ack(BasicAckOptions::default()).await.map_err(failure)?;
            }
            Some(entry) if entry.offset > last.offset && self.starts_after(last.offset).await? => {
                return Ok(Some(entry));
            }
            _ => (self.cursor, self.stage) = (self.open_at_start(PREFETCH).await?, StreamStage::Restarted),
        }
        Ok(None)
    }

    /// Whether the stream has no message left at this offset or before it.
    async fn starts_after(&self, offset: i64) -> Result<bool, Failure> {
        let first = self.open_at_start(1).await?.next_if_any().await?;
        Ok(first.is_none_or(|first| first.offset > offset))
    }

    async fn open_at_start(&self, prefetch: u16) -> Result<StreamCursor, Failure> {
        let StreamCursor { consumer, ignores_offsets, .. } = &self.cursor;
        StreamCursor::open(&self.connection, &consumer.queue(), None, prefetch, ignores_offsets.clone())
            .await
            .map_err(failure)
    }

    /// Turns an entry into the next step, and remembers it as the last message that was read.
    fn message_step(
        &mut self,
        StreamEntry { offset, hash, delivery }: StreamEntry,
        epoch: i64,
    ) -> StreamStep {
        let (stream, acker) = (self.cursor.consumer.queue().to_string(), delivery.acker.clone());
        let mut message = incoming(delivery);
        // This id is used if the message has none. Its hash keeps the ids of an old and a new stream apart, even if the
        // stored offset and epoch have been forgotten.
        message.add("idempotency-key", format!("{stream}-{epoch}-{offset}-{hash:016x}"));
        let last = self.last.insert(StreamOffset { stream, epoch, offset, hash });
        (Item::Message(message), Some((last.clone(), acker)))
    }
}

impl Subscription for StreamSubscription {
    fn next(&mut self) -> BoxFuture<'_, Result<Option<Item>, Failure>> {
        Box::pin(async {
            let Some((item, place)) = self.steps.try_next().await? else { return Ok(None) };
            if let Some((offset, acker)) = place {
                (self.offset, self.unacknowledged) = (Some(offset), Some(acker));
            }
            Ok(Some(item))
        })
    }

    fn offset(&self) -> Option<StreamOffset> {
        self.offset.clone()
    }

    /// Acknowledges the messages, which only makes the broker send more. A stream keeps its messages either way.
    fn acknowledge(&mut self) -> BoxFuture<'_, Result<(), Failure>> {
        Box::pin(async {
            let Some(last) = self.unacknowledged.take() else { return Ok(()) };
            last.ack(BasicAckOptions { multiple: true }).await.map(drop).map_err(failure)
        })
    }
}
