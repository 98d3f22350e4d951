//! What a user's function must be like to serve as a handler.

use futures_util::{FutureExt, future::BoxFuture};

use crate::Failure;

/// An `async fn(input, context) -> Result<(), E>`, or such a closure. You never implement or name this.
///
/// `E` is [`Failure`], or any error that converts into one. A closure is cloned for each run, so keep what it captures
/// in an `Arc`, unless that is cheap to clone.
//
// The trait exists because `AsyncFn` cannot yet promise a future that is `Send`. An async closure that captures is not
// `Fn`, since its future borrows from it, so the trait asks for `FnOnce` and `Clone`.
pub trait HandlerFn<'a, Input, Cx>: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn start(self, input: Input, cx: Cx) -> BoxFuture<'a, Result<(), Failure>>;
}

impl<'a, Input, Cx, F, Run> HandlerFn<'a, Input, Cx> for F
where
    F: FnOnce(Input, Cx) -> Run + Clone + Send + Sync + 'static,
    Run: HandlerFuture + Send + 'a,
{
    fn start(self, input: Input, cx: Cx) -> BoxFuture<'a, Result<(), Failure>> {
        self(input, cx).into_boxed()
    }
}

/// What a handler's function returns. It is a trait of its own so that the compiler can say what to write.
#[diagnostic::on_unimplemented(
    message = "a handler's function must be async, and return `Result<(), Failure>`",
    label = "not a handler's function",
    note = "write `async fn handle(event: MyEvent, cx: Context<'_, MyDatabase>) -> Result<(), Failure>`",
    note = "or `async move |event: MyEvent, cx: Context<'_, MyDatabase>| -> Result<(), Failure> {{ … }}`",
    note = "an error of your own may take the place of `Failure`, if it implements `std::error::Error`"
)]
pub trait HandlerFuture {
    fn into_boxed<'a>(self) -> BoxFuture<'a, Result<(), Failure>>
    where
        Self: Send + 'a;
}

#[diagnostic::do_not_recommend]
impl<Run: Future<Output = Result<(), E>>, E: Into<Failure>> HandlerFuture for Run {
    fn into_boxed<'a>(self) -> BoxFuture<'a, Result<(), Failure>>
    where
        Self: Send + 'a,
    {
        self.map(|outcome| outcome.map_err(Into::into)).boxed()
    }
}
