//! Checks a program's wiring, and records it in the database.

use ensue_model::{Kind, Mode};

use super::{Engine, Program};
use crate::{
    Error, Result, Start,
    filter::Filter,
    names::check_name,
    observer::Observer,
    store::{
        Conn, events, migrations, models,
        observers::{self, Declaration, Registered, Version},
        pollers,
        tracks::{self, NewTrack, Role},
    },
};

/// A name as the program declares it, with what matters only the first time.
pub(crate) struct Entry {
    pub(crate) declared: Declaration,
    first_version: Version,
    start: Start,
}

/// One entry for each name, or the first wiring mistake.
pub(crate) fn entries(program: &Program) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    for observer in &program.observers {
        let same_reducer = |entry: &Entry| {
            (entry.declared.kind, observer.kind) == (Kind::Reducer, Kind::Reducer)
                && entry.declared.name == observer.name
        };
        if !entries.iter().any(same_reducer) {
            entries.push(observer_entry(program, observer)?);
        }
    }
    entries.extend(program.pollers.iter().map(|poller| {
        let first_version = Version { number: 1, events: Filter::default() };
        let declared = Declaration {
            name: poller.name.clone(),
            kind: Kind::Poller,
            sequence: poller.sequence.clone(),
            versions: vec![first_version.clone()],
            lanes: 1,
            mode: None,
            sync_obstacle: None,
        };
        Entry { declared, first_version, start: Start::Beginning }
    }));

    for (index, Entry { declared, .. }) in entries.iter().enumerate() {
        check_name(&declared.name)
            .map_err(|cause| Error::Wiring(format!("the {} {cause}", declared.kind)))?;
        check_name(&declared.sequence).map_err(|cause| mistake(declared, format!("the sequence {cause}")))?;
        if let Some(twin) = entries[..index].iter().find(|other| other.declared.name == declared.name) {
            return Err(mistake(declared, format!("a {} has the same name; rename one", twin.declared.kind)));
        }
        check_view(declared, entries[..index].iter().map(|entry| &entry.declared))?;
    }
    Ok(entries)
}

fn observer_entry(program: &Program, observer: &Observer) -> Result<Entry> {
    let is_version = |other: &&Observer| other.name == observer.name && other.kind == Kind::Reducer;
    let mut builds: Vec<&Observer> = match observer.kind {
        Kind::Reducer => program.observers.iter().map(|other| &**other).filter(is_version).collect(),
        _ => vec![observer],
    };
    builds.sort_by_key(|build| build.version);
    let version = |build: &Observer| Version { number: build.version, events: build.filter.clone() };
    let handler = program.handlers.iter().find(|handler| handler.name == observer.name);
    let declared = Declaration {
        name: observer.name.clone(),
        kind: observer.kind,
        sequence: observer.options.sequence.clone(),
        versions: builds.iter().map(|build| version(build)).collect(),
        lanes: observer.options.lanes,
        mode: handler.map(|handler| handler.mode),
        sync_obstacle: handler.and_then(|handler| handler.sync_obstacle()).map(str::to_owned),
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
    let first = match builds.iter().filter(|build| build.hot_at_first).collect::<Vec<_>>()[..] {
        [] => builds.last().unwrap_or(&observer),
        [marked] => marked,
        _ => return Err(mistake(&declared, "two versions are marked hot; mark one")),
    };
    Ok(Entry { first_version: version(first), start: observer.options.start, declared })
}

/// A reducer's view has its name with hyphens as underscores, so different names can still collide.
fn check_view<'a>(declared: &Declaration, others: impl Iterator<Item = &'a Declaration>) -> Result<()> {
    if declared.kind != Kind::Reducer {
        return Ok(());
    }
    let view = models::view_name(&declared.name);
    if view == "publish" {
        return Err(mistake(
            declared,
            "its view would have the name that events are published by; rename it",
        ));
    }
    let mut reducers = others.filter(|other| other.kind == Kind::Reducer && other.name != declared.name);
    match reducers.find(|other| models::view_name(&other.name) == view) {
        Some(other) => {
            Err(mistake(declared, format!("it would share a view with `{}`; rename one", other.name)))
        }
        None => Ok(()),
    }
}

/// Records whatever is new or has changed. A program that starts again unchanged writes nothing.
pub(crate) async fn register(engine: &Engine, entries: &[Entry], may_create_tables: bool) -> Result<()> {
    let mut conn = engine.store.connect().await?;
    let known = observers::all(&mut conn).await?;
    if entries.iter().all(|entry| known.iter().any(|registered| registered.declared == entry.declared)) {
        return Ok(());
    }
    // So that "now" is after every event that has been committed.
    events::number_all(&mut conn).await?;
    drop(conn);

    let mut transaction = engine.store.begin().await?;
    migrations::lock_schema(&mut transaction).await?;
    observers::revise(&mut transaction).await?;
    let known = observers::all(&mut transaction).await?;
    for entry in entries {
        match known.iter().find(|registered| registered.declared.name == entry.declared.name) {
            Some(registered) => update(&mut transaction, registered, &entry.declared).await?,
            None => {
                check_view(&entry.declared, known.iter().map(|registered| &registered.declared))?;
                add(engine, &mut transaction, entry, may_create_tables).await?;
            }
        }
    }
    transaction.commit().await
}

async fn add(engine: &Engine, conn: &mut Conn<'_>, entry: &Entry, may_create_tables: bool) -> Result<()> {
    let Entry { declared, first_version, start } = entry;
    let starts_after = match start {
        Start::Beginning => 0,
        Start::Now => events::heads(conn).await?.remove(&declared.sequence).unwrap_or(0),
    };
    observers::declare(conn, declared).await?;
    let (observer, lanes) = (declared.name.as_str(), declared.lanes);
    let new =
        NewTrack { observer, version: first_version, role: Role::Live, starts_after, ends_at: None, lanes };
    let (track, _) = tracks::create(conn, new).await?;

    if let Some(poller) = engine.program.pollers.iter().find(|poller| poller.name == declared.name) {
        pollers::create(conn, track, &poller.table).await?;
    }
    if declared.kind == Kind::Reducer && !models::exists(conn, observer).await? {
        if !may_create_tables {
            return Err(Error::Schema(format!(
                "reducer `{observer}` has no table, and migrating is off; run the SQL that `ensue migrate --print` gives"
            )));
        }
        models::create(conn, observer).await?;
    }
    Ok(())
}

async fn update(conn: &mut Conn<'_>, registered: &Registered, declared: &Declaration) -> Result<()> {
    let before = &registered.declared;
    // Its cursor and its queue would mean nothing.
    if (before.kind, &before.sequence) != (declared.kind, &declared.sequence) {
        return Err(mistake(
            declared,
            format!(
                "the database has that name as a {} on the sequence `{}`; use a new name, or have an operator \
                 forget the old one",
                before.kind, before.sequence
            ),
        ));
    }
    observers::declare(conn, declared).await?;
    for version in &declared.versions {
        tracks::set_events(conn, &declared.name, version).await?;
    }
    Ok(())
}

fn mistake(declared: &Declaration, cause: impl std::fmt::Display) -> Error {
    Error::miswired(declared.kind, &declared.name, cause)
}
