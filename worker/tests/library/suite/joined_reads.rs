//! Reading where one writes: in a transaction, and through a handler's context.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::SeqCst},
};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::support::*;

tests![
    requests_that_read_and_publish_need_one_connection_each,
    a_context_reads_what_it_has_published_in_both_modes,
    a_wrong_version_in_a_handler_costs_no_attempt,
    a_wrong_version_that_the_handler_has_dealt_with_is_no_race,
    a_version_that_is_always_wrong_fails_in_the_end,
    a_transparent_error_hides_no_conflict,
    models_are_found_by_a_prefix_of_a_key_that_uses_the_metadata,
    a_duplicate_gives_the_stored_version,
];

async fn requests_that_read_and_publish_need_one_connection_each(world: World) {
    let pool = sqlx::pool::PoolOptions::<Db>::new().max_connections(1).connect(&world.url).await.unwrap();
    let ensue = Ensue::builder(pool).reducer(counter()).build().await.unwrap();
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    join_all((0..10).map(async |_| {
        let mut transaction = ensue.begin().await.unwrap();
        let version = ensue.read_stream("A", ..).within(&mut transaction).await.unwrap().len() as i64;
        let next = note(&format!("A{}", version + 1));
        ensue.publish(next).expected_version(version).within(&mut transaction).await.unwrap();
        let own = ensue.read_stream("A", version + 1..).within(&mut transaction).await.unwrap();
        assert_eq!(own[0].meta.version(), Some(version + 1));
        assert_eq!(ensue.model("counts", "A").within(&mut transaction).await.unwrap(), Some(1));
        assert_eq!(
            ensue.models("counts", None, 5).within(&mut transaction).await.unwrap(),
            [("A".to_owned(), 1)]
        );
        let by_position = ensue.read(..).within(&mut transaction).await.unwrap_err().to_string();
        assert!(by_position.starts_with("only a stream can be read within a transaction"), "{by_position}");
        transaction.commit().await.unwrap();
    }))
    .await;
    assert_eq!(ids(&ensue).await.len(), 11);
}

async fn a_context_reads_what_it_has_published_in_both_modes(world: World) {
    async fn pay(Note { stream }: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let before = cx.read_stream(&stream, ..).await?.len();
        let published =
            cx.publish_all([paid_in(&stream, 5), paid_out(&stream, 2)]).expected_version(1).await?;
        let versions = Vec::from_iter(published.iter().map(|event| event.version));
        let (after, balance) = (cx.read_stream(&stream, ..).await?, cx.load::<Balance>(&stream).await?);
        let (one, page) =
            (cx.model::<Value>("latest", "k").await?, cx.models::<Value>("latest", None, 9).await?);
        let seen = json!([before, versions, after[2].meta.causation_id(), balance.state.cents, one, page]);
        cx.publish(set(stream, seen)).sequence("seen").await?;
        Ok(())
    }
    let ensue = world.builder().reducer(latest()).handler(Handler::new("pay").on(pay)).build().await.unwrap();
    ensue.publish(set("k", json!(7))).await.unwrap();
    ensue.drain().await.unwrap();
    for (id, mode) in [("A1", Mode::Sync), ("B1", Mode::Async)] {
        ensue.publish(note(id)).mode(mode).await.unwrap();
        ensue.drain().await.unwrap();
        let seen = ensue.published::<Set>().await.unwrap().pop().unwrap().model;
        assert_eq!(seen, Some(json!([1, [2, 3], id, 3, 7, [["k", 7]]])));
    }
}

/// An application's error, whose attribute hides Ensue's error from the chain of sources.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct AppError(#[from] Error);

/// A handler whose first `losses` calls for each event expect the wrong version.
fn losing(losses: u32, calls: &Arc<AtomicU32>) -> Handler<Db> {
    let calls = calls.clone();
    Handler::new("racer").retries(0).on(
        async move |note: Note, mut cx: Context<'_, Db>| -> Result<(), AppError> {
            let expected = if calls.fetch_add(1, SeqCst) < losses { 0 } else { 1 };
            cx.publish(paid_in(&note.stream, cx.attempt().into())).expected_version(expected).await?;
            Ok(())
        },
    )
}

async fn a_wrong_version_in_a_handler_costs_no_attempt(world: World) {
    let calls = Arc::default();
    let ensue = world.with(losing(3, &calls)).await;
    for (stream, mode) in [("A", Mode::Sync), ("B", Mode::Async)] {
        ensue.publish(note(stream)).mode(mode).await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!((calls.swap(0, SeqCst), balance(&ensue, stream).await), (4, 1));
    }
    assert_eq!(status(&ensue, "racer").await.failures, 0);
}

async fn a_wrong_version_that_the_handler_has_dealt_with_is_no_race(world: World) {
    async fn create(note: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.state::<Script>()?.begin(cx.meta().id()).await;
        let exists = cx.publish(paid_in(&note.stream, 1)).expected_version(0).await.unwrap_err();
        Err(if note.stream == "A" { Failure::permanent(exists) } else { "the mail is down".into() })
    }
    let ensue = world.with(Handler::new("creator").on(create).retries(0)).await;
    publish(&ensue, &["A1", "B1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!((world.script.begun().len(), journal(&ensue).await.len()), (2, 2));
}

async fn a_version_that_is_always_wrong_fails_in_the_end(world: World) {
    let calls = Arc::default();
    let ensue = world.with(losing(u32::MAX, &calls)).await;
    let error = ensue.publish(note("A1")).mode(Mode::Sync).await.unwrap_err();
    assert!(matches!(error.handler_error(), Some(AppError(Error::WrongVersion { .. }))), "{error}");
    publish(&ensue, &["B1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!((calls.load(SeqCst), journal(&ensue).await.len()), (22, 1));
}

async fn a_transparent_error_hides_no_conflict(world: World) {
    #[derive(Debug, thiserror::Error)]
    #[error(transparent)]
    struct QueryError(#[from] sqlx::Error);

    // On SQLite the publisher has the write lock, so another connection that does not wait meets a conflict.
    let url = world.url.clone();
    let meet_conflict = async move |_: Note, _: Context<'_, Db>| -> Result<(), QueryError> {
        let sql = match ON_POSTGRES {
            true => "DO $$ BEGIN RAISE deadlock_detected; END $$",
            false => "PRAGMA busy_timeout = 0; BEGIN IMMEDIATE",
        };
        sqlx::raw_sql(sql).execute(&Pool::<Db>::connect(&url).await?).await?;
        Ok(())
    };
    let ensue = world.with(Handler::new("racer").on(meet_conflict).mode(Mode::Sync)).await;
    let outcome = ensue.publish(note("A1")).await;
    assert!(matches!(outcome, Err(Error::Conflict(_))), "{outcome:?}");
}

async fn models_are_found_by_a_prefix_of_a_key_that_uses_the_metadata(world: World) {
    let key = |set: &Set, meta: &Metadata| {
        Vec::from_iter(
            [json!(meta.source())].into_iter().chain(serde_json::from_str::<Vec<Value>>(&set.key).unwrap()),
        )
    };
    let reducer = Reducer::new("sales").on_key_with_meta(key, |_: Set, _: &Metadata, count: u32| count + 1);
    let ensue = world.builder().reducer(reducer).build().await.unwrap();
    let keys =
        [("fr", "[7,1]"), ("fr", "[7,2]"), ("fr", "[70,1]"), ("fr", "[7]"), ("fr%", "[7]"), ("fra", "[7]")];
    ensue
        .publish_all(keys.map(|(source, key)| NewEvent::from(set(key, json!(0))).source(source)))
        .await
        .unwrap();
    ensue.drain().await.unwrap();
    let page = async |prefix: Value, after, limit| {
        let models = ensue.models::<u32>("sales", after, limit).prefix(prefix).await.unwrap();
        Vec::from_iter(models.into_iter().map(|(key, _)| key)).join(" ")
    };
    assert_eq!(page(json!("fr"), None, 9).await, r#"["fr",7,1] ["fr",7,2] ["fr",70,1] ["fr",7]"#);
    assert_eq!(page(json!(["fr", 7]), None, 2).await, r#"["fr",7,1] ["fr",7,2]"#);
    assert_eq!(page(json!(["fr", 7]), Some(r#"["fr",7,2]"#), 2).await, r#"["fr",7]"#);
    assert_eq!(page(json!(["fr", 7]), Some(r#"["fr",7]"#), 2).await, "");
    assert_eq!(page(json!("fr%"), None, 9).await, r#"["fr%",7]"#);
    assert_eq!(page(json!("f"), None, 9).await, "");
    assert_eq!(page(json!([]), None, 9).await.split(' ').count(), 6);
}

async fn a_duplicate_gives_the_stored_version(world: World) {
    let ensue = world.bare().await;
    let versions = async |events: Vec<NewEvent>| {
        let published = ensue.publish_all(events).await.unwrap().events;
        Vec::from_iter(published.into_iter().map(|event| (event.version, event.duplicate)))
    };
    let bare = || NewEvent::new("bare").id("bare");
    versions(vec![note("A1"), note("A2"), note("A3"), bare()]).await;
    assert_eq!(versions(vec![note("A2")]).await, [(Some(2), true)]);
    assert_eq!(versions(vec![bare()]).await, [(None, true)]);
    let mixed = versions(vec![note("A4"), note("A1"), bare(), note("A4")]).await;
    assert_eq!(mixed, [(Some(4), false), (Some(1), true), (None, true), (Some(4), true)]);
    assert_eq!(ensue.publish(note("A2")).expected_version(1).await.unwrap().events[0].version, Some(2));
}
