//! Looks into JSON text without turning it into values, so that nothing is rounded or reordered.

pub(crate) use ensue_model::json::Fields;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// How many levels of nesting are taken apart. A value that lies deeper is compared as a whole.
const MAX_LEAF_DEPTH: usize = 32;

/// Returns the JSON text of the value at a path like `address.city`.
pub(crate) fn field<'a>(json: &'a str, path: &str) -> Option<&'a str> {
    path.split('.').try_fold(json, |json, name| Fields::parse(json).ok()?.get(name))
}

/// Gives a JSON string its standard spelling, so that `"\u00e9"` becomes `"é"`. Numbers and other values stay as they
/// are.
pub(crate) fn normal(json: &str) -> String {
    serde_json::from_str::<String>(json).map_or_else(|_| json.to_owned(), |text| quote(&text))
}

/// Returns the text of a JSON string without its quotes and escapes, or any other value as it is spelled.
pub(crate) fn text(json: &str) -> String {
    serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())
}

pub(crate) fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// Returns the leaves, which are the values that have no parts. They come in order, each as its path and its JSON.
pub(crate) fn leaves(json: &str) -> Vec<(String, String)> {
    let mut leaves = Vec::new();
    collect_leaves(json.trim(), String::new(), MAX_LEAF_DEPTH, &mut leaves);
    leaves
}

/// Returns whether two values have the same leaves. The comparison stops at the first difference.
pub(crate) fn alike(one: &str, other: &str) -> bool {
    alike_within(one.trim(), other.trim(), MAX_LEAF_DEPTH)
}

/// Returns a hash that is the same for any two spellings of a value, whatever the order of their fields.
pub(crate) fn hash(json: &str) -> i64 {
    let mut leaves = leaves(json);
    leaves.sort_unstable();
    hash_parts(leaves.iter().flat_map(|(path, value)| [path.as_str(), value]))
}

pub(crate) fn hash_parts<'a>(parts: impl Iterator<Item = &'a str>) -> i64 {
    let hasher = parts.fold(Sha256::new(), |hasher, part| hasher.chain_update(part).chain_update(","));
    let digest: [u8; 32] = hasher.finalize().into();
    i64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

fn collect_leaves(json: &str, path: String, depth: usize, leaves: &mut Vec<(String, String)>) {
    let (parts, empty): (Vec<(String, &str)>, _) = match json.as_bytes().first().filter(|_| depth > 0) {
        Some(b'{') if let Ok(fields) = Fields::parse(json) => {
            (fields.iter().map(|(name, value)| (path_of(&path, name), value)).collect(), "{}")
        }
        Some(b'[') if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) => (
            items.iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item.get())).collect(),
            "[]",
        ),
        _ => return leaves.push((path, normal(json))),
    };
    if parts.is_empty() {
        leaves.push((path, empty.to_owned()));
    }
    parts.into_iter().for_each(|(path, json)| collect_leaves(json, path, depth - 1, leaves));
}

fn alike_within(one: &str, other: &str, depth: usize) -> bool {
    if one == other {
        return true;
    }
    let items = |json| serde_json::from_str::<Vec<&RawValue>>(json);
    let inside = |one: &str, other: &str| alike_within(one, other, depth - 1);
    match one.as_bytes().first().filter(|_| depth > 0) {
        Some(b'{') if let (Ok(one), Ok(other)) = (Fields::parse(one), Fields::parse(other)) => {
            let (mut one, mut other) = (Vec::from_iter(one.iter()), Vec::from_iter(other.iter()));
            one.sort_by_key(|(name, _)| *name);
            other.sort_by_key(|(name, _)| *name);
            one.len() == other.len()
                && one.iter().zip(&other).all(|(one, other)| one.0 == other.0 && inside(one.1, other.1))
        }
        Some(b'[') if let (Ok(one), Ok(other)) = (items(one), items(other)) => {
            one.len() == other.len()
                && one.iter().zip(&other).all(|(one, other)| inside(one.get(), other.get()))
        }
        Some(b'"') => normal(one) == normal(other),
        _ => false,
    }
}

fn path_of(parent: &str, name: &str) -> String {
    match parent {
        _ if name.is_empty() || name.contains(['.', '[']) => format!("{parent}[{}]", quote(name)),
        "" => name.to_owned(),
        _ => format!("{parent}.{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_leaf_has_a_path_of_its_own() {
        let found = leaves(r#"{"a": {"b": [1.50, {}]}, "a.b": "\u00e9", "": [ ]}"#);
        let found: Vec<_> = found.iter().map(|(path, value)| format!("{path}={value}")).collect();
        assert_eq!(found, ["a.b[0]=1.50", "a.b[1]={}", r#"["a.b"]="é""#, r#"[""]=[]"#]);
    }

    #[test]
    fn values_are_alike_when_only_their_spelling_differs() {
        assert!(alike(r#"{"a":[1,{}],"b":"é"}"#, r#" { "b": "\u00e9", "a": [1, { }] }"#));
        for other in [r#"{"a":[1.0]}"#, r#"{"b":[1]}"#, r#"{"a":[1,1]}"#, r#"{"a":[1],"b":1}"#, "[[1]]"] {
            assert!(!alike(r#"{"a":[1]}"#, other), "{other}");
        }
    }

    #[test]
    fn a_hash_ignores_spelling_and_nothing_else() {
        assert_eq!(hash(r#"{"a":1,"b":"é"}"#), hash(r#"{ "b": "\u00e9", "a": 1 }"#));
        assert_ne!(hash("9007199254740992"), hash("9007199254740993"));
        assert_ne!(hash("[1,2]"), hash("[2,1]"));
    }
}
