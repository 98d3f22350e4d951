//! Finds the place in the file that one of the library's errors is about.

use std::collections::HashMap;

use ensue::{Error, WiringError, WiringSubject, model::Kind};

use super::section::Section;

/// The sections that a command has added to its program.
#[derive(Default)]
pub(crate) struct Places(Vec<SectionPlace>);

struct SectionPlace {
    subject: WiringSubject,
    name: Option<String>,
    /// The reducer's version, since a reducer has a section for each.
    version: Option<u32>,
    /// The place of the section's heading. It is `None` for the top of the file, which has no heading to point to.
    heading: Option<String>,
    keys: HashMap<String, String>,
}

impl Places {
    pub(super) fn add_settings(&mut self, top: &Section) {
        let keys = places_of_keys(top);
        self.0.push(SectionPlace {
            subject: WiringSubject::Program,
            name: None,
            version: None,
            heading: None,
            keys,
        });
    }

    pub(super) fn add(
        &mut self,
        subject: WiringSubject,
        name: &str,
        version: Option<u32>,
        section: &Section,
    ) {
        let (name, heading) = (Some(name.to_owned()), Some(section.place()));
        self.0.push(SectionPlace { subject, name, version, heading, keys: places_of_keys(section) });
    }

    /// The error's cause with its place before it, or `None` if the error is not about the file.
    pub(crate) fn locate(&self, error: &WiringError) -> Option<String> {
        let is_at_fault = |section: &&SectionPlace| {
            (section.subject, &section.name) == (error.subject, &error.name)
                && error.version.is_none_or(|version| section.version == Some(version))
        };
        let sections = Vec::from_iter(self.0.iter().filter(is_at_fault));
        describe(&sections, error.setting, &error.cause)
    }

    /// The message for a failed check of a connection. It begins with its place, or else with what was checked.
    pub(crate) fn locate_check(&self, kind: Kind, name: &str, version: Option<u32>, error: &Error) -> String {
        let (setting, cause) = match error {
            Error::Wiring(error) => (error.setting, error.cause.clone()),
            other => (None, other.to_string()),
        };
        let is_checked = |section: &&SectionPlace| {
            section.subject == WiringSubject::Kind(kind)
                && section.name.as_deref() == Some(name)
                && section.version == version
        };
        let sections = Vec::from_iter(self.0.iter().filter(is_checked));
        describe(&sections, setting, &cause).unwrap_or_else(|| format!("{kind} `{name}`: {cause}"))
    }
}

/// Names the setting in each section that has it. If none has, its default is at fault, and the headings are named.
fn describe(sections: &[&SectionPlace], setting: Option<&str>, cause: &str) -> Option<String> {
    let mut places =
        Vec::from_iter(sections.iter().filter_map(|section| section.keys.get(setting?)).cloned());
    if places.is_empty() {
        places.extend(sections.iter().filter_map(|section| section.heading.clone()));
    }
    (!places.is_empty()).then(|| format!("{}: {cause}", places.join(" or ")))
}

fn places_of_keys(section: &Section) -> HashMap<String, String> {
    section.keys().map(|key| (key.to_owned(), section.place_of(key))).collect()
}
