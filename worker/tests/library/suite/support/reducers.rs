//! The reducers that tests share, and ways to look at them.

use std::{collections::BTreeMap, fmt::Display};

use ensue::model::SinkStatus;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::*;

/// Counts each stream's notes.
pub(crate) fn counter() -> Reducer<i64> {
    Reducer::new("counts").on(|_: Note, _: &Metadata, count: i64| count + 1)
}

/// Version 2 of the counter.
pub(crate) fn doubler() -> Reducer<i64> {
    Reducer::new("counts").version(2).on(|_: Note, _: &Metadata, count: i64| count + 2)
}

/// A counter that fails where the script says so.
pub(crate) fn fallible(world: &World) -> Reducer<i64> {
    let script = world.script.clone();
    Reducer::<i64>::new("counts")
        .on(move |_: Note, meta: &Metadata, count: i64| script.verdict(meta.id()).map(|()| count + 1))
}

type Keyed = fn(Reducer<i64>) -> Reducer<i64>;

/// The keys are the same, but the first finds their events by the log's index, and the second by its own.
pub(crate) const BY_STREAM_AND_BY_OWN_KEY: [Keyed; 2] =
    [|reducer| reducer, |reducer| reducer.key(|event| event.meta.stream().map(str::to_owned))];

#[derive(Serialize, Deserialize)]
pub(crate) struct Set {
    pub(crate) key: String,
    pub(crate) model: Option<Value>,
}

impl Event for Set {
    const TYPE: &str = "model.set";
}

/// A null deletes.
pub(crate) fn set(key: impl Display, model: Value) -> Set {
    Set { key: key.to_string(), model: Some(model) }
}

/// Keeps what was last set for each key.
pub(crate) fn latest() -> Reducer<Value> {
    Reducer::new("latest")
        .on_key(|set: &Set| set.key.clone(), |set: Set, _: &Metadata, _: Option<Value>| set.model)
}

/// Each row as `key=model@position`.
pub(crate) async fn view(world: &World, name: &str) -> Vec<String> {
    let row = "key || '=' || CAST(model AS text) || '@' || position";
    world.texts(&format!("SELECT {row} FROM ensue.{name} ORDER BY key")).await
}

/// Of the reducer `counts`.
pub(crate) async fn generation(ensue: &Ensue<Db>, state: GenerationState) -> Option<Generation> {
    status(ensue, "counts").await.reducer.unwrap().generation(state).cloned()
}

pub(crate) async fn sink_of(ensue: &Ensue<Db>, reducer: &str) -> SinkStatus {
    status(ensue, reducer).await.reducer.unwrap().sinks.remove(0)
}

/// Each failed message as `key: last error`, in order.
pub(crate) async fn journal(ensue: &Ensue<Db>) -> Vec<String> {
    let failed = ensue.operator().failed(&JournalFilter::default(), None, 100).await.unwrap();
    let line = |message: ensue::model::FailedMessage| {
        format!("{}: {}", message.key.unwrap_or_default(), message.attempts.last().unwrap().message)
    };
    let mut lines: Vec<_> = failed.into_iter().map(line).collect();
    lines.sort();
    lines
}

/// The models that a follower of a sequence sink ends up with.
pub(crate) async fn followed(ensue: &Ensue<Db>, sequence: &str) -> BTreeMap<String, Value> {
    let mut models = BTreeMap::new();
    for event in ensue.read(..).sequence(sequence).await.unwrap() {
        let key = event.meta.stream().map(str::to_owned).unwrap();
        let model = event.json().map(|json| serde_json::from_str::<Value>(json).unwrap());
        assert_eq!(model.is_none(), event.meta.event_type().ends_with(".deleted"));
        let before = match &model {
            Some(model) => models.insert(key, model.clone()),
            None => models.remove(&key),
        };
        assert_ne!(before, model, "an event that changes nothing");
    }
    models
}

/// Moves a log that nothing has read yet to the positions that it would have in a long one.
pub(crate) async fn spread_out_log(world: &World) {
    world.sql("UPDATE ensue._events SET position = position * 70000").await;
    if !ON_POSTGRES {
        world.sql("UPDATE ensue._sequences SET head = head * 70000").await;
    }
}

/// Publishes events that are given as their type, their stream or nothing, and their data.
pub(crate) async fn publish_json(ensue: &Ensue<Db>, events: &[(&str, &str, &str)]) {
    let event = |&(event_type, stream, data): &(&str, &str, &str)| match NewEvent::new(event_type).json(data)
    {
        event if stream.is_empty() => event,
        event => event.stream(stream),
    };
    ensue.publish_all(events.iter().map(event)).await.unwrap();
}

/// What an observer has done with the event at each position from 1, in its live work.
pub(crate) async fn handlings(ensue: &Ensue<Db>, observer: &str, last: i64) -> Vec<&'static str> {
    let mut all = Vec::new();
    for position in 1..=last {
        let outcomes = ensue.operator().event("main", position).await.unwrap().outcomes;
        let own = outcomes.iter().find(|outcome| outcome.observer == observer);
        all.push(own.map_or("", |outcome| outcome.handling.as_str()));
    }
    all
}
