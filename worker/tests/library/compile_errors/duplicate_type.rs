use ensue::Event;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Event)]
enum Order {
    #[event(type = "order.paid")]
    Paid { id: u64 },
    #[event(type = "order.paid")]
    Shipped { id: u64 },
}
