//! A projection's model or an event's data, and the changes that are made to it.

mod change;
mod container;
mod node;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, cmp::Ordering};

use serde::de::IgnoredAny;

use self::change::ChangeValues;
pub(crate) use self::change::{FieldChange, FieldPath};
pub(super) use self::{
    container::{FieldOrder, JsonContainer},
    node::JsonNode,
};
use super::{
    EvaluationError, EventValues,
    compare::{order, orderable},
    errors::ValueFlaw,
    evaluate::blame,
    number::Decimal,
    operand::Operand,
    syntax::{BuiltIn, Term},
};

/// No change may make a document's JSON longer than this.
const MAX_DOCUMENT_BYTES: usize = 16 * 1024 * 1024;

/// A JSON value that is changed in place.
///
/// Its behaviour depends only on its JSON. It gives the same results and the same failures whether it has stayed in
/// memory or has been written and read again, so the size of a batch makes no difference to a model.
#[derive(Debug, Clone)]
pub(crate) struct Document {
    root: JsonNode,
    order: FieldOrder,
}

impl Document {
    /// Reads a projection's model, or starts an empty one. Its fields are kept sorted by name, so the result never
    /// depends on the order of changes.
    pub(crate) fn model(json: Option<&str>) -> Result<Self, EvaluationError> {
        Self::read(json, FieldOrder::Sorted).map_err(|flaw| EvaluationError::new(&"model", flaw))
    }

    /// Reads an event's data for an upcast, or starts an empty object. Fields keep their order, a renamed field keeps
    /// its place, new fields go last, and untouched values keep their spelling.
    pub(crate) fn data(json: Option<&str>) -> Result<Self, EvaluationError> {
        Self::read(json, FieldOrder::AsWritten).map_err(|flaw| EvaluationError::new(&"data", flaw))
    }

    /// Makes the changes in order. In all their expressions and subscripts, `model` is the document as it was before
    /// the first change. After an error the document is half changed, and must be discarded.
    pub(crate) fn apply(
        &mut self,
        changes: &[FieldChange],
        event: &EventValues<'_>,
    ) -> Result<(), EvaluationError> {
        let values = ChangeValues::new(changes, event, self)?;
        let mut names = Vec::new();
        for change in changes {
            let (path, bytes_before) = (change.target(), self.root.bytes());
            values.resolve(path, &mut names)?;
            let outcome = match change {
                FieldChange::Set(_, value) => self.set(&names, &values.value(value)?),
                FieldChange::Add(_, value) => {
                    self.add(&names, values.value(value)?.number().map_err(blame(&value.term))?)
                }
                FieldChange::Min(_, value) | FieldChange::Max(_, value) => {
                    let wanted = if matches!(change, FieldChange::Min(..)) {
                        Ordering::Less
                    } else {
                        Ordering::Greater
                    };
                    let (term, value) = (&value.term, values.value(value)?);
                    if matches!(term, Term::Call { function: BuiltIn::String, .. }) {
                        self.keep_extreme_text(&names, &value.into_text().map_err(blame(term))?, wanted)
                    } else {
                        match self.keep_extreme(&names, &orderable(value).map_err(blame(term))?, wanted) {
                            Err(ValueFlaw::TextAmongNumbers) => return Err(text_among_numbers(path, term)),
                            outcome => outcome,
                        }
                    }
                }
                FieldChange::Remove(_) => self.take(&names).map(drop),
                FieldChange::Rename(old, _) => {
                    let mut old_names = Vec::new();
                    values.resolve(old, &mut old_names)?;
                    let exists =
                        self.find(&old_names).map_err(|flaw| EvaluationError::new(old, flaw))?.is_some();
                    if exists { self.rename(&old_names, &names) } else { Ok(()) }
                }
            };
            outcome.map_err(|flaw| EvaluationError::new(path, flaw))?;
            if self.root.bytes() > MAX_DOCUMENT_BYTES.max(bytes_before) {
                let flaw = ValueFlaw::DocumentTooLarge { max_bytes: MAX_DOCUMENT_BYTES };
                return Err(EvaluationError::new(path, flaw));
            }
        }
        Ok(())
    }

    pub(crate) fn to_json(&self) -> String {
        self.root.to_json()
    }

    pub(super) fn root(&self) -> &JsonNode {
        &self.root
    }

    fn read(json: Option<&str>, order: FieldOrder) -> Result<Self, ValueFlaw> {
        let Some(json) = json else { return Ok(Self { root: JsonNode::empty_object(order), order }) };
        let root = JsonNode::unparsed(json.trim_ascii(), order);
        match &root {
            JsonNode::Container(container) => _ = container.children()?,
            _ => _ = serde_json::from_str::<IgnoredAny>(json).map_err(|_| ValueFlaw::Unreadable)?,
        }
        Ok(Self { root, order })
    }

    fn set(&mut self, names: &[Cow<'_, str>], value: &Operand<'_>) -> Result<(), ValueFlaw> {
        let node = JsonNode::new(value, self.order, names.len())?;
        self.update(names, |field, _| {
            *field = node;
            Ok(())
        })
    }

    fn add(&mut self, names: &[Cow<'_, str>], number: Decimal) -> Result<(), ValueFlaw> {
        self.update(names, |field, is_new| {
            let sum = if is_new { Some(number) } else { field.operand()?.number()?.plus(number) };
            *field = JsonNode::Number(sum.ok_or(ValueFlaw::TooManyDigits)?);
            Ok(())
        })
    }

    /// Stores the value if the field is new, or if the value compares to the field as `wanted`.
    fn keep_extreme(
        &mut self,
        names: &[Cow<'_, str>],
        value: &Operand<'_>,
        wanted: Ordering,
    ) -> Result<(), ValueFlaw> {
        let field_order = self.order;
        self.update(names, |field, is_new| {
            let found = match (&*field, value) {
                _ if is_new => wanted,
                (JsonNode::Time(held), Operand::Time(time)) => time.to_utc().cmp(held),
                _ => order_with_held(value, &field.operand()?)?,
            };
            if found == wanted {
                *field = JsonNode::new(value, field_order, names.len())?;
            } else if value.is_number()
                && let held @ Operand::Text(_) = field.operand()?
            {
                // The field holds a decimal in a string, which must end up as if `min` or `max` had stored it.
                *field = JsonNode::new(&orderable(held)?, field_order, names.len())?;
            }
            Ok(())
        })
    }

    /// Does what [`Self::keep_extreme`] does, but compares by code points even if both sides look like numbers or
    /// times.
    fn keep_extreme_text(
        &mut self,
        names: &[Cow<'_, str>],
        text: &str,
        wanted: Ordering,
    ) -> Result<(), ValueFlaw> {
        self.update(names, |field, is_new| {
            if is_new {
                *field = JsonNode::text(text);
                return Ok(());
            }
            let held = match field.operand()? {
                held if held.is_string() || held.is_number() => held.into_text()?,
                held => return Err(ValueFlaw::Incomparable("text", held.kind())),
            };
            *field = JsonNode::text(if text.cmp(&held) == wanted { text } else { &held });
            Ok(())
        })
    }

    /// Moves a field that exists.
    fn rename(&mut self, old: &[Cow<'_, str>], new: &[Cow<'_, str>]) -> Result<(), ValueFlaw> {
        // The new path may lead through the old field, as from `address` to `address.street`, so an error here is not
        // final.
        if let Ok(Some(_)) = self.find(new) {
            return Err(ValueFlaw::AlreadyExists);
        }
        if let ([parents @ .., name], [new_parents @ .., new_name]) = (old, new)
            && parents == new_parents
            && self.order == FieldOrder::AsWritten
        {
            return self.update(parents, |parent, _| container_of(parent)?.rename(name, new_name));
        }
        let Some(moved) = self.take(old)? else { return Ok(()) };
        if new.len() > old.len() {
            // The copy is made only to check its depth. The field itself is moved, so that it keeps its spelling.
            JsonNode::new(&moved.operand()?, self.order, new.len())?;
        }
        self.update(new, |field, is_new| {
            *field = is_new.then_some(moved).ok_or(ValueFlaw::AlreadyExists)?;
            Ok(())
        })
    }

    fn take(&mut self, names: &[Cow<'_, str>]) -> Result<Option<JsonNode>, ValueFlaw> {
        match names {
            [parents @ .., name] if self.find(names)?.is_some() => {
                self.update(parents, |parent, _| container_of(parent)?.take(name))
            }
            _ => Ok(None),
        }
    }

    /// Finds a field that is to be removed or renamed. One whose parent is null counts as missing.
    fn find(&self, names: &[Cow<'_, str>]) -> Result<Option<&JsonNode>, ValueFlaw> {
        let mut node = &self.root;
        for name in names {
            node = match node.operand()? {
                Operand::Stored(container) if let Some(child) = container.child(name)? => child,
                Operand::Stored(_) | Operand::Null => return Ok(None),
                other => return Err(ValueFlaw::InsideScalar(other.kind())),
            };
        }
        Ok(Some(node))
    }

    /// Lets `change` change the field at a path, and tells it whether the field is new. Missing parents are created.
    fn update<T>(
        &mut self,
        names: &[Cow<'_, str>],
        change: impl FnOnce(&mut JsonNode, bool) -> Result<T, ValueFlaw>,
    ) -> Result<T, ValueFlaw> {
        update_within(&mut self.root, false, names, self.order, change)
    }
}

/// Orders a value against the least or the greatest so far. A string such as `"09.50"` counts as a number here,
/// although it is stored as text, so that `"N/A"` cannot win over it by code points.
fn order_with_held(value: &Operand<'_>, held: &Operand<'_>) -> Result<Ordering, ValueFlaw> {
    match (value, held) {
        (Operand::Text(_), _) if held.is_numeric() && !value.is_numeric() => Err(ValueFlaw::TextAmongNumbers),
        (_, Operand::Text(_)) if value.is_numeric() && !held.is_numeric() => Err(ValueFlaw::TextAmongNumbers),
        _ => order(value, held),
    }
}

fn text_among_numbers(path: &FieldPath, value: &Term) -> EvaluationError {
    let as_text =
        Term::Call { function: BuiltIn::String, subject: Box::new(value.clone()), arguments: Vec::new() };
    EvaluationError::new(path, ValueFlaw::TextAmongNumbers)
        .suggest("to compare every value as text", &as_text)
}

fn update_within<T>(
    node: &mut JsonNode,
    is_new: bool,
    names: &[Cow<'_, str>],
    order: FieldOrder,
    change: impl FnOnce(&mut JsonNode, bool) -> Result<T, ValueFlaw>,
) -> Result<T, ValueFlaw> {
    let [name, rest @ ..] = names else { return change(node, is_new) };
    if is_new {
        *node = JsonNode::empty_object(order);
    }
    container_of(node)?.update(name, |child, is_new| update_within(child, is_new, rest, order, change))
}

fn container_of(node: &mut JsonNode) -> Result<&mut JsonContainer, ValueFlaw> {
    match node {
        JsonNode::Container(container) => Ok(container),
        _ => Err(ValueFlaw::InsideScalar(node.operand()?.kind())),
    }
}
