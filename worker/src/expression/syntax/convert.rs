//! Turns MiniJinja's tree into a [`Term`], and refuses what the language does not have.

use minijinja::{
    machinery::{
        Span,
        ast::{BinOpKind, Const, Expr, Map, UnaryOpKind},
    },
    value::ValueKind,
};
use serde::de::IgnoredAny;

use super::{
    BinaryOperator, Term, Variable,
    mistakes::find_mistake,
    not_a_path,
    tree::{VARIABLES, look_up},
};
use crate::{
    expression::{SyntaxError, Variables},
    names::nearest,
};

/// How deeply the terms of an expression may be nested, and how many parts a path may have.
pub(super) const MAX_DEPTH: usize = 50;

pub(super) struct Converter<'a> {
    pub(super) source: &'a str,
    pub(super) variables: Variables,
}

impl Converter<'_> {
    /// Converts a tree that lies at this depth, counted from 1.
    pub(super) fn term(&self, tree: &Expr<'_>, depth: usize) -> Result<Term, SyntaxError> {
        let span = tree.span();
        if depth > MAX_DEPTH {
            return Err(self.error(span, format!("the expression is more than {MAX_DEPTH} levels deep")));
        }
        let inner = |tree: &Expr<'_>| self.term(tree, depth + 1).map(Box::new);
        let list = |items: &[Expr<'_>]| {
            items.iter().map(|item| self.term(item, depth + 1)).collect::<Result<_, _>>().map(Term::List)
        };
        Ok(match tree {
            Expr::Var(variable) => self.variable(variable.id, span)?,
            Expr::Const(constant) => self.constant(constant, span)?,
            Expr::List(items) => list(&items.items)?,
            Expr::Tuple(items) => list(&items.items)?,
            Expr::Map(fields) => self.object(fields, depth)?,
            Expr::GetAttr(child) => {
                let parent = inner(&child.expr)?;
                Term::Child { parent, subscript: Box::new(Term::Text(child.name.to_owned())) }
            }
            Expr::GetItem(child) => {
                Term::Child { parent: inner(&child.expr)?, subscript: inner(&child.subscript_expr)? }
            }
            Expr::Slice(slice) => match &slice.step {
                Some(step) => return Err(self.error(step.span(), "a slice cannot have a step")),
                None => Term::Slice {
                    subject: inner(&slice.expr)?,
                    start: slice.start.as_ref().map(inner).transpose()?,
                    stop: slice.stop.as_ref().map(inner).transpose()?,
                },
            },
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => Term::Not(inner(&unary.expr)?),
                UnaryOpKind::Neg => Term::Negate(inner(&unary.expr)?),
            },
            Expr::BinOp(binary) => self.checked(
                span,
                Term::Binary {
                    operator: operator(binary.op)
                        .ok_or_else(|| self.error(span, "there is no `**`; multiply instead"))?,
                    left: inner(&binary.left)?,
                    right: inner(&binary.right)?,
                },
            )?,
            Expr::Compare(chain) => {
                return Err(
                    self.error(chain.expr.span(), "compare two values at a time, like `1 < x and x < 9`")
                );
            }
            Expr::IfExpr(choice) => match &choice.false_expr {
                None => return Err(self.error(choice.test_expr.span(), "this `if` needs an `else`")),
                Some(otherwise) => Term::If {
                    then: inner(&choice.true_expr)?,
                    condition: inner(&choice.test_expr)?,
                    otherwise: inner(otherwise)?,
                },
            },
            Expr::Filter(filter) => self.function(filter, depth)?,
            Expr::Test(test) => self.test(test, depth)?,
            Expr::Call(call) => self.attribute(call)?,
        })
    }

    /// Converts a chain of fields and subscripts, and leaves out the variable that it starts with.
    pub(super) fn path(&self, mut tree: &Expr<'_>) -> Result<Vec<Term>, SyntaxError> {
        let mut subscripts = Vec::new();
        while subscripts.len() <= MAX_DEPTH {
            let (subscript, parent) = match tree {
                Expr::GetAttr(child) => (Term::Text(child.name.to_owned()), &child.expr),
                Expr::GetItem(child) => (self.term(&child.subscript_expr, 1)?, &child.expr),
                Expr::Var(_) => return Ok(subscripts),
                _ => return Err(not_a_path(0)),
            };
            subscripts.insert(0, subscript);
            tree = parent;
        }
        Err(SyntaxError::new(self.source, 0, format!("the path has more than {MAX_DEPTH} parts")))
    }

    pub(super) fn checked(&self, span: Span, term: Term) -> Result<Term, SyntaxError> {
        find_mistake(&term).map_or(Ok(term), |cause| Err(self.error(span, cause)))
    }

    pub(super) fn error(&self, span: Span, cause: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.source, span.start_offset as usize, cause)
    }

    fn variable(&self, name: &str, span: Span) -> Result<Term, SyntaxError> {
        let has_model = matches!(self.variables, Variables::EventAndModel);
        let cause = match look_up(VARIABLES, name) {
            Some(Variable::Model) if !has_model => "`model` cannot be read here, only the event".to_owned(),
            Some(variable) => return Ok(Term::Variable(variable)),
            None if name == "null" => return Ok(Term::Null),
            None => {
                let known =
                    VARIABLES.iter().map(|entry| entry.0).filter(|name| has_model || *name != "model");
                let guess = nearest(&name.to_lowercase(), known.chain(["true", "false", "none", "null"]));
                match guess {
                    Some(guess) => {
                        format!("`{name}` is not a variable; did you mean `{guess}`, or `data.{name}`?")
                    }
                    None => format!(
                        "`{name}` is not a variable; write `data.{name}` for a field, `'{name}'` for text, \
                         or `attribute('{name}')` for an attribute"
                    ),
                }
            }
        };
        Err(self.error(span, cause))
    }

    fn constant(&self, constant: &Const, span: Span) -> Result<Term, SyntaxError> {
        let value = &constant.value;
        Ok(match value.kind() {
            ValueKind::Bool => Term::Boolean(value.is_true()),
            ValueKind::String => Term::Text(value.to_string()),
            ValueKind::Number => {
                // MiniJinja has read a fraction as a float, so its digits are taken from the source.
                let spelled =
                    self.source[span.start_offset as usize..span.end_offset as usize].replace('_', "");
                if serde_json::from_str::<IgnoredAny>(&spelled).is_ok() {
                    Term::Number(spelled)
                } else if spelled.contains(['x', 'X', 'o', 'O', 'b', 'B']) {
                    Term::Number(value.to_string())
                } else {
                    return Err(self.error(
                        span,
                        "write a number like `7` or `0.5`, or put a code like '007' in quotes",
                    ));
                }
            }
            _ => Term::Null,
        })
    }

    fn object(&self, object: &Map<'_>, depth: usize) -> Result<Term, SyntaxError> {
        let mut fields: Vec<(String, Term)> = Vec::new();
        for (key, value) in object.keys.iter().zip(&object.values) {
            let Some(name) = literal_text(key) else {
                return Err(self.error(key.span(), "a field's name must be in quotes, like {'total': 1}"));
            };
            if fields.iter().any(|field| field.0 == name) {
                return Err(self.error(key.span(), "this field is given twice"));
            }
            fields.push((name.to_owned(), self.term(value, depth + 1)?));
        }
        Ok(Term::Object(fields))
    }
}

pub(super) fn literal_text<'a>(tree: &'a Expr<'_>) -> Option<&'a str> {
    if let Expr::Const(constant) = tree { constant.value.as_str() } else { None }
}

fn operator(kind: BinOpKind) -> Option<BinaryOperator> {
    Some(match kind {
        BinOpKind::ScOr => BinaryOperator::Or,
        BinOpKind::ScAnd => BinaryOperator::And,
        BinOpKind::Eq => BinaryOperator::Equal,
        BinOpKind::Ne => BinaryOperator::NotEqual,
        BinOpKind::Lt => BinaryOperator::Less,
        BinOpKind::Lte => BinaryOperator::LessOrEqual,
        BinOpKind::Gt => BinaryOperator::Greater,
        BinOpKind::Gte => BinaryOperator::GreaterOrEqual,
        BinOpKind::In => BinaryOperator::In,
        BinOpKind::Add => BinaryOperator::Add,
        BinOpKind::Sub => BinaryOperator::Subtract,
        BinOpKind::Concat => BinaryOperator::Join,
        BinOpKind::Mul => BinaryOperator::Multiply,
        BinOpKind::Div => BinaryOperator::Divide,
        BinOpKind::FloorDiv => BinaryOperator::FloorDivide,
        BinOpKind::Rem => BinaryOperator::Remainder,
        BinOpKind::Pow => return None,
    })
}
