//! The helper for users' tests of their reducers.

use ensue::{Event, Failure, Metadata, NewEvent, Reducer, testing::given};

#[derive(serde::Serialize, serde::Deserialize)]
struct Paid(Option<u32>, i64);

impl Event for Paid {
    const TYPE: &str = "paid";
}

fn totals() -> Reducer<i64> {
    Reducer::new("totals").on_key(
        |paid: &Paid| paid.0,
        |Paid(_, cents), _: &Metadata, total: i64| match total + cents {
            ..0 => Err(Failure::permanent("overdrawn")),
            total => Ok((total > 0).then_some(total)),
        },
    )
}

#[test]
fn it_folds_skips_and_deletes_as_the_engine_does() {
    let events = [Paid(Some(1), 5), Paid(Some(2), 3), Paid(None, 9), Paid(Some(1), 2), Paid(Some(2), -3)];
    let folded = given(totals()).events(events).event(NewEvent::new("unrelated"));
    assert_eq!((folded.model(1), folded.model(2), folded.skipped()), (Some(7), None, 1));
}

#[test]
#[should_panic(expected = "`totals` failed on the key 1: overdrawn")]
fn a_failure_cannot_go_unnoticed() {
    let folded = given(totals()).events([Paid(Some(1), -5), Paid(Some(2), 3)]);
    assert!(folded.failure().is_some());
    folded.model(2);
}

#[test]
fn a_projection_folds_through_upcasts() {
    let totals = ensue::Projection::new("totals")
        .key_fields(["id"])
        .on(ensue::ProjectionRule::new(["paid"]).add("cents", "data.cents"));
    let paid = |data: &str| ensue::NewEvent::new("paid").json(data);
    let folded = ensue::testing::given_projection(totals)
        .upcast(ensue::Upcast::new(["paid"]).rename("customer", "id"))
        .events([paid(r#"{"customer":7,"cents":250}"#), paid(r#"{"id":7,"cents":100}"#)]);
    assert_eq!(folded.model(7), Some(serde_json::json!({"cents": 350})));
}
