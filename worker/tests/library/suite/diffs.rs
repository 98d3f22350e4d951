use ensue::model::{Diff, KeyDiff};
use serde_json::{Value, json};

use super::support::*;

tests![
    a_diff_counts_every_key_and_pages_through_their_fields,
    keys_that_one_side_has_yet_to_fold_are_pending,
    so_is_a_key_that_only_the_side_ahead_has_deleted,
];

fn counts(diff: &Diff) -> [u64; 5] {
    [diff.added, diff.removed, diff.changed, diff.same, diff.pending]
}

fn lines(diff: &Diff) -> Vec<String> {
    let lines = diff.keys.iter().flat_map(|KeyDiff { key, difference, fields, .. }| {
        fields.iter().map(move |field| {
            let [hot, cold] = [&field.hot, &field.cold].map(|json| json.as_deref().unwrap_or("-"));
            format!("{key} {difference} {}: {hot} {cold}", field.path)
        })
    });
    lines.collect()
}

async fn a_diff_counts_every_key_and_pages_through_their_fields(world: World) {
    // Each event holds what version 1 makes of it, and what version 2 does.
    let version = |version: u32| {
        let pick = move |set: Set, _: &Metadata, _: Option<Value>| {
            Some(set.model?[version as usize - 1].take()).filter(|model| !model.is_null())
        };
        Reducer::<Value>::new("latest").version(version).on_key(|set: &Set| set.key.clone(), pick)
    };
    let ensue = world.builder().reducer(version(1).hot_at_first()).reducer(version(2)).build().await.unwrap();
    let events = [
        set("a", json!([null, { "n": 1 }])),
        set(
            "b",
            json!([{ "at": { "city": "Leeds" }, "list": [1, 2], "n": 1 }, { "at": { "city": "York" }, "list": [1], "n": 1 }]),
        ),
        set("c", json!([{ "n": 1 }, { "n": 1 }])),
        set("d", json!([7, null])),
    ];
    ensue.publish_all(events).await.unwrap();
    let operator = ensue.operator();
    assert!(operator.diff("latest", None, 2).await.unwrap_err().to_string().contains("no cold generation"));
    operator.replay("latest").await.unwrap();
    ensue.drain().await.unwrap();

    let first = operator.diff("latest", None, 2).await.unwrap();
    assert_eq!(
        lines(&first),
        ["a added n: - 1", r#"b changed at.city: "Leeds" "York""#, "b changed list[1]: 2 -"]
    );
    let second = operator.diff("latest", first.next.as_deref(), 2).await.unwrap();
    assert_eq!((lines(&second), &second.next), (vec!["d removed : 7 -".to_owned()], &None));
    assert_eq!([counts(&first), counts(&second)], [[1, 1, 1, 1, 0]; 2]);
}

async fn keys_that_one_side_has_yet_to_fold_are_pending(world: World) {
    for keyed in BY_STREAM_AND_BY_OWN_KEY {
        let world = world.another().await;
        let program = world.builder().reducer(keyed(counter().hot_at_first()));
        let ensue = program.reducer(keyed(fallible(&world).version(2))).build().await.unwrap();
        let operator = ensue.operator();
        let diff = async || counts(&operator.diff("counts", None, 10).await.unwrap());
        world.script.fail("F2");
        publish(&ensue, &["A1", "B1", "F1", "F2"]).await;
        ensue.drain().await.unwrap();
        operator.replay("counts").await.unwrap();
        assert_eq!(diff().await, [0, 0, 0, 0, 3]);

        ensue.drain().await.unwrap();
        operator.pause_replay("counts").await.unwrap();
        publish(&ensue, &["A2", "C1"]).await;
        ensue.drain().await.unwrap();
        assert_eq!(diff().await, [0, 0, 0, 1, 3]);

        world.script.fix("F2");
        operator.retry(&JournalFilter::observer("counts")).await.unwrap();
        operator.resume_replay("counts").await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!(diff().await, [0, 0, 0, 4, 0]);
    }
}

async fn so_is_a_key_that_only_the_side_ahead_has_deleted(world: World) {
    for keyed in BY_STREAM_AND_BY_OWN_KEY {
        let world = world.another().await;
        let toggle = |_: Note, _: &Metadata, model: Option<i64>| model.is_none().then_some(1);
        let reducer = keyed(Reducer::<i64>::new("toggles").on(toggle)).batch_size(1);
        let ensue = world.builder().reducer(reducer).build().await.unwrap();
        let operator = ensue.operator();
        publish(&ensue, &["A1", "B1", "C1"]).await;
        spread_out_log(&world).await;
        operator.replay("toggles").await.unwrap();
        ensue.drain().await.unwrap();
        operator.pause_replay("toggles").await.unwrap();
        world.sql("DELETE FROM ensue._models_toggles WHERE generation = 1 AND key = 'C'").await;

        publish(&ensue, &["A2", "B2"]).await;
        world.sql("UPDATE ensue._events SET position = 450000 WHERE id = 'B2'").await;
        if !ON_POSTGRES {
            world.sql("UPDATE ensue._sequences SET head = 450000").await;
        }
        ensue.drain().await.unwrap();
        assert_eq!(counts(&operator.diff("toggles", None, 10).await.unwrap()), [1, 0, 0, 0, 2]);
    }
}
