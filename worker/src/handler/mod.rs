//! Handlers: the application's own code, run sync or async.

mod code;
mod context;
mod erasure;
mod feature;
mod function;
pub(crate) mod guard;
pub(crate) mod in_client;
pub(crate) mod inline;
pub(crate) mod refused_timers;
pub(crate) mod run;
mod span;
mod transaction;

use std::{marker::PhantomData, sync::Arc};

use ensue_model::{Kind, Mode};

use serde::Serialize;

use self::code::{ErasedFunction, HandlerFunction, HandlerRole};
use crate::{
    Database, EventSet, Failure, Metadata, RecordedEvent, Result,
    error::Mistake,
    filter::Filter,
    key::{self, KeyFn},
    runtime::{Observer, Options, ProgramCode, observer_options, registry::observers::GuardDetails},
};
pub(crate) use code::HandlerCode;
pub use context::{BatchContext, Context, FollowUp};
pub(crate) use feature::Handlers;
pub use function::HandlerFn;
pub use inline::{Deferral, InlineRun};

const MAX_BATCH: u32 = 5000;

/// Code that follows events, inside the publisher's transaction or on a worker.
///
/// ```
/// # use ensue::{Context, Event, Failure, Handler, Mode, sqlx::{self, Postgres}};
/// # #[derive(serde::Serialize, serde::Deserialize, Event)]
/// # #[event(type = "order.placed")]
/// # struct OrderPlaced { product: String }
/// async fn reserve_stock(order: OrderPlaced, mut cx: Context<'_, Postgres>) -> Result<(), Failure> {
///     sqlx::query("UPDATE stock SET free = free - 1 WHERE product = $1")
///         .bind(order.product)
///         .execute(cx.db().await?)
///         .await?;
///     Ok(())
/// }
///
/// let handler = Handler::new("reserve-stock").on(reserve_stock).mode(Mode::Sync);
/// ```
#[must_use]
pub struct Handler<DB> {
    name: String,
    /// The mode that the code has asked for, if any.
    mode: Option<Mode>,
    role: HandlerRole,
    allows_unguarded: bool,
    functions: Vec<HandlerFunction>,
    key: Option<KeyFn>,
    batch: u32,
    options: Options,
    database: PhantomData<fn(DB)>,
}

impl<DB: Database> Handler<DB> {
    /// Creates a handler with no events yet. Its cursor is stored under the name, so do not change the name later.
    pub fn new(name: impl Into<String>) -> Self {
        let (functions, options) = (Vec::new(), Options::default());
        Self {
            name: name.into(),
            mode: None,
            role: HandlerRole::Ordinary,
            allows_unguarded: false,
            functions,
            key: None,
            batch: 100,
            options,
            database: PhantomData,
        }
    }

    /// Handles one event type, or all those of an enum. Call it again for further types; they share the handler's order.
    pub fn on<E: EventSet>(self, function: impl for<'a> HandlerFn<'a, E, Context<'a, DB>>) -> Self {
        self.add_function(Filter::of_set::<E>(), None, RecordedEvent::decode_for_run, function)
    }

    /// Handles events as [`on`](Self::on) does, and orders them by a key of your own: a string, a number, or a tuple of
    /// them. An event whose key is `None` has no key, and so no order.
    pub fn on_key<E: EventSet, K: Serialize>(
        self,
        key: impl Fn(&E) -> K + Send + Sync + 'static,
        function: impl for<'a> HandlerFn<'a, E, Context<'a, DB>>,
    ) -> Self {
        self.on_key_with_meta(move |event: &E, _: &Metadata| key(event), function)
    }

    /// Works like [`on_key`](Self::on_key), with a key function that also sees the event's metadata.
    pub fn on_key_with_meta<E: EventSet, K: Serialize>(
        self,
        key: impl Fn(&E, &Metadata) -> K + Send + Sync + 'static,
        function: impl for<'a> HandlerFn<'a, E, Context<'a, DB>>,
    ) -> Self {
        self.add_function(
            Filter::of_set::<E>(),
            Some(key::from_typed(key)),
            RecordedEvent::decode_for_run,
            function,
        )
    }

    /// Handles events without decoding them, by types or patterns such as `order.*`. A function for an exact
    /// type wins over a pattern, and an earlier pattern over a later one.
    pub fn on_any(
        self,
        patterns: impl IntoIterator<Item = impl Into<String>>,
        function: impl for<'a> HandlerFn<'a, RecordedEvent, Context<'a, DB>>,
    ) -> Self {
        self.add_function(Filter::new(patterns), None, |event| Ok(event.clone()), function)
    }

    /// Handles many events of one struct or enum in one call and one transaction, in order. If the call fails, the
    /// batch is halved until the event at fault is found. It must be the handler's only function.
    pub fn on_batch<E: EventSet>(
        self,
        function: impl for<'a> HandlerFn<'a, Vec<(E, Metadata)>, BatchContext<'a, DB>>,
    ) -> Self {
        self.add_batch_function(
            Filter::of_set::<E>(),
            |event| Ok((event.decode_for_run()?, event.meta.clone())),
            function,
        )
    }

    /// Handles batches as [`on_batch`](Self::on_batch) does, but takes events without decoding them, by types or
    /// patterns.
    pub fn on_any_batch(
        self,
        patterns: impl IntoIterator<Item = impl Into<String>>,
        function: impl for<'a> HandlerFn<'a, Vec<RecordedEvent>, BatchContext<'a, DB>>,
    ) -> Self {
        self.add_batch_function(Filter::new(patterns), |event| Ok(event.clone()), function)
    }

    /// Sets the most events in one call of a batch function. The default is 100.
    pub fn batch_size(self, events: u32) -> Self {
        Self { batch: events, ..self }
    }

    /// Orders by this key in place of the stream, for every type that has no key of its own.
    pub fn key<K: Serialize>(self, key: impl Fn(&RecordedEvent) -> K + Send + Sync + 'static) -> Self {
        Self { key: Some(key::from_any(key)), ..self }
    }

    /// Sets the mode that the handler runs in unless an operator or a publisher says otherwise. The default is async.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode: Some(mode), ..self }
    }

    /// Makes the handler a guard, which every event of its types must pass. It runs inline, or the publish fails, and an
    /// operator can neither switch nor pause it. An error that it returns refuses the event.
    ///
    /// Such an event is also refused if it comes a way on which the guard cannot run: by SQL, by an import, from a poller,
    /// an inbound source or a schedule, or from a program that lacks the guard.
    pub fn guard(self) -> Self {
        Self { role: HandlerRole::Guard(GuardDetails::default()), ..self }
    }

    /// With `true`, a [guard](Self::guard) lets in the events that it cannot run on. It then runs on each afterwards, on a
    /// worker, and its refusal goes to the journal while the event stays in the log.
    pub fn allow_unguarded(self, allow: bool) -> Self {
        Self { allows_unguarded: allow, ..self }
    }

    observer_options!();

    fn add_function<Input: 'static>(
        mut self,
        filter: Filter,
        key: Option<KeyFn>,
        decode: fn(&RecordedEvent) -> Result<Input, Failure>,
        function: impl for<'a> HandlerFn<'a, Input, Context<'a, DB>>,
    ) -> Self {
        let call: ErasedFunction = Box::new(move |events, run| {
            let event = events.first().ok_or("a run has no event")?;
            Ok(function.clone().start(decode(event)?, Context::new(run, &event.meta)))
        });
        self.functions.push(HandlerFunction { filter, key, takes_batches: false, call });
        self
    }

    fn add_batch_function<Input: 'static>(
        mut self,
        filter: Filter,
        decode: fn(&RecordedEvent) -> Result<Input, Failure>,
        function: impl for<'a> HandlerFn<'a, Vec<Input>, BatchContext<'a, DB>>,
    ) -> Self {
        let call: ErasedFunction = Box::new(move |events, run| {
            let inputs = events.iter().map(|event| decode(event)).collect::<Result<_, _>>()?;
            Ok(function.clone().start(inputs, BatchContext::new(run)))
        });
        self.functions.push(HandlerFunction { filter, key: None, takes_batches: true, call });
        self
    }

    pub(crate) fn add_to(self, program: &mut ProgramCode) -> Result<()> {
        let Self { name, mode, mut role, allows_unguarded, functions, key, batch, mut options, .. } = self;
        let to_error = |mistake: Mistake| mistake.into_error(Kind::Handler, &name);
        let mode = match (&mut role, mode) {
            (HandlerRole::Guard(_), Some(Mode::Async)) => {
                return Err(to_error(Mistake::new("mode", "a guard always runs inline; remove `mode`")));
            }
            (HandlerRole::Guard(details), _) => {
                details.allows_unguarded = allows_unguarded;
                Mode::Sync
            }
            _ if allows_unguarded => {
                return Err(to_error(Mistake::new("allow_unguarded", "it is not a guard; add `.guard()`")));
            }
            (_, mode) => mode.unwrap_or(Mode::Async),
        };
        let takes_batches = functions.iter().any(|function| function.takes_batches);
        if takes_batches && functions.len() > 1 {
            let cause = "a batch function must be its only one; use `on_any_batch` for several types";
            return Err(to_error(Mistake::new("on_batch", cause)));
        }
        if !(1..=MAX_BATCH).contains(&batch) {
            let cause = format!("its batch size must be 1 to {MAX_BATCH}, not {batch}");
            return Err(to_error(Mistake::new("batch", cause)));
        }
        let filter = Filter::new(functions.iter().flat_map(|function| &function.filter.0));
        filter.require_events("add one with `.on(…)`").map_err(to_error)?;
        if key.is_some() {
            options.keyed_by = crate::runtime::observer::keying::BY_FUNCTION.to_owned();
        }
        for keyed in functions.iter().filter(|function| function.key.is_some()) {
            options.keyed_by += &format!("\n{}", keyed.filter.0.join("\n"));
        }
        let (ordered, timeout) = (options.ordered, options.timeout);
        let code = Arc::new(HandlerCode { name: name.clone(), role, mode, functions, key, ordered, timeout });
        let for_timers = code.is_guard().then(|| refused_timers::handler::<DB>(&name, &options.sequence));
        let observer = Observer::new(Kind::Handler, &name, filter, options, code).map_err(to_error)?;
        program.add_observer(Observer { batch: if takes_batches { batch as usize } else { 1 }, ..observer });
        for_timers.map_or(Ok(()), |handler| handler.add_to(program))
    }
}
