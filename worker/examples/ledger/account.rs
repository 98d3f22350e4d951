//! An account's events, state and rules. Nothing here touches a database.

use std::collections::BTreeMap;

use ensue::{
    Aggregate, Event, Metadata,
    chrono::{DateTime, Utc},
};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, Event)]
#[event(stream = "account-{account}")]
pub(crate) enum AccountEvent {
    #[event(type = "account.opened")]
    Opened { account: i64 },
    #[event(type = "account.deposited")]
    Deposited { account: i64, cents: i64 },
    #[event(type = "account.withdrawn")]
    Withdrawn { account: i64, cents: i64 },
    #[event(type = "hold.placed")]
    HoldPlaced { account: i64, hold: String, cents: i64, expires_at: DateTime<Utc> },
    #[event(type = "hold.captured")]
    HoldCaptured { account: i64, hold: String },
    #[event(type = "hold.released")]
    HoldReleased { account: i64, hold: String },
    #[event(type = "hold.expired")]
    HoldExpired { account: i64, hold: String },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum AccountError {
    #[error("the account is already open")]
    AlreadyOpen,
    #[error("the account is not open")]
    NotOpen,
    #[error("the account cannot take an amount of {0} cents")]
    InvalidAmount(i64),
    #[error("only {available} cents are available")]
    InsufficientFunds { available: i64 },
    #[error("the hold `{0}` is already open")]
    HoldAlreadyOpen(String),
    #[error("the hold `{0}` is not open")]
    HoldNotOpen(String),
}

/// The events that a request leads to, or why it is refused.
pub(crate) type Decision = Result<Vec<AccountEvent>, AccountError>;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) id: i64,
    pub(crate) is_open: bool,
    pub(crate) balance: i64,
    /// The cents that each open hold has set aside, by the hold's name.
    pub(crate) holds: BTreeMap<String, i64>,
}

impl Aggregate for Account {
    type Event = AccountEvent;

    fn apply(&mut self, event: AccountEvent, _: &Metadata) {
        match event {
            AccountEvent::Opened { account } => (self.id, self.is_open) = (account, true),
            AccountEvent::Deposited { cents, .. } => self.balance += cents,
            AccountEvent::Withdrawn { cents, .. } => self.balance -= cents,
            AccountEvent::HoldPlaced { hold, cents, .. } => {
                self.holds.insert(hold, cents);
            }
            AccountEvent::HoldCaptured { hold, .. } => self.balance -= self.holds.remove(&hold).unwrap_or(0),
            AccountEvent::HoldReleased { hold, .. } | AccountEvent::HoldExpired { hold, .. } => {
                self.holds.remove(&hold);
            }
        }
    }
}

impl Account {
    /// Returns the stream that the template on `AccountEvent` gives this account's events.
    pub(crate) fn stream(id: i64) -> String {
        format!("account-{id}")
    }

    pub(crate) fn available(&self) -> i64 {
        self.balance - self.holds.values().sum::<i64>()
    }

    pub(crate) fn open(&self, account: i64) -> Decision {
        self.propose(AccountEvent::Opened { account })
    }

    pub(crate) fn deposit(&self, cents: i64) -> Decision {
        self.propose(AccountEvent::Deposited { account: self.id, cents })
    }

    pub(crate) fn withdraw(&self, cents: i64) -> Decision {
        self.propose(AccountEvent::Withdrawn { account: self.id, cents })
    }

    /// Sets money aside until the hold is captured, is released or expires.
    pub(crate) fn place_hold(&self, hold: &str, cents: i64, expires_at: DateTime<Utc>) -> Decision {
        self.propose(AccountEvent::HoldPlaced { account: self.id, hold: hold.to_owned(), cents, expires_at })
    }

    /// Takes a hold's money out of the account.
    pub(crate) fn capture(&self, hold: &str) -> Decision {
        self.propose(AccountEvent::HoldCaptured { account: self.id, hold: hold.to_owned() })
    }

    /// Makes a hold's money available again.
    pub(crate) fn release(&self, hold: &str) -> Decision {
        self.propose(AccountEvent::HoldReleased { account: self.id, hold: hold.to_owned() })
    }

    /// Checks that an event may come next. The decisions and the guard both ask this, so they cannot disagree.
    pub(crate) fn check(&self, event: &AccountEvent) -> Result<(), AccountError> {
        use AccountEvent::*;

        match event {
            Opened { .. } if self.is_open => Err(AccountError::AlreadyOpen),
            Opened { .. } => Ok(()),
            _ if !self.is_open => Err(AccountError::NotOpen),
            Deposited { cents, .. } if *cents > 0 && self.balance.checked_add(*cents).is_some() => Ok(()),
            Deposited { cents, .. } => Err(AccountError::InvalidAmount(*cents)),
            HoldPlaced { hold, .. } if self.holds.contains_key(hold) => {
                Err(AccountError::HoldAlreadyOpen(hold.clone()))
            }
            Withdrawn { cents, .. } | HoldPlaced { cents, .. } => self.check_funds(*cents),
            HoldCaptured { hold, .. } | HoldReleased { hold, .. } | HoldExpired { hold, .. } => {
                if self.holds.contains_key(hold) {
                    Ok(())
                } else {
                    Err(AccountError::HoldNotOpen(hold.clone()))
                }
            }
        }
    }

    fn check_funds(&self, cents: i64) -> Result<(), AccountError> {
        match self.available() {
            _ if cents <= 0 => Err(AccountError::InvalidAmount(cents)),
            available if cents > available => Err(AccountError::InsufficientFunds { available }),
            _ => Ok(()),
        }
    }

    fn propose(&self, event: AccountEvent) -> Decision {
        self.check(&event).map(|()| vec![event])
    }
}
