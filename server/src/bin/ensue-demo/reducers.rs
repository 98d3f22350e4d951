//! The shop's read models.

use ensue::{Event, Metadata, Projection, ProjectionRule, Reducer};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::events::{InvoiceEvent, Line, LineCancelled, LineOrdered};

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Sales {
    lines: u64,
    quantity: i64,
    total: Decimal,
}

/// The sales of each invoice. No key is given, so there is one model for each stream.
pub(crate) fn invoices() -> Reducer<Sales> {
    Reducer::new("invoices").on(add_line)
}

/// The sales of each product in each country. A tuple makes a composite key, such as `["France","22423"]`.
pub(crate) fn country_products() -> Reducer<Sales> {
    let key = |event: &InvoiceEvent| (event.line().country.clone(), event.line().product.clone());
    Reducer::new("country-products").on_key(key, add_line)
}

/// The sales to each customer, with a bug: it leaves out cancellations. A guest's lines have no key, and are skipped.
pub(crate) fn customers_v1() -> Reducer<Sales> {
    Reducer::new("customers").on_key(|LineOrdered(line)| line.customer, add_order)
}

/// The fixed version of `customers`, which a replay builds beside the first.
pub(crate) fn customers_v2() -> Reducer<Sales> {
    customers_v1().version(2).on_key(|LineCancelled(line)| line.customer, add_cancellation)
}

/// The revenue of each country in each month, declared as rules. The prices are decimals in strings, and the sums are
/// exact. A cancellation has a negative quantity, so one rule serves for both types.
pub(crate) fn revenue() -> Projection {
    Projection::new("revenue").key_fields(["country", "{{ time | month }}"]).on(ProjectionRule::new([
        LineOrdered::TYPE,
        LineCancelled::TYPE,
    ])
    .add("total", "data.quantity * data.unit_price")
    .add("lines", "1"))
}

fn add_line(event: InvoiceEvent, _: &Metadata, sales: Sales) -> Sales {
    sales.with(event.line())
}

fn add_order(LineOrdered(line): LineOrdered, _: &Metadata, sales: Sales) -> Sales {
    sales.with(&line)
}

fn add_cancellation(LineCancelled(line): LineCancelled, _: &Metadata, sales: Sales) -> Sales {
    sales.with(&line)
}

impl Sales {
    fn with(self, line: &Line) -> Self {
        Self {
            lines: self.lines + 1,
            quantity: self.quantity + line.quantity,
            total: self.total + line.value(),
        }
    }
}
