//! The operators that stand between two terms, and slices.

use std::cmp::Ordering;

use super::{
    EvaluationError,
    compare::{contains, equal, order},
    errors::ValueFlaw,
    evaluate::{Evaluator, blame},
    number::Decimal,
    operand::Operand,
    syntax::{BinaryOperator, Term},
};

impl<'a> Evaluator<'a, '_> {
    pub(super) fn binary(
        &self,
        term: &Term,
        operator: BinaryOperator,
        left: &'a Term,
        right: &'a Term,
    ) -> Result<Operand<'a>, EvaluationError> {
        let values = || Ok::<_, EvaluationError>((self.value(left)?, self.value(right)?));
        let ordered = |holds: fn(Ordering) -> bool| {
            let (one, other) = values()?;
            order(&one, &other).map(|order| Operand::Boolean(holds(order))).map_err(blame(term))
        };
        let exact = |result: Option<Decimal>| {
            result.map(Operand::Number).ok_or(ValueFlaw::TooManyDigits).map_err(blame(term))
        };
        let divisor = || match self.number(right)? {
            divisor if divisor.is_zero() => Err(EvaluationError::new(term, ValueFlaw::DivisionByZero)),
            divisor => Ok(divisor),
        };
        match operator {
            BinaryOperator::Or => Ok(Operand::Boolean(self.condition(left)? || self.condition(right)?)),
            BinaryOperator::And => Ok(Operand::Boolean(self.condition(left)? && self.condition(right)?)),
            BinaryOperator::Equal | BinaryOperator::NotEqual => {
                let (one, other) = values()?;
                let is_equal = equal(&one, &other).map_err(blame(term))?;
                Ok(Operand::Boolean(is_equal == (operator == BinaryOperator::Equal)))
            }
            BinaryOperator::Less => ordered(Ordering::is_lt),
            BinaryOperator::LessOrEqual => ordered(Ordering::is_le),
            BinaryOperator::Greater => ordered(Ordering::is_gt),
            BinaryOperator::GreaterOrEqual => ordered(Ordering::is_ge),
            BinaryOperator::In => {
                let (part, whole) = values()?;
                // A number, a list or an object is read again for each item that it is compared with.
                if whole.is_list() && (part.is_list() || part.is_object() || part.is_number()) {
                    let items = whole.clone().into_length().map_err(blame(right))?;
                    self.count_work(term, part.bytes().saturating_mul(items))?;
                }
                contains(whole, part).map(Operand::Boolean).map_err(blame(term))
            }
            BinaryOperator::Join => {
                Ok(Operand::Text((self.text(left)?.into_owned() + &self.text(right)?).into()))
            }
            BinaryOperator::Add => match values()? {
                (one, other) if one.is_list() && other.is_list() => {
                    let items = one.into_items().and_then(|items| items.chain(other.into_items()?).collect());
                    items.map(Operand::List).map_err(blame(term))
                }
                (one, other) => {
                    exact(one.number().map_err(blame(left))?.plus(other.number().map_err(blame(right))?))
                }
            },
            BinaryOperator::Subtract => exact(self.number(left)?.plus(self.number(right)?.negated())),
            BinaryOperator::Multiply => exact(self.number(left)?.times(self.number(right)?)),
            BinaryOperator::Divide => exact(self.number(left)?.divided(divisor()?)),
            BinaryOperator::FloorDivide => exact(self.number(left)?.floor_divided(divisor()?)),
            BinaryOperator::Remainder => exact(self.number(left)?.remainder(divisor()?)),
        }
    }

    pub(super) fn slice(
        &self,
        subject: &'a Term,
        start: Option<&'a Term>,
        stop: Option<&'a Term>,
    ) -> Result<Operand<'a>, EvaluationError> {
        let value = self.value(subject)?;
        let bound = |term: Option<&'a Term>, usual| term.map_or(Ok(usual), |term| self.whole_number(term));
        let bounds = [bound(start, 0)?, bound(stop, i64::MAX)?];
        let within = |length: usize| {
            let length = length as i64;
            bounds.map(|bound| if bound < 0 { bound + length } else { bound }.clamp(0, length) as usize)
        };
        let sliced = if value.is_list() {
            value.into_items().and_then(|items| {
                let [start, stop] = within(items.len());
                items.take(stop).skip(start).collect::<Result<_, _>>().map(Operand::List)
            })
        } else {
            value.into_text().map(|text| {
                let [start, stop] = within(text.chars().count());
                Operand::Text(text.chars().take(stop).skip(start).collect())
            })
        };
        sliced.map_err(blame(subject))
    }
}
