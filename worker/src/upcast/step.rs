//! One compiled upcast.

use std::sync::Arc;

use ensue_model::{UpcastDefinition, record};

use super::Upcast;
use crate::{
    Failure, RecordedEvent,
    changes::{self, ChangeKind, DeclaredChanges},
    error::Mistake,
    expression::{Document, EventValues, Expression, FieldChange, Variables},
    filter::Filter,
    names::{check_name, check_text},
};

/// A user's function, which returns an event's new data as JSON.
pub(super) type UpcastFn = Arc<dyn Fn(&RecordedEvent) -> Result<String, Failure> + Send + Sync>;

pub(super) struct UpcastStep {
    pub(super) definition: UpcastDefinition,
    pub(super) events: Filter,
    when: Option<Expression>,
    pub(super) function: Option<UpcastFn>,
    pub(super) changes: Vec<FieldChange>,
}

impl UpcastStep {
    pub(super) fn compile(upcast: Upcast) -> Result<Self, Mistake> {
        let events = changes::event_types(&upcast.events)?;
        let when = changes::condition(upcast.when.as_deref(), Variables::Event)?;
        let (changes, spelled) = upcast.changes.compile(Variables::Event)?;
        if let Some(new_type) = &upcast.event_type {
            check_text("the type", new_type).map_err(|cause| Mistake::new("type", cause))?;
            if new_type.contains('*') {
                return Err(Mistake::new("type", "the new type must be one type, and not a pattern"));
            }
        }
        if let Some((name, ..)) = &upcast.function {
            check_name(name).map_err(|cause| Mistake::new("function", format!("the function {cause}")))?;
        } else if changes.is_empty() && upcast.event_type.is_none() {
            return Err(Mistake::new(
                None,
                "it changes nothing; give it `rename`, `set`, `remove` or `type`",
            ));
        }
        let (name, function) = upcast.function.map(|(name, version, code)| ((name, version), code)).unzip();
        let definition = record!(UpcastDefinition {
            events: events.0.clone(),
            when: when.as_ref().map(Expression::to_string),
            function: name,
            rename: spelled.pairs(ChangeKind::Rename),
            set: spelled.pairs(ChangeKind::Set),
            remove: spelled.removed(),
            event_type: upcast.event_type,
        });
        Ok(Self { definition, events, when, function, changes })
    }

    /// Compiles a stored step. `function` is the program's code for the function that the step names, if it names one.
    pub(super) fn restore(stored: &UpcastDefinition, function: Option<UpcastFn>) -> Result<Self, Mistake> {
        let pairs = [(ChangeKind::Rename, &stored.rename), (ChangeKind::Set, &stored.set)];
        Self::compile(Upcast {
            events: Filter::new(&stored.events),
            when: stored.when.clone(),
            function: stored
                .function
                .clone()
                .zip(function)
                .map(|((name, version), code)| (name, version, code)),
            changes: DeclaredChanges::of(&pairs, &stored.remove),
            event_type: stored.event_type.clone(),
        })
    }

    /// Returns the event after this step, or `None` if the step is not for the event.
    pub(super) fn apply(&self, event: &RecordedEvent) -> Result<Option<RecordedEvent>, Failure> {
        if !self.events.matches(event.meta.event_type()) || event.is_wholly_erased() {
            return Ok(None);
        }
        self.change(event).map_err(|failure| {
            Failure::invalid(format!("an upcast of `{}` fails: {failure}", event.meta.event_type()))
        })
    }

    fn change(&self, event: &RecordedEvent) -> Result<Option<RecordedEvent>, Failure> {
        let values = EventValues::new(event);
        if let Some(when) = &self.when
            && !when.test(&values, None).map_err(|error| error.to_string())?
        {
            return Ok(None);
        }
        let mut data = self.function.as_ref().map(|function| function(event)).transpose()?;
        if !self.changes.is_empty() {
            let before = data.as_deref().or(event.json());
            let changed = Document::data(before)
                .and_then(|mut document| document.apply(&self.changes, &values).map(|()| document.to_json()));
            let changed = changed.map_err(|error| error.to_string())?;
            // An event that has no data gets some only if the step has set a field.
            if before.is_some() || changed != "{}" {
                if before.is_none() && event.meta.attribute::<String>("data_base64").is_some() {
                    return Err("its data is binary, and has no fields".into());
                }
                data = Some(changed);
            }
        }
        let mut new = RecordedEvent { meta: event.meta.clone(), data: None, serial: event.serial };
        match data {
            Some(json) => {
                new.replace_data(json);
                // The new data was made from the stored text, so it is no more readable than that was.
                new.meta.is_unreadable = event.meta.is_unreadable;
            }
            None => new.data.clone_from(&event.data),
        }
        if let Some(new_type) = &self.definition.event_type {
            new.meta.change_type(new_type);
        }
        Ok(Some(new))
    }
}
