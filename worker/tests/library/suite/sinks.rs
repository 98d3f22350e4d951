use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use ensue::{SequenceSink, Sink, SinkBatch, SinkSwitch, testing::check_sink};
use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::support::*;

tests![
    a_sequence_sink_conforms,
    a_sink_of_ones_own_conforms_in_place_or_switching,
    the_conformance_suite_catches_a_sink_without_a_guard,
    a_replay_emits_nothing_until_the_swap_and_then_what_differs,
    other_observers_follow_a_sequence_sink,
    a_sink_that_is_down_shows_its_lag_and_catches_up,
    a_refused_model_holds_no_other_and_can_be_sent_again,
    a_new_or_emptied_sink_gets_every_model,
    readers_are_not_switched_to_a_copy_with_refused_models,
    a_switch_that_went_unrecorded_moves_no_reader_back,
];

/// A user's own sink.
#[derive(Clone, Default)]
pub(super) struct Memory<const SWITCHES: bool>(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    /// By copy and key, the revision and the model.
    copies: HashMap<i64, BTreeMap<String, (i64, Option<String>)>>,
    shown: i64,
    is_down: bool,
    refuses: Option<&'static str>,
    has_no_guard: bool,
    loses_answers: bool,
    /// What readers saw just after each switch.
    seen: Vec<Value>,
}

impl<const SWITCHES: bool> Memory<SWITCHES> {
    /// Whether any copy has this text, even in the key of a deleted model.
    pub(super) fn has(&self, text: &str) -> bool {
        format!("{:?}", self.0.lock().copies).contains(text)
    }

    pub(super) fn set_down(&self, is_down: bool) {
        self.0.lock().is_down = is_down;
    }

    pub(super) fn models(&self) -> BTreeMap<String, Value> {
        let contents = self.0.lock();
        let shown = contents.copies.get(&contents.shown).into_iter().flatten();
        shown
            .filter_map(|(key, (_, json))| Some((key.clone(), serde_json::from_str(json.as_ref()?).unwrap())))
            .collect()
    }
}

impl<const SWITCHES: bool> Sink for Memory<SWITCHES> {
    const SWITCHES: bool = SWITCHES;

    fn target(&self) -> String {
        if SWITCHES { "memory:switching" } else { "memory:in-place" }.to_owned()
    }

    async fn write(&self, batch: &SinkBatch) -> Result<(), Failure> {
        let contents = &mut *self.0.lock();
        if contents.is_down {
            return Err("it is down".into());
        }
        if batch.changes.iter().any(|change| Some(&*change.key) == contents.refuses) {
            return Err(Failure::permanent("too big"));
        }
        let copy = contents.copies.entry(if SWITCHES { batch.copy } else { 0 }).or_default();
        for change in &batch.changes {
            if contents.has_no_guard || copy.get(&change.key).is_none_or(|(last, _)| *last < batch.revision) {
                copy.insert(change.key.clone(), (batch.revision, change.model.clone()));
            }
        }
        Ok(())
    }

    async fn switch(&self, switch: &SinkSwitch) -> Result<(), Failure> {
        self.0.lock().shown = switch.copy;
        let seen = json!(self.models());
        let mut contents = self.0.lock();
        contents.seen.push(seen);
        contents.copies.retain(|copy, _| !switch.is_obsolete(*copy));
        if contents.loses_answers { Err("the answer was lost".into()) } else { Ok(()) }
    }
}

async fn a_sequence_sink_conforms(world: World) {
    check_sink(world.pool, SequenceSink::new("out"), async |ensue| followed(ensue, "out").await)
        .await
        .unwrap();
}

async fn a_sink_of_ones_own_conforms_in_place_or_switching(world: World) {
    let (in_place, switching) = (Memory::<false>::default(), Memory::<true>::default());
    check_sink(world.pool.clone(), in_place.clone(), async |_| in_place.models()).await.unwrap();
    let other = world.another().await;
    check_sink(other.pool.clone(), switching.clone(), async |_| switching.models()).await.unwrap();
}

async fn the_conformance_suite_catches_a_sink_without_a_guard(world: World) {
    let sink = Memory::<false>::default();
    sink.0.lock().has_no_guard = true;
    let check = check_sink(world.pool.clone(), sink.clone(), async |_| sink.models());
    let panic = std::panic::AssertUnwindSafe(check).catch_unwind().await.unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("after repeated and late writes"));
}

async fn a_replay_emits_nothing_until_the_swap_and_then_what_differs(world: World) {
    let second = Reducer::<i64>::new("counts").version(2).on(|note: Note, _: &Metadata, count: i64| {
        match &*note.stream {
            "A" => Some(count + 1),
            "B" => Some(count + 10),
            _ => None,
        }
    });
    let program = world.builder().reducer(counter().hot_at_first()).reducer(second);
    let ensue = program.sink("counts", SequenceSink::new("out")).build().await.unwrap();
    let emitted = async || {
        ensue.drain().await.unwrap();
        let line = |event: RecordedEvent| {
            format!(
                "{} {} {}",
                event.meta.event_type(),
                event.meta.stream().unwrap(),
                event.json().unwrap_or("-")
            )
        };
        ensue.read(..).sequence("out").await.unwrap().into_iter().map(line).collect::<Vec<_>>()
    };
    publish(&ensue, &["A1", "B1", "C1"]).await;
    let at_first = ["counts.changed A 1", "counts.changed B 1", "counts.changed C 1"];
    assert_eq!(emitted().await, at_first);

    ensue.operator().replay("counts").await.unwrap();
    assert_eq!(emitted().await, at_first);
    ensue.operator().swap("counts", false).await.unwrap();
    assert_eq!(emitted().await[3..], ["counts.changed B 10", "counts.deleted C -"]);
}

async fn other_observers_follow_a_sequence_sink(world: World) {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Changed(i64);

    impl Event for Changed {
        const TYPE: &str = "counts.changed";
    }

    let squares = Reducer::new("squares").sequence("out").on(|Changed(n), _: &Metadata, _: i64| n * n);
    let program = world.builder().reducer(counter()).reducer::<i64>(squares);
    let ensue = program.sink("counts", SequenceSink::new("out")).build().await.unwrap();
    let worker = Worker::start(&ensue);
    publish(&ensue, &["A1", "A2", "A3"]).await;
    until(Some(9), async || ensue.model::<i64>("squares", "A").await.unwrap()).await;
    worker.stop().await;
}

async fn a_sink_that_is_down_shows_its_lag_and_catches_up(world: World) {
    let sink = Memory::<true>::default();
    let ensue = world.builder().reducer(latest()).sink("latest", sink.clone()).build().await.unwrap();
    ensue.publish(set("A", json!(1))).await.unwrap();
    ensue.drain().await.unwrap();

    sink.0.lock().is_down = true;
    let worker = Worker::start(&ensue);
    let published = ensue.publish_all([set("A", Value::Null), set("B", json!(1)), set("B", json!(2))]).await;
    ensue.wait_for("latest", &published.unwrap(), PATIENCE).await.unwrap();
    until(true, async || sink_of(&ensue, "latest").await.trouble.is_some()).await;
    let lag = sink_of(&ensue, "latest").await;
    assert_eq!(
        (lag.waiting, lag.waiting_since.is_some(), lag.trouble.unwrap()),
        (2, true, "it is down".to_owned())
    );

    sink.0.lock().is_down = false;
    until((0, None), async || {
        let lag = sink_of(&ensue, "latest").await;
        (lag.waiting, lag.trouble)
    })
    .await;
    assert_eq!(json!(sink.models()), json!({ "B": 2 }));
    worker.stop().await;
}

async fn a_refused_model_holds_no_other_and_can_be_sent_again(world: World) {
    let sink = Memory::<false>::default();
    sink.0.lock().refuses = Some("B");
    let ensue = world.builder().reducer(counter()).sink("counts", sink.clone()).build().await.unwrap();
    publish(&ensue, &["A1", "B1", "C1"]).await;
    ensue.drain().await.unwrap();
    let state = sink_of(&ensue, "counts").await;
    assert_eq!(
        (state.waiting, state.failed, state.trouble.unwrap()),
        (0, 1, "it refused `B`: too big".to_owned())
    );
    assert_eq!(json!(sink.models()), json!({ "A": 1, "C": 1 }));

    let narrowed = ensue.operator().discard(&JournalFilter::observer("memory:in-place").key("A")).await;
    assert!(matches!(narrowed, Err(Error::InvalidArgument(_))), "{narrowed:?}");
    sink.0.lock().refuses = None;
    assert_eq!(ensue.operator().retry(&JournalFilter::observer("memory:in-place")).await.unwrap().total, 1);
    ensue.drain().await.unwrap();
    assert_eq!((sink.models().len(), sink_of(&ensue, "counts").await.failed), (3, 0));
}

async fn a_new_or_emptied_sink_gets_every_model(world: World) {
    let before = world.builder().reducer(counter()).build().await.unwrap();
    publish(&before, &["A1", "B1"]).await;
    before.drain().await.unwrap();

    let (in_place, switching) = (Memory::<false>::default(), Memory::<true>::default());
    let program = world.builder().reducer(counter()).sink("counts", in_place.clone());
    let ensue = program.sink("counts", switching.clone()).build().await.unwrap();
    assert_eq!(sink_of(&ensue, "counts").await.waiting, 2);
    let expect_all = async || {
        ensue.drain().await.unwrap();
        assert_eq!(json!([in_place.models(), switching.models()]), json!(vec![json!({ "A": 1, "B": 1 }); 2]));
    };
    expect_all().await;

    for (contents, name) in [(&in_place.0, in_place.target()), (&switching.0, switching.target())] {
        contents.lock().copies.clear();
        ensue.operator().resend_models(&name).await.unwrap();
    }
    expect_all().await;
}

async fn with_two_versions(world: &World, sink: &Memory<true>) -> Ensue<Db> {
    let program = world.builder().reducer(counter().hot_at_first()).reducer(doubler());
    let ensue = program.sink("counts", sink.clone()).build().await.unwrap();
    publish(&ensue, &["A1", "B1"]).await;
    ensue.drain().await.unwrap();
    ensue
}

async fn readers_are_not_switched_to_a_copy_with_refused_models(world: World) {
    let sink = Memory::default();
    let ensue = with_two_versions(&world, &sink).await;
    sink.0.lock().refuses = Some("B");
    ensue.operator().replay("counts").await.unwrap();
    ensue.drain().await.unwrap();
    let asked = ensue.operator().swap("counts", false).await;
    assert!(matches!(&asked, Err(Error::ConsentNeeded(why)) if why.contains("a sink refuses")), "{asked:?}");

    ensue.operator().swap("counts", true).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(json!(sink.models()), json!({ "A": 1, "B": 1 }));
    ensue.operator().discard(&JournalFilter::observer(sink.target())).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(json!(sink.models()), json!({ "A": 2 }));
}

async fn a_switch_that_went_unrecorded_moves_no_reader_back(world: World) {
    let sink = Memory::default();
    let ensue = with_two_versions(&world, &sink).await;
    let operator = ensue.operator();
    operator.pause(&sink.target()).await.unwrap();
    publish(&ensue, &["A2"]).await;
    operator.replay("counts").await.unwrap();
    ensue.drain().await.unwrap();
    operator.swap("counts", false).await.unwrap();
    sink.0.lock().loses_answers = true;
    operator.resume(&sink.target()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(json!(sink.models()), json!({ "A": 4, "B": 2 }));

    operator.rollback("counts").await.unwrap();
    sink.0.lock().seen.clear();
    sink.0.lock().loses_answers = false;
    let worker = Worker::start(&ensue);
    until(Some(json!({ "A": 2, "B": 1 })), async || sink.0.lock().seen.first().cloned()).await;
    worker.stop().await;
}
