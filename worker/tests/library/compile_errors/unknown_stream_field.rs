use ensue::Event;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Event)]
#[event(type = "order.placed", stream = "order-{order_id}")]
struct OrderPlaced {
    id: u64,
    cents: i64,
}

#[derive(Serialize, Deserialize, Event)]
#[event(stream = "order-{id}")]
enum Order {
    #[event(type = "order.paid")]
    Paid { id: u64 },
    #[event(type = "order.cancelled")]
    Cancelled,
}
