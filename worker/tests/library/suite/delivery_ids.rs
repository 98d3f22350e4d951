//! The id by which a receiver tells a repeat.

use std::collections::HashSet;

use axum::http::StatusCode;
use ensue::{Destination, Outgoing, Transport};

use super::support::*;

tests![
    one_id_from_two_sources_is_two_deliveries,
    no_id_passes_for_that_of_another_source,
    batches_with_other_events_have_other_keys,
    any_transport_signs_the_same_id,
];

const SECRET: &str = "whsec_ZW5zdWU=";
/// It is from `printf 'shop\n1' | sha256sum`.
const SHOP_1: &str = "ensue-5f1b4f621837f1475c1377eb3c337fae";

fn event(source: &str, id: &str) -> NewEvent {
    NewEvent::new("made").stream("one").source(source).id(id)
}

async fn program(world: &World, destination: Destination) -> Ensue<Db> {
    let destination = destination.events(["*"]).backoff(Backoff::fixed(Duration::ZERO));
    world.builder().destination(destination).build().await.unwrap()
}

async fn deliver(ensue: &Ensue<Db>, events: &[(&str, &str)]) {
    ensue.publish_all(events.iter().map(|(source, id)| event(source, id))).await.unwrap();
    ensue.drain().await.unwrap();
}

async fn one_id_from_two_sources_is_two_deliveries(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url).secret(SECRET)).await;
    receiver.answer(StatusCode::INTERNAL_SERVER_ERROR);
    deliver(&ensue, &[("shop", "1"), ("ensue", "1"), ("https://crm.example/ü", "1")]).await;

    let ids = receiver.ids();
    assert_eq!(ids[..3], [SHOP_1, SHOP_1, "1"]);
    assert!(ids[3] != SHOP_1 && ids[3].len() == SHOP_1.len(), "{ids:?}");
    assert!(
        receiver.requests().iter().all(|(headers, _)| headers["webhook-id"] == headers["idempotency-key"])
    );
}

async fn no_id_passes_for_that_of_another_source(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url)).await;
    let events =
        [("shop", "1"), ("ensue", SHOP_1), ("other", SHOP_1), ("sho", "p1"), ("a,b", "c"), ("a", "b,c")];
    deliver(&ensue, &events).await;
    assert_eq!(HashSet::<String>::from_iter(receiver.ids()).len(), events.len());
}

async fn batches_with_other_events_have_other_keys(world: World) {
    let receiver = Receiver::start().await;
    let ensue = program(&world, Destination::new("out", &receiver.url).batch_size(10)).await;
    for event in [("a,b", "c"), ("a", "b,c"), ("ensue", "c")] {
        deliver(&ensue, &[event]).await;
    }
    assert_eq!(HashSet::<String>::from_iter(receiver.ids()).len(), 3);
}

async fn any_transport_signs_the_same_id(world: World) {
    struct Recording(Script);

    impl Transport for Recording {
        async fn send(&self, batch: &[Outgoing<'_>]) -> Result<(), Failure> {
            let signed = batch[0].headers.iter().find(|(name, _)| name == "webhook-id").unwrap();
            assert_eq!(signed.1, batch[0].delivery_id);
            self.0.begin(&signed.1).await;
            Ok(())
        }
    }

    let ensue =
        program(&world, Destination::via("out", Recording(world.script.clone())).secret(SECRET)).await;
    deliver(&ensue, &[("shop", "1"), ("ensue", "1")]).await;
    assert_eq!(world.script.begun(), [SHOP_1, "1"]);
}
