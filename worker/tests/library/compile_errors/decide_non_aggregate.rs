use ensue::{Ensue, sqlx::Sqlite};

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "order.placed")]
struct OrderPlaced;

#[derive(Default)]
struct Order;

async fn place(ensue: &Ensue<Sqlite>) {
    let _ = ensue.decide("order-7", |_: &Order| Ok::<_, String>([OrderPlaced])).await;
}
