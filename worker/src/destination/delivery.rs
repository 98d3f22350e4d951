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

use tracing::{Instrument, Span, field::Empty};

use super::{feature::GONE_RECEIVER, format::Format, reconnecting::Reachability};
use crate::{
    Error, Failure, Operator, Outgoing, RecordedEvent, Result,
    error::failure::Reaction,
    event::TRACE_CONTEXT,
    http::{BRIEFLY_RETRIED, Secrets},
    key::{self, Key, KeyFn},
    rule::Rules,
    runtime::{
        BatchResult, BreakerPolicy, LaneContext, Message, Policy, RunOutcome, Work, journal::attempts,
        tracks::TrackRole,
    },
    trace::{self, SpanKind},
    transport::DynTransport,
};

/// A batch is abandoned once this many of its messages have failed alone with a transient failure. The receiver is then
/// more likely to be at fault than the messages.
const MAX_TRANSIENT_FAILURES: usize = 3;

pub(crate) struct Delivery {
    pub(super) transport: Box<dyn DynTransport>,
    /// The time limit on one call to the transport.
    pub(super) call_timeout: Duration,
    /// The secrets to hide in the transport's errors. This is `None` for HTTP, which hides them itself.
    pub(super) secrets: Option<Secrets>,
    /// The secrets that the user has marked, which are the only ones that a body can hold.
    pub(super) marked: Secrets,
    /// Whether the transport is RabbitMQ or Kafka. A broker answers for each message, so no message need be sent twice
    /// to find the one at fault.
    pub(super) is_broker: bool,
    pub(super) format: Format,
    pub(super) rules: Rules,
    pub(super) key: Option<KeyFn>,
    pub(super) reachability: Reachability,
}

/// The state of one attempt to deliver a batch.
struct BatchDelivery<'a> {
    batch: &'a [Arc<Message>],
    outcomes: Vec<RunOutcome>,
    failed_keys: HashSet<&'a Key>,
}

impl Work for Delivery {
    fn policy(&self) -> Policy {
        // The lane shows the state of its breaker as its trouble, so it does not show the errors of runs.
        Policy { breaker: BreakerPolicy::OnAnyFailure, shows_run_errors: false, ..Policy::default() }
    }

    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        key::own_or_stream(self.key.as_ref(), event)
    }

    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        // The futures of the rare paths are boxed, so that they do not enlarge the future of the usual path.
        Box::pin(async move {
            let mut result = if self.is_broker {
                self.deliver_singly(batch, context).boxed().await
            } else {
                self.deliver(batch, context).await
            };
            for (message, outcome) in batch.iter().zip(&mut result.outcomes) {
                if let RunOutcome::Failed(Failure { reaction: Reaction::RetryBriefly { left, .. }, .. }, _) =
                    outcome
                    && message.attempts > 0
                {
                    *left = left.saturating_sub(retried_briefly_for(message, context).boxed().await?);
                }
            }
            if result.outcomes.iter().any(|outcome| {
                matches!(outcome, RunOutcome::Failed(Failure { reaction: Reaction::Pause, .. }, _))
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
        let probe = self.guard(self.transport.probe());
        Some(probe.map(|outcome| outcome.map_err(Error::unavailable)).boxed())
    }
}

impl Delivery {
    /// Sends one event that is not in the log, with no lane and no retry.
    pub(crate) async fn send_directly(&self, event: &RecordedEvent) -> Result<(), Failure> {
        self.guard(self.transport.send_boxed(&[self.prepare(event)?])).await
    }

    async fn guard(&self, sending: BoxFuture<'_, Result<(), Failure>>) -> Result<(), Failure> {
        match (Failure::catch_with_timeout(self.call_timeout, sending).await, &self.secrets) {
            (Err(failure), Some(secrets)) => Err(secrets.hide_in(failure)),
            (outcome, _) => outcome,
        }
    }

    /// Sends each message by itself. Different keys are sent concurrently, and the messages of one key in order.
    async fn deliver_singly(&self, batch: &[Arc<Message>], context: &LaneContext) -> BatchResult {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (index, message) in batch.iter().enumerate() {
            by_key.entry(message.key.as_ref().ok_or(index)).or_default().push(index);
        }
        let keys: Vec<_> =
            by_key.into_values().map(|places| self.deliver_in_turn(batch, places, context)).collect();
        let mut outcomes: Vec<_> = batch.iter().map(|_| RunOutcome::NotRun).collect();
        for (index, outcome) in join_all(keys).await.into_iter().flatten() {
            outcomes[index] = outcome;
        }
        outcomes.into()
    }

    async fn deliver_in_turn(
        &self,
        batch: &[Arc<Message>],
        places: Vec<usize>,
        context: &LaneContext,
    ) -> Vec<(usize, RunOutcome)> {
        let mut outcomes = Vec::new();
        for index in places {
            let Some(outcome) = self.deliver(&batch[index..=index], context).await.outcomes.pop() else {
                break;
            };
            let is_done = matches!(outcome, RunOutcome::Done);
            outcomes.push((index, outcome));
            if !is_done {
                break;
            }
        }
        outcomes
    }

    /// Sends a batch in one call. If that fails, it sends smaller parts to find the messages at fault.
    ///
    /// `parts` is a stack of the ranges that are still to send, with the earliest on top, so that each key keeps its
    /// order. What follows a failure depends on its kind:
    ///
    /// A message that was sent alone has failed. A failure that is not about any one message fails the whole part, and
    /// ends the attempt. An answer that may mean an outage, before anything has been accepted, has the messages sent
    /// one at a time until one is accepted. Any other failure halves the part.
    ///
    /// A message that is never sent keeps the outcome `NotRun`.
    async fn deliver(&self, batch: &[Arc<Message>], context: &LaneContext) -> BatchResult {
        let mut repeats = 0;
        let outcomes = batch.iter().map(|_| RunOutcome::NotRun).collect();
        let mut attempt = BatchDelivery { batch, outcomes, failed_keys: HashSet::new() };
        let (mut parts, mut transient_failures) = (Vec::from_iter(Some(0..batch.len())), 0);
        let (mut has_accepted, mut max_messages) = (false, usize::MAX);
        while let Some(part) = parts.pop().filter(|_| transient_failures < MAX_TRANSIENT_FAILURES) {
            let (places, mut messages) = self.prepare_some(&mut attempt, part.clone(), max_messages);
            let Some(&last) = places.last() else { continue };
            parts.push(last + 1..part.end);

            let began = Instant::now();
            let number = places.iter().map(|index| batch[*index].attempts).max().unwrap_or(0) + 1;
            let span = start_span(context, number, &mut messages);
            let sent = self.guard(self.transport.send_boxed(&messages)).instrument(span.clone()).await;
            trace::end(span, sent.as_ref().err());
            self.reachability.note(&sent);
            match (sent, &places[..]) {
                (Ok(()), _) => {
                    (has_accepted, max_messages) = (true, usize::MAX);
                    places.into_iter().for_each(|index| attempt.outcomes[index] = RunOutcome::Done);
                }
                (Err(failure), &[index]) => {
                    transient_failures += usize::from(failure.reaction != Reaction::GiveUp);
                    attempt.fail(index, failure, began.elapsed());
                }
                (Err(failure), _) if applies_to_whole_batch(&failure) => {
                    places
                        .into_iter()
                        .for_each(|index| attempt.fail(index, failure.copy_for_batch(), began.elapsed()));
                    break;
                }
                // Sending a few messages alone shows an outage sooner than halving does, and at less cost to the
                // receiver.
                (Err(failure), _) if failure.may_affect_all_messages() && !has_accepted => {
                    repeats += places.len();
                    max_messages = 1;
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

    /// Returns the first messages of a part that can be sent, at most `max_messages`, with their indexes in the batch.
    ///
    /// An invalid message at the start of the part fails here. One that follows sendable messages ends the list
    /// instead, since it must stay behind them if they fail.
    fn prepare_some<'a>(
        &self,
        attempt: &mut BatchDelivery<'a>,
        part: Range<usize>,
        max_messages: usize,
    ) -> (Vec<usize>, Vec<Outgoing<'a>>) {
        let mut ready = (Vec::new(), Vec::new());
        for index in part {
            if ready.0.len() == max_messages {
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

    pub(super) fn prepare<'a>(&self, event: &'a RecordedEvent) -> Result<Outgoing<'a>, Failure> {
        self.rules.check(event)?;
        let key = self.key(event).map_err(|failure| Failure::invalid(failure.to_string()))?;
        self.format.outgoing(event, key.as_deref().map(str::to_owned))
    }
}

impl BatchDelivery<'_> {
    fn is_behind(&self, index: usize) -> bool {
        self.batch[index].key.as_ref().is_some_and(|key| self.failed_keys.contains(key))
    }

    /// Records a message's failure, unless an earlier message of its key has failed. It then stays behind that one.
    fn fail(&mut self, index: usize, failure: Failure, took: Duration) {
        if !self.is_behind(index) {
            self.failed_keys.extend(&self.batch[index].key);
            self.outcomes[index] = RunOutcome::Failed(failure, took);
        }
    }
}

/// Starts the span of one call to the transport, and makes it the parent of what the receiver does.
fn start_span(context: &LaneContext, attempt: u32, messages: &mut [Outgoing<'_>]) -> Span {
    let name = &context.track.observer;
    let span = tracing::info_span!(
        "delivery",
        destination = name,
        event = messages.first().map(|message| message.event.meta.id()),
        events = messages.len(),
        attempt,
        otel.name = Empty,
        otel.kind = Empty,
    );
    let is_repeat = attempt > 1 || context.track.role != TrackRole::Live;
    let events = messages.iter().map(|message| &message.event.meta);
    if trace::start(&span, format_args!("deliver {name}"), SpanKind::Client, events, is_repeat)
        && let [message] = messages
    {
        message.headers.retain(|(name, _)| !TRACE_CONTEXT.contains(&&**name));
        message.headers.extend(trace::context_of(&span).map(|(name, value)| (name.to_owned(), value)));
    }
    span
}

/// Returns how long a message has been retried after answers in [`BRIEFLY_RETRIED`]. The time comes from the recorded
/// attempts, so that it outlasts a restart and a change of worker.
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

/// Whether a failure applies to every message that was sent, so that the batch is not halved. Halving after a time-out
/// would cost that time again for each half, and halving after a request to wait would ignore that request.
fn applies_to_whole_batch(failure: &Failure) -> bool {
    failure.affects_all_messages() || failure.class == FailureClass::Timeout || failure.delay().is_some()
}
