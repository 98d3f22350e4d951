use ensue::{Metadata, Reducer};

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "order.placed")]
struct OrderPlaced;

fn count(_: OrderPlaced, _: &Metadata, count: u32) -> u32 {
    count + 1
}

fn reducer() -> Reducer<String> {
    Reducer::<String>::new("orders").on(count)
}
