//! Gives handlers' contexts the reads and the decisions that [`Ensue`](crate::Ensue) has.
//!
//! A read joins the run's transaction if that is open. It does not open one, which on SQLite would hold the write lock
//! for the rest of the run.

use std::ops::RangeBounds;

use serde::{Serialize, de::DeserializeOwned};

use super::models::ModelSource;
use crate::{
    Aggregate, BatchContext, Context, Database, Decide, Error, GetModel, ListModels, Load, Metadata, Read,
    Result,
};

macro_rules! reads {
    () => {
        /// Reads a range of one stream's versions: `..` for all of them. It sees what the run has published.
        pub fn read_stream(
            &mut self,
            stream: impl Into<String>,
            versions: impl RangeBounds<i64>,
        ) -> Read<'_> {
            let engine = self.run.engine;
            Read::new(&engine.store, Some(stream.into()), versions)
                .with_upcasts(engine.program.upcasts.current())
                .on(self.run.lend().into_open_conn())
        }

        /// Loads a stream's aggregate, with all of the stream's events so far.
        pub fn load<A: Aggregate>(&mut self, stream: impl Into<String>) -> Load<'_, A> {
            Load::new(self.run.engine, self.run.lend().into_open_conn(), stream.into())
        }

        /// Reads the model that a reducer has under a key. A reducer follows the log, so its models may be behind.
        pub fn model<M: DeserializeOwned>(&mut self, reducer: &str, key: impl Serialize) -> GetModel<'_, M> {
            ModelSource::new(self.run.engine, self.run.lend().into_open_conn(), reducer).get(key)
        }

        /// Reads a page of a reducer's models, as [`Ensue::models`](crate::Ensue::models) does.
        pub fn models<M: DeserializeOwned>(
            &mut self,
            reducer: &str,
            after: Option<&str>,
            limit: u32,
        ) -> ListModels<'_, M> {
            ModelSource::new(self.run.engine, self.run.lend().into_open_conn(), reducer).list(after, limit)
        }
    };
}

impl<DB: Database> Context<'_, DB> {
    reads!();

    /// Returns the aggregate of the handled event's stream, as it was just before that event. This is the state that a
    /// [guard](crate::Handler::guard) judges the event by.
    pub async fn load_before<A: Aggregate>(&mut self) -> Result<A> {
        let meta = self.meta();
        let (stream, version) = meta.stream().zip(meta.version()).ok_or_else(|| {
            Error::InvalidEvent(format!("`{}` has no stream to load an aggregate from", meta.event_type()))
        })?;
        let mut load = self.load(stream).sequence(meta.sequence());
        load.at = Some(version - 1);
        Ok(load.await?.state)
    }

    /// Makes a [decision](crate::Ensue::decide) in the run's transaction, with the handled event as the cause of its
    /// events. Their guards and sync handlers run when this handler has returned.
    pub fn decide<'c, A: Aggregate, Events: IntoIterator<Item = A::Event>, E>(
        &'c mut self,
        stream: impl Into<String>,
        function: impl FnMut(&A) -> Result<Events, E> + Send + 'c,
    ) -> Decide<'c, (), A, E> {
        let cause = self.meta();
        Decide::new(self.run.engine, stream.into(), function).in_run(self.run.lend(), cause)
    }
}

impl<DB: Database> BatchContext<'_, DB> {
    reads!();

    /// Makes a decision as [`Context::decide`] does. `cause` says which event of the batch is its cause.
    pub fn decide<'c, A: Aggregate, Events: IntoIterator<Item = A::Event>, E>(
        &'c mut self,
        cause: &'c Metadata,
        stream: impl Into<String>,
        function: impl FnMut(&A) -> Result<Events, E> + Send + 'c,
    ) -> Decide<'c, (), A, E> {
        Decide::new(self.run.engine, stream.into(), function).in_run(self.run.lend(), cause)
    }
}
