//! A small aggregate, with a decision and a guard that both keep its balance from going below zero.

use ensue::{Aggregate, DecisionError, Published};
use serde::{Deserialize, Serialize};

use super::*;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
pub(crate) enum Payment {
    #[event(type = "paid.in")]
    In { cents: i64 },
    #[event(type = "paid.out")]
    Out { cents: i64 },
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Balance {
    pub(crate) cents: i64,
    /// How many events this value has folded itself, as opposed to those that came with a snapshot.
    #[serde(skip)]
    pub(crate) folded: u32,
}

impl Aggregate for Balance {
    type Event = Payment;

    fn apply(&mut self, event: Payment, _: &Metadata) {
        self.folded += 1;
        self.cents += match event {
            Payment::In { cents } => cents,
            Payment::Out { cents } => -cents,
        };
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("short by {0}")]
pub(crate) struct Short(pub(crate) i64);

pub(crate) fn paid_in(stream: &str, cents: i64) -> NewEvent {
    NewEvent::from(Payment::In { cents }).stream(stream)
}

pub(crate) fn paid_out(stream: &str, cents: i64) -> NewEvent {
    NewEvent::from(Payment::Out { cents }).stream(stream)
}

pub(crate) fn pay_out(cents: i64) -> impl Fn(&Balance) -> Result<[Payment; 1], Short> + Send {
    move |balance| match cents - balance.cents {
        short @ 1.. => Err(Short(short)),
        _ => Ok([Payment::Out { cents }]),
    }
}

pub(crate) async fn balance(ensue: &Ensue<Db>, stream: &str) -> i64 {
    ensue.load::<Balance>(stream).await.unwrap().state.cents
}

pub(crate) fn refusal<T: Debug>(outcome: Result<T, DecisionError<Short>>) -> Short {
    match outcome {
        Err(DecisionError::Refused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}

/// The handler `solvent`, before it is made a guard.
pub(crate) fn solvent() -> Handler<Db> {
    Handler::new("solvent").on(async |payment: Payment, mut cx: Context<'_, Db>| -> Result<(), Failure> {
        if let Payment::Out { cents } = payment {
            pay_out(cents)(&cx.load_before().await?)?;
        }
        Ok(())
    })
}

#[track_caller]
pub(crate) fn assert_short(outcome: ensue::Result<Published>, cents: i64) {
    let error = outcome.unwrap_err();
    assert_eq!(error.handler_error(), Some(&Short(cents)), "{error}");
}
