//! Has a client run one event, in a transaction of the client's own.

use std::{
    borrow::Cow,
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::{FailureClass, Mode};
use futures_util::future::BoxFuture;

use super::{revocation, turn::WriteTurn};
use crate::{
    Error, Failure, RecordedEvent, Result,
    client::{
        ClientLink,
        messages::{ClientEvent, ClientRequest, ReplyBody},
    },
    db::{Dialect, Lease},
    handler::{
        code::{FREE_CONFLICTS, HANDLER_POLICY, PAUSE_ON_FULL_DISK, pause_after_lost_race},
        run::Stopwatch,
        span::RunSpan,
        transaction::server_timeout,
    },
    key::{self, Key, KeyFn},
    runtime::{
        BatchResult, LaneContext, Message, Policy, RunOutcome, Work, queue::receipts, tracks::TrackRole,
    },
    trace,
};

pub(in crate::handler) struct ClientHandler {
    pub(super) name: String,
    pub(in crate::handler) mode: Mode,
    pub(super) link: Arc<ClientLink>,
    pub(super) key: Option<KeyFn>,
    pub(super) timeout: Duration,
}

impl Work for ClientHandler {
    fn policy(&self) -> Policy {
        HANDLER_POLICY
    }

    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        key::own_or_stream(self.key.as_ref(), event)
    }

    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        Box::pin(async move {
            let mut outcomes = Vec::with_capacity(batch.len());
            for message in batch {
                outcomes.push(self.run_one(message, context).await?);
            }
            Ok(outcomes.into())
        })
    }
}

impl ClientHandler {
    async fn run_one(&self, message: &Message, context: &LaneContext) -> Result<RunOutcome> {
        if message.key.is_none()
            && let Err(failure) = self.key(&message.event)
        {
            return Ok(RunOutcome::Failed(failure, Duration::ZERO));
        }
        let mut free_conflicts = FREE_CONFLICTS;
        loop {
            match self.attempt_in_span(message, context).await? {
                RunOutcome::Failed(failure, _) if failure.lost_race.is_some() && free_conflicts > 0 => {
                    free_conflicts -= 1;
                    pause_after_lost_race(&context.engine, &self.name, &failure).await;
                }
                outcome => return Ok(outcome),
            }
        }
    }

    /// Makes an attempt. If its span is exported, the client is given that span's trace context in place of the event's,
    /// so that the handler's own spans and events follow the run.
    async fn attempt_in_span(&self, message: &Message, context: &LaneContext) -> Result<RunOutcome> {
        let _thread = self.link.threads.acquire().await;
        let (attempt, is_backfill) = (message.attempts + 1, context.track.role != TrackRole::Live);
        let run =
            RunSpan { handler: &self.name, mode: Mode::Async, attempt, is_backfill, takes_batches: false };
        let ((span, is_exported), mut event) = (run.start(&[&message.event]), Cow::Borrowed(&message.event));
        if is_exported {
            trace::put_in(&mut event.to_mut().meta, &span);
        }
        let outcome = self.attempt(&event, attempt, context).await?;
        if let RunOutcome::Failed(failure, _) = &outcome {
            trace::end(span, failure.delay().is_none().then_some(failure));
        }
        Ok(outcome)
    }

    async fn attempt(
        &self,
        event: &RecordedEvent,
        attempt: u32,
        context: &LaneContext,
    ) -> Result<RunOutcome> {
        let mut call = self.link.call();
        let id = call.id;
        let (open, values) = self.opening_sql(context, id, event);
        call.send(ClientRequest::Run {
            handler: &self.name,
            attempt,
            backfill: context.track.role != TrackRole::Live,
            open: &open,
            values: &values,
            event: &ClientEvent::new(event),
        });
        let (began, stopwatch, mut turn) = (Instant::now(), Stopwatch::start(self.timeout), None);
        let failure = loop {
            let reply = tokio::select! {
                biased;
                reply = call.reply() => reply,
                () = stopwatch.runs_out() => {
                    call.cancel(&self.name).await;
                    drop(turn);
                    if Box::pin(revocation::revoke(context, &self.link, id, event.serial)).await? {
                        return Ok(RunOutcome::Receipted);
                    }
                    break Failure::new(FailureClass::Timeout, format!("still running after {:?}", self.timeout));
                }
            };
            match reply {
                ReplyBody::Turn if turn.is_none() => {
                    let _stopped = stopwatch.stop();
                    turn = Some(WriteTurn::take(&context.engine.store, &self.link).await?);
                    call.send(ClientRequest::Turn);
                }
                ReplyBody::Done { opened: true } => return Ok(RunOutcome::Receipted),
                ReplyBody::Done { opened: false } => return Ok(RunOutcome::Done),
                ReplyBody::Later { seconds } => break Failure::later(seconds.0),
                ReplyBody::Failed(failure) if failure.is_full_disk() => {
                    context.engine.errors.report(&self.name, &failure.into_failure());
                    break Failure::later(PAUSE_ON_FULL_DISK);
                }
                ReplyBody::Failed(failure) => break failure.into_failure(),
                ReplyBody::Unopened { message } => {
                    drop(turn);
                    return Box::pin(self.after_unopened(context, event, message)).await;
                }
                ReplyBody::Turn | ReplyBody::Cancelled | ReplyBody::Folded { .. } => {
                    call.give_up(
                        "the client has broken the protocol, with a reply that does not fit a run".to_owned(),
                    )
                    .await
                }
            }
        };
        Ok(RunOutcome::Failed(failure, began.elapsed()))
    }

    /// Returns the SQL that checks the lease and the run, and writes the receipt, with the values to bind.
    fn opening_sql(&self, context: &LaneContext, run: u64, event: &RecordedEvent) -> (String, Vec<i64>) {
        let (Lease { lane, number }, track, serial) = (context.lease, context.track.id, event.serial);
        if context.engine.store.dialect() == Dialect::Sqlite {
            let values =
                vec![lane, number, run as i64, track, serial, event.meta.recorded_at.timestamp_micros()];
            return ("INSERT INTO ensue__open_run VALUES (?, ?, ?, ?, ?, ?)".to_owned(), values);
        }
        // At a higher level of isolation, the checks would miss what is committed while they wait for a lock. Two
        // statements can share a round trip only if they bind nothing, and these values are all numbers.
        let sql = format!(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; \
             CALL ensue.open_run({lane}, {number}, {run}, '{}', {track}, {serial})",
            server_timeout(self.timeout)
        );
        (sql, Vec::new())
    }

    /// Finds out why a run could not open its transaction. None of the reasons is the event's fault.
    async fn after_unopened(
        &self,
        context: &LaneContext,
        event: &RecordedEvent,
        cause: String,
    ) -> Result<RunOutcome> {
        let mut transaction = context.engine.store.begin_under_lease(context.lease).await?;
        let found = receipts::among(&mut transaction, context.track.id, [event].into_iter()).await?;
        transaction.commit().await?;
        if found.contains_key(&event.serial) {
            return Ok(RunOutcome::Receipted);
        }
        let error = Error::Unavailable(format!("the application cannot open a transaction for it: {cause}"));
        context.engine.errors.report(&self.name, &error);
        Err(error)
    }
}
