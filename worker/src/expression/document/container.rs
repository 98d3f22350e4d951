//! A list or an object in a document. It is split into its children only when one of them is needed.

use std::{borrow::Cow, collections::HashSet, sync::OnceLock};

use smol_str::SmolStr;

use super::node::{JsonNode, push_quoted, quoted_bytes};
use crate::expression::{errors::ValueFlaw, operand::list_index, split::for_each_child};

/// Up to this many fields, a search through all of them is faster than a binary search or a hash set.
const FEW_FIELDS: usize = 8;

/// A field with its name, or an item of a list with an empty name.
type NamedNode = (SmolStr, JsonNode);

/// How the fields of a document's objects are ordered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldOrder {
    Sorted,
    AsWritten,
}

#[derive(Debug, Clone)]
pub(crate) struct JsonContainer {
    is_list: bool,
    order: FieldOrder,
    /// The JSON that the container was read from, until it is first changed. Reading alone never drops it, so what has
    /// been read makes no difference to the container's spelling or size.
    source: Option<SmolStr>,
    /// The children, which are `None` if the source cannot be split.
    children: OnceLock<Option<Vec<NamedNode>>>,
    /// Once there is no source, this is the length of the children's JSON, each with its name and one comma.
    children_bytes: usize,
}

impl JsonContainer {
    pub(super) fn new(is_list: bool, children: Vec<NamedNode>, order: FieldOrder) -> Self {
        let children = if is_list { children } else { arranged(children, order) };
        let children_bytes = children.iter().map(|child| child_bytes(is_list, child)).sum();
        Self { is_list, order, source: None, children: Some(children).into(), children_bytes }
    }

    pub(super) fn unparsed(json: &str, order: FieldOrder) -> Self {
        let is_list = json.starts_with('[');
        Self { is_list, order, source: Some(json.into()), children: OnceLock::new(), children_bytes: 0 }
    }

    pub(crate) fn is_list(&self) -> bool {
        self.is_list
    }

    /// Returns the exact length of the container's JSON.
    pub(crate) fn bytes(&self) -> usize {
        // The last child has the closing bracket in place of a comma.
        self.source.as_ref().map_or((self.children_bytes + 1).max("{}".len()), |source| source.len())
    }

    pub(crate) fn children(&self) -> Result<&[NamedNode], ValueFlaw> {
        self.children.get_or_init(|| self.split()).as_deref().ok_or(ValueFlaw::Unreadable)
    }

    pub(crate) fn child(&self, name: &str) -> Result<Option<&JsonNode>, ValueFlaw> {
        let children = self.children()?;
        Ok(self.place(children, name).ok().map(|index| &children[index].1))
    }

    /// Lets `change` change a child. A field that is absent is added first, and `change` is told that it is new and
    /// must give it its value.
    pub(super) fn update<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut JsonNode, bool) -> Result<T, ValueFlaw>,
    ) -> Result<T, ValueFlaw> {
        let place = self.place(self.children()?, name);
        if self.is_list && place.is_err() {
            return Err(ValueFlaw::NoSuchItem);
        }
        let (children, bytes) = self.edit()?;
        let (Ok(index) | Err(index)) = place;
        if place.is_err() {
            // Most objects in a large model have one or two fields, and a `Vec` would start with room for four.
            children.reserve_exact(usize::from(children.len() < 2));
            children.insert(index, (name.into(), JsonNode::Scalar(SmolStr::default())));
            *bytes += child_bytes(false, &children[index]);
        }
        let child = &mut children[index].1;
        *bytes -= child.bytes();
        let result = change(child, place.is_err());
        *bytes += child.bytes();
        result
    }

    /// Removes a child and returns it, if there is one of this name.
    pub(super) fn take(&mut self, name: &str) -> Result<Option<JsonNode>, ValueFlaw> {
        let (Ok(index), is_list) = (self.place(self.children()?, name), self.is_list) else {
            return Ok(None);
        };
        let (children, bytes) = self.edit()?;
        let child = children.remove(index);
        *bytes -= child_bytes(is_list, &child);
        Ok(Some(child.1))
    }

    /// Renames a field where it stands. The fields must not be sorted, and none may have the new name.
    pub(super) fn rename(&mut self, name: &str, new_name: &str) -> Result<(), ValueFlaw> {
        let place = self.place(self.children()?, name).ok().filter(|_| !self.is_list);
        let (index, (children, bytes)) = (place.ok_or(ValueFlaw::NoSuchItem)?, self.edit()?);
        *bytes = *bytes - quoted_bytes(name) + quoted_bytes(new_name);
        children[index].0 = new_name.into();
        Ok(())
    }

    pub(super) fn write(&self, json: &mut String) {
        if let Some(source) = &self.source {
            return json.push_str(source);
        }
        json.push(if self.is_list { '[' } else { '{' });
        for (index, (name, child)) in self.children().unwrap_or_default().iter().enumerate() {
            if index > 0 {
                json.push(',');
            }
            if !self.is_list {
                push_quoted(json, name);
                json.push(':');
            }
            child.write(json);
        }
        json.push(if self.is_list { ']' } else { '}' });
    }

    /// Finds the index of a child, or else the index at which a field of this name belongs.
    fn place(&self, children: &[NamedNode], name: &str) -> Result<usize, usize> {
        let is_sorted = self.order == FieldOrder::Sorted;
        if self.is_list {
            list_index(name, children.len()).ok_or(children.len())
        } else if (!is_sorted || children.len() <= FEW_FIELDS)
            && let Some(index) = children.iter().position(|child| *child.0 == *name)
        {
            Ok(index)
        } else if is_sorted {
            // Names are short, so comparing them byte by byte is faster than a call to `memcmp`.
            children.binary_search_by(|child| child.0.bytes().cmp(name.bytes()))
        } else {
            Err(children.len())
        }
    }

    /// Drops the source, and returns the children with their size, which the caller must keep up to date.
    fn edit(&mut self) -> Result<(&mut Vec<NamedNode>, &mut usize), ValueFlaw> {
        if self.source.is_some() {
            self.children_bytes = self.children()?.iter().map(|child| child_bytes(self.is_list, child)).sum();
            self.source = None;
        }
        let children = self.children.get_mut().and_then(Option::as_mut).ok_or(ValueFlaw::Unreadable)?;
        Ok((children, &mut self.children_bytes))
    }

    fn split(&self) -> Option<Vec<NamedNode>> {
        let mut children = Vec::with_capacity(1);
        let keep =
            |name: Cow<'_, str>, json| children.push((name.into(), JsonNode::unparsed(json, self.order)));
        for_each_child(self.source.as_deref()?, keep).ok()?;
        Some(if self.is_list { children } else { arranged(children, self.order) })
    }
}

/// Puts fields in their order. Of several with one name it keeps the first, which is the one that expressions read.
fn arranged(mut fields: Vec<NamedNode>, order: FieldOrder) -> Vec<NamedNode> {
    let is_repeated = |index: usize| fields[..index].iter().any(|field| field.0 == fields[index].0);
    match order {
        FieldOrder::Sorted if !fields.is_sorted_by(|one, other| one.0 < other.0) => {
            fields.sort_by(|one, other| one.0.cmp(&other.0));
            fields.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        FieldOrder::AsWritten if fields.len() > FEW_FIELDS || (0..fields.len()).any(is_repeated) => {
            let mut seen = HashSet::with_capacity(fields.len());
            fields.retain(|field| seen.insert(field.0.clone()));
        }
        _ => {}
    }
    fields
}

fn child_bytes(is_list: bool, (name, child): &NamedNode) -> usize {
    let name_bytes = if is_list { 0 } else { quoted_bytes(name) + ":".len() };
    name_bytes + child.bytes() + ",".len()
}
