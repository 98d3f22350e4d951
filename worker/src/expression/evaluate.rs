//! Computes the value of a term.

use std::{borrow::Cow, cell::Cell};

use super::{
    EvaluationError, EventValues,
    document::JsonNode,
    errors::ValueFlaw,
    number::Decimal,
    operand::{Operand, list_index},
    split::field,
    syntax::{Term, Variable},
};

/// The largest text, list or object that an expression may compute.
pub(super) const MAX_COMPUTED_BYTES: usize = 1024 * 1024;
/// The most bytes that the values in one evaluation, or in one list of changes, may add up to. The language has no
/// loops, so this bounds its work.
const MAX_WORK_BYTES: usize = 64 * 1024 * 1024;

/// One evaluation of one expression.
pub(super) struct Evaluator<'a, 'event> {
    event: &'a EventValues<'event>,
    model: Option<&'a JsonNode>,
    work_bytes: Cell<usize>,
}

impl<'a, 'event> Evaluator<'a, 'event> {
    pub(super) fn new(event: &'a EventValues<'event>, model: Option<&'a JsonNode>) -> Self {
        Self { event, model, work_bytes: Cell::new(0) }
    }

    /// Runs an evaluation that shares its limit on work with others. `spent` is the work of them all so far.
    pub(super) fn sharing<T>(self, spent: &Cell<usize>, evaluate: impl FnOnce(&Self) -> T) -> T {
        self.work_bytes.set(spent.get());
        let outcome = evaluate(&self);
        spent.set(self.work_bytes.get());
        outcome
    }

    /// Returns the value of a term, and fails if it is missing.
    pub(super) fn value(&self, term: &'a Term) -> Result<Operand<'a>, EvaluationError> {
        // Most terms are a field of the data, so that case skips the general one.
        let found = if let Term::Child { parent, subscript } = term
            && let (Term::Variable(Variable::Data), Term::Text(name)) = (&**parent, &**subscript)
            && let Some(json) = self.event.data_field(name)
        {
            Operand::from_json(json)
        } else {
            self.find(term)?.ok_or(ValueFlaw::Missing)
        };
        let value = found.map_err(blame(term))?;
        self.count_work(term, value.bytes())?;
        Ok(value)
    }

    pub(super) fn condition(&self, term: &'a Term) -> Result<bool, EvaluationError> {
        match self.value(term)? {
            Operand::Boolean(holds) => Ok(holds),
            other => Err(EvaluationError::new(term, other.is_not("true or false"))),
        }
    }

    pub(super) fn number(&self, term: &'a Term) -> Result<Decimal, EvaluationError> {
        self.value(term)?.number().map_err(blame(term))
    }

    pub(super) fn whole_number(&self, term: &'a Term) -> Result<i64, EvaluationError> {
        let flaw = ValueFlaw::WrongKind { found: "a number", wanted: "a 64-bit integer" };
        self.number(term)?.to_whole().ok_or(flaw).map_err(blame(term))
    }

    pub(super) fn text(&self, term: &'a Term) -> Result<Cow<'a, str>, EvaluationError> {
        self.value(term)?.into_text().map_err(blame(term))
    }

    /// Returns the value of a term, or `None` if the term names something that is missing. A term that computes with
    /// something missing fails, so `default` and `is defined` hide no mistake further inside.
    pub(super) fn find(&self, term: &'a Term) -> Result<Option<Operand<'a>>, EvaluationError> {
        let computed = match term {
            Term::Null => return Ok(Some(Operand::Null)),
            Term::Boolean(boolean) => return Ok(Some(Operand::Boolean(*boolean))),
            Term::Number(digits) => return Ok(Some(Operand::Digits(digits))),
            Term::Text(text) => return Ok(Some(Operand::Text(text.into()))),
            Term::Variable(variable) => return self.variable(*variable).map_err(blame(term)),
            Term::Attribute(name) => return self.event.attribute(name).map_err(blame(term)),
            Term::Child { parent, subscript } => return self.child(term, parent, subscript),
            Term::If { condition, then, otherwise } => {
                return self.find(if self.condition(condition)? { then } else { otherwise });
            }
            Term::Call { function, subject, arguments } => {
                return self.call(term, *function, subject, arguments);
            }
            Term::Not(operand) => Operand::Boolean(!self.condition(operand)?),
            Term::Negate(operand) => Operand::Number(self.number(operand)?.negated()),
            Term::Binary { operator, left, right } => self.binary(term, *operator, left, right)?,
            Term::Slice { subject, start, stop } => self.slice(subject, start.as_deref(), stop.as_deref())?,
            Term::List(items) => {
                Operand::List(items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?)
            }
            Term::Object(fields) => {
                let fields = fields.iter().map(|(name, value)| Ok((name.as_str(), self.value(value)?)));
                Operand::Object(fields.collect::<Result<_, _>>()?)
            }
        };
        if !computed.is_number() {
            check_size(term, computed.bytes())?;
        }
        Ok(Some(computed))
    }

    pub(super) fn count_work(&self, term: &Term, bytes: usize) -> Result<(), EvaluationError> {
        self.work_bytes.set(self.work_bytes.get().saturating_add(bytes));
        if self.work_bytes.get() > MAX_WORK_BYTES {
            return Err(EvaluationError::new(term, ValueFlaw::TooMuchWork { max_bytes: MAX_WORK_BYTES }));
        }
        Ok(())
    }

    fn variable(&self, variable: Variable) -> Result<Option<Operand<'a>>, ValueFlaw> {
        let meta = self.event.meta();
        let text = match variable {
            Variable::Data => return self.event.data(),
            Variable::Model => return self.model.map(JsonNode::operand).transpose(),
            Variable::Time => return Ok(Some(Operand::Time(self.event.time()))),
            Variable::DataContentType | Variable::DataSchema => return self.event.attribute(variable.name()),
            Variable::Id => Some(meta.id()),
            Variable::Source => Some(meta.source()),
            Variable::Type => Some(meta.event_type()),
            Variable::Stream => meta.stream(),
            Variable::CorrelationId => Some(meta.correlation_id()),
            Variable::CausationId => meta.causation_id(),
            Variable::SpecVersion => Some("1.0"),
        };
        Ok(text.map(|text| Operand::Text(text.into())))
    }

    fn child(
        &self,
        term: &Term,
        parent: &'a Term,
        subscript: &'a Term,
    ) -> Result<Option<Operand<'a>>, EvaluationError> {
        let (name, is_number) = match subscript {
            Term::Text(name) => (name.into(), false),
            _ => {
                let value = self.value(subscript)?;
                let is_number = value.is_number();
                (value.into_name().map_err(blame(subscript))?, is_number)
            }
        };
        if let Term::Variable(Variable::Data) = parent
            && let Some(fields) = self.event.data_fields()
        {
            return field(fields, &name).map(Operand::from_json).transpose().map_err(blame(term));
        }
        let Some(value) = self.find(parent)? else { return Ok(None) };
        // A model's children are looked up, while any other value must be read through.
        if !matches!(value, Operand::Stored(_)) {
            self.count_work(parent, value.bytes())?;
        }
        if is_number && value.is_string() {
            let text = value.into_text().map_err(blame(parent))?;
            let character = list_index(&name, text.chars().count()).and_then(|index| text.chars().nth(index));
            return Ok(character.map(|character| Operand::Text(character.to_string().into())));
        }
        value.into_child(&name).map_err(blame(parent))
    }
}

/// Returns a function that makes an error which names this term.
pub(super) fn blame(term: &Term) -> impl Fn(ValueFlaw) -> EvaluationError {
    move |flaw| EvaluationError::new(term, flaw)
}

pub(super) fn check_size(term: &Term, bytes: usize) -> Result<(), EvaluationError> {
    if bytes > MAX_COMPUTED_BYTES {
        return Err(EvaluationError::new(term, ValueFlaw::TooLarge { max_bytes: MAX_COMPUTED_BYTES }));
    }
    Ok(())
}
