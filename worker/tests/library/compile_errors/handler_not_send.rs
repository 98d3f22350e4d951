use ensue::{Context, Failure, Handler, sqlx::Sqlite};

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "order.placed")]
struct OrderPlaced;

async fn send_receipt(_: OrderPlaced, mut cx: Context<'_, Sqlite>) -> Result<(), Failure> {
    let text = std::rc::Rc::new("thank you");
    cx.db().await?;
    println!("{text}");
    Ok(())
}

fn handler() -> Handler<Sqlite> {
    Handler::new("receipts").on(send_receipt)
}
