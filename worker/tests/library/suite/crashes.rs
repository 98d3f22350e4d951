//! A property: whatever the events, the batch size and the crashes, every sink ends equal to a plain fold.

use std::collections::BTreeMap;

use ensue::{SequenceSink, Sink, SinkBatch, SinkSwitch};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{sinks::Memory, support::*};

tests![every_sink_ends_equal_to_a_plain_fold];

pub(super) const SEEDS: std::ops::Range<u64> = 0..4;

async fn every_sink_ends_equal_to_a_plain_fold(world: World) {
    for seed in SEEDS {
        let (world, in_place, switching) =
            (world.another().await, Memory::<false>::default(), Memory::<true>::default());
        let add_sinks = |builder: Builder<Db>, fuse: &Fuse| {
            let builder = builder.sink("mixes", fuse.around(SequenceSink::new("out")));
            builder.sink("mixes", fuse.around(in_place.clone())).sink("mixes", fuse.around(switching.clone()))
        };
        let (ensue, expected) = fold_through_crashes(&world, seed, add_sinks).await;
        assert_eq!(followed(&ensue, "out").await, expected, "the sequence, with seed {seed}");
        assert_eq!(in_place.models(), expected, "the sink in place, with seed {seed}");
        assert_eq!(switching.models(), expected, "the sink that switches, with seed {seed}");
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Mixed {
    key: Option<u8>,
    amount: i64,
}

impl Event for Mixed {
    const TYPE: &str = "mixed";
}

/// An event that is lost, repeated or out of order changes the outcome. An amount of 0 deletes.
fn mix(version: u32, event: &Mixed, model: Option<Value>) -> Option<Value> {
    let so_far = model.map_or(0, |model| model["mix"].as_i64().unwrap());
    (event.amount != 0)
        .then(|| json!({ "mix": (so_far * 31 + event.amount * i64::from(version)) % 1_000_003 }))
}

/// Publishes in rounds, each of which ends in a crash. Odd seeds have a replay and a swap too. It checks the SQL
/// collection, and returns what the sinks must hold.
pub(super) async fn fold_through_crashes(
    world: &World,
    seed: u64,
    add_sinks: impl FnOnce(Builder<Db>, &Fuse) -> Builder<Db>,
) -> (Ensue<Db>, BTreeMap<String, Value>) {
    let (mut random, fuse) = (Rng::with_seed(seed), Fuse::default());
    let (keys, batch_size, last_version) = (random.u8(3..60), 1 << random.u32(0..8), 1 + seed as u32 % 2);
    let reducer = |version| {
        let fuse = fuse.clone();
        let fold = move |event: Mixed, _: &Metadata, model: Option<Value>| {
            fuse.burn(1);
            mix(version, &event, model)
        };
        Reducer::<Value>::new("mixes")
            .version(version)
            .batch_size(batch_size)
            .on_key(|event: &Mixed| event.key, fold)
    };
    let program = world.builder().lease(Duration::from_millis(300));
    let ensue = add_sinks(program.reducer(reducer(1).hot_at_first()).reducer(reducer(2)), &fuse)
        .build()
        .await
        .unwrap();

    let mut log = Vec::new();
    for round in 0..4 {
        let count = random.i64(10..80);
        let event =
            |_| Mixed { key: Some(random.u8(..keys)).filter(|key| *key > 0), amount: random.i64(0..6) };
        let events: Vec<_> = (0..count).map(event).collect();
        // Each event with a key is folded at least once, so the fuse is sure to burn down.
        let folds = events.iter().filter(|event| event.key.is_some()).count() as i64;
        ensue.publish_all(events.clone()).await.unwrap();
        log.extend(events);
        if (round, last_version) == (1, 2) {
            ensue.operator().replay("mixes").await.unwrap();
            ensue.operator().swap_when_caught_up("mixes", true).await.unwrap();
        }
        fuse.0.send_replace(random.i64(1..=folds));
        let worker = Worker::start(&ensue);
        let mut left = fuse.0.subscribe();
        acquitting(&ensue, async { _ = left.wait_for(|left| *left <= 0).await }).await;
        worker.crash().await;
    }
    fuse.0.send_replace(i64::MAX);
    let worker = Worker::start(&ensue);
    let is_done = async || {
        let hot =
            status(&ensue, "mixes").await.reducer.unwrap().generation(GenerationState::Hot).cloned().unwrap();
        (hot.version, queue(&ensue, "mixes").await)
    };
    acquitting(&ensue, until((last_version, [0; 5]), is_done)).await;
    worker.stop().await;
    ensue.drain().await.unwrap();

    let mut expected = BTreeMap::new();
    for (key, event) in log.iter().filter_map(|event| Some((event.key?.to_string(), event))) {
        let next = mix(last_version, event, expected.remove(&key));
        expected.extend(next.map(|model| (key, model)));
    }
    let stored = BTreeMap::from_iter(ensue.models("mixes", None, 1000).await.unwrap());
    assert_eq!(stored, expected, "the SQL collection, with seed {seed}");
    (ensue, expected)
}

/// An event that happens to be running at two crashes is blamed for them, and an operator must retry it.
async fn acquitting(ensue: &Ensue<Db>, task: impl Future<Output = ()>) {
    let blamed = JournalFilter::default().class(FailureClass::Crash);
    let operator = async {
        loop {
            until(false, async || ensue.operator().failed(&blamed, None, 1).await.unwrap().is_empty()).await;
            ensue.operator().retry(&blamed).await.unwrap();
        }
    };
    tokio::select! { () = task => {}, _ = operator => {} }
}

/// Counts down to the next crash, through folds and sinks' calls.
#[derive(Clone, Default)]
pub(super) struct Fuse(watch::Sender<i64>);

impl Fuse {
    pub(super) fn around<S: Sink>(&self, sink: S) -> Fused<S> {
        Fused(sink, self.clone())
    }

    fn burn(&self, length: i64) {
        self.0.send_modify(|left| *left -= length);
    }

    /// Holds the caller at this very point until the crash.
    async fn burn_and_hold(&self) {
        self.burn(2);
        if *self.0.borrow() <= 0 {
            std::future::pending().await
        }
    }
}

/// A sink that may crash just before a call, or just after it and before Ensue has recorded it.
pub(super) struct Fused<S>(S, Fuse);

impl<S: Sink> Fused<S> {
    async fn call(&self, call: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
        self.1.burn_and_hold().await;
        call.await?;
        self.1.burn_and_hold().await;
        Ok(())
    }
}

impl<S: Sink> Sink for Fused<S> {
    const SWITCHES: bool = S::SWITCHES;

    fn target(&self) -> String {
        self.0.target()
    }

    async fn write(&self, batch: &SinkBatch) -> Result<(), Failure> {
        self.call(self.0.write(batch)).await
    }

    async fn switch(&self, switch: &SinkSwitch) -> Result<(), Failure> {
        self.call(self.0.switch(switch)).await
    }
}
