//! An event as a lane holds it, and how an observer turns a stored event into one.

use std::borrow::Cow;

use super::{Observer, Policy};
use crate::{
    RecordedEvent,
    key::{self, Key},
    selector::Selector,
};

/// An event that an observer has yet to finish.
#[derive(Debug)]
pub(crate) struct Message {
    /// The event in the shape that the observer reads. It is the stored event if an upcast has failed, or if the event
    /// is for another release.
    pub(crate) event: RecordedEvent,
    /// The event's type in the log, if an upcast has changed it.
    stored_type: Option<Box<str>>,
    pub(crate) key: Option<Key>,
    pub(crate) selected: Selected,
    /// How many attempts the message has spent so far.
    pub(crate) attempts: u32,
    /// Whether another release still wants the event, and this release cannot run it.
    pub(crate) is_undeployed: bool,
    /// Whether the message was taken from the queue, so that later events may have finished before it.
    pub(crate) is_resumed: bool,
    /// Whether an operator has given the message other data than the stored event's.
    pub(crate) is_edited: bool,
    /// Whether the observer takes the event only since a deploy that came after it, so that it may have been passed over.
    pub(crate) is_newly_taken: bool,
}

/// What an observer's selector makes of an event.
#[derive(Debug, PartialEq)]
pub(crate) enum Selected {
    /// The work runs the event.
    Run,
    /// The condition is false, or an upcast has given the event a type that the observer does not follow.
    LeftOut,
    /// An upcast or the condition has failed, for this reason.
    Failed(Box<str>),
    /// Only another release can run the event.
    OtherRelease,
    /// All of the event's data has been erased, so no release runs it.
    Erased,
}

impl Message {
    pub(crate) fn new(event: RecordedEvent, key: Option<Key>, selected: Selected) -> Self {
        Self {
            event,
            stored_type: None,
            key,
            selected,
            attempts: 0,
            is_undeployed: false,
            is_resumed: false,
            is_edited: false,
            is_newly_taken: false,
        }
    }

    pub(crate) fn position(&self) -> i64 {
        self.event.position()
    }

    /// Returns the type that the event has in the log, by which the journal and the wants know it.
    pub(crate) fn stored_type(&self) -> &str {
        self.stored_type.as_deref().unwrap_or(self.event.meta.event_type())
    }

    /// Returns the hash that decides the message's lane. Events with no key go to the lanes in turn, by position.
    pub(in crate::runtime) fn hash(&self) -> i64 {
        self.key.as_deref().map_or(self.position(), key::hash)
    }
}

/// How the release in force selects an observer's events, if that differs from how this release does.
#[derive(Default)]
pub(crate) enum OtherSelector {
    #[default]
    Same,
    Known(Selector),
    /// The release has an upcast function that this one lacks, so no event can be ruled out.
    Unknown,
}

impl Observer {
    /// Upcasts a stored event, decides whether to run it, and finds its key.
    pub(crate) fn message(&self, stored: RecordedEvent, other: &OtherSelector) -> Message {
        if stored.is_wholly_erased() {
            return Message::new(stored, None, Selected::Erased);
        }
        if !self.filter.matches(stored.meta.event_type()) {
            // The event must wait under the key that the other release will give it.
            let upcasts =
                if let OtherSelector::Known(other) = other { &other.upcasts } else { &self.selector.upcasts };
            let key = match upcasts.apply(&stored) {
                Ok(event) if !self.policy.by_stream => self.key(&event),
                _ => self.key_without_upcasts(&stored),
            };
            return Message::new(stored, key, Selected::OtherRelease);
        }
        let upcast = match self.selector.upcasts.apply(&stored) {
            Ok(Cow::Borrowed(_)) => None,
            Ok(Cow::Owned(event)) => Some(event),
            Err(failure) => {
                let key = self.key_without_upcasts(&stored);
                return Message::new(stored, key, Selected::Failed(failure.to_string().into()));
            }
        };
        let event = upcast.as_ref().unwrap_or(&stored);
        let key = self.key(event);
        let selected = match (self.selector.accepts(event), other) {
            (Ok(true), _) => Selected::Run,
            (Err(failure), _) => Selected::Failed(failure.to_string().into()),
            (Ok(false), OtherSelector::Same) => Selected::LeftOut,
            (Ok(false), OtherSelector::Known(other)) if other.rules_out(&stored) => Selected::LeftOut,
            (Ok(false), _) => return Message::new(stored, key, Selected::OtherRelease),
        };
        let Some(event) = upcast else { return Message::new(stored, key, selected) };
        let stored_type = Some(stored.meta.event_type()).filter(|stored| *stored != event.meta.event_type());
        Message { stored_type: stored_type.map(Box::from), ..Message::new(event, key, selected) }
    }

    /// The stored shape may give another key than today's. That still gives some order, but work which stores what it
    /// builds under the key must not be given a wrong one.
    fn key_without_upcasts(&self, stored: &RecordedEvent) -> Option<Key> {
        match self.policy {
            Policy { by_stream: true, .. } => key::of_stream(stored),
            Policy { needs_every_event: true, .. } => None,
            _ => self.key(stored),
        }
    }

    fn key(&self, event: &RecordedEvent) -> Option<Key> {
        self.options.ordered.then(|| self.work.key(event).ok()).flatten().flatten()
    }
}
