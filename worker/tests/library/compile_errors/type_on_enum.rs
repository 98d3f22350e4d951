use ensue::Event;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Event)]
#[event(type = "order")]
enum Order {
    Paid { id: u64 },
}
