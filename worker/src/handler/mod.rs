//! Handlers: the application's own code, run sync or async.

mod code;
mod context;
mod feature;
pub(crate) mod inline;
mod run;
mod transaction;

use std::{marker::PhantomData, sync::Arc};

use ensue_model::{Kind, Mode};
use futures_util::FutureExt;
use serde::Serialize;

use self::code::{ErasedFunction, HandlerFunction};
use crate::{
    Database, Event, Failure, Metadata, RecordedEvent, Result,
    error::Mistake,
    filter::Filter,
    key::{self, KeyFn},
    runtime::{Observer, Options, ProgramCode, observer_options},
};
pub(crate) use code::HandlerCode;
pub use context::{BatchContext, Context, FollowUp};
pub(crate) use feature::Handlers;
pub use inline::{Deferral, InlineRun};

const MAX_BATCH: u32 = 5000;

/// Code that follows events, inside the publisher's transaction or on a worker.
///
/// ```
/// # use ensue::{Context, Event, Failure, Handler, Mode, sqlx::{self, Postgres}};
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct OrderPlaced { product: String }
/// # impl Event for OrderPlaced { const TYPE: &str = "order.placed"; }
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
    mode: Mode,
    functions: Vec<HandlerFunction>,
    key: Option<KeyFn>,
    batch: u32,
    options: Options,
    database: PhantomData<fn(DB)>,
}

/// An `async fn(input, context) -> Result<(), Failure>`. You never implement or name this.
///
/// The trait exists because `AsyncFn` cannot yet promise a future that is `Send`.
pub trait HandlerFn<'a, Input, Cx>: Fn(Input, Cx) -> Self::Run + Send + Sync + 'static {
    /// The function's future.
    type Run: Future<Output = Result<(), Failure>> + Send + 'a;
}

impl<'a, Input, Cx, F, Run> HandlerFn<'a, Input, Cx> for F
where
    F: Fn(Input, Cx) -> Run + Send + Sync + 'static,
    Run: Future<Output = Result<(), Failure>> + Send + 'a,
{
    type Run = Run;
}

impl<DB: Database> Handler<DB> {
    /// Creates a handler with no events yet. Its cursor is stored under the name, so do not change the name later.
    pub fn new(name: impl Into<String>) -> Self {
        let (functions, options) = (Vec::new(), Options::default());
        Self {
            name: name.into(),
            mode: Mode::Async,
            functions,
            key: None,
            batch: 100,
            options,
            database: PhantomData,
        }
    }

    /// Handles one event type. Call it again for each further type; they share the handler's order.
    pub fn on<E: Event>(self, function: impl for<'a> HandlerFn<'a, E, Context<'a, DB>>) -> Self {
        self.add_function(Filter::new([E::TYPE]), None, RecordedEvent::decode_for_run, function)
    }

    /// Handles one event type as [`on`](Self::on) does, and orders it by a key of your own: a string, a number, or a
    /// tuple of them. An event whose key is `None` has no key, and so no order.
    pub fn on_key<E: Event, K: Serialize>(
        self,
        key: impl Fn(&E) -> K + Send + Sync + 'static,
        function: impl for<'a> HandlerFn<'a, E, Context<'a, DB>>,
    ) -> Self {
        self.add_function(
            Filter::new([E::TYPE]),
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

    /// Handles many events of one type in one call and one transaction, in order. If the call fails, the
    /// batch is halved until the event at fault is found. It must be the handler's only function.
    pub fn on_batch<E: Event>(
        self,
        function: impl for<'a> HandlerFn<'a, Vec<(E, Metadata)>, BatchContext<'a, DB>>,
    ) -> Self {
        self.add_batch_function(
            Filter::new([E::TYPE]),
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
        Self { mode, ..self }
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
            Ok(function(decode(event)?, Context::new(run, &event.meta)).boxed())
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
            Ok(function(inputs, BatchContext::new(run)).boxed())
        });
        self.functions.push(HandlerFunction { filter, key: None, takes_batches: true, call });
        self
    }

    pub(crate) fn add_to(self, program: &mut ProgramCode) -> Result<()> {
        let Self { name, mode, functions, key, batch, mut options, .. } = self;
        let to_error = |mistake: Mistake| mistake.into_error(Kind::Handler, &name);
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
        let code = Arc::new(HandlerCode { name: name.clone(), mode, functions, key, ordered, timeout });
        let observer = Observer::new(Kind::Handler, &name, filter, options, code).map_err(to_error)?;
        program.add_observer(Observer { batch: if takes_batches { batch as usize } else { 1 }, ..observer });

        Ok(())
    }
}
