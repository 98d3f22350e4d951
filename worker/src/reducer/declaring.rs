//! What a program declares of a reducer, which may have several versions, and the checks on that.

use ensue_model::Kind;
use serde::{Deserialize, Serialize};

use super::{Index, feature::ReducerVersion, queries::collections};
use crate::{
    Result,
    error::Mistake,
    runtime::{Entry, Registry, registry::observers::Declaration, tracks::Role},
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReducerDetails {
    /// A program declares the indexes of all its versions. The stored declaration has those that the table has.
    pub(super) indexes: Vec<Index>,
    pub(super) keep_retired: u32,
}

impl ReducerDetails {
    pub(super) fn of(declared: &Declaration) -> Result<Self> {
        declared.details.get()
    }
}

/// The entry for the reducer that `first` is the first added version of.
pub(super) fn entry(first: &ReducerVersion, all: &[ReducerVersion]) -> Result<Entry> {
    let mut versions = Vec::from_iter(all.iter().filter(|other| other.observer.name == first.observer.name));
    versions.sort_by_key(|version| version.observer.version);
    let highest = versions.last().unwrap_or(&first);
    let mut indexes = Vec::from_iter(versions.iter().flat_map(|version| version.reduction.indexes.clone()));
    indexes.sort_unstable();
    indexes.dedup();

    let mut entry = Entry::of_observer(&first.observer);
    let declared = &mut entry.declared;
    declared.versions = versions.iter().map(|version| version.observer.as_version()).collect();
    declared.details.set(&ReducerDetails { indexes, keep_retired: highest.reduction.keep_retired });

    let refuse = |mistake: Mistake| Err(mistake.into_error(Kind::Reducer, &declared.name));
    if let Some(pair) = declared.versions.windows(2).find(|pair| pair[0].number == pair[1].number) {
        let version = pair[0].number;
        let cause = format!("version {version} is registered twice; rename or renumber one");
        return refuse(Mistake::new("version", cause).in_version(version));
    }
    if versions.iter().any(|version| version.observer.options.sequence != declared.sequence) {
        return refuse(Mistake::new(
            "sequence",
            "its versions follow different sequences; give one a new name",
        ));
    }
    let hot = match Vec::from_iter(versions.iter().filter(|version| version.reduction.hot_at_first))[..] {
        [] => highest,
        [marked] => marked,
        _ => return refuse(Mistake::new("hot_at_first", "two versions are marked hot; mark one")),
    };
    entry.first_version = hot.observer.as_version();
    Ok(entry)
}

/// A reducer's view has its name with hyphens as underscores, so different names can still collide.
pub(crate) fn check_view<'a>(
    declared: &Declaration,
    others: impl Iterator<Item = &'a Declaration>,
) -> Result<()> {
    let refuse = |mistake: Mistake| Err(mistake.into_error(Kind::Reducer, &declared.name));
    let view = collections::view_name(&declared.name);
    if view == "publish" {
        return refuse(Mistake::new(
            None,
            "its view would have the name that events are published by; rename it",
        ));
    }
    let mut reducers = others.filter(|other| other.kind == Kind::Reducer && other.name != declared.name);
    match reducers.find(|other| collections::view_name(&other.name) == view) {
        Some(other) => {
            refuse(Mistake::new(None, format!("it would share a view with `{}`; rename one", other.name)))
        }
        None => Ok(()),
    }
}

/// Warns of each hot generation that this program cannot feed, though it has the reducer.
pub(crate) fn warn_of_stranded(registry: &Registry, entries: &[Entry]) {
    for hot in registry.tracks.iter().filter(|track| track.role == Role::Live) {
        let (name, version) = (&hot.observer, hot.version);
        let declared = entries.iter().map(|entry| &entry.declared).find(|declared| declared.name == *name);
        if declared.is_some_and(|declared| declared.versions.iter().all(|known| known.number != version)) {
            tracing::warn!(
                "the hot generation of `{name}` is of version {version}, which this program does not have, so it \
                 stands still; build a new one with `replay {name} --swap`, or deploy version {version} too"
            );
        }
    }
}
