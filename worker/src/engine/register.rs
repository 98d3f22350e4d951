//! Records a program's observers, pollers and sinks in the database.

use ensue_model::Kind;

use super::{
    Engine,
    wiring::{Entry, check_view, mistake},
};
use crate::{
    Error, Result, Start,
    store::{
        Conn, collections, migrations, numbering,
        observers::{self, Declaration, Registered},
        pollers, pruning,
        tracks::{self, NewTrack, Role},
    },
};

/// Records whatever is new or has changed. A program that starts again unchanged writes nothing.
pub(crate) async fn register(engine: &Engine, entries: &[Entry], may_create_tables: bool) -> Result<()> {
    let mut conn = engine.store.connect().await?;
    let known = observers::all(&mut conn).await?;
    if entries.iter().all(|entry| known.iter().any(|registered| registered.declared == entry.declared)) {
        return Ok(());
    }
    // So that "now" is after every event that has been committed.
    numbering::number_all(&mut conn).await?;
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
                add(engine, &mut transaction, entry).await?;
            }
        }
        if entry.declared.kind == Kind::Reducer {
            shape_collection(&mut transaction, entry.declared.clone(), may_create_tables).await?;
        }
    }
    transaction.commit().await
}

async fn add(engine: &Engine, conn: &mut Conn<'_>, entry: &Entry) -> Result<()> {
    let Entry { declared, first_version, start } = entry;
    let starts_after = match start {
        Start::Beginning => pruning::pruned_to(conn, &declared.sequence).await?,
        Start::Now => numbering::heads(conn).await?.remove(&declared.sequence).unwrap_or(0),
    };
    observers::declare(conn, declared).await?;
    let (observer, lanes) = (declared.name.as_str(), declared.lanes);
    let new =
        NewTrack { observer, version: first_version, role: Role::Live, starts_after, ends_at: None, lanes };
    let (track, _) = tracks::create(conn, new).await?;

    if let Some(poller) = engine.program.poller(&declared.name) {
        pollers::create(conn, track, &poller.settings.table).await?;
    }
    Ok(())
}

async fn shape_collection(conn: &mut Conn<'_>, mut reducer: Declaration, may_change: bool) -> Result<()> {
    let (name, wanted) = (reducer.name.clone(), std::mem::take(&mut reducer.details.indexes));
    if collections::pending(conn, &name, &wanted).await?.is_empty() {
        return Ok(());
    }
    if !may_change {
        return Err(Error::Schema(format!(
            "reducer `{name}` has no table or other indexes, and migrating is off; \
             run the SQL that `ensue migrate --print` gives"
        )));
    }
    let cannot =
        |error| Error::Schema(format!("reducer `{name}`: its table cannot be made or changed: {error}"));
    collections::make_table(conn, &name, &wanted).await.map_err(cannot)?;
    // Another version's models may not fit a new index. That must not stop the replay which would replace them.
    for index in wanted {
        let mut savepoint = conn.savepoint().await?;
        let added = collections::add_index(&mut savepoint, &name, &index).await;
        match savepoint.settle(added).await {
            Ok(()) => reducer.details.indexes.push(index),
            Err(error) if error.is_unfit_data() => tracing::warn!(
                "`{name}` has no index on `{}` yet, since a stored model does not fit it; it is made at the first \
                 start after that model's generation is dropped and older transactions have ended",
                index.field
            ),
            Err(error) => return Err(cannot(error)),
        }
    }
    observers::declare(conn, &reducer).await
}

async fn update(conn: &mut Conn<'_>, registered: &Registered, declared: &Declaration) -> Result<()> {
    let before = &registered.declared;
    if let Some(other) = before.details.mirrors.as_ref().filter(|_| before.details != declared.details) {
        let cause =
            format!("the database has it mirroring `{other}`; use another target, or forget that sink");
        return Err(mistake(declared, cause));
    }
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
    let generations = tracks::of(conn, &declared.name).await?;
    for version in &declared.versions {
        let mut own =
            generations.iter().filter(|track| track.version == version.number && track.role != Role::Dropped);
        if own.any(|track| track.by_stream != version.by_stream) {
            let cause = format!(
                "version {} has models under other keys; give the new keys a new version",
                version.number
            );
            return Err(mistake(declared, cause));
        }
        tracks::set_events(conn, &declared.name, version).await?;
    }
    Ok(())
}

/// Warns of each hot generation that this program cannot feed, though it has the reducer.
pub(crate) async fn warn_of_stranded(engine: &Engine, entries: &[Entry]) -> Result<()> {
    for hot in
        tracks::all(&mut engine.store.connect().await?).await?.iter().filter(|track| track.role == Role::Live)
    {
        let (name, version) = (&hot.observer, hot.version);
        let declared = entries.iter().map(|entry| &entry.declared).find(|declared| declared.name == *name);
        if declared.is_some_and(|declared| declared.versions.iter().all(|known| known.number != version)) {
            tracing::warn!(
                "the hot generation of `{name}` is of version {version}, which this program does not have, so it \
                 stands still; build a new one with `replay {name} --swap`, or deploy version {version} too"
            );
        }
    }
    Ok(())
}
