//! The expression language of conditions, projections and upcasts, which `docs/expressions.md` describes.
//!
//! `syntax` turns the source into a tree of terms, `evaluate` computes a term's value, and `document` stores values in
//! a model or in an event's data.

mod compare;
mod document;
mod errors;
mod evaluate;
mod event_values;
mod functions;
mod number;
mod operand;
mod operators;
mod reads;
mod split;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;

pub(crate) use self::{
    document::{Document, FieldChange, FieldPath},
    errors::{EvaluationError, SyntaxError},
    event_values::EventValues,
};
use self::{
    document::{FieldOrder, JsonNode},
    evaluate::Evaluator,
    syntax::Term,
};

/// Which variables an expression may read.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Variables {
    Event,
    EventAndModel,
}

/// An expression that has been checked.
///
/// It displays in a canonical spelling, which parses back to the same expression. That spelling is stored and compared
/// to detect edits, so a change to it would make every stored definition look edited.
#[derive(Debug, Clone)]
pub(crate) struct Expression {
    term: Term,
    reads_model: bool,
}

impl Expression {
    pub(crate) fn parse(source: &str, variables: Variables) -> Result<Self, SyntaxError> {
        syntax::parse_expression(source, variables).map(Self::new)
    }

    pub(crate) fn reads_model(&self) -> bool {
        self.reads_model
    }

    /// Evaluates the expression as a condition. Without a document, `model` is missing.
    pub(crate) fn test(
        &self,
        event: &EventValues<'_>,
        model: Option<&Document>,
    ) -> Result<bool, EvaluationError> {
        Evaluator::new(event, model.map(Document::root)).condition(&self.term)
    }

    /// Evaluates the expression to compact JSON text. A time becomes a string.
    pub(crate) fn json(&self, event: &EventValues<'_>) -> Result<String, EvaluationError> {
        Ok(self.node(&Evaluator::new(event, None), FieldOrder::AsWritten)?.to_json())
    }

    fn new(term: Term) -> Self {
        Self { reads_model: term.reads_model(), term }
    }

    /// Evaluates the expression to a value that borrows nothing.
    fn node<'a>(
        &'a self,
        evaluator: &Evaluator<'a, '_>,
        order: FieldOrder,
    ) -> Result<JsonNode, EvaluationError> {
        let value = evaluator.value(&self.term)?;
        JsonNode::new(&value, order, 0).map_err(|flaw| EvaluationError::new(self, flaw))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.term.fmt(f)
    }
}
