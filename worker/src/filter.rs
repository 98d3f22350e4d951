//! Selects events by their types.

use serde::{Deserialize, Serialize};

use crate::{EventSet, error::Mistake, names::check_text};

/// A list of event types and patterns. A pattern ends in `*`, and matches every type that begins with the text before
/// it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filter(pub(crate) Vec<String>);

impl Filter {
    pub(crate) fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(patterns.into_iter().map(Into::into).collect())
    }

    pub(crate) fn of_set<E: EventSet>() -> Self {
        Self::new(E::TYPES.iter().copied())
    }

    pub(crate) fn all() -> Self {
        Self::new(["*"])
    }

    /// Makes a filter from the one pattern that an operator gave. With no pattern, it matches every type.
    pub(crate) fn of(pattern: Option<&str>) -> Self {
        Self::new([pattern.unwrap_or("*")])
    }

    pub(crate) fn matches(&self, event_type: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, event_type))
    }

    /// Returns whether this filter matches every type that `other` does.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        // Each of the other's patterns is matched as if it were a type. It keeps its `*`, so only a pattern that is at
        // least as wide matches it.
        other.0.iter().all(|pattern| self.matches(pattern))
    }

    /// Returns whether any type matches both filters.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        other.0.iter().any(|pattern| self.matches(pattern))
            || self.0.iter().any(|pattern| other.matches(pattern))
    }

    /// Adds those of the patterns that the filter does not have yet.
    pub(crate) fn with<'a>(mut self, more: impl IntoIterator<Item = &'a String>) -> Self {
        for pattern in more {
            if !self.0.contains(pattern) {
                self.0.push(pattern.clone());
            }
        }
        self
    }

    /// Refuses an observer that follows no events. `remedy` tells the user how to give events to an observer of that
    /// kind.
    pub(crate) fn require_events(&self, remedy: &str) -> Result<(), Mistake> {
        match self.0.is_empty() {
            true => Err(Mistake::new("events", format!("it has no events; {remedy}"))),
            false => Ok(()),
        }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        for (index, pattern) in self.0.iter().enumerate() {
            check_text("an event type", pattern)?;
            if pattern.strip_suffix('*').unwrap_or(pattern).contains('*') {
                return Err(format!("`{pattern}` is not a pattern: `*` can only come last, as in `order.*`"));
            }
            if self.0[..index].contains(pattern) {
                return Err(format!("`{pattern}` is given twice; keep one"));
            }
        }
        Ok(())
    }
}

pub(crate) fn matches(pattern: &str, event_type: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => event_type.starts_with(prefix),
        None => event_type == pattern,
    }
}
