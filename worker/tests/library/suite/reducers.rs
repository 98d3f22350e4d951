use ensue::model::{Generation, GenerationState};
use serde::{Deserialize, Serialize};

use super::{promises::letters, support::*};

tests![
    models_are_kept_by_stream_or_by_a_key_of_ones_own,
    a_function_can_delete_the_model_or_fail,
    a_replay_resumes_from_its_checkpoint_while_the_hot_generation_goes_on,
    a_swap_under_load_never_moves_readers_back,
    a_risky_swap_needs_consent,
    a_generation_is_fed_only_by_its_own_version,
    a_replay_of_an_empty_log_finishes,
    a_replay_can_be_cancelled,
];

#[derive(Serialize, Deserialize)]
struct Added {
    shop: Option<String>,
    product: u32,
    amount: i64,
}

impl Event for Added {
    const TYPE: &str = "added";
}

fn doubler() -> Reducer<i64> {
    Reducer::new("counts").version(2).on(|_: Note, _: &Metadata, count: i64| count + 2)
}

async fn view(world: &World, name: &str) -> Vec<String> {
    world
        .texts(&format!(
            "SELECT key || '=' || CAST(model AS text) || '@' || position FROM ensue.{name} ORDER BY key"
        ))
        .await
}

async fn generation(ensue: &Ensue<Db>, state: GenerationState) -> Option<Generation> {
    status(ensue, "counts").await.reducer.unwrap().generation(state).cloned()
}

async fn models_are_kept_by_stream_or_by_a_key_of_ones_own(world: World) {
    let stock = Reducer::new("shop-stock").on_key(
        |added: &Added| (added.shop.clone(), added.product),
        |added: Added, _: &Metadata, total: i64| total + added.amount,
    );
    let ensue = world.builder().reducer(counter().batch_size(2)).reducer(stock).build().await.unwrap();
    publish(&ensue, &["A1", "B1", "A2"]).await;
    let added = |shop: Option<&str>, amount| Added { shop: shop.map(str::to_owned), product: 7, amount };
    ensue.publish_all([added(Some("Leeds"), 3), added(None, 100), added(Some("Leeds"), 4)]).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(view(&world, "counts").await, ["A=2@3", "B=1@2"]);
    assert_eq!(view(&world, "shop_stock").await, [r#"["Leeds",7]=7@6"#]);
    assert_eq!(ensue.model("shop-stock", ("Leeds", 7)).await.unwrap(), Some(7));
    assert_eq!(ensue.model::<i64>("counts", "AA").await.unwrap(), None);
    let stock = status(&ensue, "shop-stock").await;
    assert_eq!((stock.done, stock.skipped), (2, 1));
    let page = ensue.operator().models("counts", None, Some("B"), 10).await.unwrap();
    assert_eq!(page.iter().map(|model| (&*model.key, &*model.json)).collect::<Vec<_>>(), [("B", "1")]);
}

async fn a_function_can_delete_the_model_or_fail(world: World) {
    let script = world.script.clone();
    let names =
        move |_: Note, meta: &Metadata, mut names: Vec<String>| -> Result<Option<Vec<String>>, Failure> {
            script.verdict(&meta.id)?;
            assert_ne!(meta.id, "P1");
            names.push(meta.id.clone());
            Ok(Some(names).filter(|_| !meta.id.ends_with('0')))
        };
    let ensue =
        world.builder().reducer(Reducer::<Vec<String>>::new("counts").on(names)).build().await.unwrap();
    world.script.fail("A2");
    publish(&ensue, &["A1", "A2", "A3", "B1", "C1", "P1"]).await;
    ensue.drain().await.unwrap();
    publish(&ensue, &["A4", "B0", "C0", "C2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await, [r#"A=["A1"]@1"#, r#"C=["C2"]@10"#]);
    assert_eq!(queue(&ensue, "counts").await, [0, 0, 0, 2, 2]);

    world.script.mend("A2");
    ensue.operator().retry(&JournalFilter::observer("counts")).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "counts").await[0], r#"A=["A1","A2","A3","A4"]@7"#);
    assert_eq!(generation(&ensue, GenerationState::Hot).await.unwrap().models, 2);
}

async fn a_replay_resumes_from_its_checkpoint_while_the_hot_generation_goes_on(world: World) {
    let program = async |doubler| {
        let program = world.builder().lease(Duration::from_millis(500)).reducer(counter().hot_at_first());
        program.reducer(doubler).build().await.unwrap()
    };
    let ensue = program(doubler().replay_rate(10)).await;
    ensue.publish_all((0..3000).map(|n| note(&format!("{}{n}", letters(n % 3))))).await.unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    assert_eq!(operator.replay("counts").await.unwrap(), 2);
    until(true, async || generation(&ensue, GenerationState::Cold).await.unwrap().cursor > 3).await;

    let later = ensue.publish(note("a9999")).await.unwrap();
    ensue.wait_for("counts", &later, PATIENCE).await.unwrap();
    assert_eq!(ensue.model("counts", "a").await.unwrap(), Some(1001));
    assert!(operator.swap("counts", true).await.unwrap_err().to_string().contains("has not caught up"));
    assert!(
        operator.replay("counts").await.unwrap_err().to_string().contains("already has a cold generation")
    );
    worker.crash().await;

    let (ensue, mut cursors) = (program(doubler()).await, Vec::new());
    let operator = ensue.operator();
    let hot = operator
        .finish_replay("counts")
        .then_swap(false)
        .on_progress(|cold| cursors.push(cold.cursor))
        .await
        .unwrap();
    assert!(cursors[0] > 3 && cursors.is_sorted(), "{cursors:?}");
    assert_eq!((hot.state, hot.version, hot.models), (GenerationState::Hot, 2, 3));
    assert_eq!(view(&world, "counts").await, ["a=2002@3001", "b=2000@2999", "c=2000@3000"]);
    assert_eq!(generation(&ensue, GenerationState::Retired).await.unwrap().number, 1);
}

async fn a_swap_under_load_never_moves_readers_back(world: World) {
    let ensue = world.builder().reducer(counter()).build().await.unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    let swaps = async {
        for _ in 0..4 {
            operator.replay("counts").await.unwrap();
            until(true, async || generation(&ensue, GenerationState::Cold).await.unwrap().caught_up).await;
            operator.swap("counts", true).await.unwrap();
        }
    };
    let writer = async || loop {
        ensue.publish(Note { stream: "A".to_owned() }).await.unwrap();
    };
    let reader = async {
        let mut last = None;
        loop {
            let count = ensue.model::<i64>("counts", "A").await.unwrap();
            assert!(count >= last, "from {last:?} back to {count:?}");
            last = count;
        }
    };
    tokio::select! { () = swaps => {}, _ = writer() => {}, _ = reader => {} }
    worker.stop().await;
    ensue.drain().await.unwrap();

    assert_eq!(ensue.model("counts", "A").await.unwrap(), Some(ids(&ensue).await.len()));
    assert_eq!(world.number("SELECT count(DISTINCT generation) FROM ensue._models_counts").await, 2);
}

async fn a_risky_swap_needs_consent(world: World) {
    let failing = Reducer::<i64>::new("counts")
        .version(2)
        .on(|_: Note, _: &Metadata, _: i64| Err::<i64, Failure>("no".into()));
    let empty = Reducer::<i64>::new("counts").version(3).on(|_: Note, _: &Metadata, _: i64| None);
    let ensue = world
        .builder()
        .reducer(counter().hot_at_first())
        .reducer(failing)
        .reducer(empty)
        .build()
        .await
        .unwrap();
    let operator = ensue.operator();
    publish(&ensue, &["A1"]).await;

    for (version, reason) in [(2, "failed on 1 events"), (3, "is empty, and the hot one has 1 models")] {
        let _ = operator.cancel_replay("counts").await;
        operator.replay("counts").version(version).await.unwrap();
        ensue.drain().await.unwrap();
        let asked = operator.swap("counts", false).await;
        assert!(matches!(&asked, Err(Error::ConsentNeeded(why)) if why.contains(reason)), "{asked:?}");
        assert_eq!(view(&world, "counts").await, ["A=1@1"]);
    }
    operator.swap("counts", true).await.unwrap();
    assert_eq!(view(&world, "counts").await, [""; 0]);
}

async fn a_generation_is_fed_only_by_its_own_version(world: World) {
    let first = world.builder().reducer(counter()).build().await.unwrap();
    publish(&first, &["A1"]).await;
    first.drain().await.unwrap();

    let second = world.builder().reducer(doubler()).build().await.unwrap();
    publish(&second, &["A2"]).await;
    second.drain().await.unwrap();
    assert_eq!(
        (view(&world, "counts").await, queue(&second, "counts").await[0]),
        (vec!["A=1@1".to_owned()], 1)
    );

    let refusal = second.operator().replay("counts").version(1).await.unwrap_err();
    assert_eq!(refusal.to_string(), "`counts` has no such version; it has 2");
    second.operator().replay("counts").await.unwrap();
    let refusal = first.operator().finish_replay("counts").await.unwrap_err();
    assert!(refusal.to_string().contains("no worker has that version"), "{refusal}");
    second.operator().finish_replay("counts").then_swap(false).await.unwrap();
    assert_eq!(view(&world, "counts").await, ["A=4@2"]);
}

async fn a_replay_of_an_empty_log_finishes(world: World) {
    let ensue = world.builder().reducer(counter()).reducer(doubler()).build().await.unwrap();
    assert_eq!(generation(&ensue, GenerationState::Hot).await.unwrap().version, 2);
    ensue.operator().replay("counts").version(1).await.unwrap();
    let hot = ensue.operator().finish_replay("counts").then_swap(false).await.unwrap();
    assert_eq!((hot.state, hot.version, hot.cursor), (GenerationState::Hot, 1, 0));
}

async fn a_replay_can_be_cancelled(world: World) {
    let ensue = world.builder().reducer(counter().replay_rate(10)).build().await.unwrap();
    ensue.publish_all((0..3000).map(|n| note(&format!("A{n}")))).await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.operator().replay("counts").await.unwrap();
    until(1, async || generation(&ensue, GenerationState::Cold).await.unwrap().models).await;
    ensue.operator().cancel_replay("counts").await.unwrap();
    until(Some(3000), async || ensue.model::<i64>("counts", "A").await.unwrap()).await;
    worker.stop().await;

    assert_eq!(generation(&ensue, GenerationState::Cold).await, None);
    assert_eq!(world.number("SELECT count(*) FROM ensue._models_counts").await, 1);
}
