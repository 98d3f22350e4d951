//! The shop's events.

use ensue::{Event, Mode, Upcast};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// One line of an invoice.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Line {
    pub(crate) invoice: String,
    pub(crate) product: String,
    pub(crate) description: Option<String>,
    /// The number of items, which is negative in a cancellation.
    pub(crate) quantity: i64,
    pub(crate) unit_price: Decimal,
    /// The customer's number, or `None` for a guest.
    pub(crate) customer: Option<u64>,
    pub(crate) country: String,
}

#[derive(Serialize, Deserialize, Event)]
#[event(type = "shop.line_ordered", stream = "invoice-{invoice}")]
pub(crate) struct LineOrdered(pub(crate) Line);

#[derive(Serialize, Deserialize, Event)]
#[event(type = "shop.line_cancelled", stream = "invoice-{invoice}")]
pub(crate) struct LineCancelled(pub(crate) Line);

/// Either event of an invoice's lines, for code that takes both. Each variant has the type of the event that it wraps.
#[derive(Serialize, Deserialize, Event)]
pub(crate) enum InvoiceEvent {
    Ordered(LineOrdered),
    Cancelled(LineCancelled),
}

#[derive(Serialize, Deserialize, Event)]
#[event(type = "shop.stock_reserved", stream = "stock-{product}")]
pub(crate) struct StockReserved {
    pub(crate) invoice: String,
    pub(crate) product: String,
    pub(crate) quantity: i64,
    /// The mode that the handler ran in, so that a switch can be seen in the log.
    pub(crate) mode: Mode,
}

#[derive(Serialize, Deserialize, Event)]
#[event(type = "shop.basket_filled", stream = "basket-{customer}")]
pub(crate) struct BasketFilled {
    pub(crate) customer: u64,
    pub(crate) product: String,
}

#[derive(Serialize, Deserialize, Event)]
#[event(type = "shop.basket_emptied", stream = "basket-{customer}")]
pub(crate) struct BasketEmptied {
    pub(crate) customer: u64,
}

#[derive(Serialize, Deserialize, Event)]
#[event(type = "shop.payment_overdue", stream = "invoice-{invoice}")]
pub(crate) struct PaymentOverdue {
    pub(crate) invoice: String,
}

#[derive(Serialize, Deserialize, Event)]
#[event(type = "shop.report_due")]
pub(crate) struct ReportDue {
    pub(crate) report: String,
}

#[derive(Serialize, Deserialize, Event)]
#[event(stream = "gift-card-{card}")]
pub(crate) enum GiftCardEvent {
    #[event(type = "shop.gift_card_topped_up")]
    ToppedUp { card: u64, pence: u32 },
    #[event(type = "shop.gift_card_spent")]
    Spent { card: u64, pence: u32 },
}

/// Gives the shop's earliest orders today's shape, so that no other code needs to know about theirs.
pub(crate) fn rename_stock_code() -> Upcast {
    Upcast::new([LineOrdered::TYPE]).when("data.stock_code is defined").rename("stock_code", "product")
}

impl InvoiceEvent {
    pub(crate) fn line(&self) -> &Line {
        match self {
            Self::Ordered(LineOrdered(line)) | Self::Cancelled(LineCancelled(line)) => line,
        }
    }
}

impl Line {
    pub(crate) fn value(&self) -> Decimal {
        self.unit_price * Decimal::from(self.quantity)
    }
}
