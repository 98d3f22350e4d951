//! Parks events: while a whole receiver may be down, the events behind a failure wait in memory, and the cursor waits
//! before them. So an outage costs rows only for the messages that were tried.

use std::{
    collections::{BTreeMap, HashSet},
    mem,
    sync::Arc,
    time::Instant,
};

use super::LaneSchedule;
use crate::{
    key::Key,
    runtime::{Message, queue::RowState},
};

/// The events that have been read but have neither a slot nor a row. Each comes after all the slots and rows of its
/// key.
#[derive(Default)]
pub(super) struct Parked {
    messages: BTreeMap<i64, Arc<Message>>,
    keys: HashSet<Key>,
    weight: usize,
}

impl Parked {
    pub(super) fn add(&mut self, message: Arc<Message>) {
        self.weight += message.event.weight();
        self.keys.extend(message.key.clone());
        self.messages.insert(message.position(), message);
    }

    pub(super) fn has_key_of(&self, message: &Message) -> bool {
        message.key.as_ref().is_some_and(|key| self.keys.contains(key))
    }

    pub(super) fn first(&self) -> Option<i64> {
        self.messages.keys().next().copied()
    }

    pub(super) fn len(&self) -> usize {
        self.messages.len()
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }
}

impl LaneSchedule {
    pub(crate) fn has_parked(&self) -> bool {
        self.parked.len() > 0
    }

    pub(crate) fn parked_keys(&self) -> HashSet<Key> {
        self.parked.keys.clone()
    }

    /// Admits all the parked events. `blocked` has the keys that have rows in the database, and their events are
    /// held.
    pub(crate) fn unpark(&mut self, blocked: &HashSet<Key>, now: Instant) {
        for message in mem::take(&mut self.parked).messages.into_values() {
            let is_held =
                message.key.as_ref().is_some_and(|key| blocked.contains(key) || self.blocked.contains(key));
            self.place(message, is_held, now);
        }
    }

    /// Gives held rows to the parked events of a message's key, so that they run once the message's row is removed.
    /// If they stayed parked, they would wait for a success that perhaps only they could bring.
    pub(super) fn hold_parked_behind(&mut self, message: &Message) {
        if !message.key.as_ref().is_some_and(|key| self.parked.keys.remove(key)) {
            return;
        }
        let behind = self.parked.messages.extract_if(.., |_, parked| parked.key == message.key);
        for (_, parked) in behind.collect::<Vec<_>>() {
            self.parked.weight -= parked.event.weight();
            self.put_row(&parked, parked.attempts, RowState::Held);
        }
    }

    /// Parks the slots behind a message, unless they have rows already.
    pub(super) fn park_followers(&mut self, message: &Message) {
        let Some(key) = &message.key else { return };
        let first = self.chains.get(key).and_then(|chain| self.slots.get(chain.front()?));
        if first.is_some_and(|slot| !slot.queued) {
            for position in self.chains.remove(key).into_iter().flatten() {
                let Some(slot) = self.forget_slot(position) else { continue };
                self.parked.add(slot.message);
            }
        }
    }
}
