//! A program's declaration of a reducer, which may have several versions, and the checks on that declaration.

use ensue_model::Kind;
use serde::{Deserialize, Serialize};

use super::{Index, ReducerCode, column::TypedColumn, queries::collections};
use crate::{
    Result,
    error::Mistake,
    runtime::{Entry, Observer, ProgramCode, Registry, registry::observers::Declaration, tracks::TrackRole},
};

/// The part of a declaration that only reducers have.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ReducerDetails {
    /// In a program's own declaration, these are the indexes of all its versions. In the stored declaration, they are
    /// the indexes that the reducer's table really has.
    pub(super) indexes: Vec<Index>,
    pub(super) keep_retired: u32,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) auto_swap: bool,
    /// The columns of all its versions, by name. An empty list is left out, so that it changes no fingerprint.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) columns: Vec<TypedColumn>,
    /// The versions whose models serve as the snapshots of an aggregate. The stored declaration also lists those that
    /// only earlier releases had, since their generations may remain.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) aggregates: Vec<u32>,
}

impl ReducerDetails {
    pub(super) fn of(declared: &Declaration) -> Result<Self> {
        declared.details.get()
    }
}

/// Returns one entry for all the versions of a reducer. `first` is the version that was added first.
pub(super) fn entry(first: &Observer, program: &ProgramCode) -> Result<Entry> {
    let mut versions =
        Vec::from_iter(program.with_work::<ReducerCode>().filter(|(other, _)| other.name == first.name));
    versions.sort_by_key(|(observer, _)| observer.version);
    let highest = versions.last().copied().unwrap_or((first, ReducerCode::of(first)));
    let mut indexes = Vec::from_iter(versions.iter().flat_map(|(_, code)| code.indexes.clone()));
    indexes.sort_unstable();
    indexes.dedup();
    let columns =
        TypedColumn::merge(versions.iter().map(|(observer, code)| (observer.version, code.columns.list())))
            .map_err(|mistake| mistake.into_error(Kind::Reducer, &first.name))?;

    let mut entry = Entry::of_observer(first);
    let declared = &mut entry.declared;
    declared.versions = versions.iter().map(|(observer, _)| observer.as_version()).collect();
    let ReducerCode { keep_retired, auto_swap, .. } = *highest.1;
    let aggregates = versions.iter().filter(|(_, code)| code.snapshot_type.is_some());
    let aggregates = aggregates.map(|(observer, _)| observer.version).collect();
    declared.details.set(&ReducerDetails { indexes, keep_retired, auto_swap, columns, aggregates });

    let refuse = |mistake: Mistake| Err(mistake.into_error(Kind::Reducer, &declared.name));
    if versions.len() > 1 && versions.iter().any(|(observer, _)| observer.definition.projection.is_some()) {
        return refuse(Mistake::new(
            None,
            "a projection and another reducer have this name; keep one, or rename one",
        ));
    }
    if let Some(pair) = declared.versions.windows(2).find(|pair| pair[0].number == pair[1].number) {
        let version = pair[0].number;
        let cause = format!("version {version} is registered twice; rename or renumber one");
        return refuse(Mistake::new("version", cause).in_version(version));
    }
    if versions.iter().any(|(observer, _)| observer.options.sequence != declared.sequence) {
        return refuse(Mistake::new(
            "sequence",
            "its versions follow different sequences; give one a new name",
        ));
    }
    let hot = match Vec::from_iter(versions.iter().filter(|(_, code)| code.hot_at_first))[..] {
        [] => highest,
        [marked] => *marked,
        _ => return refuse(Mistake::new("hot_at_first", "two versions are marked hot; mark one")),
    };
    entry.first_version = hot.0.as_version();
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

/// Refuses to point a column at another field while the hot generation was built by other rules or code. The view
/// changes at once, so its readers would get NULL from the old models until the swap. A declaration that has been
/// registered before is let through, since a rollback must be able to start. Its column then moves at the swap.
pub(super) fn check_column_fields(registry: &Registry, entry: &Entry) -> Result<()> {
    let Some(before) = registry.registered(entry).filter(|_| registry.seen(entry).is_none()) else {
        return Ok(());
    };
    let hot = registry.tracks.iter().find(|track| track.id == before.live_track);
    if hot
        .zip(entry.declared.versions.last())
        .is_none_or(|(hot, newest)| hot.version == newest.number && hot.definition == newest.definition)
    {
        return Ok(());
    }
    let old_columns = ReducerDetails::of(&before.declared)?.columns;
    for TypedColumn { name, field, .. } in ReducerDetails::of(&entry.declared)?.columns {
        if let Some(old) = old_columns.iter().find(|old| old.name == name && old.field != field) {
            let cause = format!(
                "the column `{name}` cannot move from `{}` to `{field}` before the new models are swapped in, since \
                 the hot ones may lack that field; keep both fields until after the swap, or give the column a new name",
                old.field
            );
            return Err(Mistake::new("columns", cause).into_error(Kind::Reducer, &entry.declared.name));
        }
    }
    Ok(())
}

/// Refuses to make an aggregate of a version whose models other code has built, since decisions would rest on them.
pub(super) fn check_aggregates(registry: &Registry, entry: &Entry) -> Result<()> {
    let Some(before) = registry.registered(entry).filter(|_| registry.seen(entry).is_none()) else {
        return Ok(());
    };
    let (old, new) = (ReducerDetails::of(&before.declared)?, ReducerDetails::of(&entry.declared)?);
    let declared = before.declared.versions.iter().map(|one| (one.number, &one.definition));
    let generations = registry.all_following_tracks().filter(|track| track.observer == entry.declared.name);
    let known = declared.chain(generations.map(|track| (track.version, &track.definition)));
    let coded = Vec::from_iter(
        known.filter(|(_, definition)| definition.projection.is_none()).map(|(number, _)| number),
    );
    let was_plain = |number: &u32| coded.contains(number) && !old.aggregates.contains(number);
    match new.aggregates.into_iter().find(was_plain) {
        Some(version) => {
            let cause = format!(
                "version {version} was not an aggregate, so its models cannot serve as snapshots; give the aggregate \
                 a higher version, and replay it"
            );
            Err(Mistake::new("version", cause)
                .in_version(version)
                .into_error(Kind::Reducer, &entry.declared.name))
        }
        None => Ok(()),
    }
}

/// Adds to a new declaration the aggregates among the versions that it no longer has.
pub(super) fn keep_aggregates(before: &Declaration, declared: &mut Declaration) -> Result<()> {
    let mut details = ReducerDetails::of(declared)?;
    let is_dropped = |number: &u32| declared.versions.iter().all(|version| version.number != *number);
    details.aggregates.extend(ReducerDetails::of(before)?.aggregates.into_iter().filter(is_dropped));
    declared.details.set(&details);
    Ok(())
}

/// Warns of each reducer that this program has, but not with the code that its hot generation needs.
pub(crate) fn warn_of_missing_code(registry: &Registry, program: &ProgramCode) {
    let lacking = registry
        .tracks
        .iter()
        .filter(|track| track.role == TrackRole::Live && program.code_for(track).is_none());
    for hot in
        lacking.filter(|hot| program.with_work::<ReducerCode>().any(|(own, _)| own.name == hot.observer))
    {
        let (name, version) = (&hot.observer, hot.version);
        if hot.is_projection() || program.observer(name, version).is_some() {
            tracing::warn!(
                "the hot generation of `{name}` needs an upcast function or an event type that this program does not have, \
                 so it stands still; swap in its replay, or deploy what it lacks too"
            );
        } else {
            tracing::warn!(
                "the hot generation of `{name}` is of version {version}, which this program does not have, so it \
                 stands still; build a new one with `replay {name} --swap`, or deploy version {version} too"
            );
        }
    }
}
