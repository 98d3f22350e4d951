//! What the database says of all the releases that share it, read at one time.

pub(crate) mod cache;
pub(crate) mod declarations;
pub(crate) mod entry;
pub(crate) mod observers;
pub(crate) mod presence;
pub(crate) mod processes;
pub(crate) mod register;

use std::{collections::HashMap, time::Duration};

use self::{
    declarations::SeenDeclaration,
    observers::{Declaration, Registered, Version},
    processes::{DeclaredName, ProcessDeclaration},
};
use super::{
    keyings,
    lanes::{self, Lane},
    tracks::{self, Track, TrackRole},
    wants::{
        self, Want, Wants,
        version_wants::{self, VersionWant},
    },
};
use crate::{Result, db::Conn, filter::Filter, upcast};
pub(crate) use entry::Entry;
pub use register::Registration;

/// A copy of the tables that say what is registered and which releases are live.
#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) observers: Vec<Registered>,
    pub(crate) tracks: Vec<Track>,
    processes: Vec<ProcessDeclaration>,
    pub(crate) keyings: HashMap<i64, String>,
    /// Every track's wants, each with how long ago a process last declared it.
    pub(crate) wants: Vec<(Want, Duration)>,
    pub(crate) version_wants: Vec<(VersionWant, Duration)>,
    lanes: Vec<Lane>,
    declarations: Vec<SeenDeclaration>,
}

impl Registry {
    pub(crate) async fn read(conn: &mut Conn<'_>) -> Result<Self> {
        Ok(Self {
            observers: observers::all(conn).await?,
            tracks: tracks::all(conn).await?,
            processes: processes::alive(conn).await?,
            keyings: keyings::all(conn).await?,
            wants: wants::all(conn).await?,
            version_wants: version_wants::all(conn).await?,
            lanes: lanes::all(conn).await?,
            declarations: declarations::all(conn).await?,
        })
    }

    /// Reads only the tables that every release has, for a check before migrating. Each track is taken to want the
    /// event types that it last read.
    pub(crate) async fn read_unmigrated(conn: &mut Conn<'_>) -> Result<Self> {
        let tracks = tracks::all_unmigrated(conn).await?;
        let mut wants = Vec::new();
        for &Track { id: track, ref events, starts_after, .. } in &tracks {
            let want = |pattern| (Want { track, pattern, starts_after, ends_at: None }, Duration::ZERO);
            wants.extend(events.0.iter().cloned().map(want));
        }
        Ok(Self {
            observers: observers::all(conn).await?,
            wants,
            lanes: lanes::all(conn).await?,
            tracks,
            ..Self::default()
        })
    }

    pub(crate) fn registered(&self, entry: &Entry) -> Option<&Registered> {
        self.observers.iter().find(|registered| registered.declared.name == entry.declared.name)
    }

    /// Returns the record of an entry's declaration, if the database has seen that exact declaration before.
    pub(crate) fn seen(&self, entry: &Entry) -> Option<&SeenDeclaration> {
        self.declaration(&entry.declared.name, entry.fingerprint())
    }

    pub(crate) fn is_in_force(&self, entry: &Entry) -> bool {
        self.registered(entry).is_some() && self.seen(entry).is_some_and(|seen| seen.is_current)
    }

    /// Whether a live process has a newer declaration of the name.
    pub(crate) fn is_outranked(&self, entry: &Entry) -> bool {
        let Some(own) = self.seen(entry) else { return false };
        let mut live = self.live(&own.name).filter_map(|live| self.declaration(&live.name, live.fingerprint));
        live.any(|other| other.rank > own.rank)
    }

    /// Whether an entry is a guard's, or the declaration in force for its name is.
    pub(crate) fn involves_guard(&self, Entry { declared, .. }: &Entry) -> bool {
        self.declared(&declared.name).into_iter().chain([declared]).any(|one| one.details.guard.is_some())
    }

    /// Whether a newer release's guard is in force, and refuses events that would be stored under this entry.
    pub(crate) fn would_weaken_newer_guard(&self, entry: &Entry) -> bool {
        let is_older = self.seen(entry).is_some_and(|own| {
            self.declarations.iter().any(|one| one.name == own.name && one.is_current && one.rank > own.rank)
        });
        is_older && self.declared(&entry.declared.name).is_some_and(|newer| entry.declared.weakens(newer))
    }

    /// Whether a live process wants this pattern of a name's version.
    pub(crate) fn is_declared(&self, name: &str, version: u32, pattern: &String) -> bool {
        self.live_versions(name, version).any(|version| version.events.0.contains(pattern))
    }

    /// Returns a version of a name as each live process declares it.
    pub(crate) fn live_versions(&self, name: &str, number: u32) -> impl Iterator<Item = &Version> {
        self.live(name).flat_map(|live| &live.versions).filter(move |version| version.number == number)
    }

    /// Returns a version of a name as the release in force declares it.
    pub(crate) fn version_in_force(&self, name: &str, number: u32) -> Option<&Version> {
        self.declared(name)?.versions.iter().find(|version| version.number == number)
    }

    /// Returns the tracks that follow the log for one of an entry's versions, each with the stored types that the
    /// version reads there. A generation keeps the upcasts that it was built with. A backfill is not among the tracks,
    /// and nor is a generation whose other definition fixes its types, because each wants only what it was started
    /// with.
    pub(crate) fn following_tracks<'a>(
        &'a self,
        entry: &'a Entry,
    ) -> impl Iterator<Item = (&'a Track, Filter)> {
        let own = self.all_following_tracks().filter(|track| track.observer == entry.declared.name);
        own.filter_map(|track| {
            let version = entry.declared.versions.iter().find(|version| version.number == track.version)?;
            if !entry.has_generations || version.definition == track.definition {
                return Some((track, version.events.clone()));
            }
            let has_own_types = track.is_projection() || !track.definition.events.is_empty();
            (version.definition.projection.is_none() && !has_own_types)
                .then(|| (track, upcast::stored_types(&track.definition.upcasts, version.types())))
        })
    }

    /// Whether putting an entry in force would change the definition of a name that has generations.
    pub(crate) fn is_redefined_by(&self, entry: &Entry) -> bool {
        let definitions = |declared: &Declaration| {
            Vec::from_iter(
                declared
                    .versions
                    .iter()
                    .map(|version| version.definition.clone())
                    .filter(|one| !one.is_empty()),
            )
        };
        entry.has_generations
            && self
                .declared(&entry.declared.name)
                .is_some_and(|other| definitions(other) != definitions(&entry.declared))
    }

    pub(crate) fn all_following_tracks(&self) -> impl Iterator<Item = &Track> {
        self.tracks.iter().filter(|track| {
            matches!(
                track.role,
                TrackRole::Live | TrackRole::Cold | TrackRole::Retired | TrackRole::Returning
            )
        })
    }

    /// Returns the generations that have a track's version and definition, including the track itself.
    pub(crate) fn same_version<'a>(&'a self, track: &'a Track) -> impl Iterator<Item = &'a Track> {
        self.all_following_tracks().filter(|one| {
            (&one.observer, one.version, one.fingerprint)
                == (&track.observer, track.version, track.fingerprint)
        })
    }

    /// Returns the declaration in force for a name.
    pub(crate) fn declared(&self, name: &str) -> Option<&Declaration> {
        self.observers.iter().map(|one| &one.declared).find(|declared| declared.name == name)
    }

    pub(crate) fn furthest_cursor(&self, track: &Track) -> i64 {
        self.lanes.iter().filter(|lane| lane.track == track.id).map(|lane| lane.cursor).max().unwrap_or(0)
    }

    /// Returns each track that does not yet want all of the entry's patterns, with the patterns that it lacks.
    pub(crate) fn gained_patterns<'a>(&'a self, entry: &'a Entry) -> Vec<(&'a Track, Filter)> {
        let gains = self.following_tracks(entry).filter_map(|(track, own)| {
            let open = self.wants_of(track).open();
            let gained = Filter::new(own.0.iter().filter(|pattern| !open.0.contains(pattern)));
            (!gained.0.is_empty()).then_some((track, gained))
        });
        gains.collect()
    }

    /// Returns the patterns that a reducer's entry has and that its versions do not want yet. A projection has none,
    /// since each of its generations reads just what its own rules name.
    pub(crate) fn gained_version_wants(
        &self,
        Entry { declared, has_generations, .. }: &Entry,
    ) -> Vec<VersionWant> {
        let versions = declared
            .versions
            .iter()
            .filter(|version| *has_generations && version.definition.projection.is_none());
        let own = versions.flat_map(|version| {
            version.types().0.iter().map(|pattern| VersionWant {
                reducer: declared.name.clone(),
                version: version.number,
                pattern: pattern.clone(),
            })
        });
        own.filter(|own| self.version_wants.iter().all(|(want, _)| want != own)).collect()
    }

    pub(crate) fn has_gained_patterns(&self, entry: &Entry) -> bool {
        !self.gained_patterns(entry).is_empty() || !self.gained_version_wants(entry).is_empty()
    }

    /// The highest limit on the size of events that a live process has set.
    pub(crate) fn needed_event_size(&self) -> usize {
        self.processes.iter().filter_map(|process| process.max_event_size).max().unwrap_or(0)
    }

    pub(crate) fn wants_of(&self, track: &Track) -> Wants {
        Wants::among(&self.wants, track.id)
    }

    pub(crate) fn cursor(&self, track: &Track) -> i64 {
        self.lanes.iter().filter(|lane| lane.track == track.id).map(|lane| lane.cursor).min().unwrap_or(0)
    }

    fn declaration(&self, name: &str, fingerprint: i64) -> Option<&SeenDeclaration> {
        self.declarations.iter().find(|seen| seen.name == name && seen.fingerprint == fingerprint)
    }

    fn live(&self, name: &str) -> impl Iterator<Item = &DeclaredName> {
        self.processes.iter().flat_map(|process| &process.names).filter(move |live| live.name == name)
    }
}
