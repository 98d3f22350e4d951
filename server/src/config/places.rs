//! Traces a mistake that the library finds back to its line in the file.
//!
//! The library's message begins with what is wrong (``poller `products`: ``), and then quotes the value at
//! fault or names its setting.

use std::cmp::Reverse;

use super::section::Section;

#[derive(Default)]
pub(crate) struct Places {
    /// How the library's message about each setting or name begins, and its place.
    openings: Vec<(String, String)>,
    entries: Vec<Entry>,
}

struct Entry {
    opening: String,
    place: String,
    keys: Vec<Key>,
}

struct Key {
    name: String,
    values: Vec<String>,
    place: String,
}

impl Places {
    pub(super) fn add_settings<const N: usize>(&mut self, top: &Section, settings: [&str; N]) {
        let present = top.keys().filter(|key| settings.contains(key));
        self.openings
            .extend(present.map(|key| (format!("the {} ", key.replace('_', " ")), top.place_of(key))));
    }

    pub(super) fn add_entry(&mut self, kind: &str, name: &str, section: &Section) {
        let keys = section.keys().map(|key| {
            let (text, list) = (section.text(key).ok().flatten(), section.list(key).ok().flatten());
            let values = text.into_iter().chain(list.into_iter().flatten()).collect();
            Key { name: key.to_owned(), values, place: section.place_of(key) }
        });
        let opening = format!("{kind} `{name}`: ");
        self.entries.push(Entry { opening, place: section.place(), keys: keys.collect() });
        self.openings.push((format!("the {kind} `{}` ", name.escape_debug()), section.place()));
    }

    /// The message with its place before it, or unchanged if it is not about the file.
    pub(crate) fn locate(&self, message: &str) -> String {
        let in_entries = self.entries.iter().filter_map(|entry| {
            let cause = message.strip_prefix(&entry.opening)?;
            Some((entry, entry.key_at_fault(cause), cause))
        });
        // A reducer has an entry for each version, and the message does not say which it is about.
        let mut suspects: Vec<_> = in_entries.collect();
        if suspects.iter().any(|(_, key, _)| key.is_some()) {
            suspects.retain(|(_, key, _)| key.is_some());
        }
        if let Some((.., cause)) = suspects.first() {
            let places = suspects.iter().map(|(entry, key, _)| key.map_or(&*entry.place, |key| &key.place));
            return format!("{}: {cause}", places.collect::<Vec<_>>().join(" or "));
        }
        match self.openings.iter().find(|(opening, _)| message.starts_with(opening)) {
            Some((_, place)) => format!("{place}: {message}"),
            None => message.to_owned(),
        }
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
