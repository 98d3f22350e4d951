//! Finds out when the client has jumped from an offset that its partition no longer has.
//!
//! The client reports such a reset only in its log. It can be told to fail instead, but then it also fails for each
//! partition of a new group. The records do not show a reset either, because compaction and transactions also leave
//! holes between offsets.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::{Consumer, ConsumerContext, StreamConsumer},
    error::KafkaError,
};
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{Failure, transport::Gap};

/// How long the broker may take to give a partition's first and last offsets.
const WATERMARKS_TIMEOUT: Duration = Duration::from_secs(10);

/// The consumer's context, which passes on the warnings about resets.
pub(super) struct ResetListener(mpsc::UnboundedSender<String>);

/// Receives the warnings about resets, and turns each one into a [`Gap`].
pub(super) struct Resets {
    warnings: mpsc::UnboundedReceiver<String>,
    /// The task that is describing a reset, if there is one. It is kept here so that `next` may be dropped.
    describing: Option<JoinHandle<Gap>>,
}

pub(super) fn channel() -> (ResetListener, Resets) {
    let (sender, warnings) = mpsc::unbounded_channel();
    (ResetListener(sender), Resets { warnings, describing: None })
}

impl Resets {
    /// Waits for the next reset, and returns its gap. Dropping the future loses nothing.
    pub(super) async fn next(
        &mut self,
        consumer: &Arc<StreamConsumer<ResetListener>>,
        topic: &str,
    ) -> Result<Gap, Failure> {
        let describing = match &mut self.describing {
            Some(describing) => describing,
            idle => {
                let warning = self.warnings.recv().await.ok_or("closed")?;
                let (consumer, topic) = (consumer.clone(), topic.to_owned());
                idle.insert(tokio::task::spawn_blocking(move || describe(&consumer, &topic, &warning)))
            }
        };
        let gap = describing.await;
        self.describing = None;
        Ok(gap?)
    }

    pub(super) fn are_pending(&self) -> bool {
        self.describing.is_some() || !self.warnings.is_empty()
    }
}

/// Describes a reset from its warning and the partition's present offsets. A warning reads like `orders [3]: offset
/// reset (at offset 17 (leader epoch 2), broker 1) to offset END …`. If it has another form, or the broker does not
/// answer, the warning's own text goes to the journal.
fn describe(consumer: &StreamConsumer<ResetListener>, topic: &str, warning: &str) -> Gap {
    let warning = warning.find(&format!("{topic} [")).map_or(warning, |start| &warning[start..]);
    let number_after =
        |start: &str| warning.split_once(start)?.1.split([']', ' ']).next()?.parse::<i64>().ok();
    let described = || {
        let (partition, wanted) = (i32::try_from(number_after(" [")?).ok()?, number_after("(at offset ")?);
        let (low, high) = consumer.fetch_watermarks(topic, partition, WATERMARKS_TIMEOUT).ok()?;
        let resumed = if warning.contains(") to offset END") { high } else { low };
        let place = format!("partition {partition} of `{topic}`");
        Some(if wanted < low {
            format!(
                "{place} deleted offsets {wanted} to {} before they were read, so any records there are lost; it is \
                 read on from {resumed}",
                low - 1
            )
        } else {
            format!(
                "{place} was read up to offset {wanted}, and now has only offsets {low} to {high}, as after its topic \
                 is made again; it is read on from {resumed}"
            )
        })
    };
    let cause = described()
        .unwrap_or_else(|| format!("an offset was out of range, so records may be lost: {warning}"));
    Gap { id: cause.clone(), cause }
}

impl ClientContext for ResetListener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("{message}");
        // The first offset of a new group is a reset too, but is not logged as a warning. A failed query for that
        // offset is a warning, but loses nothing, because the client asks again.
        if matches!(level, RDKafkaLogLevel::Warning)
            && facility == "OFFSET"
            && message.contains("offset reset")
            && !message.contains("failed to query logical offset")
        {
            _ = self.0.send(message.to_owned());
        }
    }

    /// Only logs the error, because the consumer's stream also returns it.
    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("{reason}");
    }
}

impl ConsumerContext for ResetListener {}
