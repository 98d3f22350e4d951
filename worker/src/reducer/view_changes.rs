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
    runtime::{Engine, Entry},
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
    if !engine.settings.migrates {
        return Ok(());
    }
    for entry in engine.entries.iter().filter(|entry| entry.declared.kind == Kind::Reducer) {
        let (name, began, mut has_logged) = (&entry.declared.name, Instant::now(), false);
        loop {
            match try_to_update(engine, entry).await {
                Ok(()) => break,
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
    Ok(())
}

async fn try_to_update(engine: &Engine, entry: &Entry) -> Result<()> {
    // A program that starts again unchanged takes no lock.
    if pending(&mut engine.store.connect().await?, entry).await?.is_empty() {
        return Ok(());
    }
    let mut transaction = engine.store.begin().await?;
    migrations::lock_schema(&mut transaction).await?;
    let mut sql = pending(&mut transaction, entry).await?;
    if sql.is_empty() {
        return transaction.commit().await;
    }
    if transaction.dialect() == Dialect::Postgres {
        sql.insert_str(0, LIMIT_LOCK_WAIT);
    }
    let changed = Sql::script(&mut transaction, sql).await;
    transaction.settle(changed).await
}

async fn pending(conn: &mut Conn<'_>, entry: &Entry) -> Result<String> {
    let name = &entry.declared.name;
    // An operator may have forgotten the reducer since it was registered.
    if !collections::exists(conn, name).await? {
        return Ok(String::new());
    }
    // A release whose declaration is not in force still needs its columns, but must not undo the other's changes.
    let scope = if indexing::is_current(conn, entry).await? { Scope::All } else { Scope::Additions };
    views::pending(conn, name, &ReducerDetails::of(&entry.declared)?.columns, scope).await
}
