//! A program's declaration of a reducer, which may have several versions, and the checks on that declaration.

use ensue_model::Kind;
use serde::{Deserialize, Serialize};

use super::{Index, column::TypedColumn, feature::ReducerVersion, queries::collections};
use crate::{
    Result,
    error::Mistake,
    runtime::{Entry, Registry, registry::observers::Declaration, tracks::TrackRole},
};

/// The part of a declaration that only reducers have.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReducerDetails {
    /// In a program's own declaration, these are the indexes of all its versions. In the stored declaration, they are
    /// the indexes that the reducer's table really has.
    pub(super) indexes: Vec<Index>,
    pub(super) keep_retired: u32,
    /// The columns of all its versions, by name. An empty list is left out, so that it changes no fingerprint.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) columns: Vec<TypedColumn>,
}

impl ReducerDetails {
    pub(super) fn of(declared: &Declaration) -> Result<Self> {
        declared.details.get()
    }
}

/// Returns one entry for all the versions of a reducer. `first` is the version that was added first, and `all` holds
/// the versions of every reducer.
pub(super) fn entry(first: &ReducerVersion, all: &[ReducerVersion]) -> Result<Entry> {
    let mut versions = Vec::from_iter(all.iter().filter(|other| other.observer.name == first.observer.name));
    versions.sort_by_key(|version| version.observer.version);
    let highest = versions.last().unwrap_or(&first);
    let mut indexes = Vec::from_iter(versions.iter().flat_map(|version| version.code.indexes.clone()));
    indexes.sort_unstable();
    indexes.dedup();
    let columns =
        TypedColumn::merge(versions.iter().map(|one| (one.observer.version, one.code.columns.list())))
            .map_err(|mistake| mistake.into_error(Kind::Reducer, &first.observer.name))?;

    let mut entry = Entry::of_observer(&first.observer);
    let declared = &mut entry.declared;
    declared.versions = versions.iter().map(|version| version.observer.as_version()).collect();
    declared.details.set(&ReducerDetails { indexes, keep_retired: highest.code.keep_retired, columns });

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
    let hot = match Vec::from_iter(versions.iter().filter(|version| version.code.hot_at_first))[..] {
        [] => highest,
        [marked] => marked,
        _ => return refuse(Mistake::new("hot_at_first", "two versions are marked hot; mark one")),
    };
    entry.first_version = hot.observer.as_version();
    Ok(entry)
}

/// Refuses a reducer whose view's name is taken. A view has its reducer's name with hyphens as underscores, so two
/// different names can still collide.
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

/// Warns of each reducer that this program has, but not in the version that its hot generation needs.
pub(crate) fn warn_of_missing_versions(registry: &Registry, entries: &[Entry]) {
    for hot in registry.tracks.iter().filter(|track| track.role == TrackRole::Live) {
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
