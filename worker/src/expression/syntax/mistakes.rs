//! Finds terms that follow the grammar, but cannot do what their author meant for any event.

use chrono::DateTime;

use super::{BinaryOperator, BuiltIn, Term, Variable};
use crate::expression::operand::plain_date;

/// Explains the mistake in a term, if it has one. The term's parts must have been checked already.
pub(super) fn find_mistake(term: &Term) -> Option<String> {
    match term {
        Term::Call { function, subject, arguments } => misplaced_guard(*function, subject, arguments),
        Term::Binary { operator, left, right } => incomplete_time(*operator, left, right),
        _ => None,
    }
}

/// Finds a default, or a test for a missing field, that comes after a computation. If the field is missing, the
/// computation fails first.
fn misplaced_guard(function: BuiltIn, subject: &Term, arguments: &[Term]) -> Option<String> {
    let is_guard =
        matches!(function, BuiltIn::Default | BuiltIn::Coalesce | BuiltIn::IsDefined | BuiltIn::IsUndefined);
    if !is_guard || !is_computed(subject) {
        return None;
    }
    let name = format!("{}{}", if function.is_test() { "is " } else { "" }, function.name());
    Some(match subject {
        Term::Negate(field) if !is_computed(field) => {
            let guarded = Term::Call { function, subject: field.clone(), arguments: arguments.to_vec() };
            let advice = if function.is_test() { guarded } else { Term::Negate(Box::new(guarded)) };
            format!("`-` is applied before `{name}`, and fails if its value is missing; write `{advice}`")
        }
        _ => format!(
            "`{subject}` is computed before `{name}`, and fails if a field is missing; \
             put `{name}` directly after the field"
        ),
    })
}

/// Returns whether a term computes a new value, and so is never missing or null. Constants and variables such as `id`
/// do not count, because a default after them is harmless.
fn is_computed(term: &Term) -> bool {
    use BuiltIn::{Coalesce, Default, First, Last, Max, Min};
    match term {
        Term::Negate(_) | Term::Not(_) | Term::Binary { .. } | Term::Slice { .. } => true,
        Term::Call { function, .. } => !matches!(function, Default | Coalesce | First | Last | Min | Max),
        _ => false,
    }
}

/// Finds a time that is compared with a text that is not a time. The two have no order, and are never equal.
fn incomplete_time(operator: BinaryOperator, left: &Term, right: &Term) -> Option<String> {
    use BinaryOperator::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
    let ((constant @ Term::Text(text), other) | (other, constant @ Term::Text(text))) = (left, right) else {
        return None;
    };
    let is_comparison = matches!(operator, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual);
    let is_time =
        matches!(other, Term::Variable(Variable::Time) | Term::Call { function: BuiltIn::Time, .. });
    if !is_comparison || !is_time || DateTime::parse_from_rfc3339(text).is_ok() {
        return None;
    }
    let date =
        text.get(.."2026-01-31".len()).filter(|date| plain_date(date).is_some()).unwrap_or("2026-01-31");
    let as_day = |side: &Term| {
        Box::new(match side {
            Term::Text(_) => Term::Text(date.to_owned()),
            _ => {
                Term::Call { function: BuiltIn::Day, subject: Box::new(side.clone()), arguments: Vec::new() }
            }
        })
    };
    let by_day = Term::Binary { operator, left: as_day(left), right: as_day(right) };
    Some(format!(
        "`{constant}` is not a full time; write one like `'{date}T00:00:00Z'`, or compare days with `{by_day}`"
    ))
}
