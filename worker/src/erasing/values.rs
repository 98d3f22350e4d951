//! The values that an erasure has taken out of events, and the search for them in other texts.

use std::{collections::BTreeSet, ops::Range, sync::OnceLock};

use aho_corasick::AhoCorasick;
use serde_json::value::RawValue;

use crate::{
    event::cloudevent,
    json::{self, Fields},
};

/// What stands in a text where something has been erased.
pub(crate) const PLACEHOLDER: &str = "[erased]";
/// A shorter text is not looked for, since it would be found everywhere.
const MIN_TEXT_BYTES: usize = 3;
/// The same goes for a number with fewer digits.
const MIN_DIGITS: usize = 5;
/// A text of this length is found even inside a word.
const DISTINCTIVE_BYTES: usize = 8;
/// A longer text is looked for in pieces, since an error quotes only the start of it.
const PIECE_BYTES: usize = 200;
/// How many levels of JSON are taken apart. What lies deeper is replaced as a whole if it has a value.
const MAX_DEPTH: usize = 32;

#[derive(Default)]
pub(crate) struct ErasedValues {
    all: BTreeSet<String>,
    /// The values that the database does not have yet.
    pub(super) unsaved: Vec<String>,
    /// This is built at the first search after a value was added.
    automaton: OnceLock<Option<AhoCorasick>>,
}

impl ErasedValues {
    pub(super) fn of_stored(values: Vec<String>) -> Self {
        Self { all: values.into_iter().collect(), ..Self::default() }
    }

    /// Adds the texts and the long numbers that a JSON value has, each also as JSON spells it.
    pub(super) fn add(&mut self, json: &str) {
        for (_, leaf) in json::leaves(json) {
            match leaf.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(escaped) => {
                    [escaped, &json::text(&leaf)].into_iter().for_each(|text| self.add_text(text))
                }
                None if leaf.len() >= MIN_DIGITS && is_digits(leaf.as_bytes()) => self.add_text(&leaf),
                None => {}
            }
        }
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        !self.find(text.as_bytes()).is_empty()
    }

    /// Returns the text with the placeholder in place of each value, unless it has none.
    pub(crate) fn scrub(&self, text: &str) -> Option<String> {
        self.scrub_bytes(text.as_bytes()).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn scrub_bytes(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut after, mut end) = (Vec::new(), 0);
        for found in self.find(text) {
            after.extend([&text[end..found.start], PLACEHOLDER.as_bytes()].concat());
            end = found.end;
        }
        (end > 0).then(|| [&after, &text[end..]].concat())
    }

    /// Scrubs what a JSON value has under the fields with these names, at any depth. With no names it scrubs all of the
    /// value, its fields' names too. A number that is an erased value becomes null.
    pub(crate) fn scrub_json(&self, json: &str, under: &[&str]) -> Option<String> {
        self.scrub_within(json.trim(), under, MAX_DEPTH)
    }

    fn scrub_within(&self, json: &str, under: &[&str], depth: usize) -> Option<String> {
        let mut has_changed = false;
        let mut changed = |after: Option<String>, before: &str| {
            has_changed |= after.is_some();
            after.unwrap_or_else(|| before.to_owned())
        };
        let after = match json.as_bytes().first().filter(|_| depth > 0) {
            Some(b'{') if let Ok(fields) = Fields::parse(json) => {
                let after = Vec::from_iter(fields.iter().map(|(name, value)| {
                    let new_name = changed(self.scrub(name).filter(|_| under.is_empty()), name);
                    let under = if under.contains(&name) { &[] } else { under };
                    (new_name, changed(self.scrub_within(value, under, depth - 1), value))
                }));
                cloudevent::object(after.iter().map(|(name, value)| (&**name, &**value)))
            }
            Some(b'[') if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) => {
                let scrub =
                    |item: &&RawValue| changed(self.scrub_within(item.get(), under, depth - 1), item.get());
                format!("[{}]", Vec::from_iter(items.iter().map(scrub)).join(","))
            }
            _ if !under.is_empty() => return None,
            Some(b'"') => return self.scrub(&json::text(json)).map(|text| json::quote(&text)),
            Some(_) => {
                return (is_digits(json.as_bytes()) && self.all.contains(json)).then(|| "null".to_owned());
            }
            None => return (json != "null" && self.is_in(json)).then(|| "null".to_owned()),
        };
        has_changed.then_some(after)
    }

    fn add_text(&mut self, text: &str) {
        let mut rest = text.trim();
        // PostgreSQL stores no NUL, and so no text there can quote one.
        while rest.len() >= MIN_TEXT_BYTES && !rest.contains('\0') {
            // The last piece takes what would be too little for another.
            let end =
                if rest.len() < 2 * PIECE_BYTES { rest.len() } else { rest.floor_char_boundary(PIECE_BYTES) };
            let (piece, later) = rest.split_at(end);
            // A part of the placeholder would be found again in each text that has been scrubbed.
            if !PLACEHOLDER.contains(&piece.to_ascii_lowercase()) && self.all.insert(piece.to_owned()) {
                self.unsaved.push(piece.to_owned());
                self.automaton.take();
            }
            rest = later;
        }
    }

    /// Returns the parts of a text that are values, in order, with those that overlap merged.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let build = || AhoCorasick::builder().ascii_case_insensitive(true).build(&self.all).ok();
        let is_joined =
            |at: Option<usize>, test: fn(&u8) -> bool| at.and_then(|at| text.get(at)).is_some_and(test);
        let stands_apart = |range: &Range<usize>| {
            let test: fn(&u8) -> bool = match &text[range.clone()] {
                found if is_digits(found) => u8::is_ascii_digit,
                found if found.len() >= DISTINCTIVE_BYTES => return true,
                _ => u8::is_ascii_alphanumeric,
            };
            !is_joined(range.start.checked_sub(1), test) && !is_joined(Some(range.end), test)
        };
        let all =
            self.automaton.get_or_init(build).iter().flat_map(|values| values.find_overlapping_iter(text));
        let mut found = Vec::from_iter(all.map(|one| one.range()).filter(stands_apart));
        found.sort_unstable_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        found
    }
}

fn is_digits(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(json: &str) -> ErasedValues {
        let mut values = ErasedValues::default();
        values.add(json);
        values
    }

    #[test]
    fn a_short_value_is_found_only_as_a_word_and_a_long_one_anywhere() {
        let values = values(r#"{"name":"Ada","mail":"ada@shop.example","id":14646,"n":12,"to":"UK"}"#);
        let text = "ADA of Canada, <xada@shop.example>, c14646, 146467, 12, UK";
        assert_eq!(values.scrub(text).unwrap(), "[erased] of Canada, <x[erased]>, c[erased], 146467, 12, UK");
        assert_eq!(values.scrub("nothing here"), None);
    }

    #[test]
    fn a_value_is_found_as_json_spells_it_and_by_its_start_if_it_is_long() {
        let long = "word ".repeat(200);
        let values = values(&format!(r#"["say \"hi\" now", "{long}"]"#));
        assert_eq!(values.scrub(r#"got {"a":"say \"hi\" now"}"#).unwrap(), r#"got {"a":"[erased]"}"#);
        assert_eq!(values.scrub(&format!("bad: {}", &long[..200])).unwrap(), "bad: [erased]");
    }

    #[test]
    fn json_stays_valid_and_only_the_named_fields_change() {
        let values = values(r#"["failed", 4915112345]"#);
        let json = r#"{"cause":"failed","more":[{"text":"it failed"}],"phone":4915112345}"#;
        let named = r#"{"cause":"failed","more":[{"text":"it [erased]"}],"phone":4915112345}"#;
        assert_eq!(values.scrub_json(json, &["text"]).unwrap(), named);
        let all = r#"{"cause":"[erased]","more":[{"text":"it [erased]"}],"phone":null}"#;
        assert_eq!(values.scrub_json(json, &[]).unwrap(), all);
    }

    #[test]
    fn a_scrubbed_text_has_nothing_left_to_find() {
        let values = values(r#"["erased", "Ada"]"#);
        assert_eq!(values.scrub(&values.scrub("Ada").unwrap()), None);
    }
}
