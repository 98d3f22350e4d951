//! Replaces a field in JSON text. All other values keep their order and their spelling.

use serde_json::value::RawValue;

use crate::{event::cloudevent, json::Fields};

/// How many lists within lists are looked into. A list that lies deeper is replaced as a whole.
const MAX_LIST_DEPTH: usize = 32;

/// Gives the field at a path a new value, or with `None` removes it. Returns the new JSON, unless nothing changes.
///
/// A path that meets a list goes on in each item, unless its next name is an index. Each value that is found at the path
/// is added to `found`.
pub(crate) fn replace_field(
    json: &str,
    path: &[String],
    new: Option<&str>,
    found: &mut Vec<String>,
) -> Option<String> {
    match (Replacement { new, found }).within(json.trim(), path, MAX_LIST_DEPTH) {
        Change::To(json) => Some(json),
        Change::None | Change::Removed => None,
    }
}

struct Replacement<'a> {
    new: Option<&'a str>,
    found: &'a mut Vec<String>,
}

#[derive(PartialEq)]
enum Change {
    None,
    To(String),
    Removed,
}

impl Replacement<'_> {
    fn within(&mut self, json: &str, path: &[String], depth: usize) -> Change {
        let Some((name, rest)) = path.split_first().filter(|_| depth > 0) else {
            self.found.push(json.to_owned());
            return match self.new {
                Some(new) if new == json => Change::None,
                Some(new) => Change::To(new.to_owned()),
                None => Change::Removed,
            };
        };
        if let Ok(fields) = Fields::parse(json) {
            // A name may be given twice, and each of its values is a copy.
            let change =
                |(own, value)| if own == name { self.within(value, rest, depth) } else { Change::None };
            let changes = Vec::from_iter(fields.iter().map(change));
            let after = fields
                .iter()
                .zip(&changes)
                .filter_map(|((own, value), change)| Some((own, change.of(value)?)));
            Change::if_any(&changes, || cloudevent::object(after))
        } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
            let change = |(index, item): (usize, &&RawValue)| match name.parse::<usize>() {
                Ok(wanted) if wanted == index => self.within(item.get(), rest, depth),
                Ok(_) => Change::None,
                Err(_) => self.within(item.get(), path, depth - 1),
            };
            let changes = Vec::from_iter(items.iter().enumerate().map(change));
            let after = items.iter().zip(&changes).filter_map(|(item, change)| change.of(item.get()));
            Change::if_any(&changes, || format!("[{}]", Vec::from_iter(after).join(",")))
        } else {
            Change::None
        }
    }
}

impl Change {
    /// Returns what becomes of a value.
    fn of<'a>(&'a self, before: &'a str) -> Option<&'a str> {
        match self {
            Self::None => Some(before),
            Self::To(after) => Some(after),
            Self::Removed => None,
        }
    }

    fn if_any(parts: &[Self], whole: impl FnOnce() -> String) -> Self {
        if parts.iter().all(|part| *part == Self::None) { Self::None } else { Self::To(whole()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nulled(json: &str, path: &str) -> (Option<String>, Vec<String>) {
        let (path, mut found) = (Vec::from_iter(path.split('.').map(str::to_owned)), Vec::new());
        (replace_field(json, &path, Some("null"), &mut found), found)
    }

    #[test]
    fn other_values_keep_their_order_and_spelling() {
        let (after, found) = nulled(r#" {"z": 1.10, "a": {"b": "x", "c": [1e3, "\u00e9"]}} "#, "a.b");
        assert_eq!(after.unwrap(), r#"{"z":1.10,"a":{"b":null,"c":[1e3, "\u00e9"]}}"#);
        assert_eq!(found, [r#""x""#]);
    }

    #[test]
    fn a_path_goes_through_each_item_of_a_list_unless_it_has_an_index() {
        let json = r#"{"a":[{"b":1},[{"b":2}],{"c":3},4]}"#;
        assert_eq!(nulled(json, "a.b").0.unwrap(), r#"{"a":[{"b":null},[{"b":null}],{"c":3},4]}"#);
        assert_eq!(nulled(json, "a.0.b").0.unwrap(), r#"{"a":[{"b":null},[{"b":2}],{"c":3},4]}"#);
    }

    #[test]
    fn a_name_that_is_repeated_or_escaped_is_found() {
        assert_eq!(nulled(r#"{"a":1,"\u0061":2}"#, "a").0.unwrap(), r#"{"a":null,"a":null}"#);
    }

    #[test]
    fn a_field_that_is_missing_or_erased_already_changes_nothing() {
        assert_eq!(nulled(r#"{"a":"b"}"#, "a.b"), (None, vec![]));
        assert_eq!(nulled(r#"{"a":null}"#, "a"), (None, vec!["null".to_owned()]));
    }

    #[test]
    fn no_depth_of_lists_hides_a_field() {
        let json = format!(r#"{}{{"a":"secret"}}{}"#, "[".repeat(5000), "]".repeat(5000));
        assert!(!nulled(&json, "a").0.unwrap().contains("secret"));
    }
}
