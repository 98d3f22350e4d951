//! Erases what the kernel has of a chosen event besides its row in the log: its messages' keys and causes, its edits, and
//! its attempts. An error may quote the event in any form, so all of its text goes.

use std::collections::{BTreeSet, HashSet};

use ensue_model::{ErasurePlace, FailureClass};

use super::rewriting::Rewrite;
use crate::{
    Result,
    db::{Conn, Rows, Sql},
    erasing::{ErasureScope, PLACEHOLDER, Places, Turn},
    json,
    key::Key,
    runtime::{
        Engine, OtherSelector,
        operator::find_in,
        queue::checkpoint,
        registry::observers,
        tracks::{self, Track},
    },
};

/// The condition that a row is about one of `{positions}`, on one of `{tracks}`.
const IS_CHOSEN: &str = "track {pg: = ANY(ARRAY(SELECT id FROM {tracks} t))} {sqlite: IN (SELECT id FROM {tracks} t)}
    AND position {pg: = ANY(ARRAY(SELECT wanted FROM {positions} p))} {sqlite: IN (SELECT wanted FROM {positions} p)}";
const POSITIONS_PER_QUERY: usize = 1000;

pub(super) struct ChosenMessage {
    pub(super) track: i64,
    position: i64,
    key: Option<Key>,
    /// The type and the class of the message's last failure, if it has had one.
    failure: Option<(String, FailureClass)>,
}

/// Returns the tracks that read a sequence.
pub(super) async fn followers(engine: &Engine, conn: &mut Conn<'_>, sequence: &str) -> Result<Vec<Track>> {
    let (mut observers, mut all) = (observers::all(conn).await?, tracks::all(conn).await?);
    observers.retain(|one| {
        one.declared.sequence == sequence && engine.program.feature_of(one.declared.kind).follows_log()
    });
    all.retain(|track| observers.iter().any(|one| one.declared.name == track.observer));
    Ok(all)
}

/// Counts the chosen events' messages, edits and attempts. Returns their texts, which need no search for values.
pub(super) async fn preview(scope: &ErasureScope, places: &mut Places) -> Result<HashSet<String>> {
    const TEXTS: [(ErasurePlace, &str); 3] = [
        (ErasurePlace::Messages, "SELECT cause, NULL, NULL FROM ensue._queue WHERE {is_chosen}"),
        (ErasurePlace::Edits, "SELECT NULL, NULL, NULL FROM ensue._edits WHERE {is_chosen}"),
        (ErasurePlace::Attempts, "SELECT message, answer, backtrace FROM ensue._attempts WHERE {is_chosen}"),
    ];
    let (conn, mut texts) = (&mut scope.engine.store.connect().await?, HashSet::new());
    for (sequence, chosen) in scope.chosen.by_sequence() {
        let tracks = followers(&scope.engine, conn, sequence).await?;
        for positions in Vec::from_iter(chosen.into_keys()).chunks(POSITIONS_PER_QUERY) {
            for (place, query) in TEXTS {
                let found = Sql::new(query).chosen(&tracks, positions.iter().copied());
                let found =
                    found.all(conn, |row| Ok([row.maybe::<String>()?, row.maybe()?, row.maybe()?])).await?;
                places.add(place, None, found.len() as u64);
                texts.extend(found.into_iter().flatten().flatten());
            }
        }
    }
    Ok(texts)
}

pub(super) async fn queued(
    conn: &mut Conn<'_>,
    tracks: &[Track],
    batch: &[Rewrite],
) -> Result<Vec<ChosenMessage>> {
    Sql::new("SELECT track, position, key, type, class FROM ensue._queue WHERE {is_chosen}")
        .chosen(tracks, positions(batch))
        .all(conn, |row| {
            Ok(ChosenMessage {
                track: row.named("track")?,
                position: row.named("position")?,
                key: row.maybe_named("key")?,
                failure: row.maybe_named("type")?.zip(row.maybe_named("class")?),
            })
        })
        .await
}

/// Erases the records of a batch's events. The lanes that have messages of them must have been revoked.
pub(super) async fn erase(
    turn: &mut Turn<'_>,
    conn: &mut Conn<'_>,
    tracks: &[Track],
    batch: &[Rewrite],
) -> Result<()> {
    let event_at = |position| batch.iter().find(|one| one.before.position() == position);
    let (rows, registered) = (queued(conn, tracks, batch).await?, observers::all(conn).await?);
    for track in tracks {
        let kind = find_in(&registered, &track.observer, None)?.declared.kind;
        let (has_generations, mut freed) =
            (turn.scope.engine.program.feature_of(kind).has_generations(), BTreeSet::new());
        for (row, event) in rows
            .iter()
            .filter(|row| row.track == track.id)
            .filter_map(|row| Some((row, event_at(row.position)?)))
        {
            let key = row.key.as_ref().and_then(|key| key_after(turn, (track, has_generations), key, event));
            update_message(conn, row, key.as_deref(), event.after.is_wholly_erased()).await?;
            if key != row.key {
                freed.extend(row.key.iter().cloned().chain(key));
            }
        }
        if !freed.is_empty() {
            checkpoint::free_keys(conn, track.id, &Vec::from_iter(freed)).await?;
        }
    }
    turn.count(ErasurePlace::Messages, None, rows.len() as u64);

    let edits = Sql::new("SELECT track, position, number, data FROM ensue._edits WHERE {is_chosen}");
    let edits = edits
        .chosen(tracks, positions(batch))
        .all(conn, |row| Ok((row.get()?, row.get()?, row.get()?, row.get()?)));
    let edits: Vec<(i64, i64, i64, String)> = edits.await?;
    turn.count(ErasurePlace::Edits, None, edits.len() as u64);
    for (track, position, number, data) in edits {
        let Some(event) = event_at(position) else { continue };
        let data = edit_after(&turn.scope, event, data)?;
        let edit = match &data {
            Some(data) => {
                Sql::new("UPDATE ensue._edits SET data = {data} WHERE {is_edit}").bind("data", data)
            }
            None => Sql::new("DELETE FROM ensue._edits WHERE {is_edit}"),
        };
        let edit = edit.nested("is_edit", "track = {track} AND position = {position} AND number = {number}");
        edit.bind("track", track).bind("position", position).bind("number", number).execute(conn).await?;
    }

    let attempts = Sql::new(
        "UPDATE ensue._attempts SET message = {erased}, answer = CASE WHEN answer IS NOT NULL THEN {erased} END, backtrace = NULL
        WHERE {is_chosen} AND class <> 'undeployed'",
    );
    let count = attempts.chosen(tracks, positions(batch)).bind("erased", PLACEHOLDER).execute(conn).await?;
    turn.count(ErasurePlace::Attempts, None, count);
    Ok(())
}

/// Returns the key that a message is to have once its event is erased.
///
/// A generation stores models under its keys. So its message gets no key, and is then folded in its right place under
/// whichever key the event now has. Other messages get a key that stands for the old one, and so keep their order.
fn key_after(
    turn: &Turn<'_>,
    (track, has_generations): (&Track, bool),
    key: &Key,
    event: &Rewrite,
) -> Option<Key> {
    let (engine, stream) = (&turn.scope.engine, event.before.meta.stream());
    let code = engine.program.code_for(track);
    let is_kept = match &code {
        _ if event.after.is_wholly_erased() => return None,
        _ if stream == Some(key) && (track.by_stream || code.is_none()) => true,
        Some(code) => code.message(event.after.clone(), &OtherSelector::Same).key.as_ref() == Some(key),
        None => !has_generations && !turn.scope.values.is_in(key),
    };
    match is_kept {
        true => Some(key.clone()),
        false if has_generations => None,
        false => {
            Some(format!("erased-{:016x}", json::hash_parts([&*turn.plan.salt, key].into_iter())).into())
        }
    }
}

/// Returns the data that an edit is to have, or `None` if the edit goes with all of its event's data.
fn edit_after(scope: &ErasureScope, event: &Rewrite, data: String) -> Result<Option<String>> {
    if event.after.is_wholly_erased() {
        return Ok(None);
    }
    let mut edited = event.before.clone();
    edited.replace_data(data);
    let data = scope.erased_form(&edited, event.chosen.place)?.event.unwrap_or(edited).data;
    // An edit may have moved or copied the values to other fields.
    let data = data.as_deref().and_then(|json| scope.values.scrub_json(json, &[])).or(data);
    Ok(Some(data.unwrap_or_else(|| "null".to_owned())))
}

/// A message whose event is wholly erased becomes due, so that its lane passes over it. So does one that is held, if it
/// has no key any more.
async fn update_message(
    conn: &mut Conn<'_>,
    row: &ChosenMessage,
    key: Option<&str>,
    is_whole: bool,
) -> Result<()> {
    let failure = row.failure.as_ref().filter(|(_, class)| *class != FailureClass::Undeployed);
    Sql::new(
        "UPDATE ensue._queue SET key = {key}, edits = CASE WHEN {is_whole} THEN 0 ELSE edits END,
            cause = CASE WHEN {cluster} IS NULL THEN cause ELSE {erased} END, cluster = coalesce({cluster}, cluster),
            due_at = CASE WHEN {becomes_due} THEN {now} ELSE due_at END,
            state = CASE WHEN {becomes_due} THEN 'waiting' ELSE state END
        WHERE track = {track} AND position = {position}",
    )
    .nested("becomes_due", "{is_whole} AND state <> 'discarded' OR {key} IS NULL AND state = 'held'")
    .bind("key", key)
    .bind("is_whole", is_whole)
    .bind("erased", PLACEHOLDER)
    .bind("cluster", failure.map(|(event_type, class)| checkpoint::cluster(event_type, *class, PLACEHOLDER)))
    .bind("track", row.track)
    .bind("position", row.position)
    .execute(conn)
    .await
    .map(drop)
}

fn positions(batch: &[Rewrite]) -> impl Iterator<Item = i64> {
    batch.iter().map(|one| one.before.position())
}

impl Sql<'_> {
    /// Fills the slot `{is_chosen}`.
    fn chosen(self, tracks: &[Track], positions: impl Iterator<Item = i64>) -> Self {
        self.nested("is_chosen", IS_CHOSEN)
            .rows("tracks", Rows::default().ints("id", tracks.iter().map(|track| track.id)))
            .rows("positions", Rows::default().ints("wanted", positions))
    }
}
