//! A fold that is made of a projection's rules.

use std::sync::Arc;

use ensue_model::{ProjectionDefinition, record};
use futures_util::future::BoxFuture;

use super::{FoldBudget, ProjectionRule, key::KeyParts, rule::CompiledRule};
use crate::{
    Failure, RecordedEvent, Result,
    error::Mistake,
    expression::{Document, EventValues},
    filter::Filter,
    key::Key,
    reducer::fold::{self, Fold, FoldInput, Folded},
};

/// The most rules in one projection. With the limits on expressions, this bounds the work for one event.
const MAX_RULES: usize = 1000;

pub(super) struct RuleFold {
    pub(super) definition: ProjectionDefinition,
    rules: Vec<CompiledRule>,
    /// Whether two rules with different keys can match one event.
    spans_keys: bool,
    /// Once this is spent, every event fails at once, and the caller must discard the results.
    pub(super) budget: Option<Arc<FoldBudget>>,
}

impl RuleFold {
    pub(super) fn compile(
        key: &[String],
        skip_missing_key: bool,
        rules: &[ProjectionRule],
    ) -> Result<Self, Mistake> {
        let key = KeyParts::compile(key)?;
        if !(1..=MAX_RULES).contains(&rules.len()) {
            let cause =
                format!("a projection must have 1 to {MAX_RULES} rules, and this has {}", rules.len());
            return Err(Mistake::new("on", cause));
        }
        let numbered = rules.iter().zip(1..);
        let compiled = numbered.map(|(rule, number): (_, u32)| {
            rule.compile(&key).map_err(|mistake| mistake.within("on", number))
        });
        let (rules, definitions): (Vec<_>, Vec<_>) = compiled.collect::<Result<_, _>>()?;
        let spans_keys = rules.iter().enumerate().any(|(index, rule)| {
            let mut earlier = rules[..index].iter();
            earlier.any(|other| other.key.spelled != rule.key.spelled && other.events.overlaps(&rule.events))
        });
        let definition =
            record!(ProjectionDefinition { key: key.spelled, skip_missing_key, rules: definitions });
        Ok(Self { definition, rules, spans_keys, budget: None })
    }

    pub(super) fn event_types(&self) -> Filter {
        Filter::default().with(self.rules.iter().flat_map(|rule| &rule.events.0))
    }

    pub(super) fn is_by_stream(&self) -> bool {
        self.rules.iter().all(|rule| rule.key.spelled.is_empty())
    }

    /// Returns the rules for an event's type, each with its number.
    fn rules_for<'a>(&'a self, event: &'a RecordedEvent) -> impl Iterator<Item = (u32, &'a CompiledRule)> {
        (1..).zip(&self.rules).filter(|(_, rule)| rule.events.matches(event.meta.event_type()))
    }

    fn key_under(
        &self,
        rule: &CompiledRule,
        event: &RecordedEvent,
        values: &EventValues<'_>,
    ) -> Result<Option<Key>, Failure> {
        self.check_budget()?;
        match rule.may_apply(values) {
            true => rule.key.find(event, values, self.definition.skip_missing_key),
            false => Ok(None),
        }
    }

    /// Folds the events into a key's stored model, and returns the new model's JSON. After a failure, `reached` is the
    /// index of the event at fault.
    fn fold_all(
        &self,
        item: &FoldInput<'_>,
        events: &[&RecordedEvent],
        reached: &mut usize,
    ) -> Result<Option<String>, Failure> {
        let model = item.model.map(|json| Document::model(Some(json))).transpose();
        let mut model =
            model.map_err(|error| Failure::decode(format!("the stored model cannot be read: {error}")))?;
        for (index, event) in events.iter().enumerate() {
            *reached = index;
            let values = EventValues::new(event);
            for (number, rule) in self.rules_for(event) {
                self.check_budget()?;
                if self.spans_keys && self.key_under(rule, event, &values)?.as_deref() != Some(item.key) {
                    continue;
                }
                rule.apply(&values, &mut model)
                    .map_err(|error| Failure::permanent(format!("rule {number} fails: {error}")))?;
            }
        }
        let json = model.as_ref().map(Document::to_json);
        self.budget.iter().zip(&json).for_each(|(budget, json)| budget.count_model(json));
        Ok(json)
    }

    fn check_budget(&self) -> Result<(), Failure> {
        self.budget.as_ref().map_or(Ok(()), |budget| budget.check()).map_err(Failure::permanent)
    }
}

impl Fold for RuleFold {
    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        let values = EventValues::new(event);
        match self.rules_for(event).find(|(_, rule)| self.check_budget().is_ok() && rule.may_apply(&values)) {
            Some((_, rule)) => rule.key.find(event, &values, self.definition.skip_missing_key),
            None => Ok(None),
        }
    }

    fn spans_keys(&self) -> bool {
        self.spans_keys
    }

    fn keys(&self, event: &RecordedEvent) -> Result<Vec<Key>, Failure> {
        let (values, mut keys) = (EventValues::new(event), Vec::new());
        for (_, rule) in self.rules_for(event) {
            keys.extend(self.key_under(rule, event, &values)?);
        }
        keys.sort_unstable();
        keys.dedup();
        Ok(keys)
    }

    fn fold<'a>(&'a self, items: &'a [FoldInput<'a>]) -> BoxFuture<'a, Result<Vec<Folded>>> {
        Box::pin(fold::in_process(items, |item, events, reached| self.fold_all(item, events, reached)))
    }
}
