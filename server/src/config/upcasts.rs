//! The `[[upcasts]]` sections.

use ensue::{Upcast, WiringSubject};
use serde::Deserialize;

use super::{
    Maybe, Places, TextMistake,
    destinations::EVENTS_EXAMPLE,
    fields::{Expressions, Pairs},
    keys::Group,
    section::Section,
};

pub(super) const GROUP: Group = Group::of::<UpcastKeys>("upcasts");

#[derive(Deserialize)]
struct UpcastKeys {
    events: Option<Vec<String>>,
    when: Option<String>,
    rename: Pairs,
    set: Expressions,
    remove: Option<Vec<String>>,
    r#type: Option<String>,
}

/// Reads the upcasts in the order of the file, and adds their sections to the places.
pub(super) fn upcasts(top: &Section, places: &mut Places) -> Result<Vec<Upcast>, TextMistake> {
    let mut upcasts = Vec::new();
    for section in top.literal().items(GROUP.name, "[[upcasts]]", (GROUP.keys)())? {
        upcasts.push(upcast(&section)?);
        places.add_unnamed(WiringSubject::Upcast, &section);
    }
    Ok(upcasts)
}

fn upcast(section: &Section) -> Result<Upcast, TextMistake> {
    let keys: UpcastKeys = section.read()?;
    Ok(Upcast::new(section.required("events", keys.events, EVENTS_EXAMPLE)?)
        .maybe(keys.when, Upcast::when)
        .maybe(keys.rename, |upcast, (field, new_name)| upcast.rename(field, new_name))
        .maybe(keys.set.0, |upcast, (field, value)| upcast.set(field, value))
        .maybe(keys.remove.unwrap_or_default(), Upcast::remove)
        .maybe(keys.r#type, Upcast::event_type))
}
