//! Upcasts: steps that give old events today's shape when they are read.

mod chain;
mod origins;
mod step;

use std::sync::Arc;

use serde::Serialize;

use self::step::UpcastFn;
use crate::{
    Failure, RecordedEvent,
    changes::{ChangeKind, DeclaredChanges},
    filter::Filter,
};
pub(crate) use chain::{ProgramUpcasts, UpcastChain, stored_types};
pub(crate) use origins::FieldOrigin;

/// A step that gives old events today's shape, each time that they are read. The stored events never change.
///
/// ```
/// # use ensue::Upcast;
/// let renamed = Upcast::new(["order.placed"]).when("data.customer is defined").rename("customer", "customer_id");
/// ```
///
/// A step makes its changes in a fixed order: the function, `rename`, `set`, `remove`, and the new type. Its
/// expressions read the event as it was before the step.
#[must_use]
#[derive(Clone)]
pub struct Upcast {
    events: Filter,
    when: Option<String>,
    function: Option<(String, u32, UpcastFn)>,
    changes: DeclaredChanges,
    event_type: Option<String>,
}

impl Upcast {
    /// Creates a step for these event types, or patterns such as `order.*`.
    pub fn new(events: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let (events, changes) = (Filter::new(events), DeclaredChanges::default());
        Self { events, when: None, function: None, changes, event_type: None }
    }

    /// Changes only the events for which this expression is true.
    pub fn when(self, condition: impl Into<String>) -> Self {
        Self { when: Some(condition.into()), ..self }
    }

    /// Gives a field of the data a new name, or moves it, as in `rename("city", "address.city")`. An event that lacks
    /// the field stays as it is.
    pub fn rename(mut self, field: impl Into<String>, new_name: impl Into<String>) -> Self {
        self.changes.push(ChangeKind::Rename, field, new_name);
        self
    }

    /// Sets a field of the data to the value of an expression.
    pub fn set(mut self, field: impl Into<String>, expression: impl Into<String>) -> Self {
        self.changes.push(ChangeKind::Set, field, expression);
        self
    }

    /// Removes a field of the data.
    pub fn remove(mut self, field: impl Into<String>) -> Self {
        self.changes.push(ChangeKind::Remove, field, "");
        self
    }

    /// Gives the events a new type.
    pub fn event_type(self, new_type: impl Into<String>) -> Self {
        Self { event_type: Some(new_type.into()), ..self }
    }

    /// Makes the new data with a pure function of your own.
    ///
    /// Ensue cannot see a change in the function's code, so it goes by the name and the version. Raise the version
    /// when the function's results change. A program may keep a step with the older version too. That step then serves
    /// only the reducers' generations that were built with it.
    pub fn function<Data: Serialize>(
        self,
        name: impl Into<String>,
        version: u32,
        function: impl Fn(&RecordedEvent) -> Result<Data, Failure> + Send + Sync + 'static,
    ) -> Self {
        let erased: UpcastFn =
            Arc::new(move |event| Failure::catch(|| Ok(serde_json::to_string(&function(event)?)?)));
        Self { function: Some((name.into(), version, erased)), ..self }
    }
}
