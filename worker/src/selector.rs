//! Decides which stored events are an observer's own, and gives them the shape that the observer reads.

use std::borrow::Cow;

use ensue_model::Definition;

use crate::{
    Failure, RecordedEvent, changes,
    expression::{EventValues, Expression, Variables},
    filter::Filter,
    upcast::{ProgramUpcasts, UpcastChain},
};

/// An observer's upcasts, event types and condition, which apply in that order.
#[derive(Clone, Default)]
pub(crate) struct Selector {
    pub(crate) upcasts: UpcastChain,
    pub(crate) types: Filter,
    pub(crate) when: Option<Expression>,
}

impl Selector {
    /// Compiles the selector of a stored definition. Returns `None` if this program lacks one of its functions.
    pub(crate) fn restore(types: &Filter, stored: &Definition, program: &ProgramUpcasts) -> Option<Self> {
        Some(Self {
            upcasts: program.restore(&stored.upcasts)?,
            types: types.clone(),
            when: changes::condition(stored.when.as_deref(), Variables::Event).ok()?,
        })
    }

    /// Returns a stored event as the observer reads it, or `None` if the observer leaves it out.
    pub(crate) fn select<'a>(
        &self,
        stored: &'a RecordedEvent,
    ) -> Result<Option<Cow<'a, RecordedEvent>>, Failure> {
        let event = self.upcasts.apply(stored)?;
        Ok(self.accepts(&event)?.then_some(event))
    }

    /// Works like [`select`](Self::select), for a caller who no longer needs the stored event.
    pub(crate) fn select_owned(&self, stored: RecordedEvent) -> Result<Option<RecordedEvent>, Failure> {
        let event = self.upcasts.convert(stored)?;
        Ok(self.accepts(&event)?.then_some(event))
    }

    /// Whether a stored event is sure to be left out. An event that fails is not.
    pub(crate) fn rules_out(&self, stored: &RecordedEvent) -> bool {
        matches!(self.select(stored), Ok(None))
    }

    /// Whether the observer takes an event that has been upcast.
    pub(crate) fn accepts(&self, event: &RecordedEvent) -> Result<bool, Failure> {
        match &self.when {
            _ if !self.types.matches(event.meta.event_type()) || event.is_wholly_erased() => Ok(false),
            // A condition on text that could not be read proves nothing. The event's run fails, and says why.
            Some(when) if !event.meta.is_unreadable => when
                .test(&EventValues::new(event), None)
                .map_err(|error| Failure::invalid(format!("`when` fails: {error}"))),
            _ => Ok(true),
        }
    }
}
