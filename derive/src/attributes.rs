//! Reads `#[event(…)]`, and checks the `#[serde(…)]` attributes beside it.

use proc_macro2::TokenTree;
use syn::{Attribute, Error, Fields, Ident, LitStr, Meta, Result};

const USAGE: &str =
    r#"write `#[event(type = "order.placed")]`, `#[event(stream = "order-{id}")]`, or both keys"#;

/// What `#[event(…)]` says of a struct, an enum or a variant.
#[derive(Default)]
pub(crate) struct EventAttributes {
    pub(crate) event_type: Option<LitStr>,
    pub(crate) stream: Option<LitStr>,
}

impl EventAttributes {
    pub(crate) fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut found = Self::default();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("event")) {
            if !matches!(attribute.meta, Meta::List(_)) {
                return Err(Error::new_spanned(attribute, USAGE));
            }
            attribute.parse_nested_meta(|key| {
                let slot = match key.path.get_ident() {
                    Some(name) if name == "type" => &mut found.event_type,
                    Some(name) if name == "stream" => &mut found.stream,
                    _ => return Err(key.error(format!("`event` has no such key; {USAGE}"))),
                };
                match slot.replace(key.value()?.parse()?) {
                    Some(_) => Err(key.error("this key is given twice; keep one")),
                    None => Ok(()),
                }
            })?;
        }
        found.event_type.as_ref().map_or(Ok(()), check_type)?;
        Ok(found)
    }
}

fn check_type(literal: &LitStr) -> Result<()> {
    let text = literal.value();
    let cause = if !(1..=1000).contains(&text.len()) {
        "an event type must be 1 to 1000 bytes long"
    } else if text.contains(|c: char| c.is_ascii_control()) {
        "an event type must have no control characters"
    } else if text.contains('*') {
        "an event type cannot have a `*`, which observers would read as a pattern"
    } else {
        return Ok(());
    };
    Err(Error::new_spanned(literal, cause))
}

pub(crate) fn missing_type(name: &Ident) -> Error {
    let cause = format!(
        "`{name}` needs an event type, such as `#[event(type = \"order.placed\")]`; it is not taken from the Rust \
         name, because stored events outlive that"
    );
    Error::new_spanned(name, cause)
}

pub(crate) fn refuse_on_fields(fields: &Fields) -> Result<()> {
    match fields.iter().flat_map(|field| &field.attrs).find(|attribute| attribute.path().is_ident("event")) {
        Some(attribute) => Err(Error::new_spanned(
            attribute,
            r#"`event` does not go on a field; put `#[event(stream = "order-{id}")]` on the type or the variant"#,
        )),
        None => Ok(()),
    }
}

/// Refuses the serde options that change how an enum's variants are told apart. The library removes serde's usual tag
/// from a variant's data, and puts it back by the variant's number.
pub(crate) fn refuse_other_tagging(attributes: &[Attribute]) -> Result<()> {
    const OPTIONS: [&str; 10] = [
        "tag",
        "content",
        "untagged",
        "from",
        "try_from",
        "into",
        "other",
        "skip",
        "skip_serializing",
        "skip_deserializing",
    ];
    let lists = attributes.iter().filter(|one| one.path().is_ident("serde"));
    let mut tokens =
        lists.filter_map(|one| one.meta.require_list().ok()).flat_map(|list| list.tokens.clone());
    match tokens
        .find(|token| matches!(token, TokenTree::Ident(name) if OPTIONS.iter().any(|one| name == one)))
    {
        Some(option) => Err(Error::new_spanned(
            &option,
            format!(
                "remove `#[serde({option})]`: an event's type says which variant it is, and its data is just that \
                 variant's fields"
            ),
        )),
        None => Ok(()),
    }
}
