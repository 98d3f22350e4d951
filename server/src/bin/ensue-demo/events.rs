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

#[derive(Serialize, Deserialize)]
pub(crate) struct LineOrdered(pub(crate) Line);

#[derive(Serialize, Deserialize)]
pub(crate) struct LineCancelled(pub(crate) Line);

#[derive(Serialize, Deserialize)]
pub(crate) struct StockReserved {
    pub(crate) invoice: String,
    pub(crate) product: String,
    pub(crate) quantity: i64,
    /// The mode that the handler ran in, so that a switch can be seen in the log.
    pub(crate) mode: Mode,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct BasketFilled {
    pub(crate) customer: u64,
    pub(crate) product: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct BasketEmptied {
    pub(crate) customer: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PaymentOverdue {
    pub(crate) invoice: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReportDue {
    pub(crate) report: String,
}

/// Gives the shop's earliest orders today's shape, so that no other code needs to know about theirs.
pub(crate) fn rename_stock_code() -> Upcast {
    Upcast::new([LineOrdered::TYPE]).when("data.stock_code is defined").rename("stock_code", "product")
}

impl Line {
    pub(crate) fn value(&self) -> Decimal {
        self.unit_price * Decimal::from(self.quantity)
    }
}

impl Event for LineOrdered {
    const TYPE: &str = "shop.line_ordered";

    fn stream(&self) -> Option<String> {
        Some(format!("invoice-{}", self.0.invoice))
    }
}

impl Event for LineCancelled {
    const TYPE: &str = "shop.line_cancelled";

    fn stream(&self) -> Option<String> {
        Some(format!("invoice-{}", self.0.invoice))
    }
}

impl Event for StockReserved {
    const TYPE: &str = "shop.stock_reserved";

    fn stream(&self) -> Option<String> {
        Some(format!("stock-{}", self.product))
    }
}

impl Event for BasketFilled {
    const TYPE: &str = "shop.basket_filled";

    fn stream(&self) -> Option<String> {
        Some(format!("basket-{}", self.customer))
    }
}

impl Event for BasketEmptied {
    const TYPE: &str = "shop.basket_emptied";

    fn stream(&self) -> Option<String> {
        Some(format!("basket-{}", self.customer))
    }
}

impl Event for PaymentOverdue {
    const TYPE: &str = "shop.payment_overdue";

    fn stream(&self) -> Option<String> {
        Some(format!("invoice-{}", self.invoice))
    }
}

impl Event for ReportDue {
    const TYPE: &str = "shop.report_due";
}
