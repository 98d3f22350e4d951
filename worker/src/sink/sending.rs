//! Sends one batch to a sink: reads the models, writes them to the sink, and records them as sent.

use std::{collections::HashMap, mem, sync::Arc};

use super::{
    Mirror, SinkBatch, SinkCall, SinkChange,
    queries::{
        copies::{self, Copy},
        unsent::{self, Unsent},
    },
};
use crate::{
    Error, Result,
    db::Conn,
    error::failure::Reaction,
    hashes, json,
    key::Key,
    log::{Numbering, append},
    names::excerpt,
    reducer::queries::{erasure_keys, models::Collection},
    runtime::LaneContext,
};

pub(super) async fn send(
    mirror: &Mirror,
    context: &LaneContext,
    copy: &Copy,
    collection: &Collection,
) -> Result<()> {
    let mut transaction = context.engine.store.begin_under_lease(context.lease).await?;
    // The revision is drawn before the models are read, so that a higher revision never has an older model.
    let revision = copies::next_revision(&mut transaction, copy.sink).await?;
    let mut read = unsent::oldest(&mut transaction, copy, collection).await?;
    read.sort_by_key(|unsent| unsent.position.unwrap_or(i64::MAX));
    let due = match mirror.switches {
        true => read.iter().collect(),
        false => differing(&mut transaction, (mirror, copy.sink), &read).await?,
    };
    transaction.commit().await?;

    let (reducer, settings) = (mirror.reducer.clone(), context.engine.settings.clone());
    let batch =
        SinkBatch { reducer, copy: copy.id, revision, changes: Vec::new(), outbox: Arc::default(), settings };
    let refusals = write(mirror, &batch, &due).await?;
    if !refusals.is_empty() && !super::is_in_database(&mirror.name) {
        delete_if_erased(mirror, context, (copy, &batch), refusals.keys().map(|key| &**key).collect())
            .await?;
    }

    let mut transaction = context.engine.store.begin_under_lease(context.lease).await?;
    let outcomes: Vec<_> = read.iter().map(|one| (one, refusals.get(&one.key).map(String::as_str))).collect();
    unsent::settle(&mut transaction, copy, &outcomes).await?;
    if !mirror.switches {
        let written = due.into_iter().filter(|one| !refusals.contains_key(&one.key));
        record_hashes(&mut transaction, copy.sink, written.collect()).await?;
    }
    let drafts = mem::take(&mut *batch.outbox.lock()).into_iter();
    let mut drafts = Vec::from_iter(drafts.map(|draft| draft.published_by(&mirror.name)));
    append(&mut transaction, &mut drafts, None, Numbering::Now).await?;
    transaction.commit().await?;
    if !drafts.is_empty() {
        context.engine.wake_worker();
    }
    Ok(())
}

/// Returns the changes that a sink which is written in place does not have yet, going by the stored hashes.
async fn differing<'a>(
    conn: &mut Conn<'_>,
    (mirror, sink): (&Mirror, i64),
    read: &'a [Unsent],
) -> Result<Vec<&'a Unsent>> {
    let known = hashes::of(conn, sink, read.iter().map(|unsent| &*unsent.key).collect()).await?;
    let pairs = read.iter().zip(known);
    mirror
        .note_added(pairs.clone().filter(|(_, known)| known.is_none()).map(|(unsent, _)| unsent.key.clone()));
    let differing = pairs.filter(|(unsent, known)| unsent.model.as_deref().map(json::hash) != *known);
    let differing: Vec<_> = differing.map(|(unsent, _)| unsent).collect();
    // If the worker dies after the write and before it is recorded, nobody knows which model the sink has. So the
    // hashes are marked as unknown until then, and such keys are sent again.
    hashes::put(conn, sink, &differing.iter().map(|unsent| (unsent.key.clone(), hashes::UNKNOWN)).collect())
        .await?;
    Ok(differing)
}

/// Deletes from a sink the models that it has refused in their erased form, since it would otherwise keep the old ones.
async fn delete_if_erased(
    mirror: &Mirror,
    context: &LaneContext,
    (copy, empty): (&Copy, &SinkBatch),
    refused: Vec<&str>,
) -> Result<()> {
    let erased =
        erasure_keys::among(&mut context.engine.store.connect_for_bookkeeping().await?, copy.source, refused)
            .await?;
    if erased.is_empty() {
        return Ok(());
    }
    let changes = erased.into_iter().map(|key| SinkChange { key, model: None, position: None }).collect();
    mirror.call(SinkCall::Write(&SinkBatch { changes, ..empty.clone() })).await.map_err(Error::unavailable)
}

/// Stores the hash of each model that was written, and removes the hash of each that was deleted.
async fn record_hashes(conn: &mut Conn<'_>, sink: i64, written: Vec<&Unsent>) -> Result<()> {
    let kept = written.iter().filter_map(|one| Some((one.key.clone(), json::hash(one.model.as_deref()?))));
    hashes::put(conn, sink, &kept.collect()).await?;
    hashes::remove(
        conn,
        sink,
        written.iter().filter(|one| one.model.is_none()).map(|one| &*one.key).collect(),
    )
    .await
}

/// Writes the changes to the sink, in batches that are copies of `empty`. A batch that fails permanently is halved
/// until one model fails alone. Returns the reason for each model that the sink refused.
async fn write(mirror: &Mirror, empty: &SinkBatch, due: &[&Unsent]) -> Result<HashMap<Key, String>> {
    let (mut refusals, mut parts) = (HashMap::new(), vec![due]);
    while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
        let change = |unsent: &&Unsent| SinkChange {
            key: unsent.key.to_string(),
            model: unsent.model.clone(),
            position: unsent.position,
        };
        let batch = SinkBatch { changes: part.iter().map(change).collect(), ..empty.clone() };
        match (mirror.call(SinkCall::Write(&batch)).await, part) {
            (Ok(()), _) => {}
            (Err(failure), _) if failure.reaction != Reaction::GiveUp => {
                return Err(Error::unavailable(failure));
            }
            (Err(failure), [Unsent { key, .. }]) => {
                tracing::warn!(sink = mirror.name, key = &**key, "refused a model: {failure}");
                refusals.insert(key.clone(), excerpt(&format!("it refused `{key}`: {failure}"), 2000));
            }
            (Err(_), _) => {
                let (earlier, later) = part.split_at(part.len() / 2);
                parts.extend([later, earlier]);
            }
        }
    }
    Ok(refusals)
}
