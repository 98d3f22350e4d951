//! Runs sync handlers. A sync run is the same handler, run early: in a savepoint of the publisher's transaction, where
//! it also writes its receipt.
//!
//! The worker follows the log in either mode and skips what has a receipt. So whatever is not run here is run
//! there, and processes that disagree about a mode can neither lose an event nor run it twice. A guard is the exception:
//! where another handler would be left to the worker, it fails the publish.

use std::{
    borrow::Cow,
    collections::{HashMap, VecDeque},
};

use ensue_model::{FailureClass, Kind, Mode};

use super::{
    HandlerCode,
    code::FREE_CONFLICTS,
    run::{Run, RunConnection, RunEffects, Stopwatch},
};
use crate::{
    DeferralReason, Error, Failure, RecordedEvent, Result,
    db::{Conn, StatementLimit},
    log::Draft,
    names::{MAX_SYNC_DEPTH, nearest},
    runtime::{Engine, Observer, queue::receipts, registry::observers::Registered},
};

/// A sync handler's run on one event.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlineRun {
    /// The handler's name.
    pub handler: String,
    /// The event's id.
    pub event_id: String,
}

/// A sync handler that left an event to the worker.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deferral {
    /// The handler's name.
    pub handler: String,
    /// The event's id.
    pub event_id: String,
    /// Why the handler left the event to the worker.
    pub reason: DeferralReason,
}

/// The modes that one publishing call asks for, and whether it refuses deferrals.
#[derive(Default)]
pub(crate) struct ModeOverrides {
    pub(crate) for_all: Option<Mode>,
    pub(crate) by_name: HashMap<String, Mode>,
    pub(crate) refuse_deferral: bool,
}

/// Runs the sync handlers of some events, and of the events that those handlers publish, oldest event first.
pub(crate) struct InlineRunner<'a> {
    engine: &'a Engine,
    all_registered: &'a [Registered],
    overrides: &'a ModeOverrides,
    pub(crate) ran: Vec<InlineRun>,
    pub(crate) deferred: Vec<Deferral>,
}

/// A handler that this process has the code of, or that is registered, or both.
struct KnownHandler<'a> {
    name: &'a str,
    /// This is `None` only for a guard, which this process runs even if an operator has forgotten it.
    registered: Option<&'a Registered>,
    code: Option<(&'a Observer, &'a HandlerCode)>,
}

impl KnownHandler<'_> {
    fn is_own_guard(&self) -> bool {
        self.code.is_some_and(|(_, code)| code.is_guard())
    }
}

impl<'a> InlineRunner<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        all_registered: &'a [Registered],
        overrides: &'a ModeOverrides,
    ) -> Result<Self> {
        let inline = Self { engine, all_registered, overrides, ran: Vec::new(), deferred: Vec::new() };
        for (name, mode) in &overrides.by_name {
            let Some(handler) = inline.handlers().find(|known| known.name == name) else {
                let nearest = nearest(name, inline.handlers().map(|known| known.name)).map(str::to_owned);
                return Err(Error::UnknownName { name: name.clone(), nearest });
            };
            if handler.is_own_guard() && *mode == Mode::Async {
                return Err(Error::InvalidArgument(format!("`{name}` is a guard, so it cannot run async")));
            }
        }
        Ok(inline)
    }

    /// Whether any handler is to be sync for these events.
    pub(crate) fn has_sync_handler_for(&self, drafts: &[Draft]) -> bool {
        self.handlers().any(|handler| drafts.iter().any(|draft| self.is_sync(&handler, draft, 0)))
    }

    pub(crate) async fn run(&mut self, conn: &mut Conn<'_>, drafts: &[Draft]) -> Result<()> {
        let mut follow_ups = VecDeque::new();
        for draft in drafts {
            follow_ups.extend(self.handle(conn, draft, 0).await?.into_iter().map(|next| (next, 1)));
        }
        while let Some((draft, depth)) = follow_ups.pop_front() {
            follow_ups
                .extend(self.handle(conn, &draft, depth).await?.into_iter().map(|next| (next, depth + 1)));
        }
        Ok(())
    }

    /// Returns this process's guards and then its other handlers, each in the order in which they were added, and then
    /// the handlers of other programs.
    fn handlers(&self) -> impl Iterator<Item = KnownHandler<'a>> + use<'a> {
        let (own, all_registered) = (self.engine.program.with_work::<HandlerCode>(), self.all_registered);
        let registered =
            move || all_registered.iter().filter(|registered| registered.declared.kind == Kind::Handler);
        let in_order = own
            .clone()
            .filter(|(_, code)| code.is_guard())
            .chain(own.clone().filter(|(_, code)| !code.is_guard()));
        let here = in_order.filter_map(move |(observer, code)| {
            let registered = registered().find(|registered| registered.declared.name == code.name);
            (registered.is_some() || code.is_guard()).then_some(KnownHandler {
                name: &code.name,
                registered,
                code: Some((observer, code)),
            })
        });
        let elsewhere = registered()
            .filter(move |registered| own.clone().all(|(_, code)| code.name != registered.declared.name));
        here.chain(elsewhere.map(|one| KnownHandler {
            name: &one.declared.name,
            registered: Some(one),
            code: None,
        }))
    }

    /// Whether the handler follows this event, and is to be sync for it.
    ///
    /// The publisher's overrides come first, but only for the events that it published itself, which have a `depth` of
    /// 0. An operator's switch comes next, and then the mode that the handler declares.
    fn is_sync(&self, handler: &KnownHandler<'_>, Draft { event, guards, .. }: &Draft, depth: u32) -> bool {
        let Some(Registered { declared, switch, .. }) =
            handler.registered.filter(|_| !handler.is_own_guard())
        else {
            return guards.iter().any(|guard| guard == handler.name);
        };
        let requested = self
            .overrides
            .by_name
            .get(&declared.name)
            .copied()
            .or(self.overrides.for_all)
            .filter(|_| depth == 0);
        let default = handler.code.map(|(_, code)| code.mode).or(declared.mode);
        let filter = handler
            .code
            .map(|(observer, _)| &observer.filter)
            .or(declared.versions.first().map(|version| &version.events));

        requested.or(switch.as_ref().map(|switch| switch.mode)).or(default) == Some(Mode::Sync)
            && declared.sequence == event.meta.sequence()
            && filter.is_some_and(|filter| filter.matches(event.meta.event_type()))
    }

    /// Runs or defers each sync handler of one event. Returns the events that those handlers published.
    async fn handle(&mut self, conn: &mut Conn<'_>, draft: &Draft, depth: u32) -> Result<Vec<Draft>> {
        let sync: Vec<_> = self
            .handlers()
            .filter(|handler| !draft.duplicate && self.is_sync(handler, draft, depth))
            .collect();
        let mut published = Vec::new();
        for candidate in sync {
            let (handler, event_id) = (candidate.name.to_owned(), draft.event.meta.id().to_owned());
            let event = match candidate.code.map(|(observer, _)| observer.selector.select(&draft.event)) {
                None => Ok(Cow::Borrowed(&draft.event)),
                Some(Ok(Some(event))) => Ok(event),
                Some(Ok(None)) => {
                    pass_over(conn, &candidate, &draft.event).await?;
                    continue;
                }
                Some(Err(failure)) => Err(failure),
            };
            if depth > MAX_SYNC_DEPTH {
                return Err(Error::TooDeep { handler, event_type: draft.event.meta.event_type().to_owned() });
            }
            match self.try_inline(conn, &candidate, &draft.event, event).await? {
                Ok(follow_ups) => {
                    published.extend(follow_ups);
                    self.ran.push(InlineRun { handler, event_id });
                }
                Err(reason) if self.overrides.refuse_deferral || candidate.is_own_guard() => {
                    return Err(Error::Deferred { handler, reason });
                }
                Err(reason) => self.deferred.push(Deferral { handler, event_id, reason }),
            }
        }
        Ok(published)
    }

    /// Runs one handler in a savepoint. The inner result has the events that it published, or the reason to defer it.
    ///
    /// A failure of the handler's selector counts only if the handler is not deferred, as a failure of its run does.
    async fn try_inline(
        &self,
        conn: &mut Conn<'_>,
        candidate: &KnownHandler<'_>,
        stored: &RecordedEvent,
        selected: Result<Cow<'_, RecordedEvent>, Failure>,
    ) -> Result<Result<Vec<Draft>, DeferralReason>> {
        let track = candidate.registered.map(|registered| registered.live_track);
        let is_paused =
            candidate.registered.is_some_and(|registered| registered.paused) && !candidate.is_own_guard();
        let (observer, code) = match candidate.code {
            None => return Ok(Err(DeferralReason::NotInThisProcess)),
            Some(_) if is_paused => return Ok(Err(DeferralReason::Paused)),
            Some((_, code)) if code.sync_obstacle().is_some() => return Ok(Err(DeferralReason::OwnKey)),
            Some(code) => code,
        };
        if let Some(track) = track
            && code.ordered
            && receipts::has_backlog(conn, track, &observer.filter, stored).await?
        {
            return Ok(Err(DeferralReason::Backlog));
        }
        let event = selected.map_err(|failure| Error::Handler { handler: code.name.clone(), failure })?;

        let mut free_races = FREE_CONFLICTS;
        let outcome = loop {
            let mut savepoint = conn.savepoint().await?;
            let outcome = self.call(&mut savepoint, code, track, &event).await;
            match savepoint.settle(outcome).await {
                Err(failure) if failure.is_wrong_version() && free_races > 0 => free_races -= 1,
                outcome => break outcome,
            }
        };
        match outcome {
            Ok(published) => Ok(Ok(published)),
            Err(failure) if failure.delay().is_some() => Ok(Err(DeferralReason::AskedForLater)),
            Err(failure) if failure.is_conflict() => Err(Error::Conflict(failure.to_string())),
            Err(failure) => Err(Error::Handler { handler: code.name.clone(), failure }),
        }
    }

    async fn call(
        &self,
        conn: &mut Conn<'_>,
        code: &HandlerCode,
        track: Option<i64>,
        event: &RecordedEvent,
    ) -> Result<Vec<Draft>, Failure> {
        // SQLite knows the position already, but a handler must see the same on both databases.
        let mut event = event.clone();
        event.meta.position = None;

        let (mut effects, mut limit) = (RunEffects::default(), StatementLimit::default());
        let stopwatch = Stopwatch::start(code.timeout);
        let run = Run {
            engine: self.engine,
            handler: &code.name,
            connection: RunConnection::Inline(conn.lend()),
            stopwatch: &stopwatch,
            limit: &mut limit,
            effects: &mut effects,
            attempt: 1,
            is_backfill: false,
        };
        let returned = code.call(&[&event], run).await;
        if let Err(failure) = effects.judge(returned) {
            if failure.class == FailureClass::Timeout {
                Box::pin(limit.enforce(conn, &self.engine.store)).await;
            }
            return Err(failure);
        }
        limit.lift(conn).await?;
        if let Some(track) = track {
            receipts::add(conn, track, &[event.serial], Mode::Sync).await?;
        }
        Ok(effects.published)
    }
}

/// Marks an event that a sync handler leaves out as finished, so that the stream's next event need not wait for a
/// worker to pass it. The receipt is written only if the stream has no earlier unfinished event, and if this release's
/// condition is the one in force. Otherwise the worker decides.
async fn pass_over(conn: &mut Conn<'_>, handler: &KnownHandler<'_>, event: &RecordedEvent) -> Result<()> {
    if let (Some(Registered { declared, live_track, .. }), Some((observer, code))) =
        (handler.registered, handler.code)
        && code.ordered
        && code.sync_obstacle().is_none()
        && event.meta.stream().is_some()
        && declared.versions.iter().all(|version| *version == observer.as_version())
        && !receipts::has_backlog(conn, *live_track, &observer.filter, event).await?
    {
        receipts::add(conn, *live_track, &[event.serial], Mode::Sync).await?;
    }
    Ok(())
}
