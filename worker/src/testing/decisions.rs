//! Given, when, then: tests a decision with no database.

use std::fmt::Debug;

use chrono::Utc;

use super::list;

use crate::{
    Aggregate, EventSet, NewEvent, RecordedEvent,
    limits::EventSize,
    log::Draft,
    names::{DEFAULT_SEQUENCE, DEFAULT_SOURCE},
};

/// Tests decisions on the aggregate that these events make. The events go through JSON, as they do in production.
///
/// ```
/// # use ensue::{Aggregate, Metadata, testing::given_aggregate};
/// # #[derive(serde::Serialize, serde::Deserialize, ensue::Event)]
/// # enum AccountEvent {
/// #     #[event(type = "account.deposited")] Deposited { cents: i64 },
/// #     #[event(type = "account.withdrawn")] Withdrawn { cents: i64 },
/// # }
/// # use AccountEvent::*;
/// # #[derive(Default)]
/// # struct Account { cents: i64 }
/// # impl Aggregate for Account {
/// #     type Event = AccountEvent;
/// #     fn apply(&mut self, event: AccountEvent, _: &Metadata) {
/// #         self.cents += match event { Deposited { cents } => cents, Withdrawn { cents } => -cents };
/// #     }
/// # }
/// fn withdraw(account: &Account, cents: i64) -> Result<[AccountEvent; 1], &'static str> {
///     if cents <= account.cents { Ok([Withdrawn { cents }]) } else { Err("not enough money") }
/// }
///
/// given_aggregate::<Account>([Deposited { cents: 100 }])
///     .when(|account| withdraw(account, 70))
///     .then([Withdrawn { cents: 70 }])
///     .when(|account| withdraw(account, 70))
///     .then_refused("not enough money");
/// ```
///
/// # Panics
///
/// If one of the events could not be published and read back.
#[track_caller]
pub fn given_aggregate<A: Aggregate>(events: impl IntoIterator<Item = A::Event>) -> GivenAggregate<A> {
    let mut given = GivenAggregate { state: A::default(), version: 0 };
    for event in events {
        given.apply(&event);
    }
    given
}

/// An aggregate, after the events so far.
pub struct GivenAggregate<A> {
    state: A,
    version: i64,
}

/// What a decision has returned, which has yet to be checked.
#[must_use = "nothing is checked without `then` or `then_refused`"]
pub struct WhenDecided<A: Aggregate, E> {
    given: GivenAggregate<A>,
    outcome: Result<Vec<A::Event>, E>,
}

impl<A: Aggregate> GivenAggregate<A> {
    /// Runs the function that you would give to [`decide`](crate::Ensue::decide).
    pub fn when<Events: IntoIterator<Item = A::Event>, E>(
        self,
        decide: impl FnOnce(&A) -> Result<Events, E>,
    ) -> WhenDecided<A, E> {
        WhenDecided { outcome: decide(&self.state).map(Vec::from_iter), given: self }
    }

    /// The aggregate, with every event so far folded in.
    pub fn state(&self) -> &A {
        &self.state
    }

    #[track_caller]
    fn apply(&mut self, event: &A::Event) {
        let mut stored = record(event);
        self.version += 1;
        (stored.meta.position, stored.meta.version) = (Some(self.version), Some(self.version));
        match stored.decode_event() {
            Ok(event) => self.state.apply(event, &stored.meta),
            Err(error) => panic!("{error}"),
        }
    }
}

impl<A: Aggregate, E: Debug> WhenDecided<A, E> {
    /// Panics unless the decision returned just these events, in this order. Returns the aggregate with them folded
    /// in, for a further decision.
    #[track_caller]
    pub fn then(self, expected: impl IntoIterator<Item = A::Event>) -> GivenAggregate<A> {
        let (mut given, expected) =
            (self.given, Vec::from_iter(expected.into_iter().map(|event| record(&event))));
        let events = match self.outcome {
            Ok(events) => events,
            Err(refusal) => panic!(
                "the decision was refused with {refusal:?}, and was expected to give:{}",
                list(&expected)
            ),
        };
        let found = Vec::from_iter(events.iter().map(record));
        let is_alike = |(one, other): (&RecordedEvent, &RecordedEvent)| {
            one.has_shape_of(other) && one.meta.stream() == other.meta.stream()
        };
        assert!(
            found.len() == expected.len() && found.iter().zip(&expected).all(is_alike),
            "the decision gave:{}\nand was expected to give:{}",
            list(&found),
            list(&expected)
        );
        for event in &events {
            given.apply(event);
        }
        given
    }

    /// Panics unless the decision returned this error.
    #[track_caller]
    pub fn then_refused(self, expected: E) -> GivenAggregate<A>
    where
        E: PartialEq,
    {
        match self.outcome {
            Err(refusal) if refusal == expected => self.given,
            Err(refusal) => panic!("the decision was refused with {refusal:?}, and not with {expected:?}"),
            Ok(events) => panic!(
                "the decision was not refused with {expected:?}, but gave:{}",
                list(&Vec::from_iter(events.iter().map(record)))
            ),
        }
    }
}

#[track_caller]
fn record(event: &impl EventSet) -> RecordedEvent {
    let most = EventSize(*EventSize::ALLOWED.end());
    match Draft::new(NewEvent::of(event), DEFAULT_SEQUENCE, DEFAULT_SOURCE, most) {
        Ok(mut draft) => {
            draft.stored(0, Utc::now());
            draft.event
        }
        Err(mistake) => panic!("{mistake}"),
    }
}
