use ensue::{Ensue, sqlx::Sqlite};

#[derive(serde::Serialize, serde::Deserialize)]
struct OrderPlaced {
    id: u64,
}

async fn place(ensue: &Ensue<Sqlite>) -> ensue::Result<()> {
    ensue.publish(OrderPlaced { id: 7 }).await?;
    Ok(())
}
