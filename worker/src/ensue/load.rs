//! Loads an aggregate for a caller who only wants to look at it.

use std::marker::PhantomData;

use futures_util::{FutureExt, future::BoxFuture};
use sqlx::Transaction;

use crate::{
    Aggregate, Database, Loaded, Result, aggregate::loading::AggregateStream, db::Conn,
    names::DEFAULT_SEQUENCE, runtime::Engine,
};

/// A load of an aggregate, which happens when it is awaited. Unlike a reducer's model, it is never behind its stream.
#[must_use = "nothing is loaded until this is awaited"]
pub struct Load<'a, A> {
    engine: &'a Engine,
    within: Option<Conn<'a>>,
    sequence: String,
    stream: String,
    /// The version to stop at, if that is not the stream's last.
    pub(super) at: Option<i64>,
    aggregate: PhantomData<fn() -> A>,
}

impl<'a, A> Load<'a, A> {
    pub(super) fn new(engine: &'a Engine, within: Option<Conn<'a>>, stream: String) -> Self {
        Self {
            engine,
            within,
            sequence: DEFAULT_SEQUENCE.to_owned(),
            stream,
            at: None,
            aggregate: PhantomData,
        }
    }

    /// Loads the stream in this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    /// Reads inside your transaction, and so takes no second connection and sees the events that you have published.
    pub fn within<DB: Database>(self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        Self { within: Some(self.engine.store.borrow::<DB>(transaction)), ..self }
    }
}

impl<'a, A: Aggregate> IntoFuture for Load<'a, A> {
    type Output = Result<Loaded<A>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { engine, within, sequence, stream, at, .. } = self;
        let load = async move {
            let stream = AggregateStream { engine, sequence: &sequence, name: &stream };
            stream.load(&mut engine.store.connect_unless(within).await?, at).await
        };
        load.boxed()
    }
}
