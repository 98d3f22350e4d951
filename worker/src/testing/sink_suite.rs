//! The one conformance suite for sinks.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::Pool;

use super::Testing;
use crate::{Database, Ensue, Event, Failure, Metadata, Reducer, Result, Sink, SinkBatch, SinkSwitch};

const REDUCER: &str = "conformance";

/// Takes a sink through all that a reducer can do, with the real engine on an empty database: changes, deletes,
/// awkward keys and values, a replay, a swap, a rollback, an empty generation, and writes that are repeated or late.
///
/// `read` must return each key and model as the sink's readers see them.
///
/// # Panics
///
/// At the first step after which the result of `read` differs from the reducer's collection in SQL.
pub async fn check_sink<DB: Database>(
    pool: Pool<DB>,
    sink: impl Sink,
    read: impl AsyncFn(&Ensue<DB>) -> BTreeMap<String, Value>,
) -> Result<()> {
    let recorder = Recorder { sink: Arc::new(sink), batches: Arc::default() };
    let (sink, batches) = (recorder.sink.clone(), recorder.batches.clone());
    let builder =
        Ensue::builder(pool).reducer(version(1).hot_at_first()).reducer(version(2)).reducer(version(3));
    let ensue = builder.sink(REDUCER, recorder).build().await?;
    let operator = ensue.operator();

    let check = async |step: &str, models: usize| {
        ensue.drain().await?;
        let status = operator.status().await?;
        let trouble =
            status.observer(REDUCER).and_then(|one| one.reducer.as_ref()?.sinks.first()?.trouble.clone());
        assert_eq!(trouble, None, "the sink failed after {step}");
        let expected = BTreeMap::from_iter(ensue.models::<Value>(REDUCER, None, u32::MAX).await?);
        assert_eq!((read(&ensue).await, expected.len()), (expected, models), "the sink differs after {step}");
        Ok::<_, crate::Error>(())
    };
    let set = |key: &str, model: Value| Set { key: key.to_owned(), model };
    let awkward =
        json!({ "$set": "$key", "a.b": [null, true, {}], "big": i64::MAX, "text": "é\"\\\n", "tenth": 0.1 });

    check("no event", 0).await?;
    ensue.publish_all((0..1500).map(|n| set(&format!("k{n}"), json!({ "n": n })))).await?;
    ensue.publish(set(r#"["$é 'x'",1.5]"#, awkward)).await?;
    check("the first models", 1501).await?;

    ensue
        .publish_all([set("k1", json!({ "other": 1 })), set("k2", Value::Null), set("k3", Value::Null)])
        .await?;
    check("a change and two deletes", 1499).await?;
    ensue.publish(set("k3", json!({ "n": 33 }))).await?;
    check("a deleted model came back", 1500).await?;

    let write_again = async || {
        let earlier: Vec<_> = batches.lock().iter().rev().cloned().collect();
        for batch in earlier {
            sink.write(&batch).await.unwrap_or_else(|failure| panic!("a repeated write failed: {failure}"));
        }
    };
    write_again().await;
    check("repeated and late writes", 1500).await?;

    operator.replay(REDUCER).version(2).await?;
    check("a replay", 1500).await?;
    operator.swap(REDUCER, false).await?;
    check("a swap", 1499).await?;
    ensue.publish_all([set("k4", json!({ "n": 44 })), set("k5", Value::Null)]).await?;
    check("changes to the new generation", 1498).await?;
    operator.rollback(REDUCER).await?;
    check("a rollback", 1499).await?;
    write_again().await;
    check("late writes from before the rollback", 1499).await?;

    operator.replay(REDUCER).version(3).await?;
    operator.finish_replay(REDUCER).then_swap().consent(true).await?;
    check("a swap to an empty generation", 0).await
}

#[derive(Serialize, Deserialize)]
struct Set {
    key: String,
    model: Value,
}

impl Event for Set {
    const TYPE: &str = "conformance.set";
}

/// Makes a version of the suite's reducer. Compared with version 1, version 2 lacks one model and changes some. Version
/// 3 has no models.
fn version(version: u32) -> Reducer<Value> {
    let fold = move |Set { key, model }, _: &Metadata, _: Option<Value>| match version {
        _ if model.is_null() => None,
        2 if key.ends_with('7') => Some(json!({ "was": model })),
        2 => (key != "k0").then_some(model),
        _ => (version == 1).then_some(model),
    };
    Reducer::new(REDUCER).version(version).on_key(|set: &Set| set.key.clone(), fold)
}

struct Recorder<S> {
    sink: Arc<S>,
    batches: Arc<Mutex<Vec<SinkBatch>>>,
}

impl<S: Sink> Sink for Recorder<S> {
    const SWITCHES: bool = S::SWITCHES;

    fn target(&self) -> String {
        self.sink.target()
    }

    async fn write(&self, batch: &SinkBatch) -> Result<(), Failure> {
        self.batches.lock().push(batch.clone());
        self.sink.write(batch).await
    }

    async fn switch(&self, switch: &SinkSwitch) -> Result<(), Failure> {
        self.sink.switch(switch).await
    }
}
