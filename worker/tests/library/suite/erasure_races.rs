//! Erasures beside other work, and through crashes.

use ensue::{SequenceSink, model::ErasureStep};
use serde_json::{Value, json};

use super::support::*;

tests![
    an_erasure_that_is_cut_short_at_any_moment_is_finished_by_the_next_process,
    a_batch_in_memory_cannot_write_the_old_value_back,
    an_event_is_not_moved_between_lanes_that_stand_apart,
    a_timer_that_fires_after_the_preview_is_still_erased,
    an_erasure_beside_live_traffic_and_a_replay_loses_no_event,
    programs_with_different_reducers_take_turns_at_one_erasure,
];

fn accounts() -> Projection {
    let rule = ProjectionRule::new(["paid"]).add("cents", "data.cents").set("name", "data.name");
    Projection::new("accounts").key_fields(["account"]).on(rule)
}

fn paid(account: u32, name: &str) -> NewEvent {
    NewEvent::new("paid").data(&json!({ "account": account, "name": name, "cents": 1 }))
}

/// Each turn is dropped after one more commit than the erasure had before.
async fn an_erasure_that_is_cut_short_at_any_moment_is_finished_by_the_next_process(world: World) {
    let ensue = world
        .builder()
        .projection(accounts())
        .sink("accounts", SequenceSink::new("changes"))
        .build()
        .await
        .unwrap();
    ensue.publish_all((0..600).map(|number| paid(number % 120, MARKER))).await.unwrap();
    ensue.drain().await.unwrap();
    let id = start_erasure(&ensue, where_("data.cents == 1 and type == 'paid'").field("name")).await;

    let (operator, worker, mut steps) = (ensue.operator(), Worker::start(&ensue), Vec::new());
    let progress = async || world.texts("SELECT progress FROM ensue._erasures").await;
    while steps.last() != Some(&ErasureStep::Finished) {
        let before = progress().await;
        tokio::select! {
            _ = operator.finish_erasure(id) => {}
            () = async { while progress().await == before {} } => {}
        }
        steps.push(operator.erasure(id).await.unwrap().step);
        world.sql("UPDATE ensue._erasures SET held_until = 0").await;
    }
    worker.stop().await;
    assert!(steps.len() > 3, "{steps:?}");
    world.assert_marker_is_gone().await;
    let receipt = operator.erasure(id).await.unwrap();
    assert_eq!((receipt.count(ErasurePlace::Events), receipt.percent()), (600, 100));
    let models = ensue.models::<Value>("accounts", None, 1000).await.unwrap();
    assert!(
        models.len() == 120 && models.iter().all(|(_, model)| *model == json!({ "cents": 5, "name": null }))
    );
    let notices = ensue.read(..).sequence("erasures").await.unwrap();
    assert_eq!(notices.len() as u64, notices[0].decode::<Value>().unwrap()["parts"]);
}

async fn a_batch_in_memory_cannot_write_the_old_value_back(world: World) {
    let quote = async |event: RecordedEvent, cx: Context<'_, Db>| {
        cx.state::<Script>()?.begin(event.meta.id()).await;
        Err::<(), _>(Failure::permanent(event.json().unwrap().to_owned()))
    };
    let ensue = world.with(Handler::new("slow").on_any(["paid"], quote)).await;
    let worker = Worker::start(&ensue);
    world.script.stall("one");
    ensue.publish(paid(1, MARKER).id("one")).await.unwrap();
    until(1, async || world.script.times_begun("one")).await;

    erase(&ensue, where_("data.account == 1").field("name")).await;
    world.script.release("one");
    until(1, async || status(&ensue, "slow").await.failed).await;
    worker.stop().await;
    assert!(journal(&ensue).await[0].contains(r#""name":null"#));
    world.assert_marker_is_gone().await;
}

async fn an_event_is_not_moved_between_lanes_that_stand_apart(world: World) {
    let run = async |event: RecordedEvent, mut cx: Context<'_, Db>| {
        Ok::<_, Failure>(write_effect(cx.db().await?, &event.meta, "async").await?)
    };
    let ensue = world.with(Handler::new("keyed").on_any(["paid"], run).key(field("name")).lanes(2)).await;
    ensue.drain().await.unwrap();
    ensue.publish_all((0..8).map(|number| paid(1, &format!("{MARKER} {number}")))).await.unwrap();
    ensue.drain().await.unwrap();
    // One lane is put back to where it would be after an outage.
    let behind = "number = 0 AND track = (SELECT id FROM ensue._tracks WHERE observer = 'keyed')";
    world.sql(&format!("UPDATE ensue._lanes SET cursor = 0 WHERE {behind}")).await;

    let id = start_erasure(&ensue, where_("data.account == 1").replace("name", r#""nobody""#)).await;
    until_it_waits(&ensue, id, "only some lanes of `keyed` have passed").await;
    assert!(data(&ensue).await.iter().all(|json| json.contains(MARKER)));
    world
        .sql(&format!(
            "UPDATE ensue._lanes SET cursor = 8 WHERE {behind}; UPDATE ensue._erasures SET held_until = 0"
        ))
        .await;
    finish_erasure(&ensue, id).await;
    ensue.drain().await.unwrap();
    assert_eq!(world.effect_count().await, 8);
    world.assert_marker_is_gone().await;
}

async fn a_timer_that_fires_after_the_preview_is_still_erased(world: World) {
    let ensue = world.builder().projection(accounts()).build().await.unwrap();
    ensue.publish(paid(1, MARKER)).after(MINUTE).await.unwrap();
    let id = start_erasure(&ensue, where_("data.account == 1").field("name")).await;
    pass(&ensue, HOUR).await;
    assert_eq!(world.tables_with_marker().await, ["erasure_values", "events", "models_accounts"]);
    finish_erasure(&ensue, id).await;
    world.assert_marker_is_gone().await;
    assert_eq!(view(&world, "accounts").await, [r#"1={"cents":1,"name":null}@1"#]);
}

async fn an_erasure_beside_live_traffic_and_a_replay_loses_no_event(world: World) {
    let rule =
        ProjectionRule::new(["paid"]).add("cents", "data.cents").set("names[data.account]", "data.name");
    let ensue = world
        .builder()
        .projection(Projection::new("all").key_fields(["cents"]).on(rule))
        .build()
        .await
        .unwrap();
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    ensue
        .publish_all((0..1200).map(|number| paid(number % 2, [MARKER, "Bob"][number as usize % 2])))
        .await
        .unwrap();
    operator.replay("all").rate(2000).await.unwrap();

    let (mut published, is_done) = (1200, std::sync::atomic::AtomicBool::new(false));
    let traffic = async {
        while !is_done.load(std::sync::atomic::Ordering::Relaxed) {
            ensue.publish(paid(1, "Bob")).await.unwrap();
            published += 1;
        }
    };
    let erasing = async {
        erase(&ensue, where_("data.account == 0").field("name")).await;
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
    };
    tokio::join!(traffic, erasing);
    world.assert_marker_is_gone().await;
    let expected = Some(json!({ "cents": published, "names": { "0": null, "1": "Bob" } }));
    until(expected.clone(), async || ensue.model::<Value>("all", 1).await.unwrap()).await;
    operator.finish_replay("all").then_swap().await.unwrap();
    worker.stop().await;
    assert_eq!(ensue.model::<Value>("all", 1).await.unwrap(), expected);
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Paid {
    name: String,
}

impl Event for Paid {
    const TYPE: &str = "paid";
}

async fn programs_with_different_reducers_take_turns_at_one_erasure(world: World) {
    let mut programs = Vec::new();
    for name in ["first", "second"] {
        let reducer = Reducer::new(name).on(|Paid { name }, _: &Metadata, _: String| name);
        programs.push(world.builder().reducer(reducer).build().await.unwrap());
    }
    let workers = Vec::from_iter(programs.iter().map(Worker::start));
    programs[0].publish(paid(1, MARKER).stream("one")).await.unwrap();
    for name in ["first", "second"] {
        until(Some(json!(MARKER)), async || programs[0].model::<Value>(name, "one").await.unwrap()).await;
    }

    let receipt = erase(&programs[0], of_stream("one").replace("name", r#""nobody""#)).await;
    assert_eq!(receipt.count(ErasurePlace::Models), 2);
    for (name, worker) in ["first", "second"].into_iter().zip(workers) {
        assert_eq!(programs[0].model::<Value>(name, "one").await.unwrap(), Some(json!("nobody")));
        worker.stop().await;
    }
    world.assert_marker_is_gone().await;
}
