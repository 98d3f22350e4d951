//! Checks a program's wiring, and says what it declares.

use std::time::Duration;

use ensue_model::{Kind, Mode};

use super::Program;
use crate::{
    Error, Result, SequenceSink, Start,
    filter::Filter,
    json,
    names::check_name,
    observer::Observer,
    sink::Mirror,
    store::{
        collections,
        observers::{Declaration, Details, Version},
    },
};

/// A name as the program declares it, with what matters only the first time.
pub(crate) struct Entry {
    pub(crate) declared: Declaration,
    pub(super) first_version: Version,
    pub(super) start: Start,
}

impl Entry {
    /// The same for equal declarations, in any process.
    pub(super) fn fingerprint(&self) -> i64 {
        json::hash_parts([serde_json::to_string(&self.declared).unwrap_or_default().as_str()].into_iter())
    }
}

/// One entry for each name, or the first wiring mistake.
pub(crate) fn entries(program: &Program, unwanted_after: Duration) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    for observer in &program.observers {
        let same_reducer = |entry: &Entry| {
            (entry.declared.kind, observer.kind) == (Kind::Reducer, Kind::Reducer)
                && entry.declared.name == observer.name
        };
        if !entries.iter().any(same_reducer) {
            entries.push(observer_entry(program, observer, unwanted_after)?);
        }
    }
    for poller in program.pollers.iter().map(|poller| &poller.settings) {
        let details =
            Details { table: Some(poller.table.clone()), is_outbox: poller.is_outbox, ..Details::default() };
        entries.push(plain_entry(Kind::Poller, &poller.name, &poller.sequence, details));
    }
    for mirror in &program.mirrors {
        entries.push(sink_entry(program, mirror)?);
    }

    for (index, Entry { declared, .. }) in entries.iter().enumerate() {
        if declared.kind != Kind::Sink {
            check_name(&declared.name)
                .map_err(|cause| Error::Wiring(format!("the {} {cause}", declared.kind)))?;
        }
        check_name(declared.details.appends_to.as_ref().unwrap_or(&declared.sequence))
            .map_err(|cause| mistake(declared, format!("the sequence {cause}")))?;
        if let Some(twin) = entries[..index].iter().find(|other| other.declared.name == declared.name) {
            let cause = match &twin.declared.details.mirrors {
                Some(reducer) => {
                    format!("it already mirrors `{reducer}`; give each sink a target of its own")
                }
                None => format!("a {} has the same name; rename one", twin.declared.kind),
            };
            return Err(mistake(declared, cause));
        }
        check_view(declared, entries[..index].iter().map(|entry| &entry.declared))?;
    }
    Ok(entries)
}

fn observer_entry(program: &Program, observer: &Observer, unwanted_after: Duration) -> Result<Entry> {
    let is_version = |other: &&Observer| other.name == observer.name && other.kind == Kind::Reducer;
    let mut builds: Vec<&Observer> = match observer.kind {
        Kind::Reducer => program.observers.iter().map(|other| &**other).filter(is_version).collect(),
        _ => vec![observer],
    };
    builds.sort_by_key(|build| build.version);
    let reductions = || builds.iter().filter_map(|build| build.reduction.as_deref());
    let mut indexes: Vec<_> = reductions().flat_map(|reduction| reduction.indexes.clone()).collect();
    indexes.sort_unstable();
    indexes.dedup();
    let keep_retired = reductions().next_back().map_or(0, |highest| highest.keep_retired);
    let handler = program.handlers.iter().find(|handler| handler.name == observer.name);
    let entrance = program.entrances.iter().find(|entrance| entrance.name == observer.name);
    let appends_to = entrance.map(|entrance| entrance.sequence.clone());
    let declared = Declaration {
        name: observer.name.clone(),
        kind: observer.kind,
        sequence: observer.options.sequence.clone(),
        versions: builds.iter().map(|build| build.as_version()).collect(),
        lanes: observer.options.lanes,
        mode: handler.map(|handler| handler.mode),
        sync_obstacle: handler.and_then(|handler| handler.sync_obstacle()).map(str::to_owned),
        details: Details {
            indexes,
            keep_retired,
            appends_to,
            is_route: entrance.is_some_and(|entrance| entrance.is_route()),
            unwanted_after: Some(unwanted_after),
            ..Details::default()
        },
    };

    if let (Some(Mode::Sync), Some(obstacle)) = (declared.mode, &declared.sync_obstacle) {
        return Err(mistake(&declared, format!("it cannot be sync: {obstacle}")));
    }
    if let Some(twins) = builds.windows(2).find(|pair| pair[0].version == pair[1].version) {
        let version = twins[0].version;
        return Err(mistake(
            &declared,
            format!("version {version} is registered twice; rename or renumber one"),
        ));
    }
    if builds.iter().any(|build| build.options.sequence != declared.sequence) {
        return Err(mistake(&declared, "its versions follow different sequences; give one a new name"));
    }
    let is_marked = |build: &&&Observer| build.reduction.as_ref().is_some_and(|one| one.hot_at_first);
    let first = match builds.iter().filter(is_marked).collect::<Vec<_>>()[..] {
        [] => builds.last().unwrap_or(&observer),
        [marked] => marked,
        _ => return Err(mistake(&declared, "two versions are marked hot; mark one")),
    };
    Ok(Entry { first_version: first.as_version(), start: observer.options.start, declared })
}

fn plain_entry(kind: Kind, name: &str, sequence: &str, details: Details) -> Entry {
    let first_version = Version { number: 1, events: Filter::default(), by_stream: false };
    let declared = Declaration {
        name: name.to_owned(),
        kind,
        sequence: sequence.to_owned(),
        versions: vec![first_version.clone()],
        lanes: 1,
        mode: None,
        sync_obstacle: None,
        details,
    };
    Entry { declared, first_version, start: Start::Beginning }
}

fn sink_entry(program: &Program, mirror: &Mirror) -> Result<Entry> {
    let miswired = |cause: String| Err(Error::miswired(Kind::Sink, &mirror.name, cause));
    let reducer = &mirror.reducer;
    let Some(source) = program.reducers().find(|observer| observer.name == *reducer) else {
        return miswired(format!("this program has no reducer `{reducer}` for it to mirror; add that first"));
    };
    match mirror.sequence() {
        Some(target) if let Err(cause) = check_name(target) => miswired(format!("the sequence {cause}")),
        Some(target) if target == source.options.sequence => {
            miswired(format!("`{reducer}` follows that sequence itself; mirror it to another"))
        }
        _ if feeds(program, mirror, reducer, program.mirrors.len()) => {
            miswired(format!("its events come back to `{reducer}` through other reducers; break the loop"))
        }
        _ => Ok(plain_entry(
            Kind::Sink,
            &mirror.name,
            &source.options.sequence,
            Details { mirrors: Some(reducer.clone()), ..Details::default() },
        )),
    }
}

/// Whether a sink's events reach a reducer, through up to so many sinks.
fn feeds(program: &Program, mirror: &Mirror, reducer: &str, sinks: usize) -> bool {
    let types = SequenceSink::event_types(&mirror.reducer);
    let mut followers = program.reducers().filter(|follower| {
        Some(&*follower.options.sequence) == mirror.sequence()
            && types.iter().any(|one| follower.filter.matches(one))
    });
    sinks > 0
        && followers.any(|follower| {
            let mut onward = program.mirrors.iter().filter(|next| next.reducer == follower.name);
            follower.name == reducer || onward.any(|next| feeds(program, next, reducer, sinks - 1))
        })
}

/// A reducer's view has its name with hyphens as underscores, so different names can still collide.
pub(super) fn check_view<'a>(
    declared: &Declaration,
    others: impl Iterator<Item = &'a Declaration>,
) -> Result<()> {
    if declared.kind != Kind::Reducer {
        return Ok(());
    }
    let view = collections::view_name(&declared.name);
    if view == "publish" {
        return Err(mistake(
            declared,
            "its view would have the name that events are published by; rename it",
        ));
    }
    let mut reducers = others.filter(|other| other.kind == Kind::Reducer && other.name != declared.name);
    match reducers.find(|other| collections::view_name(&other.name) == view) {
        Some(other) => {
            Err(mistake(declared, format!("it would share a view with `{}`; rename one", other.name)))
        }
        None => Ok(()),
    }
}

pub(super) fn mistake(declared: &Declaration, cause: impl std::fmt::Display) -> Error {
    Error::miswired(declared.kind, &declared.name, cause)
}
