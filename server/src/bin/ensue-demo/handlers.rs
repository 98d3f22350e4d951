//! The shop's handlers. Each function is the same whether it runs sync or async.

use std::time::Duration;

use ensue::{Context, Failure};

use crate::{
    events::{LineOrdered, StockReserved},
    tables::Tables,
};

/// Reserves a line's stock. The write and the follow-up event take effect together, and exactly once.
pub(crate) async fn reserve_stock<DB: Tables>(
    LineOrdered(line): LineOrdered,
    mut cx: Context<'_, DB>,
) -> Result<(), Failure> {
    DB::reserve(cx.db().await?, &line.product, line.quantity).await?;
    let mode = cx.mode();
    cx.publish(StockReserved { invoice: line.invoice, product: line.product, quantity: line.quantity, mode })
        .await?;
    Ok(())
}

/// Sends one receipt for each invoice. If this handler is switched to sync, every order waits for the mail server.
pub(crate) async fn send_receipt<DB: Tables>(
    LineOrdered(line): LineOrdered,
    cx: Context<'_, DB>,
) -> Result<(), Failure> {
    let is_first_line = cx.meta().version() == Some(1);
    if is_first_line && !cx.is_backfill() {
        cx.state::<MailServer>()?.send_receipt(&line.invoice).await;
    }
    Ok(())
}

/// A pretend mail server. It sends nothing, but takes as long as a real one.
pub(crate) struct MailServer;

impl MailServer {
    async fn send_receipt(&self, invoice: &str) {
        tokio::time::sleep(Duration::from_millis(50)).await;
        tracing::debug!(invoice, "sent the receipt");
    }
}
