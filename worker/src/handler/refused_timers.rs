//! Keeps for the journal the timers that a guard has refused.
//!
//! The journal holds positions in a sequence, and a refused event must not be in the application's log. So it is stored
//! in a sequence that is private to the guard. A second handler follows that sequence, and its work is to publish the
//! event. Its first run only reports the refusal, so the event fails into the journal. A retry puts it to the guard again.

use std::time::Duration;

use ensue_model::FailureClass;
use futures_util::FutureExt;

use super::{
    Handler,
    code::{ErasedFunction, HandlerFunction, HandlerRole},
    run::Run,
};
use crate::{
    Backoff, Database, Error, Failure, RecordedEvent, Result, Start,
    db::Conn,
    event::Names,
    filter::Filter,
    json::quote,
    log::{Draft, Numbering, append, pruning},
    names::excerpt,
    runtime::Message,
};

const NAME_SUFFIX: &str = ".timers";
pub(super) const SEQUENCE_SUFFIX: &str = ".refused";
/// The attribute that has the cause of a refusal. The name of no attribute of a user's can have a dot.
pub(super) const CAUSE: &str = "ensue.refusal";
const MAX_CAUSE_BYTES: usize = 2000;
const RETRIES: u32 = 8;
const FIRST_WAIT: Duration = Duration::from_secs(3);

/// Returns the name of the handler that has a guard's refused timers. No user's name can have a dot.
pub(super) fn handler_name(guard: &str) -> String {
    format!("{guard}{NAME_SUFFIX}")
}

pub(super) fn sequence(guard: &str) -> String {
    format!("{guard}{SEQUENCE_SUFFIX}")
}

/// Why a guarded timer's event was not published.
pub(crate) struct TimerRefusal {
    guard: String,
    /// This is `None` if the guard could not decide, and should be asked again.
    cause: Option<String>,
}

impl TimerRefusal {
    /// Returns the refusal that an error stands for, unless the error is no fault of the event or its guards.
    pub(crate) fn of(error: &Error, guards: &[String]) -> Option<Self> {
        let (Error::Handler { handler, .. }
        | Error::Deferred { handler, .. }
        | Error::TooDeep { handler, .. }) = error
        else {
            return None;
        };
        // The failure may be that of a handler in a guard's cascade.
        let guard = guards.iter().find(|guard| *guard == handler).or(guards.first())?.clone();
        let cause = Some(excerpt(&error.to_string(), MAX_CAUSE_BYTES)).filter(|_| is_verdict(error));
        Some(Self { guard, cause })
    }
}

/// Stores the event of the timer with this serial. The serial goes before the event's id, so that a later timer with the
/// same id is not dropped as a duplicate.
pub(crate) async fn keep(
    conn: &mut Conn<'_>,
    refusal: &TimerRefusal,
    serial: i64,
    mut draft: Draft,
) -> Result<()> {
    let (TimerRefusal { guard, cause }, meta) = (refusal, &mut draft.event.meta);
    meta.set_attribute(CAUSE, cause.as_deref().map(quote).as_deref());
    let (id, sequence, old) = (format!("{serial}:{}", meta.id()), sequence(guard), meta.clone());
    meta.rename(Names { id: &id, sequence: &sequence, ..old.names() });
    append(conn, &mut [draft], None, Numbering::AfterCommit).await
}

/// Deletes the refused timers of a handler that is being forgotten, if it has any. If they stayed, a guard of the same
/// name would later publish them, even those that were discarded.
pub(super) async fn forget(conn: &mut Conn<'_>, handler: &str) -> Result<()> {
    match handler.strip_suffix(NAME_SUFFIX) {
        Some(guard) => pruning::delete_all(conn, &sequence(guard)).await,
        None => Ok(()),
    }
}

/// Makes the handler that publishes a guard's refused timers to the guard's sequence.
pub(super) fn handler<DB: Database>(guard: &str, target: &str) -> Handler<DB> {
    let mut handler = Handler::new(handler_name(guard))
        .sequence(sequence(guard))
        .start(Start::Beginning)
        .ordered(false)
        .concurrency(1)
        .retries(RETRIES)
        .backoff(Backoff::custom(|attempt, failure| {
            (!failure.downcast_ref().is_some_and(is_verdict))
                .then(|| FIRST_WAIT * (1 << attempt.saturating_sub(1).min(RETRIES)))
        }));
    handler.options.upcasts = false;
    handler.role = HandlerRole::RefusedTimers { guard: guard.to_owned(), target: target.to_owned() };

    let target = target.to_owned();
    let call: ErasedFunction = Box::new(move |events, run| {
        let kept = events.first().ok_or("a run has no event")?;
        Ok(publish(restore(kept, &target), run).boxed())
    });
    handler.functions.push(HandlerFunction { filter: Filter::all(), key: None, takes_batches: false, call });
    handler
}

/// Fails with the cause that a timer was refused for, if this is the message's first run.
pub(super) fn report_refusal(message: &Message) -> Result<(), Failure> {
    match message.event.meta.attribute::<String>(CAUSE).filter(|_| !message.is_resumed) {
        Some(cause) => Err(Failure::permanent(cause)),
        None => Ok(()),
    }
}

pub(super) fn restore(kept: &RecordedEvent, sequence: &str) -> Draft {
    let mut event = kept.clone();
    let id = kept.meta.id().split_once(':').map_or(kept.meta.id(), |(_, id)| id);
    event.meta.rename(Names { id, sequence, ..kept.meta.names() });
    event.meta.set_attribute(CAUSE, None);
    (event.meta.position, event.meta.version) = (None, None);
    Draft::of_stored(event)
}

async fn publish(draft: Draft, mut run: Run<'_>) -> Result<(), Failure> {
    run.append(vec![draft], None).await?;
    Ok(())
}

/// Whether the guard has decided against the event. If it could not decide, a later attempt may go through.
fn is_verdict(error: &Error) -> bool {
    match error {
        Error::Handler { failure, .. } => !failure.is_unreachable && failure.class != FailureClass::Timeout,
        other => matches!(other, Error::TooDeep { .. }),
    }
}
