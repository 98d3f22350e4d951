//! A handler that writes down each event that it gets, and does what a test's script tells it to.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::*;

pub(crate) const EFFECTS_TABLE: &str = "CREATE TABLE effects (
    n COUNTER PRIMARY KEY, id text, stream text, version bigint, how text, correlation text, causation text
)";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub(crate) stream: String,
}

impl Event for Note {
    const TYPE: &str = "note.made";

    fn stream(&self) -> Option<String> {
        Some(self.stream.clone())
    }
}

/// A note whose id is its name, on the stream that the name has before its digits: `A2` is on `A`.
pub(crate) fn note(name: &str) -> NewEvent {
    let stream = name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    NewEvent::from(Note { stream }).id(name)
}

pub(crate) async fn publish(ensue: &Ensue<Db>, names: &[&str]) {
    ensue.publish_all(names.iter().map(|name| note(name))).await.unwrap();
}

/// By event id, what the recorder should do, and which events it has begun.
#[derive(Clone, Default)]
pub(crate) struct Script {
    failing: Arc<Mutex<HashSet<String>>>,
    stalled: watch::Sender<HashSet<String>>,
    begun: Arc<Mutex<Vec<String>>>,
}

impl Script {
    pub(crate) fn fail(&self, id: &str) {
        self.failing.lock().insert(id.to_owned());
    }

    pub(crate) fn fix(&self, id: &str) {
        self.failing.lock().remove(id);
    }

    pub(crate) fn stall(&self, id: &str) {
        self.stalled.send_modify(|stalled| _ = stalled.insert(id.to_owned()));
    }

    pub(crate) fn release(&self, id: &str) {
        self.stalled.send_modify(|stalled| _ = stalled.remove(id));
    }

    pub(crate) fn begun(&self) -> Vec<String> {
        self.begun.lock().clone()
    }

    pub(crate) fn times_begun(&self, id: &str) -> usize {
        self.begun.lock().iter().filter(|begun| *begun == id).count()
    }

    pub(crate) async fn begin(&self, id: &str) {
        self.begun.lock().push(id.to_owned());
        self.stalled.subscribe().wait_for(|stalled| !stalled.contains(id)).await.unwrap();
    }

    pub(crate) fn verdict(&self, id: &str) -> Result<(), Failure> {
        if self.failing.lock().contains(id) { Err(format!("{id} is told to fail").into()) } else { Ok(()) }
    }
}

pub(crate) fn recorder() -> Handler<Db> {
    Handler::new("recorder").on(record).retries(0)
}

/// It fails after it has written, so that a test sees whether the write is undone.
pub(crate) async fn record(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
    let (script, meta) = (cx.state::<Script>()?, cx.meta());
    script.begin(meta.id()).await;
    let how = if cx.is_backfill() { "backfill" } else { cx.mode().as_str() };
    write_effect(cx.db().await?, meta, how).await?;
    script.verdict(meta.id())
}

pub(crate) async fn write_effect(
    db: &mut <Db as sqlx::Database>::Connection,
    meta: &Metadata,
    how: &str,
) -> sqlx::Result<()> {
    sqlx::query("INSERT INTO effects (id, stream, version, how, correlation, causation) VALUES ($1, $2, $3, $4, $5, $6)")
        .bind(meta.id())
        .bind(meta.stream())
        .bind(meta.version())
        .bind(how)
        .bind(meta.correlation_id())
        .bind(meta.causation_id())
        .execute(db)
        .await
        .map(drop)
}

impl World {
    /// The ids of the events that have had an effect, in the order that they had it.
    pub(crate) async fn effects(&self) -> Vec<String> {
        self.texts("SELECT id FROM effects ORDER BY n").await
    }

    pub(crate) async fn effect_count(&self) -> i64 {
        self.number("SELECT count(*) FROM effects").await
    }

    /// Checks that every note in the log has had exactly one effect, in its stream's order, with its own ids.
    pub(crate) async fn assert_each_note_had_one_effect_in_order(&self, ensue: &Ensue<Db>) {
        type Effect = (String, i64, String, Option<String>);

        let mut expected = HashMap::<String, Vec<Effect>>::new();
        for RecordedEvent { meta, .. } in ensue.read(..).await.unwrap() {
            if meta.event_type() == Note::TYPE {
                let effect = (
                    meta.id().into(),
                    meta.version().unwrap(),
                    meta.correlation_id().into(),
                    meta.causation_id().map(str::to_owned),
                );
                expected.entry(meta.stream().unwrap().to_owned()).or_default().push(effect);
            }
        }
        let rows =
            sqlx::query_as("SELECT stream, id, version, correlation, causation FROM effects ORDER BY n");
        let mut found = HashMap::<String, Vec<Effect>>::new();
        for (stream, id, version, correlation, causation) in rows.fetch_all(&self.pool).await.unwrap() {
            found.entry(stream).or_default().push((id, version, correlation, causation));
        }

        assert!(!expected.is_empty());
        for (stream, expected) in expected {
            assert_eq!(found.remove(&stream).unwrap_or_default(), expected, "on the stream {stream}");
        }
        assert_eq!(found, HashMap::new(), "effects of events that are not in the log");
    }
}
