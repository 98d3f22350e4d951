//! Lets a reducer's model stand in for the first events of its stream, when an aggregate is loaded.
//!
//! A snapshot only ever saves time. So one is used only if it is the fold of every event of the stream up to some
//! point, by the code and the upcasts that this program has.

use std::any::{Any, TypeId};

use serde::de::DeserializeOwned;

use super::{ReducerCode, queries::models::Collection};
use crate::{
    Result,
    db::Conn,
    runtime::{
        ProgramCode,
        tracks::{self, TrackRole},
    },
};

/// The type of aggregate that a reducer's models are.
#[derive(Clone, Copy)]
pub(crate) struct SnapshotType {
    id: TypeId,
    decode: fn(&str) -> Option<Box<dyn Any>>,
}

impl SnapshotType {
    pub(crate) fn of<A: DeserializeOwned + 'static>() -> Self {
        Self { id: TypeId::of::<A>(), decode: |json| Some(Box::new(serde_json::from_str::<A>(json).ok()?)) }
    }
}

pub(crate) struct AggregateSnapshot<A> {
    pub(crate) state: A,
    /// The position of the last event that is in the state.
    pub(crate) position: i64,
    /// That event's version, unless the event has been pruned.
    pub(crate) version: Option<i64>,
}

pub(crate) async fn find<A: 'static>(
    program: &ProgramCode,
    conn: &mut Conn<'_>,
    sequence: &str,
    stream: &str,
) -> Result<Option<AggregateSnapshot<A>>> {
    let reducers =
        program.with_work::<ReducerCode>().filter(|(reducer, _)| reducer.options.sequence == sequence);
    let of_aggregate = reducers.filter_map(|(reducer, code)| {
        Some((reducer, code.snapshot_type.filter(|own| own.id == TypeId::of::<A>())?))
    });
    let Some((reducer, own)) = of_aggregate.max_by_key(|(reducer, _)| reducer.version) else {
        return Ok(None);
    };

    // Until a new version is swapped in, its cold generation serves.
    let generations = tracks::of(conn, &reducer.name).await?.into_iter().filter(|track| {
        matches!(track.role, TrackRole::Live | TrackRole::Cold)
            && (track.version, &track.definition) == (reducer.version, &reducer.definition)
            && track.is_definition_known
            && track.by_stream
    });
    let Some(track) = generations.max_by_key(|track| track.role == TrackRole::Live) else { return Ok(None) };

    // The model is passed over if an operator has discarded or edited one of the stream's events, or if the generation
    // began after pruning had taken the first of them.
    let collection = Collection::of(&track);
    let sql = collection.sql(
        "SELECT CAST(m.model AS text) AS model, m.position,
            (SELECT e.version FROM ensue._events e WHERE e.sequence = {sequence} AND e.position = m.position) AS version
        FROM ensue._{table} m
        WHERE m.generation = {generation} AND m.key = {stream}
            AND NOT EXISTS (SELECT 1 FROM ensue._discards d WHERE d.track = {track} AND {is_in_stream})
            AND NOT EXISTS (SELECT 1 FROM ensue._edits d WHERE d.track = {track} AND {is_in_stream})
            AND ({starts_after} = 0 OR {starts_after} < (
                SELECT e.position FROM ensue._events e
                WHERE e.sequence = {sequence} AND e.stream = {stream} AND e.version = 1
            ))",
    );
    let sql = sql.nested(
        "is_in_stream",
        "(SELECT e.stream FROM ensue._events e WHERE e.sequence = {sequence} AND e.position = d.position) = {stream}",
    );
    let sql = sql.bind("sequence", sequence).bind("stream", stream).bind("starts_after", track.starts_after);
    let found = sql.first(conn, |row| {
        Ok((row.named::<String>("model")?, row.named("position")?, row.maybe_named("version")?))
    });
    Ok(found.await?.and_then(|(json, position, version)| {
        Some(AggregateSnapshot { state: *(own.decode)(&json)?.downcast().ok()?, position, version })
    }))
}
