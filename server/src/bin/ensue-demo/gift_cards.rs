//! Gift cards: an aggregate, a decision on it, and a guard that keeps a card from being overspent.

use ensue::{Aggregate, Context, Database, DecisionError, Ensue, Failure, Metadata};

use crate::events::GiftCardEvent;

/// What the events of one card's stream add up to.
#[derive(Default)]
struct GiftCard {
    pence: i64,
}

impl Aggregate for GiftCard {
    type Event = GiftCardEvent;

    fn apply(&mut self, event: GiftCardEvent, _: &Metadata) {
        match event {
            GiftCardEvent::ToppedUp { pence, .. } => self.pence += i64::from(pence),
            GiftCardEvent::Spent { pence, .. } => self.pence -= i64::from(pence),
        }
    }
}

impl GiftCard {
    fn check_covers(&self, pence: u32) -> Result<(), String> {
        if i64::from(pence) > self.pence {
            return Err(format!("the card has {} pence, which does not cover {pence}", self.pence));
        }
        Ok(())
    }
}

/// Pays with a card, if it has enough. Of two payments that race, the second is decided on what the first has left.
pub(crate) async fn spend<DB: Database>(
    ensue: &Ensue<DB>,
    card: u64,
    pence: u32,
) -> Result<(), DecisionError<String>> {
    let decision =
        move |state: &GiftCard| state.check_covers(pence).map(|()| [GiftCardEvent::Spent { card, pence }]);
    ensue.decide(format!("gift-card-{card}"), decision).await?;
    Ok(())
}

/// Refuses a payment that its card does not cover. As a guard, it also holds for those that do not come through
/// [`spend`], such as a timer's or the API's.
pub(crate) async fn check_balance<DB: Database>(
    event: GiftCardEvent,
    mut cx: Context<'_, DB>,
) -> Result<(), Failure> {
    if let GiftCardEvent::Spent { pence, .. } = event {
        let before: GiftCard = cx.load_before().await?;
        before.check_covers(pence).map_err(Failure::permanent)?;
    }
    Ok(())
}
