use ensue::Event;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Event)]
#[serde(tag = "type")]
enum Order {
    #[event(type = "order.paid")]
    Paid { id: u64 },
}
