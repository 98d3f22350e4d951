//! Gives each reducer's table the indexes that its declaration has, outside any lock that a reader or an operator needs.

use std::{sync::Arc, time::Duration};

use ensue_model::Kind;
use tokio::sync::oneshot;

use super::{Index, declaring::ReducerDetails, queries::collections};
use crate::{
    Error, Result,
    db::Conn,
    runtime::{
        Engine, Entry, lanes,
        registry::{
            declarations,
            observers::{self, Declaration},
        },
        tracks::{self, Role},
    },
};

/// How long a start waits for indexes. A large table takes longer, and PostgreSQL also waits for every older
/// transaction, so the work then goes on beside the program.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_MILLIS: std::ops::Range<u64> = 100..400;

pub(super) async fn reshape(engine: &Arc<Engine>, waits_to_the_end: bool) -> Result<()> {
    let mut told = spawn(engine);
    let outcome = match tokio::time::timeout(PATIENCE, &mut told).await {
        Ok(outcome) => outcome,
        Err(_) => {
            tracing::info!(
                "a reducer's index is still being built; on PostgreSQL that waits for older transactions"
            );
            if waits_to_the_end { told.await } else { Ok(Ok(())) }
        }
    };
    outcome.unwrap_or(Ok(()))
}

/// An error that nobody waits for any more is logged.
pub(super) fn spawn(engine: &Arc<Engine>) -> oneshot::Receiver<Result<()>> {
    let ((tell, told), engine) = (oneshot::channel(), engine.clone());
    tokio::spawn(async move {
        let all = async {
            for reducer in engine.entries.iter().filter(|entry| entry.declared.kind == Kind::Reducer) {
                let shaped = reshape_one(&engine, reducer).await;
                shaped.map_err(|error| cannot_shape(&reducer.declared.name, &error))?;
            }
            Ok(())
        };
        let outcome = all.await;
        // Otherwise the caller's handle might not be the last when it is dropped.
        drop(engine);
        if let Err(Err(error)) = tell.send(outcome) {
            tracing::warn!("{error}; the next start tries again");
        }
    });
    told
}

pub(super) fn cannot_shape(reducer: &str, error: &Error) -> Error {
    Error::Schema(format!("reducer `{reducer}`: its table cannot be made or changed: {error}"))
}

/// One change at a time, each after a fresh look, since other processes may be doing the same.
async fn reshape_one(engine: &Engine, entry: &Entry) -> Result<()> {
    let (name, mut wanted) = (&entry.declared.name, ReducerDetails::of(&entry.declared)?.indexes);
    loop {
        let mut conn = engine.store.connect().await?;
        let seen = declarations::all(&mut conn).await?;
        if !seen
            .iter()
            .any(|one| one.is_current && one.name == *name && one.fingerprint == entry.fingerprint())
        {
            return Ok(());
        }
        if present(&mut conn, entry).await?.is_some() {
            drop(conn);
            record(engine, entry).await?;
            continue;
        }
        let changes = collections::compare_indexes(&mut conn, name, &wanted).await?;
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
            // Another version's models may not fit a new index. That must not stop the replay which would replace them.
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

/// The reducer's record with the indexes that its table has, if it lists others.
async fn present(conn: &mut Conn<'_>, entry: &Entry) -> Result<Option<observers::Declaration>> {
    let all = observers::all(conn).await?.into_iter();
    let Some(mut stored) = all.map(|one| one.declared).find(|one| one.name == entry.declared.name) else {
        return Ok(None);
    };
    let recorded = ReducerDetails::of(&stored)?;
    let mut known: Vec<Index> =
        [recorded.indexes.clone(), ReducerDetails::of(&entry.declared)?.indexes].concat();
    known.sort_unstable();
    known.dedup();
    let missing = collections::compare_indexes(conn, &stored.name, &known).await?.missing;
    let present: Vec<_> = known.iter().filter(|index| !missing.contains(index)).cloned().collect();
    if present == recorded.indexes {
        return Ok(None);
    }
    stored.details.set(&ReducerDetails { indexes: present, ..recorded });
    Ok(Some(stored))
}

/// A fold checks its models against the recorded indexes.
async fn record(engine: &Engine, entry: &Entry) -> Result<()> {
    let mut transaction = engine.store.begin().await?;
    observers::revise(&mut transaction).await?;
    if let Some(reducer) = present(&mut transaction, entry).await? {
        observers::declare(&mut transaction, &reducer).await?;
        // A batch that was folded before may hold a model that a new index refuses, and could never be committed.
        for track in tracks::of(&mut transaction, &reducer.name).await? {
            if track.role != Role::Dropped {
                let lane = lanes::lock_only(&mut transaction, track.id).await?;
                lanes::revoke(&mut transaction, &lane).await?;
            }
        }
    }
    transaction.commit().await?;
    engine.note_change();
    Ok(())
}

async fn pause() {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(PAUSE_MILLIS))).await;
}

/// Whether a reducer lacks its table or has other indexes. That is an error where migrating is off.
pub(super) async fn needs_shaping(
    engine: &Engine,
    conn: &mut Conn<'_>,
    reducer: &Declaration,
) -> Result<bool> {
    match collections::pending(conn, &reducer.name, &ReducerDetails::of(reducer)?.indexes).await?.is_empty() {
        false if !engine.settings.migrates => Err(Error::Schema(format!(
            "reducer `{}` has no table or other indexes, and migrating is off; \
             run the SQL that `ensue migrate --print` gives",
            reducer.name
        ))),
        is_shaped => Ok(!is_shaped),
    }
}
