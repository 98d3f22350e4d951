//! What one transaction stores of a broker's messages.

use std::iter;

use super::{Entrance, Item, admission::store, rejected};
use crate::{
    NewEvent, Result,
    engine::Engine,
    json::quote,
    log::Draft,
    store::{
        Conn, lanes,
        stream_offsets::{self, StreamOffset},
    },
};

#[derive(Default)]
pub(super) struct Batch {
    admitted: Vec<Draft>,
    rejected: Vec<Draft>,
    pub(super) offset: Option<StreamOffset>,
    pub(super) items: usize,
    /// Counted after unpacking.
    pub(super) bytes: usize,
}

impl Batch {
    /// One event of the largest size, to find out whether the database could store a message. It is never committed.
    pub(super) fn sample(entrance: &Entrance, engine: &Engine) -> Result<Self> {
        let most = engine.settings.max_event_size;
        let event = NewEvent::new("ensue.sample").stream("ensue.sample");
        let mut draft = Draft::new(event, &entrance.sequence, &entrance.name, most)?;
        // It is random, so that PostgreSQL cannot compress it into less room than a message may need.
        draft.event.data =
            Some(quote(&String::from_iter(iter::repeat_with(fastrand::alphanumeric).take(most.0))));
        Ok(Self { admitted: vec![draft], ..Self::default() })
    }

    pub(super) fn add(&mut self, item: Item, entrance: &Entrance, engine: &Engine) -> Result<()> {
        let (list, drafts) = match item {
            Item::Message(message) => match entrance.admit_signed(&message, engine) {
                Ok(drafts) => (&mut self.admitted, drafts),
                Err(_) => (&mut self.rejected, vec![rejected::keep(&entrance.name, &message, engine)?]),
            },
            Item::Gap(gap) => (&mut self.rejected, vec![rejected::keep_gap(&entrance.name, &gap, engine)?]),
        };
        self.items += 1;
        self.bytes += drafts.iter().map(|draft| draft.event.weight()).sum::<usize>();
        list.extend(drafts);
        Ok(())
    }

    pub(super) async fn write(&mut self, transaction: &mut Conn<'_>, track: i64) -> Result<()> {
        let stored = store(transaction, &mut self.admitted).await?;
        store(transaction, &mut self.rejected).await?;
        if let Some(offset) = &self.offset {
            stream_offsets::set(transaction, track, offset).await?;
        }
        lanes::count_done(transaction, track, stored).await
    }

    /// A commit that got no answer may have gone through, so even the ids that Ensue made up may be in the log.
    pub(super) fn expect_duplicates(&mut self) {
        self.admitted.iter_mut().for_each(|draft| draft.named = true);
    }
}
