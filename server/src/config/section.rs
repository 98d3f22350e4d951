//! One table of the file, which knows the line and the dotted path of each of its keys.

use std::fmt::Display;

use toml::de::{DeTable, DeValue};

use super::{
    file::File,
    keys::{Group, unknown_key},
    variables::{names_unset_variable, variables},
};

pub(super) struct Section<'a> {
    file: &'a File,
    table: &'a DeTable<'a>,
    /// The table's dotted path, like `destinations.billing`. It is empty at the top of the file.
    path: String,
    offset: usize,
}

impl<'a> Section<'a> {
    pub(super) fn top(file: &'a File, table: &'a DeTable<'a>, known: &[&str]) -> Result<Self, String> {
        Self { file, table, path: String::new(), offset: 0 }.with_only(known)
    }

    /// The sections of a group, by name. Their keys are checked here, even if their values are never read.
    pub(super) fn entries(&self, group: &Group) -> Result<Vec<(&'a str, Self)>, String> {
        let heading = format!("[{}.my-name]", group.name);
        let repeated = if group.is_repeatable { format!(" or [{heading}]") } else { String::new() };
        let expected = format!("expected a section with a name, like {heading}{repeated}");

        let Some(value) = self.value(group.name) else { return Ok(Vec::new()) };
        let table = value.as_table().ok_or_else(|| self.mistake(group.name, &expected))?;
        let parent = self.child(group.name, table);
        let mut entries = Vec::new();
        for (key, value) in table {
            let name = &**key.get_ref();
            let repeats = value.get_ref().as_array().filter(|_| group.is_repeatable);
            for one in repeats.map_or(vec![value], |array| array.iter().collect()) {
                let table = one.get_ref().as_table().ok_or_else(|| parent.mistake(name, &expected))?;
                // Repeated sections share one key, so each is found by its own heading.
                let offset = if repeats.is_some() { one.span() } else { key.span() }.start;
                let entry = Self { offset, ..parent.child(name, table) };
                entries.push((name, entry.with_only((group.keys)())?));
            }
        }
        Ok(entries)
    }

    /// The table that is the value of this key.
    pub(super) fn child(&self, key: &str, table: &'a DeTable<'a>) -> Self {
        Self { file: self.file, table, path: self.path_of(key), offset: self.offset_of(key) }
    }

    /// Returns the section, unless it has a key that is not among the known ones.
    pub(super) fn with_only(self, known: &[&str]) -> Result<Self, String> {
        match self.keys().find(|key| !known.contains(key)) {
            Some(unknown) => Err(self.mistake(unknown, unknown_key(unknown, known))),
            None => Ok(self),
        }
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.table.keys().map(|key| &**key.get_ref())
    }

    /// The keys and their values in the order of the file, so that the first mistake is the one reported.
    pub(super) fn in_file_order(&self) -> Vec<(&'a str, &'a DeValue<'a>)> {
        let mut pairs = Vec::from_iter(self.table);
        pairs.sort_by_key(|(key, _)| key.span().start);
        pairs.into_iter().map(|(key, value)| (&**key.get_ref(), value.get_ref())).collect()
    }

    /// Whether all the variables that the section names, at any depth, are set.
    pub(super) fn has_its_variables(&self) -> bool {
        !self.table.values().flat_map(|value| strings_in(value.get_ref())).any(names_unset_variable)
    }

    /// What each `${NAME}` stands for, anywhere in the value of this key.
    pub(super) fn variables(&self, key: &str) -> Vec<String> {
        self.value(key).into_iter().flat_map(strings_in).flat_map(variables).collect()
    }

    /// The value of a key that must be there.
    pub(super) fn required<T>(&self, key: &str, value: Option<T>, example: &str) -> Result<T, String> {
        value.ok_or_else(|| self.mistake(key, format!("it is required; add {key} = {example}")))
    }

    pub(super) fn mistake(&self, key: &str, cause: impl Display) -> String {
        format!("{}: {cause}", self.place_of(key))
    }

    /// Returns the section's place for an error message, like `ensue.toml:3: destinations.billing`.
    pub(super) fn place(&self) -> String {
        format!("{}:{}: {}", self.file.name, self.file.line_at(self.offset), self.path)
    }

    /// Returns a key's place for an error message. A key that is not there gets the section's own line.
    pub(super) fn place_of(&self, key: &str) -> String {
        format!("{}:{}: {}", self.file.name, self.file.line_at(self.offset_of(key)), self.path_of(key))
    }

    fn value(&self, key: &str) -> Option<&'a DeValue<'a>> {
        self.table.get(key).map(|value| value.get_ref())
    }

    fn offset_of(&self, key: &str) -> usize {
        self.table.get_key_value(key).map_or(self.offset, |(key, _)| key.span().start)
    }

    fn path_of(&self, key: &str) -> String {
        let dot = if self.path.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.path, key.escape_debug())
    }
}

/// Every string in a value, at any depth, as it is written.
fn strings_in<'a>(value: &'a DeValue<'a>) -> Vec<&'a str> {
    match value {
        DeValue::String(text) => vec![text],
        DeValue::Array(items) => items.iter().flat_map(|item| strings_in(item.get_ref())).collect(),
        DeValue::Table(table) => table.values().flat_map(|value| strings_in(value.get_ref())).collect(),
        _ => Vec::new(),
    }
}
