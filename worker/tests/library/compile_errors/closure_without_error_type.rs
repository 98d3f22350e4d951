use ensue::{Context, Handler, sqlx::Sqlite};

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "order.placed")]
struct OrderPlaced;

fn handler() -> Handler<Sqlite> {
    Handler::new("receipts").on(async |_: OrderPlaced, _: Context<'_, Sqlite>| Ok(()))
}
