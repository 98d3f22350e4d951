//! Brings one generation in line with the erased events: first its index, and then its models.
//!
//! Each part can be done again after a crash. The keys are stored before the index loses them.

use std::collections::{BTreeMap, BTreeSet};

use ensue_model::ErasurePlace;

use super::{
    generation::{ErasedGeneration, KeyFold},
    keys::ChosenKeys,
    pages::ListPages,
};
use crate::{
    Result,
    db::{Conn, PAGE_BYTES},
    erasing::{Deletion, ErasureOutcome, Turn},
    key::Key,
    reducer::{
        actions::mark_dropped,
        queries::{
            erasure_keys::{self, KeyState},
            generations, key_events,
            models::{self, Collection, ModelWrites},
        },
    },
    runtime::{
        erased, lanes,
        registry::observers,
        tracks::{self, Track, TrackRole},
    },
};

const KEYS_PER_TRANSACTION: usize = 100;

/// Whether a generation has nothing left of the events that have been erased so far.
pub(crate) fn is_done(turn: &Turn<'_>, track: &Track) -> bool {
    track.role == TrackRole::Dropped || turn.noted::<i64>(track.id) >= turn.hold.progress.round
}

pub(super) async fn erase(turn: &mut Turn<'_>, generation: &ErasedGeneration<'_>) -> Result<ErasureOutcome> {
    let ErasedGeneration { engine, track, .. } = generation;
    if is_done(turn, track) {
        return Ok(ErasureOutcome::Done);
    }
    let (mut chosen, done) = (generation.chosen(&turn.scope), turn.noted::<i64>(track.id));
    chosen.retain(|_, one| one.round > Some(done));
    let (name, deletion) = (&track.observer, turn.plan.deletions.get(&track.id).cloned());
    if !chosen.is_empty() && track.reindexing {
        return Ok(ErasureOutcome::Waits(format!(
            "the key index of `{name}` is unfinished; let `reindex` finish, or run it again"
        )));
    }
    let keys = generation.chosen_keys(&mut engine.store.connect().await?, &turn.scope, &chosen).await?;
    let mut states = BTreeMap::new();
    if let Some(Deletion::Keys(listed)) = deletion.as_ref().filter(|_| done == 0) {
        states.extend(
            listed.iter().map(|key| (Key::from(&**key), KeyState { round: 1, has_lost_events: false })),
        );
    }
    for (key, positions) in keys.old.iter().chain(&keys.erased) {
        let state: &mut KeyState = states.entry(key.clone()).or_default();
        state.round =
            positions.iter().filter_map(|position| chosen.get(position)?.round).fold(state.round, i64::max);
        state.has_lost_events = !track.by_stream && !keys.leaving(key).is_empty();
    }
    let lacks_code =
        generation.code.is_none() && deletion.as_ref().is_none_or(|one| matches!(one, Deletion::Keys(_)));
    // An earlier turn may have moved the events out of the index, and left their old keys unfolded.
    let left =
        erasure_keys::unfolded(&mut engine.store.connect().await?, turn.hold.erasure, track.id).await?;
    if lacks_code && !(states.is_empty() && left.is_empty()) {
        let number = track.generation;
        return Ok(ErasureOutcome::Waits(format!(
            "it needs a worker that has the code of generation {number} of `{name}`"
        )));
    }

    if !states.is_empty() {
        let mut conn = turn.hold.begin().await?;
        erasure_keys::add(&mut conn, turn.hold.erasure, track, &states).await?;
        let is_live = tracks::of(&mut conn, name)
            .await?
            .iter()
            .any(|one| one.id == track.id && one.role == TrackRole::Live);
        if matches!(deletion, Some(Deletion::Track)) && !is_live {
            observers::raise_revision(&mut conn).await?;
            mark_dropped(&mut conn, track).await?;
            count(turn, track, ErasurePlace::Models, states.len());
            return turn.commit(conn).await.map(|()| ErasureOutcome::Done);
        }
        turn.commit(conn).await?;
    }
    if !track.by_stream {
        update_index(turn, track, &keys).await?;
    }
    let unfolded =
        erasure_keys::unfolded(&mut engine.store.connect().await?, turn.hold.erasure, track.id).await?;
    for keys in unfolded.chunks(KEYS_PER_TRANSACTION) {
        while !fold_again(turn, generation, keys, deletion.as_ref()).await? {}
    }
    // A model that several rounds have folded counts once.
    let all = erasure_keys::count(&mut engine.store.connect().await?, turn.hold.erasure, track.id).await?;
    turn.hold.progress.places.limit(ErasurePlace::Models, (name, track.generation), all);
    turn.note(track.id, turn.hold.progress.round);
    turn.save().await.map(|()| ErasureOutcome::Done)
}

/// Moves the erased events to the keys that they have now.
async fn update_index(turn: &mut Turn<'_>, track: &Track, keys: &ChosenKeys) -> Result<()> {
    let changed =
        keys.all().into_iter().filter(|key| !keys.leaving(key).is_empty() || !keys.joining(key).is_empty());
    let mut rows_by_key = BTreeMap::<_, Vec<_>>::new();
    keys.rows.iter().for_each(|row| rows_by_key.entry(&row.key).or_default().push(row));
    for changed in Vec::from_iter(changed).chunks(KEYS_PER_TRANSACTION) {
        let mut conn = turn.hold.begin().await?;
        // A generation that has been dropped meanwhile has no lane, and must get no further rows.
        if lanes::lock(&mut conn, track.id).await?.is_empty() {
            return Ok(());
        }
        for key in changed {
            let (rows, leaving) = (rows_by_key.remove(key).unwrap_or_default(), keys.leaving(key));
            let kept =
                rows.iter().flat_map(|row| &row.positions).filter(|position| !leaving.contains(position));
            let positions = BTreeSet::from_iter(kept.copied().chain(keys.joining(key)));
            key_events::replace(&mut conn, track.id, key, &rows, &positions).await?;
            count(turn, track, ErasurePlace::KeyIndex, leaving.len());
        }
        turn.commit(conn).await?;
    }
    Ok(())
}

/// A key's model, and the positions that it was folded from.
#[derive(Default)]
struct Refolded {
    positions: Vec<i64>,
    fold: KeyFold,
}

/// Folds these keys again, and stores their models. Returns false if it must be done again, because another erasure has
/// changed events meanwhile.
///
/// The keys are folded before the lane is locked. Under the lock, only the events that the lane has finished since are left.
async fn fold_again(
    turn: &mut Turn<'_>,
    generation: &ErasedGeneration<'_>,
    keys: &[Key],
    deletion: Option<&Deletion>,
) -> Result<bool> {
    let ErasedGeneration { engine, track, .. } = generation;
    let is_deleted = |key: &str| match deletion {
        Some(Deletion::Keys(listed)) => listed.contains(key),
        other => other.is_some(),
    };
    let mut refolded =
        BTreeMap::from_iter(keys.iter().filter(|key| !is_deleted(key)).map(|key| (key, Refolded::default())));
    let mut conn = engine.store.connect().await?;
    let rewrites = erased::rewrites(&mut conn).await?;
    let seen = lanes::all(&mut conn)
        .await?
        .into_iter()
        .find(|lane| lane.track == track.id)
        .map(|lane| lane.checkpoints);
    catch_up(generation, &mut conn, &mut refolded).await?;
    drop(conn);

    let mut conn = turn.hold.begin().await?;
    if erased::rewrites(&mut conn).await? != rewrites {
        return Ok(false);
    }
    let Some(lane) = lanes::lock(&mut conn, track.id).await?.pop() else { return Ok(true) };
    if Some(lane.checkpoints) != seen {
        catch_up(generation, &mut conn, &mut refolded).await?;
    }
    let (collection, names) = (Collection::of(track), Vec::from_iter(keys.iter().map(|key| &**key)));
    let mut stored = Vec::new();
    while stored.len() < keys.len() {
        stored.extend(models::load(&mut conn, &collection, &names[stored.len()..], PAGE_BYTES).await?);
    }
    let (mut writes, mut has_changes) = (ModelWrites::new(collection), false);
    for (key, stored) in keys.iter().zip(stored) {
        let Refolded { positions, fold } = refolded.remove(key).unwrap_or_default();
        let (before, position) = stored.unzip();
        if before != fold.model {
            writes.set(
                key.clone(),
                before.is_some(),
                fold.model,
                position.max(positions.last().copied()).unwrap_or(0),
            );
            has_changes = true;
        }
    }
    if has_changes {
        // The lane's worker may have an old model in memory, so it must start again from its checkpoint.
        observers::raise_revision(&mut conn).await?;
        lanes::revoke(&mut conn, &lane).await?;
        models::write(&mut conn, &writes).await?;
        generations::count_models(&mut conn, track.id, writes.growth).await?;
    }
    erasure_keys::mark_folded(&mut conn, turn.hold.erasure, track.id, keys).await?;
    count(turn, track, ErasurePlace::Models, keys.len());
    turn.commit(conn).await?;
    engine.note_change();
    Ok(true)
}

/// Folds the events of each key that the generation has finished, and that are not in the key's fold yet.
async fn catch_up(
    generation: &ErasedGeneration<'_>,
    conn: &mut Conn<'_>,
    all: &mut BTreeMap<&Key, Refolded>,
) -> Result<()> {
    let ErasedGeneration { sequence, track, .. } = generation;
    let names = Vec::from_iter(all.keys().map(|key| &***key));
    let finished = key_events::finished_of_each(conn, sequence, track, &names).await?;
    let (mut folds, mut unfolded) = (Vec::new(), Vec::new());
    for (refolded, finished) in all.values_mut().zip(finished) {
        let positions = finished.folded();
        if !positions.starts_with(&refolded.positions) {
            *refolded = Refolded::default();
        }
        unfolded.push(positions[refolded.positions.len()..].to_vec());
        refolded.positions = positions;
        folds.push(&mut refolded.fold);
    }
    let mut pages = ListPages::new(unfolded.iter().map(Vec::as_slice));
    while let Some(page) = pages.next(conn, sequence).await? {
        for (index, events) in page {
            generation.fold(names[index], events, folds[index]).await?;
        }
    }
    Ok(())
}

fn count(turn: &mut Turn<'_>, track: &Track, place: ErasurePlace, count: usize) {
    turn.hold.progress.places.add_in(place, (Some(&track.observer), Some(track.generation)), count as u64);
}
