//! A timer rule's public builder, and the checks on it.

use std::{sync::Arc, time::Duration};

use ensue_model::Kind;
use serde::{Deserialize, Serialize};

use super::LONGEST_DELAY;
use crate::{
    Result, Start,
    error::Mistake,
    filter::Filter,
    names::check_text,
    runtime::{Observer, Options, ProgramCode},
};

/// The most events that one transaction turns into timers.
const BATCH: usize = 1000;

/// Keeps one timer for each stream, which some events start anew and others cancel. When a timer runs out, it publishes
/// an event to its stream, with the data of the event that set it.
///
/// ```
/// # use std::time::Duration;
/// # use ensue::TimerRule;
/// let abandoned = TimerRule::new("abandoned", Duration::from_secs(7200), "cart.abandoned")
///     .events(["cart.updated"])
///     .cancel(["cart.checked_out"]);
/// ```
#[must_use]
pub struct TimerRule {
    name: String,
    details: RuleDetails,
    options: Options,
}

/// What a rule does. It is stored with the rule's declaration, and is the rule's work.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RuleDetails {
    pub(super) events: Filter,
    pub(super) cancel: Filter,
    pub(super) after: Duration,
    pub(super) event_type: String,
}

impl TimerRule {
    /// Creates a rule whose timers publish an event of this type. Each is due `after` the event that set it was
    /// recorded.
    pub fn new(name: impl Into<String>, after: Duration, event_type: impl Into<String>) -> Self {
        let details = RuleDetails { after, event_type: event_type.into(), ..RuleDetails::default() };
        // Each batch must see the timers that the batch before it has set, so there is one runner.
        Self { name: name.into(), details, options: Options { concurrency: 1, ..Options::default() } }
    }

    /// Sets the event types that start a stream's timer anew, or patterns such as `cart.*`. An event that a rule has
    /// fired matches only its exact type.
    pub fn events(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.details.events = Filter::new(patterns);
        self
    }

    /// Sets the event types or patterns that cancel a stream's timer. If a type is also among the `events`, the list
    /// that matches it more closely decides.
    pub fn cancel(mut self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.details.cancel = Filter::new(patterns);
        self
    }

    /// Follows this sequence, and publishes to it, in place of `main`.
    pub fn sequence(mut self, name: impl Into<String>) -> Self {
        self.options.sequence = name.into();
        self
    }

    /// Sets where the rule begins when its name is first seen. The default is now. From the beginning, it also publishes
    /// an event for each timer that would have run out in the past.
    pub fn start(mut self, start: Start) -> Self {
        self.options.start = start;
        self
    }

    pub(crate) fn add_to(self, program: &mut ProgramCode) -> Result<()> {
        let name = self.name.clone();
        program.add_observer(self.compile().map_err(|mistake| mistake.into_error(Kind::Timer, &name))?);
        Ok(())
    }

    fn compile(self) -> Result<Observer, Mistake> {
        let RuleDetails { events, cancel, after, event_type } = &self.details;
        events.require_events("list those that start a timer in `events`")?;
        events.check().map_err(|cause| Mistake::new("events", cause))?;
        cancel.check().map_err(|cause| Mistake::new("cancel", cause))?;
        if let Some(both) = cancel.0.iter().find(|pattern| events.0.contains(pattern)) {
            return Err(Mistake::new(
                "cancel",
                format!("`{both}` is in both `events` and `cancel`; keep one"),
            ));
        }
        check_text("its type", event_type).map_err(|cause| Mistake::new("type", cause))?;
        if event_type.contains('*') {
            return Err(Mistake::new(
                "type",
                format!("`{event_type}` is a pattern; give the one type to publish"),
            ));
        }
        if after.is_zero() || *after > LONGEST_DELAY {
            return Err(Mistake::new("after", "`after` must be more than zero, and at most 100 years"));
        }
        let filter = events.clone().with(&cancel.0);
        let observer = Observer::new(Kind::Timer, &self.name, filter, self.options, Arc::new(self.details))?;
        Ok(Observer { batch: BATCH, ..observer })
    }
}
