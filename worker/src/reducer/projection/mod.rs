//! Projections: reducers that are declared as rules, with no code.

mod budget;
mod fold;
mod key;
mod rule;

use std::sync::Arc;

use ensue_model::ProjectionDefinition;

use self::fold::RuleFold;
use super::{
    ReducerCode,
    settings::{MAX_BATCH, ReducerSettings, shared_settings},
};
use crate::{Result, runtime::Observer};
pub(super) use budget::FoldBudget;
pub use rule::ProjectionRule;

/// The version that every projection has. Its generations are told apart by their definitions instead.
const VERSION: u32 = 0;

/// A reducer that is declared as rules. It has no version: when its definition changes, a replay starts by itself.
///
/// ```
/// # use ensue::{Projection, ProjectionRule};
/// let customers = Projection::new("customers")
///     .key_fields(["customer"])
///     .on(ProjectionRule::new(["order.placed"]).add("total", "data.quantity * data.price").max("last_order", "time"))
///     .on(ProjectionRule::new(["customer.closed"]).delete());
/// ```
#[must_use]
pub struct Projection {
    settings: ReducerSettings,
    key: Vec<String>,
    rules: Vec<ProjectionRule>,
}

impl Projection {
    /// Creates a projection with no rules yet. Its models appear in a view of the same name.
    pub fn new(name: impl Into<String>) -> Self {
        let settings =
            ReducerSettings { version: VERSION, batch: MAX_BATCH, ..ReducerSettings::new(name.into()) };
        Self { settings, key: Vec::new(), rules: Vec::new() }
    }

    /// Adds a rule. Every rule that matches an event applies, in the order in which the rules were added.
    pub fn on(mut self, rule: ProjectionRule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Stores models under this key in place of the stream. Each part is a field of the events' data, such as
    /// `address.city`, or an expression in double braces, such as `{{ time | month }}`. An event that lacks a field
    /// fails, and an event with a part that is null is skipped.
    pub fn key_fields(self, parts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: parts.into_iter().map(Into::into).collect(), ..self }
    }

    /// With `true`, an event that lacks a field of its key is skipped, and does not fail.
    pub fn skip_missing_key(mut self, skip: bool) -> Self {
        self.settings.skip_missing_key = skip;
        self
    }

    shared_settings!();

    pub(crate) fn compile(self) -> Result<Observer> {
        self.compile_within(None)
    }

    pub(super) fn compile_within(self, budget: Option<Arc<FoldBudget>>) -> Result<Observer> {
        let Self { settings, key, rules } = self;
        let mut fold = RuleFold::compile(&key, settings.skip_missing_key, &rules)
            .map_err(|mistake| settings.wiring_error(mistake))?;
        fold.budget = budget;
        let (types, by_stream, rules) = (fold.event_types(), fold.is_by_stream(), fold.definition.clone());
        let mut observer = settings.compile(types, "add a rule", Arc::new(fold), by_stream)?;
        observer.definition.projection = Some(rules);
        Ok(observer)
    }
}

/// Compiles the stored rules of a generation. All other settings are those of `current`, which is the program's own
/// reducer of that name. Returns `None` if this release cannot compile the rules.
pub(super) fn restore(stored: &ProjectionDefinition, current: &Observer) -> Option<Observer> {
    let rules = Vec::from_iter(stored.rules.iter().map(ProjectionRule::restore));
    let fold = RuleFold::compile(&stored.key, stored.skip_missing_key, &rules).ok()?;
    let (types, by_stream) = (fold.event_types(), fold.is_by_stream());
    let code = ReducerCode { fold: Arc::new(fold), by_stream, ..ReducerCode::of(current).clone() };
    let mut observer =
        Observer::new(current.kind, &current.name, types, current.options.clone(), Arc::new(code)).ok()?;
    (observer.version, observer.batch) = (VERSION, current.batch);
    observer.definition.projection = Some(stored.clone());
    Some(observer)
}
