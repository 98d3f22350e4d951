use ensue::Event;
use serde::Deserialize;

#[derive(Deserialize, Event)]
#[event(type = "order.placed")]
struct OrderPlaced {
    id: u64,
}

#[derive(Deserialize, Event)]
enum Order {
    #[event(type = "order.paid")]
    Paid { id: u64 },
}
