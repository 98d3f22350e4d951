//! A batch of a broker's messages, which one transaction stores.

use std::{iter, mem};

use super::{
    admitted::Admitted,
    queries::stream_offsets,
    rejected,
    source::{InboundSource, store},
};
use crate::{
    NewEvent, Result,
    db::Conn,
    json::quote,
    log::Draft,
    runtime::{Engine, lanes},
    transport::{Incoming, Item, StreamOffset},
};

#[derive(Default)]
pub(super) struct Batch {
    admitted: Admitted,
    /// The events that keep rejected messages and gaps for the journal.
    rejected: Vec<Draft>,
    /// The messages that have been admitted, each with the index of its first event.
    messages: Vec<(Incoming, usize)>,
    /// The offset to commit with the batch, if the source reads a RabbitMQ stream.
    pub(super) offset: Option<StreamOffset>,
    pub(super) items: usize,
    /// The size of the batch's events, after their messages were unpacked.
    pub(super) bytes: usize,
}

impl Batch {
    /// Returns a batch with one event of the largest size. Writing it shows whether the database could store a message.
    /// The caller must never commit it.
    pub(super) fn sample(inbound: &InboundSource, engine: &Engine) -> Result<Self> {
        let most = engine.settings.max_event_size;
        let event = NewEvent::new("ensue.sample").stream("ensue.sample");
        let mut draft = Draft::new(event, &inbound.sequence, &inbound.name, most)?;
        // The data is random, so that PostgreSQL cannot compress it into less room than a message may need.
        draft.event.data =
            Some(quote(&String::from_iter(iter::repeat_with(fastrand::alphanumeric).take(most.0))));
        let mut sample = Self::default();
        sample.admitted.drafts.push(draft);
        Ok(sample)
    }

    pub(super) fn add(&mut self, item: Item, inbound: &InboundSource, engine: &Engine) -> Result<()> {
        self.items += 1;
        match item {
            Item::Message(message) => match inbound.admit_signed(&message, engine) {
                Ok(drafts) => {
                    self.bytes += drafts.iter().map(|draft| draft.event.weight()).sum::<usize>();
                    self.admit(inbound, message, drafts);
                }
                // The failure is not kept, because the source's lane admits the message again and records its own.
                Err(_) => self.reject(rejected::message_draft(&inbound.name, &message, engine)?),
            },
            Item::Gap(gap) => self.reject(rejected::gap_draft(&inbound.name, &gap, engine)?),
        }
        Ok(())
    }

    /// Rejects the messages that have a new event of this type,  which the log has refused for want of its guard.
    pub(super) fn reject_type(
        &mut self,
        event_type: &str,
        inbound: &InboundSource,
        engine: &Engine,
    ) -> Result<()> {
        let mut drafts = mem::take(&mut self.admitted).drafts;
        let last_first = mem::take(&mut self.messages).into_iter().rev();
        let split = Vec::from_iter(last_first.map(|(message, first)| (message, drafts.split_off(first))));
        for (message, drafts) in split.into_iter().rev() {
            if drafts.iter().any(|draft| !draft.duplicate && draft.event.meta.event_type() == event_type) {
                self.reject(rejected::message_draft(&inbound.name, &message, engine)?);
            } else {
                self.admit(inbound, message, drafts);
            }
        }
        Ok(())
    }

    fn admit(&mut self, inbound: &InboundSource, message: Incoming, drafts: Vec<Draft>) {
        let first = self.admitted.drafts.len();
        self.admitted.add(inbound, &message, drafts);
        self.messages.push((message, first));
    }

    fn reject(&mut self, draft: Draft) {
        self.bytes += draft.event.weight();
        self.rejected.push(draft);
    }

    pub(super) async fn write(&mut self, transaction: &mut Conn<'_>, track: i64) -> Result<()> {
        let stored = self.admitted.store(transaction, track).await?;
        store(transaction, &mut self.rejected).await?;
        if let Some(offset) = &self.offset {
            stream_offsets::set(transaction, track, offset).await?;
        }
        lanes::count_done(transaction, track, stored).await
    }

    /// Makes the next write check every admitted event for a duplicate. A commit that got no answer may have gone
    /// through, so even the ids that Ensue made up may be in the log.
    pub(super) fn expect_duplicates(&mut self) {
        self.admitted.drafts.iter_mut().for_each(|draft| draft.named = true);
    }
}
