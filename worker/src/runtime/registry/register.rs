//! Records a program's observers, pollers and sinks in the database.

use chrono::{DateTime, Utc};

use super::{
    Entry, Registry, declarations,
    observers::{self, Registered},
};
use crate::{
    Error, Result,
    db::{
        Conn,
        migrations::{self, SchemaState},
    },
    error::Mistake,
    log::{events, numbering, pruning},
    names::nearest,
    runtime::{
        Engine, ProgramCode, Start,
        definitions::{self, ReplacedVersion},
        history::deploys,
        keyings,
        tracks::{self, NewTrack, TrackRole},
        wants::{upkeep::GainedWants, version_wants},
    },
};

/// What `build` may change. The command line's commands differ in this.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Registration {
    /// `build` migrates, and registers all that the program declares.
    #[default]
    All,
    /// `build` does as for `All`, and the process counts as live at once.
    Run,
    /// `build` does as for `All`, and waits for every index, however long that takes.
    Migrate,
    /// `build` migrates, and adds the names that the database lacks.
    Missing,
    /// `build` migrates, and adds this name if the database lacks it.
    Only(String),
    /// `build` migrates, and adds nothing. The database must have the name, if one is given.
    Existing(Option<String>),
    /// Neither `build` nor any read changes anything.
    ReadOnly,
    /// Nothing is changed, as with `ReadOnly`. This is for the command that prints the SQL of every reducer.
    Print,
}

impl Registration {
    /// Whether all of the program is registered, including changes to names that the database already has.
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::All | Self::Run | Self::Migrate)
    }

    /// Whether this name is registered if the database lacks it.
    pub fn covers(&self, name: &str) -> bool {
        match self {
            Self::Only(named) => named == name,
            Self::Existing(_) | Self::ReadOnly | Self::Print => false,
            Self::All | Self::Run | Self::Migrate | Self::Missing => true,
        }
    }
}

/// How much of an entry to record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// The name is added if it is missing.
    Name,
    /// The name is added if it is missing, and the event types that it has gained are recorded.
    Events,
    /// The name, its event types and its other settings are recorded. The settings are left alone if a newer release is
    /// live.
    Settings,
    /// As `Settings`, but a newer release's guard is not weakened. Its processes may only look dead, as all do just
    /// after an outage, so that is left to the heartbeat, which waits for them.
    SettingsAtStart,
}

/// Records whatever is new or has changed. A program that starts again unchanged writes nothing.
///
/// A new name that starts "now" starts at `since`, if that is given.
pub(super) async fn register(
    engine: &Engine,
    entries: &[&Entry],
    extent: Extent,
    since: Option<DateTime<Utc>>,
) -> Result<()> {
    let mut conn = engine.store.connect().await?;
    let (registry, mut gains) = (Registry::read(&mut conn).await?, GainedWants::default());
    let needs_recording = |entry: &&Entry| {
        registry.registered(entry).is_none()
            || extent != Extent::Name && registry.has_gained_patterns(entry)
            || should_take_effect(&registry, entry, extent)
    };
    // Even with nothing new to record, a generation may have been started under other keys meanwhile.
    entries
        .iter()
        .filter(|_| extent != Extent::Name)
        .try_for_each(|entry| check(&engine.program, &registry, entry))?;
    if !entries.iter().any(needs_recording) {
        return Ok(());
    }
    for entry in entries.iter().filter(|_| extent != Extent::Name) {
        // This check may read the whole log, so most of it is done before any lock is taken.
        gains.check_ahead(&mut conn, &registry, entry).await?;
    }
    // Staged events are numbered first, so that a name that starts "now" starts after every event that has been
    // committed.
    numbering::number_all(&mut conn).await?;
    drop(conn);

    let mut transaction = engine.store.begin().await?;
    let conn = &mut transaction;
    migrations::lock_schema(conn).await?;
    observers::raise_revision(conn).await?;
    let registry = Registry::read(conn).await?;
    for entry in entries {
        if extent != Extent::Name || registry.registered(entry).is_none() {
            for want in registry.gained_version_wants(entry) {
                version_wants::open(conn, &want).await?;
            }
        }
        let Some(registered) = registry.registered(entry) else {
            check(&engine.program, &registry, entry)?;
            add(engine, conn, entry, since).await?;
            continue;
        };
        if extent != Extent::Name {
            check(&engine.program, &registry, entry)?;
            gains.record(conn, &registry, entry).await?;
        }
        if should_take_effect(&registry, entry, extent) {
            note_replaced(conn, &registry, registered, entry).await?;
            update(engine, conn, registered, entry).await?;
            if !registry.keyings.contains_key(&registered.live_track) {
                record_keying(engine, conn, entry, registered.live_track).await?;
            }
        }
    }
    transaction.commit().await?;
    engine.note_change();
    Ok(())
}

/// Finds what registering would refuse, and changes nothing. This also works before a migration, which matters because
/// migrating would stop the workers of an older release.
pub(crate) async fn check_before_migrating(
    conn: &mut Conn<'_>,
    program: &ProgramCode,
    entries: &[Entry],
) -> Result<()> {
    let registry = match migrations::schema_state(conn).await? {
        SchemaState::Empty => return Ok(()),
        SchemaState::Behind => Registry::read_unmigrated(conn).await?,
        SchemaState::Current => Registry::read(conn).await?,
    };
    for entry in entries {
        check(program, &registry, entry)?;
        GainedWants::default().check_ahead(conn, &registry, entry).await?;
    }
    Ok(())
}

/// Whether an entry's settings should now replace those that are in force.
fn should_take_effect(registry: &Registry, entry: &Entry, extent: Extent) -> bool {
    let may_replace = match extent {
        Extent::Name | Extent::Events => false,
        Extent::Settings => true,
        Extent::SettingsAtStart => !registry.would_weaken_newer_guard(entry),
    };
    may_replace && !registry.is_in_force(entry) && !registry.is_outranked(entry)
}

async fn add(
    engine: &Engine,
    conn: &mut Conn<'_>,
    entry: &Entry,
    since: Option<DateTime<Utc>>,
) -> Result<()> {
    let Entry { declared, first_version, start, .. } = entry;
    if let Some(kind) = observers::kind_of(conn, &declared.name).await? {
        let cause = format!("the database has that name as a `{kind}`, from a newer release; use a new name");
        return Err(Mistake::new(None, cause).into_error(declared.kind, &declared.name));
    }
    let starts_after = match (start, since) {
        (Start::Beginning, _) => pruning::pruned_to(conn, &declared.sequence).await?,
        (Start::Now, Some(time)) => events::last_recorded_by(conn, &declared.sequence, time).await?,
        (Start::Now, None) => numbering::heads(conn).await?.remove(&declared.sequence).unwrap_or(0),
    };
    // A client's publisher may have had the code before this registration. Its record is read after the log's end, and
    // so is seen if any of its events lies before that end.
    let starts_after = match observers::take_early_start(conn, declared).await? {
        Some(early) => early.max(pruning::pruned_to(conn, &declared.sequence).await?).min(starts_after),
        None => starts_after,
    };
    observers::declare(conn, declared).await?;
    deploys::add(conn, Some(&declared.name), &format!("a release added {}", declared.name)).await?;
    declarations::make_current(conn, &declared.name, entry.fingerprint()).await?;
    let (observer, lanes) = (declared.name.as_str(), declared.lanes);
    let new = NewTrack {
        observer,
        version: first_version,
        role: TrackRole::Live,
        starts_after,
        ends_at: None,
        lanes,
    };
    let (track, _) = tracks::create(conn, new).await?;
    if entry.has_generations {
        definitions::set(conn, track, &first_version.definition).await?;
    }
    record_keying(engine, conn, entry, track).await?;

    engine.program.feature_of(declared.kind).create(engine, conn, entry, track).await
}

async fn update(engine: &Engine, conn: &mut Conn<'_>, registered: &Registered, entry: &Entry) -> Result<()> {
    let declared =
        engine.program.feature_of(entry.declared.kind).update(engine, conn, registered, entry).await?;

    observers::declare(conn, &declared).await?;
    deploys::add(conn, Some(&declared.name), &format!("a release changed {}", declared.name)).await?;
    declarations::make_current(conn, &declared.name, entry.fingerprint()).await
}

/// Records the version that an entry replaces, since a lane may have passed over events by it.
async fn note_replaced(
    conn: &mut Conn<'_>,
    registry: &Registry,
    registered: &Registered,
    entry: &Entry,
) -> Result<()> {
    if let [before] = &registered.declared.versions[..]
        && !entry.has_generations
        && !entry.declared.versions.contains(before)
        && let Some(track) = registry.tracks.iter().find(|track| track.id == registered.live_track)
    {
        let replaced = ReplacedVersion { version: before.clone(), wanted: track.events.clone() };
        let head = numbering::heads(conn).await?.remove(&entry.declared.sequence).unwrap_or(0);
        definitions::note_replaced(conn, track.id, &replaced, head).await?;
    }
    Ok(())
}

async fn record_keying(engine: &Engine, conn: &mut Conn<'_>, entry: &Entry, track: i64) -> Result<()> {
    match engine.program.observer(&entry.declared.name, entry.first_version.number) {
        Some(observer) => keyings::set(conn, track, &observer.keying()).await,
        None => Ok(()),
    }
}

/// Refuses a declaration under which what is stored for the name would mean something else.
fn check(program: &ProgramCode, registry: &Registry, entry: &Entry) -> Result<()> {
    program.feature_of(entry.declared.kind).check(registry, entry)?;
    let (Some(Registered { declared: before, .. }), declared) = (registry.registered(entry), &entry.declared)
    else {
        return Ok(());
    };

    // Under another kind or sequence, the name's cursor and queue would mean nothing.
    if (before.kind, &before.sequence) != (declared.kind, &declared.sequence) {
        // A name that is built on another takes that one's sequence, so it has no such setting to change.
        let setting =
            (before.kind == declared.kind && declared.details.parent.is_none()).then_some("sequence");
        let cause = format!(
            "the database has that name as a {} on the sequence `{}`; use a new name, or have an operator \
             forget the old one",
            before.kind.noun(),
            before.sequence
        );
        return Err(Mistake::new(setting, cause).into_error(declared.kind, &declared.name));
    }
    for (track, _) in registry.following_tracks(entry) {
        if declared.versions.iter().any(|own| own.number == track.version && own.by_stream != track.by_stream)
        {
            let cause = format!(
                "version {} has models under other keys; give the new keys a new version",
                track.version
            );
            let mistake = Mistake::new("key", cause).in_version(track.version);
            return Err(mistake.into_error(declared.kind, &declared.name));
        }
    }
    Ok(())
}

/// Fails unless the name is registered. The error suggests the nearest name. The program's own names are candidates
/// too, since a misspelt name may be meant for one that the database does not have yet.
pub(super) async fn require_registered(engine: &Engine, name: &str) -> Result<()> {
    let registered = observers::all(&mut engine.store.connect().await?).await?;
    let stored = registered.iter().map(|one| one.declared.name.as_str());
    if stored.clone().any(|one| one == name) {
        return Ok(());
    }
    let own = engine.entries.iter().map(|entry| entry.declared.name.as_str()).filter(|own| *own != name);
    Err(Error::UnknownName {
        name: name.to_owned(),
        nearest: nearest(name, stored.chain(own)).map(str::to_owned),
    })
}
