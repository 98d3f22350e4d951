use super::support::*;

tests![
    a_history_shows_the_model_after_each_event,
    one_key_can_be_replayed_by_itself,
    the_key_index_has_a_row_per_key_per_batch_and_can_be_rebuilt,
    a_keys_events_are_found_all_over_a_long_log,
];

/// Each step as `id=model`, or with its error.
async fn steps(ensue: &Ensue<Db>, key: &str, from: i64, limit: u32) -> (Vec<String>, u64, Option<i64>) {
    let history = ensue.operator().history("counts", None, key, from, limit).await.unwrap();
    let steps = history
        .steps
        .into_iter()
        .map(|step| format!("{}={}", step.event_id, step.error.or(step.model).unwrap()));
    (steps.collect(), history.events, history.next)
}

async fn a_history_shows_the_model_after_each_event(world: World) {
    for keyed in BY_STREAM_AND_BY_OWN_KEY {
        let world = world.another().await;
        let ensue = world.builder().reducer(keyed(fallible(&world)).batch_size(2)).build().await.unwrap();
        publish(&ensue, &["A1", "B1", "A2", "A3"]).await;
        ensue.publish(NewEvent::new("unrelated").stream("A")).await.unwrap();
        ensue.drain().await.unwrap();
        publish(&ensue, &["A4"]).await;

        assert_eq!(steps(&ensue, "A", 0, 2).await, (vec!["A1=1".into(), "A2=2".into()], 3, Some(4)));
        assert_eq!(steps(&ensue, "A", 4, 2).await, (vec!["A3=3".into()], 3, None));
        assert_eq!(steps(&ensue, "Z", 0, 2).await, (vec![], 0, None));
        world.script.fail("A2");
        assert_eq!(steps(&ensue, "A", 0, 9).await.0, ["A1=1", "A2=A2 is told to fail", "A3=2"]);
    }
}

async fn one_key_can_be_replayed_by_itself(world: World) {
    for keyed in BY_STREAM_AND_BY_OWN_KEY {
        let world = world.another().await;
        let ensue = world.builder().reducer(keyed(fallible(&world))).build().await.unwrap();
        let operator = ensue.operator();
        publish(&ensue, &["A1", "B1", "A2"]).await;
        ensue.drain().await.unwrap();
        world.sql("UPDATE ensue._models_counts SET model = '99'").await;
        publish(&ensue, &["A3"]).await;

        assert_eq!(operator.replay_key("counts", "A", false).await.unwrap().unwrap().json, "2");
        ensue.drain().await.unwrap();
        assert_eq!(view(&world, "counts").await, ["A=3@4", "B=99@2"]);

        world.script.fail("A2");
        assert!(matches!(operator.replay_key("counts", "A", false).await, Err(Error::ConsentNeeded(_))));
        assert_eq!(operator.replay_key("counts", "A", true).await.unwrap().unwrap().json, "2");
        let refusal = operator.replay_key("counts", "Z", false).await.unwrap_err();
        assert_eq!(refusal.to_string(), "`counts` has folded no event with that key");
    }
}

async fn the_key_index_has_a_row_per_key_per_batch_and_can_be_rebuilt(world: World) {
    for (keyed, rows) in BY_STREAM_AND_BY_OWN_KEY.into_iter().zip([0, 2]) {
        let world = world.another().await;
        let ensue = world.builder().reducer(keyed(counter())).build().await.unwrap();
        publish(&ensue, &["A1", "B1", "A2", "A3"]).await;
        ensue.drain().await.unwrap();
        assert_eq!(world.number("SELECT count(*) FROM ensue._key_events").await, rows);

        world.sql("DELETE FROM ensue._key_events").await;
        ensue.operator().reindex("counts").await.unwrap();
        assert_eq!(steps(&ensue, "A", 0, 9).await.0, ["A1=1", "A2=2", "A3=3"]);
    }
}

async fn a_keys_events_are_found_all_over_a_long_log(world: World) {
    let reducer = BY_STREAM_AND_BY_OWN_KEY[1](counter()).batch_size(1);
    let ensue = world.builder().reducer(reducer).build().await.unwrap();
    publish(&ensue, &["A1", "B1", "B2", "B3", "A2", "B4", "A3"]).await;
    spread_out_log(&world).await;
    ensue.drain().await.unwrap();
    assert_eq!(world.number("SELECT count(DISTINCT block) FROM ensue._key_events").await, 5);
    assert_eq!(steps(&ensue, "A", 0, 9).await.0, ["A1=1", "A2=2", "A3=3"]);

    ensue.operator().reindex("counts").await.unwrap();
    assert_eq!(world.number("SELECT count(*) FROM ensue._key_events").await, 2);
    assert_eq!(steps(&ensue, "A", 0, 9).await.0, ["A1=1", "A2=2", "A3=3"]);
}
