//! What the shop does later: a timer that its own code sets, a timer rule, and a schedule. The delays are seconds where
//! a real shop's would be hours or days, so that they can be watched.

use std::time::Duration;

use ensue::{Database, Ensue, Event, Result, Schedule, TimerRule, sqlx::Transaction};

use crate::events::{BasketEmptied, BasketFilled, PaymentOverdue, ReportDue};

const TIME_TO_PAY: Duration = Duration::from_secs(45);
const TIME_TO_ABANDON: Duration = Duration::from_secs(30);

/// Sets a timer for an order's payment. The timer exists if and only if the order's transaction commits.
pub(crate) async fn expect_payment<DB: Database>(
    ensue: &Ensue<DB>,
    transaction: &mut Transaction<'_, DB>,
    order: i64,
) -> Result<()> {
    let overdue = PaymentOverdue { invoice: order.to_string() };
    ensue.publish(overdue).after(TIME_TO_PAY).timer(payment_timer(order)).within(transaction).await?;
    Ok(())
}

/// Cancels the timer of an order that has been paid for.
pub(crate) async fn take_payment<DB: Database>(
    ensue: &Ensue<DB>,
    transaction: &mut Transaction<'_, DB>,
    order: i64,
) -> Result<()> {
    let was_in_time = ensue.cancel(payment_timer(order)).within(transaction).await?;
    tracing::debug!(order, was_in_time, "took the payment");
    Ok(())
}

fn payment_timer(order: i64) -> String {
    format!("payment-{order}")
}

/// Reports each basket that was filled and then left alone. Each further item starts the basket's timer anew.
pub(crate) fn abandoned_baskets() -> TimerRule {
    TimerRule::new("abandoned-baskets", TIME_TO_ABANDON, "shop.basket_abandoned")
        .events([BasketFilled::TYPE])
        .cancel([BasketEmptied::TYPE])
}

/// Asks for a report of the sales every minute.
pub(crate) fn sales_report() -> Schedule {
    Schedule::new("sales-report", "* * * * *", ReportDue { report: "sales".to_owned() }).zone("Europe/London")
}
