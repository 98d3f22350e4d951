//! Finds out when the client has jumped from an offset that its partition no longer has.
//!
//! The client says so only in its log. It can be told to fail instead, but then it also fails for each partition of a
//! new group. Nor do the records show it, since compaction and transactions leave holes between offsets too.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::{Consumer, ConsumerContext, StreamConsumer},
    error::KafkaError,
};
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{Failure, transport::Gap};

const PATIENCE: Duration = Duration::from_secs(10);

/// The consumer's context, which passes on the warnings about resets.
pub(super) struct Listener(mpsc::UnboundedSender<String>);

pub(super) struct Resets {
    warnings: mpsc::UnboundedReceiver<String>,
    /// The look at a partition that is under way.
    describing: Option<JoinHandle<Gap>>,
}

pub(super) fn channel() -> (Listener, Resets) {
    let (sender, warnings) = mpsc::unbounded_channel();
    (Listener(sender), Resets { warnings, describing: None })
}

impl Resets {
    /// Dropping the future loses nothing.
    pub(super) async fn next(
        &mut self,
        consumer: &Arc<StreamConsumer<Listener>>,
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

/// A warning reads like `orders [3]: offset reset (at offset 17 (leader epoch 2), broker 1) to offset END …`. If it
/// does not, or the broker does not answer, its own words go to the journal.
fn describe(consumer: &StreamConsumer<Listener>, topic: &str, warning: &str) -> Gap {
    let warning = warning.find(&format!("{topic} [")).map_or(warning, |start| &warning[start..]);
    let number_after =
        |start: &str| warning.split_once(start)?.1.split([']', ' ']).next()?.parse::<i64>().ok();
    let described = || {
        let (partition, wanted) = (i32::try_from(number_after(" [")?).ok()?, number_after("(at offset ")?);
        let (low, high) = consumer.fetch_watermarks(topic, partition, PATIENCE).ok()?;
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

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("{message}");
        // The first offset of a new group is a reset too, but no warning. A failed query for that offset is a warning,
        // but the client only asks again.
        if matches!(level, RDKafkaLogLevel::Warning)
            && facility == "OFFSET"
            && message.contains("offset reset")
            && !message.contains("failed to query logical offset")
        {
            _ = self.0.send(message.to_owned());
        }
    }

    /// Each of these also comes from the consumer's stream.
    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("{reason}");
    }
}

impl ConsumerContext for Listener {}
