//! One table of the file, which knows the line and the dotted path of each of its keys.

use std::{fmt::Display, ops::Range};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    file::{File, TextMistake},
    keys::{Group, unknown_key},
    variables::{names_unset_variable, variables},
};

pub(super) struct Section<'a> {
    file: &'a File,
    table: &'a DeTable<'a>,
    /// The table's dotted path, like `destinations.billing`. It is empty at the top of the file.
    path: String,
    offset: usize,
    /// Whether the section is a definition, which is stored in the database and so may name no variable.
    pub(super) is_literal: bool,
}

/// Where a key, a heading or an item of a list is written.
pub(super) struct KeyPlace {
    /// The dotted path, in which an item is named by its number from 1, like `projections.sales.on.2.add.total`.
    pub(super) path: String,
    pub(super) offset: usize,
    /// The bytes of the value, with its quotes. The range is empty for a heading.
    pub(super) value: Range<usize>,
}

impl<'a> Section<'a> {
    pub(super) fn top(file: &'a File, table: &'a DeTable<'a>) -> Self {
        Self { file, table, path: String::new(), offset: 0, is_literal: false }
    }

    /// Returns the same section, to be read as a definition.
    pub(super) fn literal(&self) -> Self {
        Self { path: self.path.clone(), is_literal: true, ..*self }
    }

    /// The sections of a group, by name. Their keys are checked here, even if their values are never read.
    pub(super) fn entries(&self, group: &Group) -> Result<Vec<(&'a str, Self)>, TextMistake> {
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
                if let Some((key, advice)) = group.advice.iter().find(|(key, _)| entry.value(key).is_some()) {
                    return Err(entry.mistake(key, advice));
                }
                entries.push((name, entry.with_only((group.keys)())?));
            }
        }
        Ok(entries)
    }

    /// The sections in the list that is the value of this key, in order. Each is written under `heading`, or inline.
    pub(super) fn items(&self, key: &str, heading: &str, known: &[&str]) -> Result<Vec<Self>, TextMistake> {
        let expected =
            || self.mistake(key, format!("expected sections with double brackets, like {heading}"));
        let Some(value) = self.value(key) else { return Ok(Vec::new()) };
        let mut items = Vec::new();
        for (item, number) in value.as_array().ok_or_else(expected)?.iter().zip(1u32..) {
            let table = item.get_ref().as_table().ok_or_else(expected)?;
            let path = format!("{}.{number}", extend_path(&self.path, key));
            items.push(Self { table, path, offset: item.span().start, ..*self }.with_only(known)?);
        }
        Ok(items)
    }

    /// The table that is the value of this key.
    pub(super) fn child(&self, key: &str, table: &'a DeTable<'a>) -> Self {
        Self { table, path: extend_path(&self.path, key), offset: self.offset_of(key), ..*self }
    }

    /// Returns the section, unless it has a key that is not among the known ones.
    pub(super) fn with_only(self, known: &[&str]) -> Result<Self, TextMistake> {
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
    pub(super) fn required<T>(&self, key: &str, value: Option<T>, example: &str) -> Result<T, TextMistake> {
        value.ok_or_else(|| self.mistake(key, format!("it is required; add {key} = {example}")))
    }

    /// The value of a key that must be in the table which is the value of `outer`.
    pub(super) fn required_in<T>(
        &self,
        outer: &str,
        key: &str,
        value: Option<T>,
        example: &str,
    ) -> Result<T, TextMistake> {
        value.ok_or_else(|| self.mistake(outer, format!("it needs `{key}`; add {key} = {example}")))
    }

    /// The section that is the value of this key, like `[alerting]`, if there is one.
    pub(super) fn single(&self, key: &str, known: &[&str]) -> Result<Option<Self>, TextMistake> {
        let Some(value) = self.value(key) else { return Ok(None) };
        let table =
            value.as_table().ok_or_else(|| self.mistake(key, format!("expected a section, like [{key}]")))?;
        self.child(key, table).with_only(known).map(Some)
    }

    /// Makes a mistake in a key. A key that is not there gets the section's own line.
    pub(super) fn mistake(&self, key: &str, cause: impl Display) -> TextMistake {
        self.file.mistake(self.offset_of(key), format!("{}: {cause}", extend_path(&self.path, key)))
    }

    /// Makes a mistake in the section as a whole.
    pub(super) fn own_mistake(&self, cause: impl Display) -> TextMistake {
        self.file.mistake(self.offset, format!("{}: {cause}", self.path))
    }

    pub(super) fn place(&self) -> KeyPlace {
        KeyPlace { path: self.path.clone(), offset: self.offset, value: 0..0 }
    }

    /// The places of all keys and all items of lists, at any depth.
    pub(super) fn key_places(&self) -> Vec<KeyPlace> {
        places_in(&self.path, self.table)
    }

    pub(super) fn value(&self, key: &str) -> Option<&'a DeValue<'a>> {
        self.table.get(key).map(|value| value.get_ref())
    }

    fn offset_of(&self, key: &str) -> usize {
        self.table.get_key_value(key).map_or(self.offset, |(key, _)| key.span().start)
    }
}

/// Joins two parts of a dotted path. A part such as `['first name']` needs no dot before it.
pub(super) fn join_path(path: &str, rest: &str) -> String {
    let dot = if path.is_empty() || rest.starts_with('[') { "" } else { "." };
    format!("{path}{dot}{rest}")
}

/// Adds a key to a path that messages show, so any character that cannot be seen is escaped.
pub(super) fn extend_path(path: &str, key: &str) -> String {
    join_path(path, &key.escape_debug().to_string().replace("\\'", "'"))
}

fn places_in(path: &str, table: &DeTable) -> Vec<KeyPlace> {
    table
        .iter()
        .flat_map(|(key, value)| places_at(extend_path(path, key.get_ref()), key.span().start, value))
        .collect()
}

fn places_at(path: String, offset: usize, value: &Spanned<DeValue>) -> Vec<KeyPlace> {
    let mut places: Vec<KeyPlace> = match value.get_ref() {
        DeValue::Table(table) => places_in(&path, table),
        DeValue::Array(items) => {
            let numbered = items.iter().zip(1u32..);
            numbered
                .flat_map(|(item, number)| places_at(format!("{path}.{number}"), item.span().start, item))
                .collect()
        }
        _ => Vec::new(),
    };
    places.push(KeyPlace { path, offset, value: value.span() });
    places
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
