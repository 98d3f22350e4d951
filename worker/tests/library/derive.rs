//! The types, streams and data that `#[derive(Event)]` gives events. `compile_errors.rs` has what it refuses.

use std::{collections::BTreeMap, fmt::Debug};

use ensue::{Ensue, Error, Event, EventSet, NewEvent, RecordedEvent, testing};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
#[event(type = "order.placed", stream = "order-{id}")]
struct OrderPlaced {
    id: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Address {
    city: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
enum Shop {
    #[event(type = "order.paid", stream = "order-{id}")]
    Paid {
        id: u64,
        cents: i64,
    },
    #[event(type = "shop.closed")]
    Closed,
    #[event(type = "shop.swept")]
    Swept {},
    #[event(type = "stock.counted", stream = "shelf-{1}")]
    Counted(i32, String),
    #[event(type = "shop.renamed")]
    Renamed(String),
    #[event(type = "shop.moved", stream = "city-{city}")]
    Moved(Address),
    Placed(OrderPlaced),
}

/// Publishes an event to a new log, and reads it back.
async fn store(event: impl Into<NewEvent>) -> RecordedEvent {
    let ensue = Ensue::builder(testing::memory().await.unwrap()).build().await.unwrap();
    ensue.publish(event).await.unwrap();
    ensue.read(..).await.unwrap().remove(0)
}

/// Checks the type, the stream and the exact data that an event is stored with, and that it decodes to itself.
async fn assert_stored<E: EventSet + Clone + Debug + PartialEq>(
    event: E,
    event_type: &str,
    stream: Option<&str>,
    data: Option<&str>,
) {
    let stored = store(event.clone()).await;
    assert_eq!((stored.meta.event_type(), stored.meta.stream(), stored.json()), (event_type, stream, data));
    assert_eq!(stored.decode_event::<E>().unwrap(), event);
}

async fn decode<E: EventSet>(event_type: &str, data: &str) -> ensue::Result<E> {
    store(NewEvent::new(event_type).json(data)).await.decode_event()
}

#[tokio::test]
async fn a_struct_has_one_type_and_may_have_a_stream() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
    #[event(type = "noted")]
    struct Noted(String, u8);

    assert_eq!((OrderPlaced::TYPE, OrderPlaced::TYPES), ("order.placed", &["order.placed"][..]));
    assert_stored(OrderPlaced { id: 7 }, "order.placed", Some("order-7"), Some(r#"{"id":7}"#)).await;
    assert_stored(Noted("a".into(), 1), "noted", None, Some(r#"["a",1]"#)).await;
}

#[tokio::test]
async fn a_generic_type_needs_no_bounds_of_its_own() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
    #[event(type = "set", stream = "setting-{name}")]
    struct Set<T> {
        name: char,
        value: T,
    }

    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
    enum Change<T> {
        #[event(type = "added")]
        Added { value: T },
    }

    let set = Set { name: 'a', value: vec![1] };
    assert_stored(set, "set", Some("setting-a"), Some(r#"{"name":"a","value":[1]}"#)).await;
    assert_stored(Change::Added { value: true }, "added", None, Some(r#"{"value":true}"#)).await;
}

#[tokio::test]
async fn each_shape_of_variant_is_stored_under_its_type_with_no_tag() {
    let cases = [
        (Shop::Paid { id: 7, cents: 250 }, "order.paid", Some("order-7"), Some(r#"{"id":7,"cents":250}"#)),
        (Shop::Closed, "shop.closed", None, None),
        (Shop::Swept {}, "shop.swept", None, Some("{}")),
        (Shop::Counted(-3, "b".into()), "stock.counted", Some("shelf-b"), Some(r#"[-3,"b"]"#)),
        (Shop::Renamed("Ash".into()), "shop.renamed", None, Some(r#""Ash""#)),
        (
            Shop::Moved(Address { city: "Oslo".into() }),
            "shop.moved",
            Some("city-Oslo"),
            Some(r#"{"city":"Oslo"}"#),
        ),
        (Shop::Placed(OrderPlaced { id: 7 }), "order.placed", Some("order-7"), Some(r#"{"id":7}"#)),
    ];
    assert_eq!(Shop::TYPES, cases.each_ref().map(|case| case.1));
    for (event, event_type, stream, data) in cases {
        assert_stored(event, event_type, stream, data).await;
    }
}

#[tokio::test]
async fn numbers_and_the_order_of_fields_are_kept() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
    enum Reading {
        #[event(type = "read")]
        Read { wide: u128, low: i64, ratio: f32, by_hour: BTreeMap<u8, f64> },
    }

    let read = Reading::Read { wide: u128::MAX, low: i64::MIN, ratio: 0.1, by_hour: [(9, 1.0)].into() };
    let data = r#"{"wide":340282366920938463463374607431768211455,"low":-9223372036854775808,"ratio":0.1,"by_hour":{"9":1.0}}"#;
    assert_stored(read, "read", None, Some(data)).await;
}

#[tokio::test]
async fn serdes_options_shape_the_data_and_not_the_type_or_the_stream() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
    #[serde(rename_all = "kebab-case", rename_all_fields = "camelCase")]
    #[event(stream = "user-{user_id}")]
    enum User {
        #[event(type = "user.joined")]
        SignedUp {
            #[serde(alias = "uid")]
            user_id: u8,
            #[serde(default, rename = "vip")]
            is_important: bool,
        },
        #[event(type = "user.moved")]
        #[serde(rename = "a \"new\" name", rename_all = "UPPERCASE")]
        Moved {
            user_id: u8,
            #[serde(flatten)]
            address: Address,
        },
    }

    let joined = User::SignedUp { user_id: 1, is_important: true };
    assert_stored(joined, "user.joined", Some("user-1"), Some(r#"{"userId":1,"vip":true}"#)).await;
    let moved = User::Moved { user_id: 1, address: Address { city: "Oslo".into() } };
    assert_stored(moved, "user.moved", Some("user-1"), Some(r#"{"USER_ID":1,"city":"Oslo"}"#)).await;
    let old: User = decode("user.joined", r#"{"uid": 2, "dropped": []}"#).await.unwrap();
    assert_eq!(old, User::SignedUp { user_id: 2, is_important: false });
}

#[tokio::test]
async fn a_template_takes_paths_formats_braces_and_raw_names() {
    #[derive(Serialize, Deserialize, Event)]
    #[event(stream = "shared-{id}")]
    enum Named {
        #[event(type = "a")]
        Shared {
            id: u8,
        },
        #[event(type = "b", stream = "{to.city}/{pair.1}")]
        Paths {
            to: Address,
            pair: (u8, u8),
        },
        #[event(type = "c", stream = "{id:04}-{id:x}")]
        Formats {
            id: u8,
        },
        #[event(type = "d", stream = "{{{id}}}")]
        Braces {
            id: u8,
        },
        #[event(type = "e", stream = "{{fixed}}")]
        Fixed,
        #[event(type = "f", stream = "{type}-{r#ref}")]
        Raw {
            r#type: u8,
            r#ref: u8,
        },
        Wrapped(OrderPlaced),
    }

    for (event, stream) in [
        (Named::Shared { id: 1 }, "shared-1"),
        (Named::Paths { to: Address { city: "Oslo".into() }, pair: (1, 2) }, "Oslo/2"),
        (Named::Formats { id: 255 }, "0255-ff"),
        (Named::Braces { id: 1 }, "{1}"),
        (Named::Fixed, "{fixed}"),
        (Named::Raw { r#type: 1, r#ref: 2 }, "1-2"),
        (Named::Wrapped(OrderPlaced { id: 7 }), "shared-7"),
    ] {
        assert_eq!(store(event).await.meta.stream(), Some(stream));
    }
}

#[tokio::test]
async fn a_unit_variant_ignores_data_that_a_later_release_adds() {
    assert_eq!(decode::<Shop>("shop.closed", r#"{"until": "May"}"#).await.unwrap(), Shop::Closed);
}

#[tokio::test]
async fn an_event_that_does_not_fit_names_its_type_and_the_cause() {
    for (event_type, data, cause) in [
        ("order.paid", r#"{"id": 7}"#, "missing field `cents`"),
        ("order.paid", r#"{"id": "7", "cents": 1}"#, r#"invalid type: string "7", expected u64"#),
        ("order.paid", r#"{"Paid": {"id": 7, "cents": 1}}"#, "missing field `id`"),
        ("stock.counted", "[1]", "invalid length 1"),
        ("order.lost", "{}", "is not one of the event types"),
    ] {
        let Err(Error::Decode(error)) = decode::<Shop>(event_type, data).await else {
            panic!("{data} gave no error of decoding")
        };
        assert!([event_type, "Shop", cause].iter().all(|part| error.contains(part)), "{error}");
    }
}
