//! What a program declares, and the checks that hold for every kind.

use std::time::Duration;

use ensue_model::Kind;

use super::observers::{Declaration, Details, Version};
use crate::{
    Result,
    error::Mistake,
    json,
    names::check_name,
    runtime::{Observer, ProgramCode, Start},
};

/// A name as the program declares it, with what matters only when the name is first registered.
pub(crate) struct Entry {
    pub(crate) declared: Declaration,
    pub(crate) first_version: Version,
    pub(crate) start: Start,
    /// Whether the name has generations, as its feature says.
    pub(crate) has_generations: bool,
}

impl Entry {
    pub(crate) fn of_observer(observer: &Observer) -> Self {
        let Observer { kind, name, options, .. } = observer;
        let mut entry = Self::new(*kind, name, &options.sequence, observer.as_version());
        (entry.declared.lanes, entry.start) = (options.lanes, options.start);
        entry
    }

    /// Makes an entry for a name that has one lane, and reads no events.
    pub(crate) fn without_events(kind: Kind, name: &str, sequence: &str) -> Self {
        Self::new(kind, name, sequence, Version { number: 1, ..Version::default() })
    }

    /// Returns a hash of the declaration. Equal declarations have the same fingerprint, in any process.
    pub(crate) fn fingerprint(&self) -> i64 {
        json::hash_parts([serde_json::to_string(&self.declared).unwrap_or_default().as_str()].into_iter())
    }

    fn new(kind: Kind, name: &str, sequence: &str, first_version: Version) -> Self {
        let declared = Declaration {
            name: name.to_owned(),
            kind,
            sequence: sequence.to_owned(),
            versions: vec![first_version.clone()],
            lanes: 1,
            mode: None,
            sync_obstacle: None,
            details: Details::default(),
        };
        Self { declared, first_version, start: Start::Beginning, has_generations: false }
    }
}

/// Returns one entry for each name in the program, or the first wiring error.
pub(crate) fn entries(program: &ProgramCode, unwanted_after: Duration) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for feature in program.features() {
        for mut entry in feature.declare(program)? {
            entry.has_generations = feature.has_generations();
            if feature.follows_log() {
                entry.declared.details.unwanted_after.get_or_insert(unwanted_after);
            }
            entries.push(entry);
        }
    }
    // Observers keep the order in which they were added, so that of two with one name the later gets the error.
    entries.sort_by_key(|Entry { declared, .. }| {
        let is_its_own =
            |observer: &Observer| (observer.kind, &observer.name) == (declared.kind, &declared.name);
        program.observers.iter().position(|observer| is_its_own(observer)).unwrap_or(usize::MAX)
    });

    for (index, Entry { declared, .. }) in entries.iter().enumerate() {
        let (kind, name) = (declared.kind, &declared.name);
        check_names(declared)?;
        if let Some(earlier) = entries[..index].iter().find(|other| other.declared.name == declared.name) {
            let cause = format!("a {} has the same name; rename one", earlier.declared.kind.noun());
            return Err(Mistake::new(None, cause).into_error(kind, name));
        }
    }
    Ok(entries)
}

/// Checks a declaration's own name, and that of its sequence.
pub(crate) fn check_names(declared: &Declaration) -> Result<()> {
    let (kind, name) = (declared.kind, &declared.name);
    // The name of something that is built on another comes from its target, and its feature checks that.
    if declared.details.parent.is_none() {
        check_name(name).map_err(|cause| {
            Mistake::new(None, format!("the {} {cause}", kind.noun())).into_unprefixed_error(kind, Some(name))
        })?;
    }
    check_name(declared.details.appends_to.as_ref().unwrap_or(&declared.sequence))
        .map_err(|cause| Mistake::new("sequence", format!("the sequence {cause}")).into_error(kind, name))
}
