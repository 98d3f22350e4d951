//! A destination's work on a batch: check and format each event, send them, and find the one at fault.

use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::FailureClass;
use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all},
};

use super::{feature::GONE_RECEIVER, format::Format};
use crate::{
    Error, Failure, Operator, Outgoing, RecordedEvent, Result,
    error::failure::Reaction,
    http::{BRIEFLY_RETRIED, Secrets},
    key::{self, Key, KeyFn},
    rule::Rules,
    runtime::{BatchResult, LaneContext, Message, Outcome, Policy, Work, journal::attempts},
    transport::DynTransport,
};

/// When so many messages of a batch have failed alone and may yet pass, the receiver is likelier at fault.
const ENOUGH_FAILURES: usize = 3;

pub(super) struct Delivery {
    pub(super) carrier: Box<dyn DynTransport>,
    pub(super) patience: Duration,
    /// To take out of the errors of a carrier that does not do so itself, as HTTP does.
    pub(super) secrets: Option<Secrets>,
    /// A broker answers for each message, so none need be sent twice to find the one at fault.
    pub(super) is_broker: bool,
    pub(super) format: Format,
    pub(super) rules: Rules,
    pub(super) key: Option<KeyFn>,
}

/// One batch on its way.
struct Attempt<'a> {
    batch: &'a [Arc<Message>],
    outcomes: Vec<Outcome>,
    failed_keys: HashSet<&'a Key>,
}

impl Work for Delivery {
    fn policy(&self) -> Policy {
        // The lane's trouble is the state of its breaker.
        Policy { has_breaker: true, shows_run_errors: false, ..Policy::default() }
    }

    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        self.key.as_ref().map_or_else(|| Ok(key::of_stream(event)), |key| key(event))
    }

    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        // The rare paths are boxed, so that the usual one does not pay for their size.
        Box::pin(async move {
            let mut result = if self.is_broker {
                self.deliver_singly(batch).boxed().await
            } else {
                self.deliver(batch).await
            };
            for (message, outcome) in batch.iter().zip(&mut result.outcomes) {
                if let Outcome::Failed(Failure { reaction: Reaction::RetryBriefly { left, .. }, .. }, _) =
                    outcome
                    && message.attempts > 0
                {
                    *left = left.saturating_sub(retried_briefly_for(message, context).boxed().await?);
                }
            }
            if result.outcomes.iter().any(|outcome| {
                matches!(outcome, Outcome::Failed(Failure { reaction: Reaction::Pause, .. }, _))
            }) {
                let name = &context.track.observer;
                tracing::warn!(
                    "{name}: the receiver answered 410 Gone, so it is paused until an operator resumes it"
                );
                let operator = Operator::new(context.engine.clone()).by(GONE_RECEIVER);
                operator.pause(name).boxed().await?;
            }
            Ok(result)
        })
    }

    fn probe(&self) -> Option<BoxFuture<'_, Result<()>>> {
        let probe = self.guard(self.carrier.probe());
        Some(probe.map(|outcome| outcome.map_err(Error::unavailable)).boxed())
    }
}

impl Delivery {
    async fn guard(&self, sending: BoxFuture<'_, Result<(), Failure>>) -> Result<(), Failure> {
        match (Failure::guard(self.patience, sending).await, &self.secrets) {
            (Err(failure), Some(secrets)) => Err(secrets.hide_in(failure)),
            (outcome, _) => outcome,
        }
    }

    /// Keys go side by side, and a key's messages in turn.
    async fn deliver_singly(&self, batch: &[Arc<Message>]) -> BatchResult {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (index, message) in batch.iter().enumerate() {
            by_key.entry(message.key.as_ref().ok_or(index)).or_default().push(index);
        }
        let keys: Vec<_> = by_key.into_values().map(|places| self.deliver_in_turn(batch, places)).collect();
        let mut outcomes: Vec<_> = batch.iter().map(|_| Outcome::Behind).collect();
        for (index, outcome) in join_all(keys).await.into_iter().flatten() {
            outcomes[index] = outcome;
        }
        outcomes.into()
    }

    async fn deliver_in_turn(&self, batch: &[Arc<Message>], places: Vec<usize>) -> Vec<(usize, Outcome)> {
        let mut outcomes = Vec::new();
        for index in places {
            let Some(outcome) = self.deliver(&batch[index..=index]).await.outcomes.pop() else { break };
            let is_done = matches!(outcome, Outcome::Done);
            outcomes.push((index, outcome));
            if !is_done {
                break;
            }
        }
        outcomes
    }

    async fn deliver(&self, batch: &[Arc<Message>]) -> BatchResult {
        let mut repeats = 0;
        let outcomes = batch.iter().map(|_| Outcome::Behind).collect();
        let mut attempt = Attempt { batch, outcomes, failed_keys: HashSet::new() };
        let (mut parts, mut transient_failures) = (Vec::from_iter(Some(0..batch.len())), 0);
        let (mut has_accepted, mut most) = (false, usize::MAX);
        while let Some(part) = parts.pop().filter(|_| transient_failures < ENOUGH_FAILURES) {
            let (places, messages) = self.prepare_some(&mut attempt, part.clone(), most);
            let Some(&last) = places.last() else { continue };
            parts.push(last + 1..part.end);

            let began = Instant::now();
            match (self.guard(self.carrier.carry(&messages)).await, &places[..]) {
                (Ok(()), _) => {
                    (has_accepted, most) = (true, usize::MAX);
                    places.into_iter().for_each(|index| attempt.outcomes[index] = Outcome::Done);
                }
                (Err(failure), &[index]) => {
                    transient_failures += usize::from(failure.reaction != Reaction::GiveUp);
                    attempt.fail(index, failure, began.elapsed());
                }
                (Err(failure), _) if concerns_all(&failure) => {
                    places
                        .into_iter()
                        .for_each(|index| attempt.fail(index, failure.again(), began.elapsed()));
                    break;
                }
                // A few messages alone show an outage sooner than halving does, and at less cost to the receiver.
                (Err(failure), _) if failure.may_be_general() && !has_accepted => {
                    repeats += places.len();
                    most = 1;
                    parts.push(places[0]..last + 1);
                }
                (Err(_), _) => {
                    repeats += places.len();
                    let middle = places[places.len() / 2];
                    parts.extend([middle..last + 1, places[0]..middle]);
                }
            }
        }
        BatchResult { repeats, ..attempt.outcomes.into() }
    }

    /// The first messages of a part that can be sent, with their places. It stops before an invalid one that
    /// follows others: if those fail, it is not yet that message's turn.
    fn prepare_some<'a>(
        &self,
        attempt: &mut Attempt<'a>,
        part: Range<usize>,
        most: usize,
    ) -> (Vec<usize>, Vec<Outgoing<'a>>) {
        let mut ready = (Vec::new(), Vec::new());
        for index in part {
            if ready.0.len() == most {
                break;
            }
            if attempt.is_behind(index) {
                continue;
            }
            match self.prepare(&attempt.batch[index].event) {
                Ok(message) => ready.extend([(index, message)]),
                Err(failure) if ready.0.is_empty() => attempt.fail(index, failure, Duration::ZERO),
                Err(_) => break,
            }
        }
        ready
    }

    fn prepare<'a>(&self, event: &'a RecordedEvent) -> Result<Outgoing<'a>, Failure> {
        self.rules.check(event)?;
        let key = self.key(event).map_err(|failure| Failure::invalid(failure.to_string()))?;
        self.format.outgoing(event, key.as_deref().map(str::to_owned))
    }
}

impl Attempt<'_> {
    fn is_behind(&self, index: usize) -> bool {
        self.batch[index].key.as_ref().is_some_and(|key| self.failed_keys.contains(key))
    }

    /// Only the first of a key's messages can fail. The rest stay behind it.
    fn fail(&mut self, index: usize, failure: Failure, took: Duration) {
        if !self.is_behind(index) {
            self.failed_keys.extend(&self.batch[index].key);
            self.outcomes[index] = Outcome::Failed(failure, took);
        }
    }
}

/// The time comes from the recorded attempts, so that it outlasts a restart and a change of worker.
async fn retried_briefly_for(message: &Message, context: &LaneContext) -> Result<Duration> {
    let conn = &mut context.engine.store.connect_for_bookkeeping().await?;
    attempts::time_since_first_answer(
        conn,
        context.track.id,
        message.position(),
        message.attempts,
        &BRIEFLY_RETRIED,
    )
    .await
}

/// To halve a batch after a timeout would cost that time again for each half, and after a plea for a pause would ignore it.
fn concerns_all(failure: &Failure) -> bool {
    failure.is_general() || failure.class == FailureClass::Timeout || failure.delay().is_some()
}
