//! Gives each reducer's view its declared columns, without holding up the view's readers for long.

use std::time::{Duration, Instant};

use ensue_model::Kind;

use super::{
    declaring::ReducerDetails,
    indexing,
    queries::{
        collections,
        views::{self, Scope},
    },
};
use crate::{
    Error, Result,
    db::{Conn, Dialect, Sql, migrations},
    runtime::{
        Engine, Entry,
        registry::observers,
        tracks::{self, TrackRole},
    },
};

/// On PostgreSQL a change waits for every transaction that has read the view, and new readers queue behind the change.
/// So each try gives up after a short time.
const LIMIT_LOCK_WAIT: &str = "SET LOCAL lock_timeout = '100ms';\n";
/// The range of the random pause between tries, in which readers do not wait at all.
const RETRY_PAUSE_MILLIS: std::ops::Range<u64> = 400..900;
/// How long a starting program goes on trying.
const STARTUP_WAIT: Duration = Duration::from_secs(60);

/// Updates the views of all the program's reducers. Unless `waits_to_the_end` is set, it fails if a view is in use for
/// all of [`STARTUP_WAIT`].
pub(super) async fn update_all(engine: &Engine, waits_to_the_end: bool) -> Result<()> {
    for entry in engine.entries.iter().filter(|entry| entry.declared.kind == Kind::Reducer) {
        update(engine, &entry.declared.name, Some(entry), waits_to_the_end).await?;
    }
    Ok(())
}

/// Moves the columns that have been waiting for the generation which is now hot. The swap stands even if this fails, and
/// the next start tries again.
pub(super) async fn follow_swap(engine: &Engine, reducer: &str) {
    if let Err(error) = update(engine, reducer, None, false).await {
        tracing::warn!(
            "the view of `{reducer}` could not be updated after its swap, so run `migrate`: {error}"
        );
    }
}

/// Updates a view to this program's entry, or with `None` to the declaration in force.
async fn update(engine: &Engine, name: &str, entry: Option<&Entry>, waits_to_the_end: bool) -> Result<()> {
    if !engine.settings.migrates {
        return Ok(());
    }
    let (began, mut has_logged) = (Instant::now(), false);
    loop {
        match try_to_update(engine, name, entry).await {
            Ok(()) => return Ok(()),
            Err(Error::Conflict(_)) if waits_to_the_end || began.elapsed() < STARTUP_WAIT => {}
            Err(Error::Conflict(_)) => {
                return Err(Error::Schema(format!(
                    "reducer `{name}`: its view cannot get its columns while another transaction uses it; end \
                         that transaction, or run `ensue migrate`, which waits for it"
                )));
            }
            Err(error @ Error::Database(_)) => return Err(indexing::schema_error(name, &error)),
            Err(error) => return Err(error),
        }
        if !std::mem::replace(&mut has_logged, true) {
            tracing::info!(
                "the view of `{name}` gets its columns once the transactions that use it have ended"
            );
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(RETRY_PAUSE_MILLIS))).await;
    }
}

async fn try_to_update(engine: &Engine, name: &str, entry: Option<&Entry>) -> Result<()> {
    // A program that starts again unchanged takes no lock.
    if pending(&mut engine.store.connect().await?, name, entry).await?.is_empty() {
        return Ok(());
    }
    let mut transaction = engine.store.begin().await?;
    migrations::lock_schema(&mut transaction).await?;
    let mut sql = pending(&mut transaction, name, entry).await?;
    if sql.is_empty() {
        return transaction.commit().await;
    }
    if transaction.dialect() == Dialect::Postgres {
        sql.insert_str(0, LIMIT_LOCK_WAIT);
    }
    let changed = Sql::script(&mut transaction, sql).await;
    transaction.settle(changed).await
}

async fn pending(conn: &mut Conn<'_>, name: &str, entry: Option<&Entry>) -> Result<String> {
    // An operator may have forgotten the reducer since it was registered.
    if !collections::exists(conn, name).await? {
        return Ok(String::new());
    }
    let all = observers::all(conn).await?;
    let in_force = all.iter().map(|one| &one.declared).find(|declared| declared.name == name);
    let Some(declared) = entry.map(|entry| &entry.declared).or(in_force) else { return Ok(String::new()) };
    let hot = tracks::of(conn, name).await?.into_iter().find(|track| track.role == TrackRole::Live);
    let has_built_hot = hot.is_none_or(|hot| {
        declared.versions.iter().any(|own| own.number == hot.version && own.definition == hot.definition)
    });
    let scope = match entry {
        // A release whose declaration is not in force still needs its columns, but must not undo the other's changes.
        Some(entry) if !indexing::is_current(conn, entry).await? => Scope::Additions,
        // After a return to an earlier release, the hot models may lack the fields that its columns show.
        _ if !has_built_hot => Scope::SameFields,
        _ => Scope::All,
    };
    views::pending(conn, name, &ReducerDetails::of(declared)?.columns, scope).await
}
