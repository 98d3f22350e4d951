use ensue::Event;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Event)]
struct OrderPlaced {
    id: u64,
}

#[derive(Serialize, Deserialize, Event)]
enum Order {
    #[event(type = "order.paid")]
    Paid { id: u64 },
    Shipped { id: u64 },
}

#[derive(Serialize, Deserialize, Event)]
enum Shop {
    Renamed(String),
}
