//! The changes that a projection's rule or an upcast asks for, and the values that they take for one event.

use std::{borrow::Cow, cell::Cell, fmt, ptr};

use super::{Document, JsonNode};
use crate::expression::{
    EvaluationError, EventValues, Expression, SyntaxError, Variables,
    evaluate::{Evaluator, blame},
    operand::Operand,
    syntax::{Term, parse_path, write_path},
};

/// The field that a change is made to, such as `total` or `products[data.product].units`. Like an [`Expression`], it
/// displays in a canonical spelling.
#[derive(Debug, Clone)]
pub(crate) struct FieldPath {
    /// There is at least one. A plain name is a subscript that is a text.
    subscripts: Vec<Expression>,
}

#[derive(Debug, Clone)]
pub(crate) enum FieldChange {
    Set(FieldPath, Expression),
    Add(FieldPath, Expression),
    Min(FieldPath, Expression),
    Max(FieldPath, Expression),
    Remove(FieldPath),
    /// Moves the field at the first path to the second.
    Rename(FieldPath, FieldPath),
}

/// The values of the expressions and subscripts in a list of changes.
///
/// Each must see the document as it was before the first change. So those that read `model` are evaluated at the start,
/// and copied. The others cannot tell when they are evaluated, and wait until they are needed, which saves the copy.
pub(super) struct ChangeValues<'a, 'event> {
    event: &'a EventValues<'event>,
    from_model: Vec<(&'a Expression, JsonNode)>,
    /// The work of all the expressions so far. They share one limit, which also bounds the copies.
    work_bytes: Cell<usize>,
}

impl FieldPath {
    pub(crate) fn parse(source: &str, variables: Variables) -> Result<Self, SyntaxError> {
        Ok(Self { subscripts: parse_path(source, variables)?.into_iter().map(Expression::new).collect() })
    }

    /// Returns the names along the path, unless one of them is computed.
    pub(crate) fn names(&self) -> Option<Vec<String>> {
        self.subscripts.iter().map(|subscript| subscript.term.literal_name()).collect()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_path(f, self.subscripts.iter().map(|subscript| &subscript.term))
    }
}

impl FieldChange {
    /// Returns the path that the change writes to.
    pub(super) fn target(&self) -> &FieldPath {
        match self {
            Self::Set(path, _) | Self::Add(path, _) | Self::Min(path, _) | Self::Max(path, _) => path,
            Self::Remove(path) | Self::Rename(_, path) => path,
        }
    }

    /// Returns the expressions that the change has besides the subscripts of its target.
    fn inputs(&self) -> &[Expression] {
        match self {
            Self::Set(_, value) | Self::Add(_, value) | Self::Min(_, value) | Self::Max(_, value) => {
                std::slice::from_ref(value)
            }
            Self::Remove(_) => &[],
            Self::Rename(old, _) => &old.subscripts,
        }
    }
}

impl<'a, 'event> ChangeValues<'a, 'event> {
    pub(super) fn new(
        changes: &'a [FieldChange],
        event: &'a EventValues<'event>,
        document: &Document,
    ) -> Result<Self, EvaluationError> {
        let (mut from_model, work_bytes) = (Vec::new(), Cell::new(0));
        for change in changes {
            for expression in change.target().subscripts.iter().chain(change.inputs()) {
                if expression.reads_model() {
                    let evaluator = Evaluator::new(event, Some(&document.root));
                    let node = evaluator
                        .sharing(&work_bytes, |evaluator| expression.node(evaluator, document.order))?;
                    from_model.push((expression, node));
                }
            }
        }
        Ok(Self { event, from_model, work_bytes })
    }

    pub(super) fn value<'b>(&'b self, expression: &'b Expression) -> Result<Operand<'b>, EvaluationError> {
        match self.from_model.iter().find(|(other, _)| ptr::eq(*other, expression)) {
            Some((_, node)) => node.operand().map_err(blame(&expression.term)),
            None => Evaluator::new(self.event, None)
                .sharing(&self.work_bytes, |evaluator| evaluator.value(&expression.term)),
        }
    }

    /// Replaces `names` with the names of the children along a path.
    pub(super) fn resolve<'b>(
        &'b self,
        path: &'b FieldPath,
        names: &mut Vec<Cow<'b, str>>,
    ) -> Result<(), EvaluationError> {
        names.clear();
        for subscript in &path.subscripts {
            names.push(match &subscript.term {
                Term::Text(name) => name.into(),
                term => self.value(subscript)?.into_name().map_err(blame(term))?,
            });
        }
        Ok(())
    }
}
