//! A reducer whose key is made of fields of the data.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::support::*;

tests![an_event_that_lacks_a_key_field_fails_and_a_null_is_skipped, an_option_skips_both];

#[derive(Serialize, Deserialize)]
struct Sale(Value);

impl Event for Sale {
    const TYPE: &str = "sale";
}

fn sales() -> Reducer<i64> {
    Reducer::new("sales").on(|_: Sale, _: &Metadata, count: i64| count + 1)
}

async fn fold_samples(world: &World, reducer: Reducer<i64>) -> Ensue<Db> {
    let ensue = world.builder().reducer(reducer).build().await.unwrap();
    let samples = [
        r#"{"customer": 7, "at": {"city": "Oslo"}}"#,
        r#"{"customer_id": 7, "at": {"city": "Oslo"}}"#,
        r#"{"customer": null, "at": {"town": "Oslo"}}"#,
        r#"{"customer": null, "at": {"city": "Oslo"}}"#,
        r#"{"customer": 7, "at": null}"#,
    ];
    let with_data = samples.map(|data| NewEvent::new(Sale::TYPE).json(data));
    ensue.publish_all(with_data.into_iter().chain([NewEvent::new(Sale::TYPE)])).await.unwrap();
    ensue.drain().await.unwrap();
    ensue
}

async fn skipped(world: &World) -> i64 {
    world.number("SELECT skipped FROM ensue._lanes").await
}

async fn an_event_that_lacks_a_key_field_fails_and_a_null_is_skipped(world: World) {
    let ensue = fold_samples(&world, sales().key_fields(["customer", "at.city"])).await;
    let lacks =
        |field| format!(": the data has no `{field}`; fix the key and retry, or set `skip_missing_key`");
    assert_eq!(journal(&ensue).await, [lacks("at.city"), lacks("customer"), lacks("customer")]);
    assert_eq!(
        (view(&world, "sales").await, skipped(&world).await),
        (vec![r#"[7,"Oslo"]=1@1"#.to_owned()], 2)
    );

    let either = |event: &RecordedEvent| {
        let data: Value = event.decode().unwrap();
        (data.get("customer").or(data.get("customer_id")).cloned(), data["at"]["city"].clone())
    };
    let ensue = world.builder().reducer(sales().key(either)).build().await.unwrap();
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(view(&world, "sales").await, [r#"[7,"Oslo"]=2@2"#]);
}

async fn an_option_skips_both(world: World) {
    let fields = ["customer", "at.city"];
    for reducer in
        [sales().key_fields(fields).skip_missing_key(true), sales().skip_missing_key(true).key_fields(fields)]
    {
        let world = world.another().await;
        let ensue = fold_samples(&world, reducer).await;
        assert_eq!((journal(&ensue).await.len(), skipped(&world).await), (0, 5));
    }
}
