use ensue::{Context, Failure, Handler, sqlx::Sqlite};

#[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
#[event(type = "order.placed")]
struct OrderPlaced;

struct Mailer;

impl Mailer {
    async fn send(&self) {}
}

fn handler(mailer: Mailer) -> Handler<Sqlite> {
    Handler::new("receipts").on(async move |_: OrderPlaced, _: Context<'_, Sqlite>| -> Result<(), Failure> {
        mailer.send().await;
        Ok(())
    })
}
