//! A handler with its types erased, and how a worker runs it.

use std::{
    collections::HashSet,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::{FailureClass, Mode};
use futures_util::{FutureExt, future::BoxFuture};
use tracing::Instrument;

use super::{
    inline::{InlineRunner, ModeOverrides},
    refused_timers,
    run::{Run, RunConnection, RunEffects, Stopwatch},
    span::RunSpan,
    transaction::{RunScope, RunTransaction},
};
use crate::{
    Error, Failure, RecordedEvent, Result,
    db::{Conn, StatementLimit},
    error::failure::Reaction,
    filter::Filter,
    key::{self, Key, KeyFn},
    log::Draft,
    runtime::{
        BatchResult, BreakerPolicy, Engine, LaneContext, Message, Policy, RunOutcome, Work,
        registry::observers::GuardDetails, tracks::TrackRole,
    },
    trace,
};

/// How many times a run may lose a race, for a lock or for a stream's version, before that counts as a failure. A handler
/// that always loses is waiting for itself or expects the wrong version, and an operator must get to see that.
pub(super) const FREE_CONFLICTS: u32 = 10;
pub(super) const PAUSE_ON_FULL_DISK: Duration = Duration::from_secs(1);
/// Why a handler with a key of its own cannot be sync.
pub(super) const OWN_KEY: &str = "it orders by a key of its own, and a publisher locks only the stream; \
                                  order by stream, or turn ordering off";
/// The lane shows the state of its breaker as its trouble, and so no run's error.
pub(super) const HANDLER_POLICY: Policy = Policy {
    retries_alone: true,
    breaker: BreakerPolicy::OnUnreachable,
    shows_run_errors: false,
    ..Policy::USUAL
};

type RunFuture<'a> = BoxFuture<'a, Result<(), Failure>>;

/// A closure that decodes the events and calls the user's function.
pub(super) type ErasedFunction =
    Box<dyn for<'a> Fn(&'a [&'a RecordedEvent], Run<'a>) -> Result<RunFuture<'a>, Failure> + Send + Sync>;

/// One of a handler's functions, with the event types that it is for.
pub(super) struct HandlerFunction {
    pub(super) filter: Filter,
    pub(super) key: Option<KeyFn>,
    pub(super) takes_batches: bool,
    pub(super) call: ErasedFunction,
}

#[derive(Clone, PartialEq)]
pub(super) enum HandlerRole {
    Ordinary,
    Guard(GuardDetails),
    /// The handler publishes to the sequence `target` the timers that a guard has refused.
    RefusedTimers {
        guard: String,
        target: String,
    },
}

pub(crate) struct HandlerCode {
    pub(crate) name: String,
    pub(super) role: HandlerRole,
    pub(crate) mode: Mode,
    pub(super) functions: Vec<HandlerFunction>,
    pub(super) key: Option<KeyFn>,
    pub(super) ordered: bool,
    pub(super) timeout: Duration,
}

impl HandlerCode {
    pub(super) fn is_guard(&self) -> bool {
        matches!(self.role, HandlerRole::Guard(_))
    }

    /// Returns the reason why the handler cannot be sync, if there is one.
    pub(crate) fn sync_obstacle(&self) -> Option<&'static str> {
        if matches!(self.role, HandlerRole::RefusedTimers { .. }) {
            return Some("it only keeps the timers that a guard has refused");
        }
        let has_own_key = self.key.is_some() || self.functions.iter().any(|function| function.key.is_some());
        (self.ordered && has_own_key).then_some(OWN_KEY)
    }

    /// Calls the function for these events, the same way in both modes.
    pub(super) async fn call<'a>(
        &self,
        events: &'a [&'a RecordedEvent],
        run: Run<'a>,
    ) -> Result<(), Failure> {
        let meta = &events.first().ok_or("a run has no event")?.meta;
        let function = self.function_for(meta.event_type()).ok_or_else(|| {
            Failure::decode(format!("the handler no longer has a function for `{}`", meta.event_type()))
        })?;
        let (attempt, is_backfill, takes_batches) = (run.attempt, run.is_backfill, function.takes_batches);
        let (span, _) =
            RunSpan { handler: &self.name, mode: run.mode(), attempt, is_backfill, takes_batches }
                .start(events);
        let stopwatch = run.stopwatch;
        let running = async move { (function.call)(events, run)?.await };
        let timeout =
            || Failure::new(FailureClass::Timeout, format!("still running after {:?}", self.timeout));
        let outcome = tokio::select! {
            biased;
            outcome = AssertUnwindSafe(running).catch_unwind().instrument(span.clone()) => match outcome {
                // The database may have cancelled a statement for the time-out before the stopwatch fired.
                Ok(Err(failure)) if failure.is_cancelled_statement() && stopwatch.left().is_zero() => Err(timeout()),
                Ok(outcome) => outcome,
                Err(payload) => Err(Failure::panic(payload)),
            },
            () = stopwatch.runs_out() => Err(timeout()),
        };
        trace::end(span, outcome.as_ref().err().filter(|failure| failure.delay().is_none()));
        outcome
    }

    /// Finds the function for an event type. An exact type wins over a pattern, and an earlier pattern over a later
    /// one.
    fn function_for(&self, event_type: &str) -> Option<&HandlerFunction> {
        let exact = self
            .functions
            .iter()
            .find(|function| function.filter.0.iter().any(|pattern| pattern == event_type));
        exact.or_else(|| self.functions.iter().find(|function| function.filter.matches(event_type)))
    }

    /// Makes one attempt at these messages on a worker. Returns whether their receipts have been committed.
    async fn attempt(&self, messages: &[&Message], context: &LaneContext) -> Result<bool, Failure> {
        for keyless in messages.iter().filter(|message| self.ordered && message.key.is_none()) {
            self.key(&keyless.event)?;
        }
        if matches!(self.role, HandlerRole::RefusedTimers { .. }) {
            messages.iter().try_for_each(|message| refused_timers::report_refusal(message))?;
        }
        let events: Vec<_> = messages.iter().map(|message| &message.event).collect();
        let serials: Vec<_> = events.iter().map(|event| event.serial).collect();
        let scope = RunScope {
            lease: context.lease,
            timeout: self.timeout,
            track: context.track.id,
            serials: &serials,
        };
        let (mut transaction, mut effects, mut limit) =
            (None, RunEffects::default(), StatementLimit::default());
        let stopwatch = Stopwatch::start(self.timeout);
        let run = Run {
            engine: &context.engine,
            handler: &self.name,
            connection: RunConnection::OnDemand { transaction: &mut transaction, scope },
            stopwatch: &stopwatch,
            limit: &mut limit,
            effects: &mut effects,
            attempt: messages.iter().map(|message| message.attempts).max().unwrap_or(0) + 1,
            is_backfill: context.track.role != TrackRole::Live,
        };
        let returned = self.call(&events, run).await;
        if let Err(failure) = effects.judge(returned) {
            if let Some(open) = transaction.as_mut().filter(|_| failure.class == FailureClass::Timeout) {
                Box::pin(limit.enforce(&mut open.conn, &context.engine.store)).await;
            }
            return Err(failure);
        }

        // If an earlier attempt has committed a receipt, this attempt's transaction is rolled back. A batch then fails,
        // so that it is halved until the events that were already done stand alone.
        let Some(RunTransaction { conn, is_new }) = transaction else { return Ok(false) };
        if is_new {
            // The commit's future is large. It is boxed so that a run with no transaction does not pay for its size.
            Box::pin(Self::commit(conn, &effects.published, context)).await?;
        } else if events.len() > 1 {
            return Err("part of the batch was already done".into());
        }
        Ok(true)
    }

    /// Runs the sync handlers of the events that the run has published, and then commits the run's transaction.
    async fn commit(
        mut transaction: Conn<'static>,
        published: &[Draft],
        context: &LaneContext,
    ) -> Result<()> {
        if !published.is_empty() {
            let names = context.engine.registered_via(&mut transaction).await?;
            InlineRunner::new(&context.engine, &names, &ModeOverrides::default())?
                .run(&mut transaction, published)
                .await?;
        }
        context.engine.store.commit_run(transaction).await?;
        if !published.is_empty() {
            context.engine.wake_worker();
        }
        Ok(())
    }
}

/// Waits for a random moment, so that a run which has lost a race does not meet the winner again.
pub(super) async fn pause_after_lost_race(engine: &Engine, handler: &str, failure: &Failure) {
    if failure.is_conflict() {
        engine.errors.report(&format!("handler `{handler}` lost a race for a lock"), failure);
    }
    tokio::time::sleep(Duration::from_millis(fastrand::u64(5..100))).await;
}

impl Work for HandlerCode {
    fn policy(&self) -> Policy {
        HANDLER_POLICY
    }

    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        let of_function =
            self.function_for(event.meta.event_type()).and_then(|function| function.key.as_ref());
        key::own_or_stream(of_function.or(self.key.as_ref()), event)
    }

    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        Box::pin(async move {
            let mut outcomes: Vec<_> = batch.iter().map(|_| RunOutcome::NotRun).collect();
            let (mut failed_keys, mut free_conflicts) = (HashSet::new(), FREE_CONFLICTS);
            // `parts` is a stack of the parts of the batch that are still to be tried, with the earliest on top. A part
            // that fails is halved. An event that has failed before runs alone, which is how the event that makes a
            // batch time out is found.
            let (places, is_new) =
                (Vec::from_iter(0..batch.len()), |place: &usize| batch[*place].attempts == 0);
            let mut parts: Vec<_> =
                places.chunk_by(|a, b| is_new(a) && is_new(b)).rev().map(Vec::from).collect();

            while let Some(mut part) = parts.pop() {
                part.retain(|&index| batch[index].key.as_ref().is_none_or(|key| !failed_keys.contains(key)));
                let messages: Vec<_> = part.iter().map(|&index| &*batch[index]).collect();
                if messages.is_empty() {
                    continue;
                }
                let began = Instant::now();
                let outcome = self.attempt(&messages, context).await.map_err(|failure| {
                    if !failure.is_full_disk() {
                        return failure;
                    }
                    context.engine.errors.report(&self.name, &failure);
                    Failure::later(PAUSE_ON_FULL_DISK)
                });
                match outcome {
                    Ok(true) => part.iter().for_each(|&index| outcomes[index] = RunOutcome::Receipted),
                    Ok(false) => part.iter().for_each(|&index| outcomes[index] = RunOutcome::Done),
                    Err(failure) if matches!(failure.downcast_ref(), Some(Error::LeaseLost)) => {
                        return Err(Error::LeaseLost);
                    }
                    Err(failure)
                        if (failure.is_conflict() || failure.is_wrong_version()) && free_conflicts > 0 =>
                    {
                        free_conflicts -= 1;
                        pause_after_lost_race(&context.engine, &self.name, &failure).await;
                        parts.push(part);
                    }
                    // A part that times out is not halved, because each half would cost another time-out, and nothing
                    // would be recorded until the last. So the failure counts for each of its events that is not behind
                    // another of the same key, and the parts that are left go back to the schedule.
                    Err(failure) if failure.class == FailureClass::Timeout => {
                        let failure =
                            if part.len() > 1 { failure.with(Reaction::RetryAlone) } else { failure };
                        for index in part {
                            if batch[index].key.as_ref().is_none_or(|key| failed_keys.insert(key)) {
                                outcomes[index] =
                                    RunOutcome::Failed(failure.copy_for_batch(), began.elapsed());
                            }
                        }
                        break;
                    }
                    // No event is at fault, so the part is not halved. Only its first event spends an attempt, and the rest go
                    // back to the schedule, where the breaker decides when they run.
                    Err(failure) if failure.is_unreachable => {
                        outcomes[part[0]] = RunOutcome::Failed(failure, began.elapsed());
                        break;
                    }
                    // A request for a later call is about the whole batch, and no event is at fault, so it causes no
                    // halving.
                    Err(failure) if part.len() > 1 && failure.delay().is_none() => {
                        let later = part.split_off(part.len() / 2);
                        parts.extend([later, part]);
                    }
                    Err(failure) => {
                        let (delay, mut failure) = (failure.delay().unwrap_or_default(), Some(failure));
                        for index in part {
                            if batch[index].key.as_ref().is_none_or(|key| failed_keys.insert(key)) {
                                let failure = failure.take().unwrap_or_else(|| Failure::later(delay));
                                outcomes[index] = RunOutcome::Failed(failure, began.elapsed());
                            }
                        }
                    }
                }
            }
            Ok(outcomes.into())
        })
    }
}
