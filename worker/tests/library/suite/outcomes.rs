//! What the status and an event's story say is so.

use ensue::{
    Destination,
    model::{AuditFilter, Handling},
};

use super::support::*;

tests![
    promise_9_never_silent_what_was_skipped_or_failed_is_not_called_done,
    each_source_has_its_own_effects,
    a_retry_that_cannot_go_on_is_counted_as_stopped,
    an_edit_takes_the_place_of_binary_data,
    the_audit_is_filtered_by_person_or_face,
];

async fn outcomes(ensue: &Ensue<Db>, position: i64) -> Vec<(String, Handling)> {
    let outcomes = ensue.operator().event("main", position).await.unwrap().outcomes.into_iter();
    let pass = |outcome: &ensue::model::Outcome| match (outcome.backfill, outcome.generation_state) {
        (Some(_), _) => "backfill".to_owned(),
        (_, Some(state)) => state.to_string(),
        _ => "live".to_owned(),
    };
    outcomes.map(|outcome| (pass(&outcome), outcome.handling)).collect()
}

async fn promise_9_never_silent_what_was_skipped_or_failed_is_not_called_done(world: World) {
    use Handling::{Done, Failed, Skipped};
    let unless_b = |reducer: Reducer<i64>| {
        reducer.key(|event| event.meta.stream().filter(|key| *key != "B").map(str::to_owned))
    };
    let program = world
        .builder()
        .reducer(unless_b(counter().hot_at_first()))
        .reducer(unless_b(fallible(&world).version(2)));
    let ensue = program.handler(recorder()).build().await.unwrap();
    world.script.fail("A1");
    publish(&ensue, &["A1", "B1", "C1"]).await;
    ensue.operator().replay("counts").await.unwrap();
    ensue.drain().await.unwrap();
    world.script.fix("A1");
    ensue.operator().backfill("recorder").positions(1..=1).consent(true).await.unwrap();

    // A process that lacks the reducer's code goes by the index of its keys.
    for ensue in [ensue, world.bare().await] {
        let named = |all: &[(&str, Handling)]| {
            all.iter().map(|(pass, one)| (pass.to_string(), *one)).collect::<Vec<_>>()
        };
        assert_eq!(
            outcomes(&ensue, 1).await,
            named(&[("hot", Done), ("cold", Failed), ("live", Failed), ("backfill", Done)])
        );
        assert_eq!(outcomes(&ensue, 2).await, named(&[("hot", Skipped), ("cold", Skipped), ("live", Done)]));
        assert_eq!(outcomes(&ensue, 3).await, named(&[("hot", Done), ("cold", Done), ("live", Done)]));
    }
}

async fn each_source_has_its_own_effects(world: World) {
    async fn answer(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        let source = cx.meta().source().to_owned();
        cx.publish(NewEvent::new("answered").stream(source)).await?;
        Ok(())
    }
    let ensue = world.with(Handler::new("answerer").on(answer)).await;
    let sources = ["bank", "ensue", "shop"];
    ensue.publish_all(sources.map(|source| note("A1").source(source))).await.unwrap();
    ensue.drain().await.unwrap();

    for (source, position) in sources.into_iter().zip(1..) {
        let tree = ensue.operator().event("main", position).await.unwrap().tree;
        let streams: Vec<_> = tree.iter().map(|relative| relative.event.stream.as_deref().unwrap()).collect();
        assert_eq!(streams, ["A", source]);
        let effect = ensue.operator().event("main", tree[1].event.position).await.unwrap();
        assert_eq!(effect.tree[0].event.source, source);
        assert_eq!(effect.attributes.is_some(), source != "ensue");
    }
}

async fn a_retry_that_cannot_go_on_is_counted_as_stopped(world: World) {
    let ensue = world.with(recorder()).await;
    let operator = ensue.operator();
    world.script.fail("A1");
    publish(&ensue, &["A1"]).await;
    ensue.drain().await.unwrap();
    let retry = operator.retry(&JournalFilter::default()).await.unwrap();
    assert_eq!((retry.done, retry.stopped), (0, 1));

    operator.pause("recorder").await.unwrap();
    world.script.stall("A1");
    let worker = Worker::start(&ensue);
    until(true, async || status(&ensue, "recorder").await.served).await;
    assert_eq!(operator.operation(retry.id).await.unwrap().stopped, 1);
    operator.resume("recorder").await.unwrap();
    assert_eq!(operator.operation(retry.id).await.unwrap().stopped, 0);
    world.script.release("A1");
    worker.stop().await;
}

async fn an_edit_takes_the_place_of_binary_data(world: World) {
    let receiver = Receiver::start().await;
    let ensue = world
        .builder()
        .destination(Destination::new("out", &receiver.url).events(["*"]).bare_data())
        .build()
        .await
        .unwrap();
    let operator = ensue.operator();
    receiver.judge(|body| if body.starts_with('{') { 200 } else { 422 });
    let scan = r#"{"type": "scanned", "datacontenttype": "image/png", "data_base64": "UE5H"}"#;
    operator.publish_json(scan).unwrap().await.unwrap();
    ensue.drain().await.unwrap();
    let failed = operator.failed(&JournalFilter::default(), None, 1).await.unwrap().remove(0);
    assert!(failed.is_binary);

    operator.edit_and_retry(failed.id, 0, r#"{"a":1}"#).await.unwrap();
    ensue.drain().await.unwrap();
    let sent: Vec<_> = receiver
        .requests()
        .into_iter()
        .map(|(headers, body)| (headers["content-type"].clone(), body))
        .collect();
    assert_eq!(
        sent,
        [("image/png", "PNG"), ("application/json", r#"{"a":1}"#)]
            .map(|(kind, body)| (kind.parse().unwrap(), body.to_owned()))
    );
    let outcome = operator.event("main", 1).await.unwrap().outcomes.remove(0);
    assert_eq!((outcome.handling, outcome.edit.unwrap().data.as_str()), (Handling::Done, r#"{"a":1}"#));
}

async fn the_audit_is_filtered_by_person_or_face(world: World) {
    let operator = world.with(recorder()).await.operator();
    let people = ["ada (API)", "adam (dashboard)", "API"];
    for who in people {
        operator.by(who).switch_mode("recorder", None).await.unwrap();
    }
    let found = async |who| {
        let entries = operator.audit(&AuditFilter::default().by(who), None, 9).await.unwrap();
        entries.into_iter().map(|entry| entry.by).collect::<Vec<_>>()
    };
    assert_eq!(found("Ada").await, ["ada (API)"]);
    assert_eq!(found("api").await, ["API", "ada (API)"]);
    assert_eq!(found("a%").await, [""; 0]);
}
