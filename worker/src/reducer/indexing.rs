//! Gives each reducer's table its declared indexes, outside any lock that a reader or an operator needs.

use std::{sync::Arc, time::Duration};

use ensue_model::Kind;
use tokio::sync::oneshot;

use super::{Index, declaring::ReducerDetails, queries::collections, view_changes};
use crate::{
    Error, Result,
    db::Conn,
    runtime::{
        Engine, Entry, lanes,
        registry::{
            declarations,
            observers::{self, Declaration},
        },
        tracks::{self, TrackRole},
    },
};

/// How long a starting program waits for its indexes. A large table takes longer, and PostgreSQL also waits for every
/// older transaction, so after this time the work goes on in the background.
const STARTUP_WAIT: Duration = Duration::from_secs(10);
/// The range of the random pause that is taken when another process is changing the same indexes.
const RETRY_PAUSE_MILLIS: std::ops::Range<u64> = 100..400;

/// Updates the indexes of all the program's reducers. Unless `waits_to_the_end` is set, it waits for at most
/// [`STARTUP_WAIT`]. The views come first and never go on in the background, since a query fails without its column.
pub(super) async fn update_all(engine: &Arc<Engine>, waits_to_the_end: bool) -> Result<()> {
    view_changes::update_all(engine, waits_to_the_end).await?;
    let mut receiver = spawn(engine);
    let outcome = match tokio::time::timeout(STARTUP_WAIT, &mut receiver).await {
        Ok(outcome) => outcome,
        Err(_) => {
            tracing::info!(
                "a reducer's index is still being built; on PostgreSQL that waits for older transactions"
            );
            if waits_to_the_end { receiver.await } else { Ok(Ok(())) }
        }
    };
    outcome.unwrap_or(Ok(()))
}

/// Starts a task that updates the views and indexes of all the program's reducers, and returns a receiver for its
/// result. If the receiver has been dropped, the task logs its error instead.
pub(super) fn spawn(engine: &Arc<Engine>) -> oneshot::Receiver<Result<()>> {
    let ((sender, receiver), engine) = (oneshot::channel(), engine.clone());
    tokio::spawn(async move {
        let all = async {
            view_changes::update_all(&engine, false).await?;
            for reducer in engine.entries.iter().filter(|entry| entry.declared.kind == Kind::Reducer) {
                let updated = update_one(&engine, reducer).await;
                updated.map_err(|error| schema_error(&reducer.declared.name, &error))?;
            }
            Ok(())
        };
        let outcome = all.await;
        // The engine is dropped before the result is sent. Otherwise the caller could go on to drop its own handle, and
        // that handle might not be the last.
        drop(engine);
        if let Err(Err(error)) = sender.send(outcome) {
            tracing::warn!("{error}; the next start tries again");
        }
    });
    receiver
}

pub(super) fn schema_error(reducer: &str, error: &Error) -> Error {
    Error::Schema(format!("reducer `{reducer}`: its table cannot be made or changed: {error}"))
}

/// Updates one reducer's indexes, for as long as this program's declaration is the current one.
///
/// Other processes may be doing the same, so each round reads the state afresh and makes one change. In order of
/// priority, it corrects the stored list of indexes, drops an unfinished index, builds a missing one, or drops a
/// surplus one.
async fn update_one(engine: &Engine, entry: &Entry) -> Result<()> {
    let (name, details) = (&entry.declared.name, ReducerDetails::of(&entry.declared)?);
    let (mut wanted, spared) = (details.all_indexes(), details.spared_indexes());
    loop {
        let mut conn = engine.store.connect().await?;
        if !is_current(&mut conn, entry).await? {
            return Ok(());
        }
        if corrected_declaration(&mut conn, entry).await?.is_some() {
            drop(conn);
            record_indexes(engine, entry).await?;
            continue;
        }
        let changes = collections::compare_indexes(&mut conn, name, &wanted, &spared).await?;
        let (unfinished, missing) =
            (changes.unfinished.first(), changes.missing.first().map(|&index| index.clone()));
        let surplus = changes.surplus.first().filter(|_| missing.is_none());
        if !engine.settings.migrates || unfinished.or(surplus).is_none() && missing.is_none() {
            return Ok(());
        }
        if collections::is_being_indexed(&mut conn, name).await? {
            drop(conn);
            pause().await;
            continue;
        }
        drop(conn);

        let mut conn = engine.store.connect_to_index().await?;
        let changed = match (unfinished.or(surplus), &missing) {
            (Some(index), _) => collections::drop_index(&mut conn, index).await,
            (None, Some(index)) => collections::add_index(&mut conn, name, index).await,
            (None, None) => Ok(()),
        };
        match (conn.settle(changed).await, missing) {
            (Ok(()), _) => {}
            // Another version's models may not fit a new index. The index is left out, since an error would stop the
            // replay that is to replace those models.
            (Err(error), Some(unfit)) if error.is_unfit_data() => {
                tracing::warn!(
                    "`{name}` has no index on `{}` yet, since a stored model does not fit it; it is made at the first \
                     start after that model's generation is dropped",
                    unfit.field
                );
                wanted.retain(|index| *index != unfit);
            }
            // Another process began the same change at the same moment.
            (Err(error), _)
                if matches!(error, Error::Conflict(_))
                    || error.is_duplicate_relation()
                    || error.is_unique_violation() =>
            {
                pause().await;
            }
            (Err(error), _) => return Err(error),
        }
    }
}

/// Whether this program's declaration of the reducer is the one in force.
pub(super) async fn is_current(conn: &mut Conn<'_>, entry: &Entry) -> Result<bool> {
    let (seen, name) = (declarations::all(conn).await?, &entry.declared.name);
    Ok(seen.iter().any(|one| one.is_current && one.name == *name && one.fingerprint == entry.fingerprint()))
}

/// Returns the reducer's stored declaration with the indexes that its table really has, or `None` if the stored list
/// needs no correction.
async fn corrected_declaration(conn: &mut Conn<'_>, entry: &Entry) -> Result<Option<observers::Declaration>> {
    let all = observers::all(conn).await?.into_iter();
    let Some(mut stored) = all.map(|one| one.declared).find(|one| one.name == entry.declared.name) else {
        return Ok(None);
    };
    let (recorded, own) = (ReducerDetails::of(&stored)?, ReducerDetails::of(&entry.declared)?);
    let mut known: Vec<Index> = [recorded.indexes.clone(), own.spared_indexes(), own.indexes].concat();
    known.sort_unstable();
    known.dedup();
    let missing = collections::compare_indexes(conn, &stored.name, &known, &[]).await?.missing;
    let present: Vec<_> = known.iter().filter(|index| !missing.contains(index)).cloned().collect();
    if present == recorded.indexes {
        return Ok(None);
    }
    stored.details.set(&ReducerDetails { indexes: present, ..recorded });
    Ok(Some(stored))
}

/// Stores the list of the indexes that the table really has. A fold checks its models against that list.
async fn record_indexes(engine: &Engine, entry: &Entry) -> Result<()> {
    let mut transaction = engine.store.begin().await?;
    observers::raise_revision(&mut transaction).await?;
    if let Some(reducer) = corrected_declaration(&mut transaction, entry).await? {
        observers::declare(&mut transaction, &reducer).await?;
        // A batch that was folded under the old list may hold a model that a new index refuses, and could then never be
        // committed. So each generation's lease is revoked, and its batch is folded again.
        for track in tracks::of(&mut transaction, &reducer.name).await? {
            if track.role != TrackRole::Dropped {
                let lane = lanes::lock_single(&mut transaction, track.id).await?;
                lanes::revoke(&mut transaction, &lane).await?;
            }
        }
    }
    transaction.commit().await?;
    engine.note_change();
    Ok(())
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(RETRY_PAUSE_MILLIS))).await;
}

/// Whether a reducer lacks its table, or its indexes or columns differ from the declared ones. If migrating is off,
/// either case is an error.
pub(super) async fn needs_schema_change(
    engine: &Engine,
    conn: &mut Conn<'_>,
    reducer: &Declaration,
) -> Result<bool> {
    match collections::pending(conn, reducer).await?.is_empty() {
        false if !engine.settings.migrates => Err(Error::Schema(format!(
            "reducer `{}` has no table, or other indexes or columns, and migrating is off; \
             run the SQL that `ensue migrate --print` gives",
            reducer.name
        ))),
        is_up_to_date => Ok(!is_up_to_date),
    }
}
