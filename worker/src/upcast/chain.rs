//! A program's upcasts, and the ordered part of them that reaches one observer.

use std::{borrow::Cow, sync::Arc};

use ensue_model::UpcastDefinition;

use super::{Upcast, step::UpcastStep};
use crate::{Failure, RecordedEvent, Result, error::Mistake, filter::Filter};

/// Every step that a program has added, in order. It includes those with an older version of a function.
#[derive(Default)]
pub(crate) struct ProgramUpcasts {
    all: Vec<Arc<UpcastStep>>,
    current: UpcastChain,
}

/// Steps that are applied one after another.
#[derive(Clone, Default)]
pub(crate) struct UpcastChain(pub(super) Vec<Arc<UpcastStep>>);

impl ProgramUpcasts {
    pub(crate) fn add(&mut self, upcast: Upcast) -> Result<()> {
        let number = self.all.len() + 1;
        let step = UpcastStep::compile(upcast).map_err(|mistake| mistake.into_upcast_error(number))?;
        if let Some(function @ (name, version)) = &step.definition.function
            && self.with_function(function).is_some()
        {
            let cause = format!("version {version} of the function `{name}` is added twice; rename one");
            return Err(Mistake::new("function", cause).into_upcast_error(number));
        }
        self.all.push(Arc::new(step));
        self.current =
            UpcastChain(self.all.iter().filter(|step| !self.is_superseded(step)).cloned().collect());
        Ok(())
    }

    pub(crate) fn count(&self) -> usize {
        self.all.len()
    }

    /// Returns the steps that give today's shape.
    pub(crate) fn current(&self) -> &UpcastChain {
        &self.current
    }

    /// Returns each of today's steps as a chain of its own, with its number in the program.
    pub(crate) fn each_current(&self) -> Vec<(u32, UpcastChain)> {
        let current = (1..).zip(&self.all).filter(|(_, step)| !self.is_superseded(step));
        current.map(|(number, step)| (number, UpcastChain(vec![step.clone()]))).collect()
    }

    /// Compiles stored steps. Returns `None` if one of them needs a function that this program lacks.
    pub(crate) fn restore(&self, stored: &[UpcastDefinition]) -> Option<UpcastChain> {
        let restore = |stored: &UpcastDefinition| {
            let function = match &stored.function {
                Some(function) => self.with_function(function)?.function.clone(),
                None => None,
            };
            UpcastStep::restore(stored, function).ok().map(Arc::new)
        };
        stored.iter().map(restore).collect::<Option<_>>().map(UpcastChain)
    }

    fn with_function(&self, function: &(String, u32)) -> Option<&Arc<UpcastStep>> {
        self.all.iter().find(|step| step.definition.function.as_ref() == Some(function))
    }

    fn is_superseded(&self, step: &UpcastStep) -> bool {
        let mut functions = self.all.iter().filter_map(|other| other.definition.function.as_ref());
        step.definition
            .function
            .as_ref()
            .is_some_and(|own| functions.any(|other| other.0 == own.0 && other.1 > own.1))
    }
}

impl UpcastChain {
    pub(crate) fn definitions(&self) -> Vec<UpcastDefinition> {
        self.0.iter().map(|step| step.definition.clone()).collect()
    }

    /// Returns the types that any of the steps is for.
    pub(crate) fn event_types(&self) -> Filter {
        Filter::default().with(self.0.iter().flat_map(|step| &step.events.0))
    }

    /// Returns the steps that matter to a reader of these types: those that can change such an event, give an event
    /// such a type, or take the type away.
    pub(crate) fn reaching(&self, types: &Filter) -> Self {
        let (mut wanted, mut steps) = (types.clone(), self.0.clone());
        steps.reverse();
        steps.retain(|step| {
            widen(&mut wanted, &step.definition);
            step.events.overlaps(&wanted)
        });
        steps.reverse();
        Self(steps)
    }

    /// Returns the event in today's shape. It is borrowed if no step is for it.
    pub(crate) fn apply<'a>(&self, stored: &'a RecordedEvent) -> Result<Cow<'a, RecordedEvent>, Failure> {
        self.0
            .iter()
            .try_fold(Cow::Borrowed(stored), |event, step| Ok(step.apply(&event)?.map_or(event, Cow::Owned)))
    }

    /// Works like [`apply`](Self::apply), for a caller who no longer needs the stored event.
    pub(crate) fn convert(&self, stored: RecordedEvent) -> Result<RecordedEvent, Failure> {
        self.0.iter().try_fold(stored, |event, step| Ok(step.apply(&event)?.unwrap_or(event)))
    }
}

/// Returns the stored types that a reader of these types must read. They are the types themselves, and all that the
/// steps can turn into one of them.
pub(crate) fn stored_types(steps: &[UpcastDefinition], types: &Filter) -> Filter {
    let mut wanted = types.clone();
    steps.iter().rev().for_each(|step| widen(&mut wanted, step));
    wanted
}

/// Turns the types that are wanted after a step into those that are wanted before it.
fn widen(wanted: &mut Filter, step: &UpcastDefinition) {
    if step.event_type.as_deref().is_some_and(|new_type| wanted.matches(new_type)) {
        let lacking = Vec::from_iter(step.events.iter().filter(|pattern| !wanted.matches(pattern)).cloned());
        wanted.0.extend(lacking);
    }
}
