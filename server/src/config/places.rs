//! Traces a mistake that the library finds back to its line in the file.
//!
//! The library's message begins with what is wrong (``poller `products`: ``), and then quotes the value at
//! fault or names its setting.

use std::{cmp::Reverse, collections::BTreeMap};

use super::section::Section;

#[derive(Default)]
pub(crate) struct Places {
    /// The place of each of the builder's settings, by its key.
    settings: BTreeMap<String, String>,
    /// The sections by kind and name. A reducer has one for each version.
    entries: BTreeMap<(&'static str, String), Vec<Entry>>,
}

struct Entry {
    place: String,
    keys: Vec<Key>,
}

struct Key {
    name: String,
    values: Vec<String>,
    place: String,
}

impl Places {
    pub(super) fn add_settings(&mut self, top: &Section, settings: &[&str]) {
        let present = top.keys().filter(|key| settings.contains(key));
        self.settings.extend(present.map(|key| (key.to_owned(), top.place_of(key))));
    }

    pub(super) fn add_entry(&mut self, kind: &'static str, name: &str, section: &Section) {
        let keys = section.keys().map(|key| Key {
            name: key.to_owned(),
            values: section.strings(key),
            place: section.place_of(key),
        });
        let entry = Entry { place: section.place(), keys: keys.collect() };
        self.entries.entry((kind, name.to_owned())).or_default().push(entry);
    }

    /// The message with its place before it, or unchanged if it is not about the file.
    pub(crate) fn locate(&self, message: &str) -> String {
        let located = self.locate_in_entry(message).or_else(|| {
            let place = self.place_of_setting(message).or_else(|| self.place_of_name(message))?;
            Some(format!("{place}: {message}"))
        });
        located.unwrap_or_else(|| message.to_owned())
    }

    /// Locates a message like ``poller `products`: its batch size …``.
    fn locate_in_entry(&self, message: &str) -> Option<String> {
        let (entries, cause) = self.entries.iter().find_map(|((kind, name), entries)| {
            Some((entries, message.strip_prefix(&format!("{kind} `{name}`: "))?))
        })?;
        // The message does not say which version of a reducer it is about, so each that fits is named.
        let keys = entries.iter().filter_map(|entry| entry.key_at_fault(cause));
        let mut places: Vec<_> = keys.map(|key| key.place.as_str()).collect();
        if places.is_empty() {
            places.extend(entries.iter().map(|entry| entry.place.as_str()));
        }
        Some(format!("{}: {cause}", places.join(" or ")))
    }

    /// Finds the place for a message like `the lease must be …`.
    fn place_of_setting(&self, message: &str) -> Option<&str> {
        let opens = |key: &str| message.starts_with(&format!("the {} ", key.replace('_', " ")));
        self.settings.iter().find(|(key, _)| opens(key)).map(|(_, place)| place.as_str())
    }

    /// Finds the place for a message like ``the poller `P` is not a valid name``.
    fn place_of_name(&self, message: &str) -> Option<&str> {
        let opens = |kind, name: &str| message.starts_with(&format!("the {kind} `{}` ", name.escape_debug()));
        let (_, entries) = self.entries.iter().find(|((kind, name), _)| opens(kind, name))?;
        entries.first().map(|entry| entry.place.as_str())
    }
}

impl Entry {
    fn key_at_fault(&self, cause: &str) -> Option<&Key> {
        // The remedy, after a semicolon, may mention other keys. So may SQL, and a database's words in brackets.
        let fault = cause.split([';', '\n']).next().unwrap_or(cause);
        let fault = fault.split_once(" (").map_or(fault, |(own_words, _)| own_words);
        // The last is the narrowest, as in "`products` has no column `name`".
        let quoted_at =
            |key: &Key| key.values.iter().filter_map(|value| fault.find(&format!("`{value}`"))).max();
        let by_value =
            self.keys.iter().filter(|key| quoted_at(key).is_some()).min_by_key(|key| Reverse(quoted_at(key)));
        let words: Vec<_> = fault.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase).collect();
        let place_in_words = |key: &Key| {
            let name = key.name.split('_').next().unwrap_or_default().trim_end_matches('s');
            words.iter().position(|word| word.trim_end_matches('s') == name)
        };
        by_value.or_else(|| {
            self.keys.iter().filter(|key| place_in_words(key).is_some()).min_by_key(|key| place_in_words(key))
        })
    }
}
