//! What one transaction stores of a broker's messages.

use std::iter;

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
    transport::{Item, StreamOffset},
};

#[derive(Default)]
pub(super) struct Batch {
    admitted: Admitted,
    rejected: Vec<Draft>,
    pub(super) offset: Option<StreamOffset>,
    pub(super) items: usize,
    /// Counted after unpacking.
    pub(super) bytes: usize,
}

impl Batch {
    /// One event of the largest size, to find out whether the database could store a message. It is never committed.
    pub(super) fn sample(inbound: &InboundSource, engine: &Engine) -> Result<Self> {
        let most = engine.settings.max_event_size;
        let event = NewEvent::new("ensue.sample").stream("ensue.sample");
        let mut draft = Draft::new(event, &inbound.sequence, &inbound.name, most)?;
        // It is random, so that PostgreSQL cannot compress it into less room than a message may need.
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
                    self.admitted.add(inbound, &message, drafts);
                }
                Err(_) => self.reject(rejected::keep(&inbound.name, &message, engine)?),
            },
            Item::Gap(gap) => self.reject(rejected::keep_gap(&inbound.name, &gap, engine)?),
        }
        Ok(())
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

    /// A commit that got no answer may have gone through, so even the ids that Ensue made up may be in the log.
    pub(super) fn expect_duplicates(&mut self) {
        self.admitted.drafts.iter_mut().for_each(|draft| draft.named = true);
    }
}
