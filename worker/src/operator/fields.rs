//! Lists the fields that some events' data have.

use ensue_model::{SeenField, json::JsonTree, record};

use crate::json::quote;

const MOST_FIELDS: usize = 200;

pub(super) fn seen_in(data: &[Option<String>]) -> Vec<SeenField> {
    let mut seen = Vec::new();
    for (event, json) in data.iter().enumerate() {
        if let Some(json) = json.as_deref().and_then(JsonTree::parse) {
            note(&mut seen, "data".to_owned(), &json, event);
        }
    }
    // The data itself is worth listing only if it is ever something other than an object.
    let fields = seen.into_iter().map(|(field, _)| field);
    fields.filter(|field| field.path != "data" || field.kinds != ["object"]).collect()
}

/// Notes a value and all that is inside it. Each field is kept with the last event that was counted for it.
fn note(seen: &mut Vec<(SeenField, usize)>, path: String, value: &JsonTree<'_>, event: usize) {
    let kind = value.kind().to_owned();
    match seen.iter().position(|(field, _)| field.path == path) {
        Some(index) => {
            let (field, last_event) = &mut seen[index];
            field.events += u32::from(std::mem::replace(last_event, event) != event);
            if !field.kinds.contains(&kind) {
                field.kinds.push(kind);
            }
        }
        None if seen.len() > MOST_FIELDS => return,
        None => seen.push((record!(SeenField { path: path.clone(), kinds: vec![kind], events: 1 }), event)),
    }
    match value {
        JsonTree::Object(fields) => {
            fields.iter().for_each(|(name, value)| note(seen, inside(&path, name), value, event))
        }
        JsonTree::Array(items) => items.iter().for_each(|item| note(seen, format!("{path}[]"), item, event)),
        JsonTree::Scalar(_) => {}
    }
}

/// Spells a field's path as an expression does.
fn inside(path: &str, name: &str) -> String {
    let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|one| one.is_ascii_alphanumeric() || one == '_');
    if is_word { format!("{path}.{name}") } else { format!("{path}[{}]", quote(name)) }
}
