//! Invented customers: their past orders, a steady trickle of new ones, the baskets that they leave behind,
//! and their gift cards.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use ensue::{DecisionError, Ensue, Event, NewEvent, Result, sqlx::Pool};
use fastrand::Rng;
use rust_decimal::Decimal;
use serde_json::json;

use crate::{
    events::{BasketEmptied, BasketFilled, GiftCardEvent, Line, LineCancelled, LineOrdered},
    gift_cards,
    tables::Tables,
    times,
};

const PAST_INVOICES: i64 = 5000;
/// This many of the past invoices date from when an order's `product` was called `stock_code`.
const EARLY_INVOICES: i64 = 500;
const BETWEEN_ORDERS: Duration = Duration::from_millis(500);
const BETWEEN_VISITS: Duration = Duration::from_secs(3);
const BETWEEN_GIFT_CARDS: Duration = Duration::from_secs(5);
const TOP_UP_PENCE: u32 = 5000;
/// A bank transfer arrives this many orders after its own.
const TRANSFER_DELAY_IN_ORDERS: i64 = 40;

const COUNTRIES: [&str; 6] = ["United Kingdom", "Germany", "France", "Ireland", "Spain", "Netherlands"];
/// Each product's code, name, and price in pence.
const PRODUCTS: [(&str, &str, i64); 8] = [
    ("10110", "Enamel teapot", 1895),
    ("10245", "Linen tea towel", 425),
    ("20318", "Beeswax candle", 310),
    ("20477", "Glass lantern", 1240),
    ("30502", "Wooden spinning top", 165),
    ("30689", "Box of chalk", 85),
    ("40731", "Wool blanket", 4200),
    ("40856", "Garden twine", 255),
];

/// Fills an empty log. Returns about how many lines the log has.
///
/// This runs before the shop's handlers are registered. They start at the end of the log, so the past is left for a
/// backfill.
pub(crate) async fn invent_history<DB: Tables>(pool: &Pool<DB>) -> Result<u64> {
    let ensue = Ensue::builder(pool.clone()).source("shop").build().await?;
    let history = past_lines();
    let folded = ensue.operator().status().await?.observer("invoices").map_or(0, |invoices| invoices.done);
    let lines = folded.max(history.len() as u64);

    if ensue.read(..=1).await?.is_empty() {
        let mut transaction = ensue.begin().await?;
        for (code, name, pence) in PRODUCTS {
            DB::put_product(&mut transaction, code, name, &pounds(pence).to_string()).await?;
        }
        ensue.publish_all(history).within(&mut transaction).await?;
        transaction.commit().await?;
    }
    Ok(lines)
}

/// Places an order at intervals, and never returns.
pub(crate) async fn keep_shopping<DB: Tables>(ensue: &Ensue<DB>) {
    let mut random = Rng::new();
    loop {
        if let Err(error) = place_order(ensue, &mut random).await {
            tracing::warn!("an order was turned away: {error}");
        }
        tokio::time::sleep(BETWEEN_ORDERS).await;
    }
}

/// Lets a visitor change their basket at intervals, and never returns. There are few of them, so that many come back.
pub(crate) async fn keep_browsing<DB: Tables>(ensue: &Ensue<DB>) {
    let mut random = Rng::new();
    loop {
        let customer = random.u64(12_000..12_020);
        let (product, ..) = PRODUCTS[random.usize(..PRODUCTS.len())];
        let event = match random.u8(..4) {
            0 => NewEvent::from(BasketEmptied { customer }),
            _ => NewEvent::from(BasketFilled { customer, product: product.to_owned() }),
        };
        if let Err(error) = ensue.publish(event).await {
            tracing::warn!("a visitor was turned away: {error}");
        }
        tokio::time::sleep(BETWEEN_VISITS).await;
    }
}

/// Pays with one of a few gift cards at intervals, and never returns. A card that has too little is topped up instead.
pub(crate) async fn keep_using_gift_cards<DB: Tables>(ensue: &Ensue<DB>) {
    let mut random = Rng::new();
    loop {
        let (card, pence) = (random.u64(1..=3), random.u32(100..2000));
        let outcome = match gift_cards::spend(ensue, card, pence).await {
            Ok(()) => Ok(()),
            Err(DecisionError::Refused(_)) => {
                ensue.publish(GiftCardEvent::ToppedUp { card, pence: TOP_UP_PENCE }).await.map(drop)
            }
            Err(DecisionError::Failed(error)) => Err(error),
        };
        if let Err(error) = outcome {
            tracing::warn!("a gift card was turned away: {error}");
        }
        tokio::time::sleep(BETWEEN_GIFT_CARDS).await;
    }
}

/// Places one order. The shop's own writes and the events commit together, or not at all.
async fn place_order<DB: Tables>(ensue: &Ensue<DB>, random: &mut Rng) -> Result<()> {
    let customer = customer(random);
    let mut transaction = ensue.begin().await?;
    let number = DB::add_order(&mut transaction, customer.map(u64::cast_signed)).await?;
    let lines = basket(random, &number.to_string(), customer);
    ensue.publish_all(lines.into_iter().map(LineOrdered)).within(&mut transaction).await?;
    if is_paid_by_transfer(number) {
        times::expect_payment(ensue, &mut transaction, number).await?;
    }

    // This write publishes nothing. The poller finds it.
    if number % 10 == 0 {
        let (code, name, pence) = PRODUCTS[random.usize(..PRODUCTS.len())];
        DB::put_product(&mut transaction, code, name, &pounds(pence + random.i64(-20..=20)).to_string())
            .await?;
    }

    // One transfer in three never arrives, and so its timer fires.
    let earlier = number - TRANSFER_DELAY_IN_ORDERS;
    if is_paid_by_transfer(earlier) && earlier % 3 != 0 {
        times::take_payment(ensue, &mut transaction, earlier).await?;
    }
    Ok(transaction.commit().await?)
}

/// One order in ten is paid for later, by bank transfer.
fn is_paid_by_transfer(order: i64) -> bool {
    order % 10 == 1
}

/// Returns the shop's past lines, which are the same on every run. One invoice in twelve is partly cancelled.
fn past_lines() -> Vec<NewEvent> {
    let (mut random, now, mut events) = (Rng::with_seed(1), Utc::now(), Vec::new());
    for index in 0..PAST_INVOICES {
        let (invoice, customer) = ((400_000 + index).to_string(), customer(&mut random));
        let time = now - TimeDelta::hours(PAST_INVOICES - index);
        let lines = basket(&mut random, &invoice, customer);
        let cancelled = lines.first().filter(|_| index % 12 == 0).map(|line| {
            LineCancelled(Line { invoice: format!("C{invoice}"), quantity: -line.quantity, ..line.clone() })
        });
        let order = |line| if index < EARLY_INVOICES { early_order(line) } else { LineOrdered(line).into() };
        events.extend(lines.into_iter().map(|line| order(line).time(time)));
        events.extend(cancelled.map(|line| NewEvent::from(line).time(time)));
    }
    events
}

/// Returns an order in the shape that the shop once published. An upcast gives it today's.
fn early_order(line: Line) -> NewEvent {
    let data = json!({
        "invoice": line.invoice,
        "stock_code": line.product,
        "description": line.description,
        "quantity": line.quantity,
        "unit_price": line.unit_price,
        "customer": line.customer,
        "country": line.country,
    });
    NewEvent::new(LineOrdered::TYPE).stream(format!("invoice-{}", line.invoice)).data(&data)
}

/// Picks a customer, or `None` for a guest. One order in ten is a guest's.
fn customer(random: &mut Rng) -> Option<u64> {
    (random.u8(..10) > 0).then(|| random.u64(12_000..12_400))
}

fn basket(random: &mut Rng, invoice: &str, customer: Option<u64>) -> Vec<Line> {
    let country = COUNTRIES[customer.unwrap_or(0) as usize % COUNTRIES.len()];
    let size = random.usize(1..=4);
    let products = random.choose_multiple(PRODUCTS, size);
    let line = |(code, name, pence): (&str, &str, i64)| Line {
        invoice: invoice.to_owned(),
        product: code.to_owned(),
        description: Some(name.to_owned()),
        quantity: random.i64(1..=12),
        unit_price: pounds(pence),
        customer,
        country: country.to_owned(),
    };
    products.into_iter().map(line).collect()
}

fn pounds(pence: i64) -> Decimal {
    Decimal::new(pence, 2)
}
