//! Finds an event's key, and turns it into the text and the hash that are stored.

use std::{borrow::Cow, sync::Arc};

use serde::Serialize;
use serde_json::value::RawValue;

use crate::{EventSet, Failure, Metadata, RecordedEvent, json, names::check_text};

/// The text that an observer orders events by, and that a model is stored under.
pub(crate) type Key = Arc<str>;

/// A function that finds an event's key, and may run a user's code to do so. It returns `None` if the event has no key.
pub(crate) type KeyFn = Arc<dyn Fn(&RecordedEvent) -> Result<Option<Key>, Failure> + Send + Sync>;

pub(crate) fn of_stream(event: &RecordedEvent) -> Option<Key> {
    event.meta.stream().map(Key::from)
}

/// Returns an event's key by an observer's own function, or its stream if the observer has none.
pub(crate) fn own_or_stream(own: Option<&KeyFn>, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
    own.map_or_else(|| Ok(of_stream(event)), |key| key(event))
}

pub(crate) fn from_any<K: Serialize>(key: impl Fn(&RecordedEvent) -> K + Send + Sync + 'static) -> KeyFn {
    Arc::new(move |event| Failure::catch(|| encode(&key(event)).map_err(Failure::permanent)))
}

pub(crate) fn from_typed<E: EventSet, K: Serialize>(
    key: impl Fn(&E, &Metadata) -> K + Send + Sync + 'static,
) -> KeyFn {
    Arc::new(move |event| {
        Failure::catch(|| encode(&key(&event.decode_for_run()?, &event.meta)).map_err(Failure::permanent))
    })
}

/// Makes a function that builds the key from these fields of the event's data, or returns `None` if `fields` is empty.
/// An event that lacks one of the fields has no key.
pub(crate) fn from_fields(fields: Vec<String>) -> Option<KeyFn> {
    from_fields_or(fields, |_| Ok("null"))
}

/// Works like [`from_fields`], except that an event which lacks one of the fields fails. This is for a reducer, which
/// would otherwise leave the event out of every model.
pub(crate) fn from_required_fields(fields: Vec<String>) -> Option<KeyFn> {
    from_fields_or(fields, |field| {
        Err(Failure::permanent(format!(
            "the data has no `{field}`; fix the key and retry, or set `skip_missing_key`"
        )))
    })
}

fn from_fields_or(
    fields: Vec<String>,
    if_absent: fn(&str) -> Result<&'static str, Failure>,
) -> Option<KeyFn> {
    fields.first()?;
    Some(Arc::new(move |event| {
        let data = event.json().and_then(|data| json::Fields::parse(data).ok()).unwrap_or_default();
        let part = |field: &String| {
            check_part(
                field,
                field_or_null(field, |name| data.get(name)).map_or_else(|| if_absent(field), Ok)?,
            )
        };
        from_json_parts(&fields.iter().map(part).collect::<Result<Vec<_>, _>>()?)
    }))
}

/// Returns the JSON of a key's field, unless it is an object or an array.
pub(crate) fn check_part<'a>(field: &str, json: &'a str) -> Result<&'a str, Failure> {
    match json.starts_with(['{', '[']) {
        true => Err(Failure::permanent(format!("the key's field `{field}` must be a string or a number"))),
        false => Ok(json),
    }
}

/// Makes the key that [`encode`] would make of these values, which are given as JSON and have no parts of their own.
pub(crate) fn from_json_parts(parts: &[impl AsRef<str>]) -> Result<Option<Key>, Failure> {
    // A string with no escape is in its standard spelling already, and its text is what lies between the quotes.
    let standard =
        |json| if str::contains(json, '\\') { Cow::Owned(json::normal(json)) } else { Cow::Borrowed(json) };
    let text = match parts {
        _ if parts.iter().any(|part| part.as_ref() == "null") => return Ok(None),
        [part] => match part.as_ref() {
            "\"\"" => return Ok(None),
            json if json.contains('\\') => {
                return encode(&serde_json::from_str::<&RawValue>(json)?).map_err(Failure::permanent);
            }
            json => Cow::Borrowed(json.trim_matches('"')),
        },
        _ => {
            format!("[{}]", Vec::from_iter(parts.iter().map(|part| standard(part.as_ref()))).join(",")).into()
        }
    };
    check_text("the key", &text).map_err(Failure::permanent)?;
    Ok(Some(Key::from(&*text)))
}

/// Returns the field at a path, given a function that finds the data's own fields. If one of the field's parents is
/// null, as in `{"address": null}`, the field counts as null too.
pub(crate) fn field_or_null<'a>(
    path: &str,
    of_data: impl FnOnce(&str) -> Option<&'a str>,
) -> Option<&'a str> {
    let mut names = path.split('.');
    let first = of_data(names.next()?)?;
    names.try_fold(first, |value, name| if value == "null" { Some(value) } else { json::field(value, name) })
}

/// Turns a value into a key. A string is its own key, and anything else is its compact JSON, such as `42` or
/// `["France","85123A"]`. `None`, an empty string and a composite with a missing part give no key.
pub(crate) fn encode(key: &impl Serialize) -> Result<Option<Key>, String> {
    let encode = || -> serde_json::Result<Option<String>> {
        let json = serde_json::to_string(key)?;
        Ok(match json.as_bytes() {
            b"null" | b"\"\"" => None,
            [b'"', ..] => Some(serde_json::from_str(&json)?),
            [b'[', ..] => {
                let parts: Vec<&RawValue> = serde_json::from_str(&json)?;
                parts.iter().all(|part| part.get() != "null").then_some(json)
            }
            _ => Some(json),
        })
    };
    let Some(text) = encode().map_err(|error| format!("the key cannot be written as JSON: {error}"))? else {
        return Ok(None);
    };
    check_text("the key", &text)?;
    Ok(Some(text.into()))
}

/// The first parts of composite keys.
pub(crate) struct KeyPrefix {
    /// The key that has just these parts.
    pub(crate) whole: String,
    /// The keys that have further parts are those from `start` to before `end`.
    pub(crate) start: String,
    pub(crate) end: String,
}

impl KeyPrefix {
    /// Takes one part, or a tuple of them.
    pub(crate) fn encode(parts: &impl Serialize) -> Result<Self, String> {
        let json = serde_json::to_string(parts)
            .map_err(|error| format!("the prefix cannot be written as JSON: {error}"))?;
        let whole = if json.starts_with('[') { json } else { format!("[{json}]") };
        check_text("the prefix", &whole)?;
        let open = &whole[..whole.len() - 1];
        // The hyphen is the character after the comma. A prefix with no parts covers every composite key.
        let (start, end) = if open == "[" {
            ("[".to_owned(), "\\".to_owned())
        } else {
            (format!("{open},"), format!("{open}-"))
        };
        Ok(Self { whole, start, end })
    }
}

/// Returns the CRC-32 of a key's UTF-8. The key's lane is the remainder when this is divided by the number of lanes.
/// Queue rows store the hash, so this function can never change.
pub(crate) fn hash(key: &str) -> i64 {
    crc32fast::hash(key.as_bytes()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(key: impl Serialize) -> Option<String> {
        encode(&key).unwrap().map(|key| key.to_string())
    }

    #[test]
    fn keys_are_spelled_as_a_person_would_query_them() {
        assert_eq!(text("say \"hi\"").unwrap(), "say \"hi\"");
        assert_eq!(text(Some(u64::MAX)).unwrap(), "18446744073709551615");
        assert_eq!(text(("France", 7)).unwrap(), r#"["France",7]"#);
        assert_ne!(text(("a,b", "c")), text(("a", "b,c")));
    }

    #[test]
    fn a_missing_part_is_no_key() {
        assert_eq!(text(None::<u8>), None);
        assert_eq!(text(""), None);
        assert_eq!(text(("France", None::<u8>)), None);
    }

    #[test]
    fn the_lane_hash_is_the_standard_crc_32() {
        assert_eq!(hash("123456789"), 0xCBF4_3926);
    }
}
