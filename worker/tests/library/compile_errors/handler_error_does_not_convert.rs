use ensue::{Context, Handler, sqlx::Sqlite};

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "order.placed")]
struct OrderPlaced;

struct MailIsDown;

async fn send_receipt(_: OrderPlaced, _: Context<'_, Sqlite>) -> Result<(), MailIsDown> {
    Err(MailIsDown)
}

fn handler() -> Handler<Sqlite> {
    Handler::new("receipts").on(send_receipt)
}
