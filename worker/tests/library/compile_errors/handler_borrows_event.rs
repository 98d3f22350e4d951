use ensue::{Context, Failure, Handler, sqlx::Sqlite};

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "order.placed")]
struct OrderPlaced;

async fn send_receipt(_: &OrderPlaced, _: Context<'_, Sqlite>) -> Result<(), Failure> {
    Ok(())
}

fn handler() -> Handler<Sqlite> {
    Handler::new("receipts").on(send_receipt)
}
