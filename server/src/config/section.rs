//! Reads one table of the file, key by key. Serde's errors would repeat the value that they did not like.

use std::fmt::Display;

use toml::{
    Spanned,
    de::{DeString, DeTable, DeValue},
};

use super::values::{expand, names_unset_variable, variables};

pub(super) struct File {
    pub(super) name: String,
    pub(super) text: String,
}

pub(super) struct Section<'a> {
    file: &'a File,
    table: &'a DeTable<'a>,
    /// Like `destinations.billing`, and empty at the top.
    path: String,
    offset: usize,
}

impl File {
    /// A syntax error names the key on its line only if that is a known one: the line may be a pasted secret.
    pub(super) fn parse(&self, known: &[&str]) -> Result<DeTable<'_>, String> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let line = self.line_at(error.span().map_or(0, |span| span.start));
            let text = self.text.lines().nth(line - 1).unwrap_or_default();
            let key = text.split(['=', ':']).next().map(str::trim).filter(|key| known.contains(key));
            let key = key.map(|key| format!("{key}: ")).unwrap_or_default();
            format!("{}:{line}: {key}not valid TOML: {}{}", self.name, error.message(), lookalike_in(text))
        })
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }
}

/// A line that was pasted from a web page may look right and still be wrong.
fn lookalike_in(line: &str) -> &'static str {
    if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "; the line has a no-break or other unusual space, so type its spaces again"
    } else if line.contains(['“', '”', '‘', '’']) {
        "; the line has curly quotes, so type its quotes again"
    } else {
        ""
    }
}

impl<'a> Section<'a> {
    pub(super) fn top(file: &'a File, table: &'a DeTable<'a>, known: &[&str]) -> Result<Self, String> {
        Self { file, table, path: String::new(), offset: 0 }.with_only(known)
    }

    /// The sections `[key.<name>]`, by name.
    pub(super) fn entries(&self, key: &str, known: &[&str]) -> Result<Vec<(&'a str, Self)>, String> {
        let expected = format!("a section with a name, like [{key}.my-name]");
        let Some(group) = self.child(key, &expected)? else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for name in group.keys() {
            if let Some(entry) = group.child(name, &expected)? {
                entries.push((name, entry.with_only(known)?));
            }
        }
        Ok(entries)
    }

    /// Like `entries`, where a name may also have several sections, as `[[key.<name>]]`.
    pub(super) fn repeatable_entries(
        &self,
        key: &str,
        known: &[&str],
    ) -> Result<Vec<(&'a str, Self)>, String> {
        let expected = format!("a section with a name, like [{key}.my-name] or [[{key}.my-name]]");
        let Some(group) = self.child(key, &expected)? else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for (name, value) in group.table {
            let name = &**name.get_ref();
            let each = value.get_ref().as_array().map_or(vec![value], |array| array.iter().collect());
            for one in each {
                let table = one.get_ref().as_table();
                let table = table.ok_or_else(|| group.mistake(name, format!("expected {expected}")))?;
                let entry =
                    Self { file: self.file, table, path: group.path_of(name), offset: one.span().start };
                entries.push((name, entry.with_only(known)?));
            }
        }
        Ok(entries)
    }

    pub(super) fn text(&self, key: &str) -> Result<Option<String>, String> {
        self.parsed(key, |text| Ok(text.to_owned()))
    }

    pub(super) fn parsed<T>(
        &self,
        key: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        let text = self.value(key, "a string in quotes", DeValue::as_str)?;
        text.map(|text| parse(&expand(text)?)).transpose().map_err(|cause| self.mistake(key, cause))
    }

    pub(super) fn list(&self, key: &str) -> Result<Option<Vec<String>>, String> {
        let items: Option<Vec<&str>> = self.value(key, r#"a list of strings, like ["a", "b"]"#, |value| {
            value.as_array()?.iter().map(|item| item.get_ref().as_str()).collect()
        })?;
        let expanded = items.map(|items| items.into_iter().map(expand).collect::<Result<_, _>>());
        expanded.transpose().map_err(|cause| self.mistake(key, cause))
    }

    /// Whether all the variables that it names, at any depth, are set.
    pub(super) fn has_its_variables(&self) -> bool {
        fn is_complete(value: &DeValue<'_>) -> bool {
            match value {
                DeValue::String(text) => !names_unset_variable(text),
                DeValue::Array(items) => items.iter().all(|item| is_complete(item.get_ref())),
                DeValue::Table(table) => table.values().all(|value| is_complete(value.get_ref())),
                _ => true,
            }
        }
        self.table.values().all(|value| is_complete(value.get_ref()))
    }

    /// For a key that may be written in more than one shape.
    pub(super) fn is(&self, key: &str, shape: impl FnOnce(&DeValue<'a>) -> bool) -> bool {
        self.find(key).is_some_and(|(_, value)| shape(value.get_ref()))
    }

    /// A string, or a list of them. An empty list would look like a guard, and be none.
    pub(super) fn secrets(&self, key: &str) -> Result<Vec<String>, String> {
        let secrets = match self.is(key, DeValue::is_array) {
            true => self.list(key)?.unwrap_or_default(),
            false => Vec::from_iter(self.text(key)?),
        };
        if secrets.is_empty() && self.find(key).is_some() {
            return Err(self.mistake(key, "the list is empty; fill it, or leave the key out".to_owned()));
        }
        Ok(secrets)
    }

    /// A table of strings. A name with dots may be written with or without quotes.
    pub(super) fn pairs(&self, key: &str) -> Result<Vec<(String, String)>, String> {
        let Some(table) = self.child(key, r#"a table of strings, like { name = "value" }"#)? else {
            return Ok(Vec::new());
        };
        let mut pairs = Vec::new();
        for (name, value) in table.table {
            let name = &**name.get_ref();
            if value.get_ref().is_table() {
                pairs.extend(
                    table.pairs(name)?.into_iter().map(|(rest, text)| (format!("{name}.{rest}"), text)),
                );
            } else {
                pairs.extend(table.text(name)?.map(|text| (name.to_owned(), text)));
            }
        }
        Ok(pairs)
    }

    /// What each `${NAME}` stands for in a string, or anywhere in a table of strings.
    pub(super) fn variables(&self, key: &str) -> Vec<String> {
        fn within(value: &DeValue<'_>) -> Vec<String> {
            match value.as_table() {
                Some(table) => table.values().flat_map(|value| within(value.get_ref())).collect(),
                None => value.as_str().map(variables).unwrap_or_default(),
            }
        }
        self.find(key).map(|(_, value)| within(value.get_ref())).unwrap_or_default()
    }

    pub(super) fn number(&self, key: &str) -> Result<Option<u32>, String> {
        self.value(key, &format!("a whole number from 0 to {}, without quotes", u32::MAX), |value| {
            value.as_integer().and_then(|number| u32::from_str_radix(number.as_str(), number.radix()).ok())
        })
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        self.value(key, "true or false, without quotes", DeValue::as_bool)
    }

    /// Which destinations and remote reducers must have.
    pub(super) fn url_and_events(&self) -> Result<(String, Vec<String>), String> {
        let url = self.text("url")?.ok_or_else(|| self.missing("url", r#""http://host/path""#))?;
        let events =
            self.list("events")?.ok_or_else(|| self.missing("events", r#"["order.*"], or ["*"] for all"#))?;
        Ok((url, events))
    }

    pub(super) fn missing(&self, key: &str, example: &str) -> String {
        self.mistake(key, format!("it is required; add {key} = {example}"))
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.table.keys().map(|key| &**key.get_ref())
    }

    /// Like `ensue.toml:3: destinations.billing`.
    pub(super) fn place(&self) -> String {
        format!("{}:{}: {}", self.file.name, self.file.line_at(self.offset), self.path)
    }

    /// A key that is not there has the section's own line.
    pub(super) fn place_of(&self, key: &str) -> String {
        let offset = self.find(key).map_or(self.offset, |(key, _)| key.span().start);
        format!("{}:{}: {}", self.file.name, self.file.line_at(offset), self.path_of(key))
    }

    fn with_only(self, known: &[&str]) -> Result<Self, String> {
        let Some(unknown) = self.keys().find(|key| !known.contains(key)) else { return Ok(self) };
        let likeness = |key: &str| strsim::jaro(&unknown.to_lowercase(), key);
        let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        Err(match nearest.filter(|key| likeness(key) > 0.75) {
            Some(key) => self.mistake(unknown, format!("unknown key; did you mean `{key}`?")),
            None => self.mistake(unknown, format!("unknown key; the keys here are {}", known.join(", "))),
        })
    }

    fn child(&self, key: &str, expected: &str) -> Result<Option<Self>, String> {
        let table = self.value(key, expected, DeValue::as_table)?;
        let offset = self.find(key).map_or(self.offset, |(key, _)| key.span().start);
        Ok(table.map(|table| Self { file: self.file, table, path: self.path_of(key), offset }))
    }

    fn value<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl FnOnce(&'a DeValue<'a>) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some((_, value)) = self.find(key) else { return Ok(None) };
        read(value.get_ref()).map(Some).ok_or_else(|| self.mistake(key, format!("expected {expected}")))
    }

    fn find(&self, key: &str) -> Option<(&'a Spanned<DeString<'a>>, &'a Spanned<DeValue<'a>>)> {
        self.table.iter().find(|(name, _)| name.get_ref() == key)
    }

    fn path_of(&self, key: &str) -> String {
        let dot = if self.path.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.path, key.escape_debug())
    }

    pub(super) fn mistake(&self, key: &str, cause: impl Display) -> String {
        format!("{}: {cause}", self.place_of(key))
    }
}
