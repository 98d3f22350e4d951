//! One rule of a projection, as it is declared and as it is compiled.

use ensue_model::{RuleDefinition, record};

use super::key::KeyParts;
use crate::{
    changes::{self, ChangeKind, DeclaredChanges},
    error::Mistake,
    expression::{Document, EvaluationError, EventValues, Expression, FieldChange, Variables},
    filter::Filter,
};

/// What a [`Projection`](crate::Projection) does with some events.
///
/// A field is a path such as `address.city` or `products[data.product].units`, and a value is an expression. They read
/// the event, and `model` as it was before the rule. The changes are then made in a fixed order: `set`, `add`, `min`,
/// `max` and `remove`.
#[must_use]
#[derive(Debug, Clone)]
pub struct ProjectionRule {
    events: Filter,
    when: Option<String>,
    key: Vec<String>,
    changes: DeclaredChanges,
    delete: bool,
}

impl ProjectionRule {
    /// Creates a rule for these event types, or patterns such as `order.*`.
    pub fn new(events: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let (events, changes) = (Filter::new(events), DeclaredChanges::default());
        Self { events, when: None, key: Vec::new(), changes, delete: false }
    }

    /// Applies the rule only if this expression is true.
    pub fn when(self, condition: impl Into<String>) -> Self {
        Self { when: Some(condition.into()), ..self }
    }

    /// Gives the rule a key of its own, in the form of [`Projection::key_fields`](crate::Projection::key_fields).
    pub fn key_fields(self, parts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { key: parts.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets a field of the model.
    pub fn set(self, field: impl Into<String>, value: impl Into<String>) -> Self {
        self.change(ChangeKind::Set, field, value)
    }

    /// Adds to a field of the model, exactly. A field that the model lacks starts at zero.
    pub fn add(self, field: impl Into<String>, amount: impl Into<String>) -> Self {
        self.change(ChangeKind::Add, field, amount)
    }

    /// Keeps the least value in a field of the model.
    pub fn min(self, field: impl Into<String>, value: impl Into<String>) -> Self {
        self.change(ChangeKind::Min, field, value)
    }

    /// Keeps the greatest value in a field of the model.
    pub fn max(self, field: impl Into<String>, value: impl Into<String>) -> Self {
        self.change(ChangeKind::Max, field, value)
    }

    /// Removes a field of the model, or a child such as `products[data.product]`.
    pub fn remove(self, field: impl Into<String>) -> Self {
        self.change(ChangeKind::Remove, field, "")
    }

    /// Deletes the model.
    pub fn delete(self) -> Self {
        Self { delete: true, ..self }
    }

    fn change(mut self, kind: ChangeKind, field: impl Into<String>, value: impl Into<String>) -> Self {
        self.changes.push(kind, field, value);
        self
    }

    pub(super) fn restore(stored: &RuleDefinition) -> Self {
        let pairs = [
            (ChangeKind::Set, &stored.set),
            (ChangeKind::Add, &stored.add),
            (ChangeKind::Min, &stored.min),
            (ChangeKind::Max, &stored.max),
        ];
        Self {
            events: Filter::new(&stored.events),
            when: stored.when.clone(),
            key: stored.key.clone(),
            changes: DeclaredChanges::of(&pairs, &stored.remove),
            delete: stored.delete,
        }
    }

    /// Returns the compiled rule, and its definition. `usual_key` is the key of the rule's projection.
    pub(super) fn compile(&self, usual_key: &KeyParts) -> Result<(CompiledRule, RuleDefinition), Mistake> {
        let events = changes::event_types(&self.events)?;
        let when = changes::condition(self.when.as_deref(), Variables::EventAndModel)?;
        let own_key = KeyParts::compile(&self.key)?;
        let (changes, spelled) = self.changes.compile(Variables::EventAndModel)?;
        if self.delete && !changes.is_empty() {
            return Err(Mistake::new(
                "delete",
                "a rule that deletes the model cannot change it too; make two rules",
            ));
        }
        if !self.delete && changes.is_empty() {
            let cause = "the rule does nothing; give it `set`, `add`, `min`, `max`, `remove` or `delete`";
            return Err(Mistake::new(None, cause));
        }
        let definition = record!(RuleDefinition {
            events: events.0.clone(),
            when: when.as_ref().map(Expression::to_string),
            key: own_key.spelled.clone(),
            set: spelled.pairs(ChangeKind::Set),
            add: spelled.pairs(ChangeKind::Add),
            min: spelled.pairs(ChangeKind::Min),
            max: spelled.pairs(ChangeKind::Max),
            remove: spelled.removed(),
            delete: self.delete,
        });
        let rule = CompiledRule {
            events,
            when_reads_model: when.as_ref().is_some_and(Expression::reads_model),
            when,
            key: if self.key.is_empty() { usual_key.clone() } else { own_key },
            starts_model: changes.iter().any(|change| !matches!(change, FieldChange::Remove(_))),
            changes,
            delete: self.delete,
        };
        Ok((rule, definition))
    }
}

pub(super) struct CompiledRule {
    pub(super) events: Filter,
    when: Option<Expression>,
    when_reads_model: bool,
    pub(super) key: KeyParts,
    changes: Vec<FieldChange>,
    /// Whether the rule makes a model for a key that has none. A rule that only removes fields does not.
    starts_model: bool,
    delete: bool,
}

impl CompiledRule {
    /// Whether the rule may apply to an event of its types, as far as that can be told without the model. A condition
    /// that fails counts as true here, so that the event gets its key, and holds that key when the fold fails it.
    pub(super) fn may_apply(&self, event: &EventValues<'_>) -> bool {
        self.when_reads_model || self.when.as_ref().is_none_or(|when| when.test(event, None).unwrap_or(true))
    }

    /// Applies the rule to a model, if its condition holds. After an error the model may be half changed.
    pub(super) fn apply(
        &self,
        event: &EventValues<'_>,
        model: &mut Option<Document>,
    ) -> Result<(), EvaluationError> {
        let existed = model.is_some();
        let mut document = model.take().map_or_else(|| Document::model(None), Ok)?;
        let applies = self.when.as_ref().map_or(Ok(true), |when| when.test(event, Some(&document)))?;
        if applies {
            document.apply(&self.changes, event)?;
        }
        let exists = if applies { !self.delete && (existed || self.starts_model) } else { existed };
        *model = exists.then_some(document);
        Ok(())
    }
}
