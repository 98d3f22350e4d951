//! Equality, order and membership.

use std::cmp::Ordering;

use super::{
    document::{FieldOrder, JsonNode},
    errors::ValueFlaw,
    number::Numeral,
    operand::Operand,
};

/// Returns whether two values are equal. Values of different kinds never are, except a time and a string that names the
/// same instant.
pub(super) fn equal(one: &Operand<'_>, other: &Operand<'_>) -> Result<bool, ValueFlaw> {
    Ok(match (one, other) {
        (Operand::Text(one), Operand::Text(other)) => one == other,
        (Operand::Null, Operand::Null) => true,
        (Operand::Boolean(one), Operand::Boolean(other)) => one == other,
        (Operand::Time(time), other) | (other, Operand::Time(time)) => {
            other.time().is_ok_and(|other| other == *time)
        }
        _ if one.is_number() && other.is_number() => order_numbers(one, other)?.is_eq(),
        _ if (one.is_list() && other.is_list()) || (one.is_object() && other.is_object()) => {
            let sorted = |value| JsonNode::new(value, FieldOrder::Sorted, 0);
            equal_nodes(&sorted(one)?, &sorted(other)?)?
        }
        _ => false,
    })
}

/// Orders two numbers, two times or two texts. Strings count as numbers or times if both sides can be read as such.
pub(super) fn order(one: &Operand<'_>, other: &Operand<'_>) -> Result<Ordering, ValueFlaw> {
    match (one, other) {
        _ if one.is_numeric() && other.is_numeric() => order_numbers(one, other),
        _ if let (Ok(one), Ok(other)) = (one.time(), other.time()) => Ok(one.cmp(&other)),
        // The order of UTF-8 bytes is the order of code points.
        (Operand::Text(one), Operand::Text(other)) => Ok(one.cmp(other)),
        _ => Err(ValueFlaw::Incomparable(one.kind(), other.kind())),
    }
}

/// Prepares a value to be a minimum or a maximum. A string that is spelled as a JSON number becomes a number. Any
/// other is kept, since a code such as `"01234"` would lose its zeros.
pub(super) fn orderable(value: Operand<'_>) -> Result<Operand<'_>, ValueFlaw> {
    match value {
        Operand::Text(ref text) if Numeral::parse(text).is_some_and(Numeral::is_json) => {
            value.number().map(Operand::Number)
        }
        _ if value.is_number() || value.is_string() => Ok(value),
        _ => Err(value.is_not("a number, a time or text")),
    }
}

/// Returns whether a list has this item, a text has this part, or an object has a field of this name.
pub(super) fn contains(whole: Operand<'_>, part: Operand<'_>) -> Result<bool, ValueFlaw> {
    if whole.is_list() {
        for item in whole.into_items()? {
            if equal(&item?, &part)? {
                return Ok(true);
            }
        }
        Ok(false)
    } else if whole.is_object() && (part.is_string() || part.is_number()) {
        Ok(whole.into_child(&part.into_name()?)?.is_some())
    } else if whole.is_string() && part.is_string() {
        Ok(whole.into_text()?.contains(&*part.into_text()?))
    } else {
        Err(ValueFlaw::Incomparable(part.kind(), whole.kind()))
    }
}

fn order_numbers(one: &Operand<'_>, other: &Operand<'_>) -> Result<Ordering, ValueFlaw> {
    if let (Ok(one), Ok(other)) = (one.number(), other.number())
        && let Some(order) = one.compare(other)
    {
        return Ok(order);
    }
    let (one, other) = (one.clone().into_text()?, other.clone().into_text()?);
    let numerals = Numeral::parse(&one).zip(Numeral::parse(&other));
    numerals.map(|(one, other)| one.compare(other)).ok_or(ValueFlaw::TooManyDigits)
}

/// Compares two values whose fields are sorted.
fn equal_nodes(one: &JsonNode, other: &JsonNode) -> Result<bool, ValueFlaw> {
    let (JsonNode::Container(one), JsonNode::Container(other)) = (one, other) else {
        return equal(&one.operand()?, &other.operand()?);
    };
    let (children, other_children) = (one.children()?, other.children()?);
    if one.is_list() != other.is_list() || children.len() != other_children.len() {
        return Ok(false);
    }
    for ((name, child), (other_name, other_child)) in children.iter().zip(other_children) {
        if name != other_name || !equal_nodes(child, other_child)? {
            return Ok(false);
        }
    }
    Ok(true)
}
