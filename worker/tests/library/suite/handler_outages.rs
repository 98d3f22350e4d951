//! A handler whose dependency is down.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use ensue::BatchContext;

use super::{promises::letters, support::*};

tests![
    an_unreachable_dependency_gets_a_few_calls_and_the_handler_catches_up_unaided,
    a_success_inline_ends_an_outage,
    other_failures_never_open_a_handlers_breaker,
    a_handler_that_keeps_failing_is_logged_once,
];

const BACKLOG: usize = 600;

#[derive(Default)]
struct Dependency {
    is_up: AtomicBool,
    refused: AtomicUsize,
}

impl Dependency {
    fn call(&self) -> Result<(), Failure> {
        if self.is_up.load(SeqCst) {
            return Ok(());
        }
        self.refused.fetch_add(1, SeqCst);
        Err(Failure::unreachable("connection refused"))
    }
}

async fn publish_backlog(ensue: &Ensue<Db>) {
    ensue.publish_all((0..BACKLOG).map(|n| note(&format!("{}{n}", letters(n % 200))))).await.unwrap();
}

async fn an_unreachable_dependency_gets_a_few_calls_and_the_handler_catches_up_unaided(world: World) {
    let [single, batched] = [(); 2].map(|()| Arc::new(Dependency::default()));
    let (for_single, for_batched) = (single.clone(), batched.clone());
    let handlers = [
        Handler::new("single").on(async move |note: Note, cx: Context<'_, Db>| {
            for_single.call()?;
            record(note, cx).await
        }),
        Handler::new("batched")
            .on_batch(async move |_: Vec<(Note, Metadata)>, _: BatchContext<'_, Db>| for_batched.call()),
    ];
    let quickly = |handler: Handler<Db>| handler.backoff(Backoff::fixed(Duration::from_millis(50)));
    let ensue =
        handlers.map(quickly).into_iter().fold(world.builder(), Builder::handler).build().await.unwrap();
    publish_backlog(&ensue).await;
    let worker = Worker::start(&ensue);
    for (name, dependency) in [("single", &single), ("batched", &batched)] {
        let trouble = "what it depends on is down, so messages wait: connection refused".to_owned();
        until(Some(trouble), async || status(&ensue, name).await.trouble).await;
        let at_first = dependency.refused.load(SeqCst);
        until(true, async || dependency.refused.load(SeqCst) > at_first).await;
        let ([.., held, failed], calls) = (queue(&ensue, name).await, dependency.refused.load(SeqCst));
        assert!(
            (held, failed) == (0, 0) && calls < 40,
            "{name}: {held} held and {failed} failed in {calls} calls"
        );
        dependency.is_up.store(true, SeqCst);
    }
    for name in ["single", "batched"] {
        until((BACKLOG as u64, None), async || {
            let figures = status(&ensue, name).await;
            (figures.done, figures.trouble)
        })
        .await;
    }
    worker.stop().await;
    world.assert_each_note_had_one_effect_in_order(&ensue).await;
}

async fn a_success_inline_ends_an_outage(world: World) {
    let dependency = Arc::new(Dependency::default());
    let own = dependency.clone();
    let handler = Handler::new("caller").on(async move |_: Note, _: Context<'_, Db>| own.call());
    let ensue = world.with(handler.backoff(Backoff::fixed(HOUR))).await;
    publish(&ensue, &["A1", "B1", "C1"]).await;
    let _worker = Worker::start(&ensue);
    until(true, async || status(&ensue, "caller").await.trouble.is_some()).await;
    dependency.is_up.store(true, SeqCst);
    ensue.publish(note("D1")).mode(Mode::Sync).await.unwrap();
    until(None, async || status(&ensue, "caller").await.trouble).await;
}

async fn other_failures_never_open_a_handlers_breaker(world: World) {
    let ensue = world.with(Handler::new("bad").on(async |_: Note, _: Context<'_, Db>| Err("no"))).await;
    publish_backlog(&ensue).await;
    ensue.drain().await.unwrap();
    let figures = status(&ensue, "bad").await;
    assert_eq!((figures.held, figures.trouble), (400, None));
}

async fn a_handler_that_keeps_failing_is_logged_once(world: World) {
    world.script.fail("A1");
    world.script.fail("B1");
    let log = world
        .log_of(async |program| {
            let ensue =
                program.handler(recorder().retries(8).backoff(Backoff::fixed(HOUR))).build().await.unwrap();
            publish(&ensue, &["A1", "B1"]).await;
            ensue.drain().await.unwrap();
            pass(&ensue, HOUR * 2).await;
        })
        .await;
    let lines = Vec::from_iter(log.lines().filter(|line| line.contains("keeps failing")));
    assert_eq!((world.script.begun().len(), lines.len()), (4, 1), "{log}");
    assert!(
        ["WARN", "recorder", "attempt 2", "is told to fail"].iter().all(|part| lines[0].contains(part)),
        "{log}"
    );
}
