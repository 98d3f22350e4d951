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
#[diagnostic::on_unimplemented(
    message = "this is not a handler's function",
    label = "not a handler's function",
    note = "write `async fn handle(event: MyEvent, cx: Context<'_, MyDatabase>) -> Result<(), Failure>`",
    note = "or `async move |event: MyEvent, cx: Context<'_, MyDatabase>| -> Result<(), Failure> {{ … }}`",
    note = "what a closure captures must be `Clone + Send + Sync`, as an `Arc` is; or give it to `Builder::state`"
)]
pub trait HandlerFn<'a, Input, Cx>: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    fn start(self, input: Input, cx: Cx) -> BoxFuture<'a, Result<(), Failure>>;
}

impl<'a, Input, Cx, F, Run, E> HandlerFn<'a, Input, Cx> for F
where
    F: FnOnce(Input, Cx) -> Run + Clone + Send + Sync + 'static,
    Run: Future<Output = Result<(), E>> + Send + 'a,
    E: Into<Failure>,
{
    fn start(self, input: Input, cx: Cx) -> BoxFuture<'a, Result<(), Failure>> {
        self(input, cx).map(|outcome| outcome.map_err(Into::into)).boxed()
    }
}
