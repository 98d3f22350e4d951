//! Sets and cancels timers, in the caller's transaction, in a handler's, or in one of Ensue's own.

use std::{marker::PhantomData, time::Duration};

use chrono::{DateTime, Utc};
use futures_util::{FutureExt, future::BoxFuture};
use sqlx::Transaction;

use super::publish::retry_own_transaction;
use crate::{
    BatchContext, Context, Database, Delayed, Error, FollowUp, Publish, Result, Scheduled,
    db::Conn,
    runtime::Engine,
    timer::{self, When},
};

/// A cancel of a timer, which happens when it is awaited. It gives `true` if the timer had yet to fire, and `false` if
/// it has fired or there is none of that name.
#[must_use = "nothing is cancelled until this is awaited"]
pub struct Cancel<'a, DB> {
    engine: &'a Engine,
    name: String,
    within: Option<Conn<'a>>,
    database: PhantomData<fn(DB)>,
}

impl<DB> Publish<'_, DB> {
    /// Sets a timer that publishes the events at this time, by the database's clock. A time in the past fires at once.
    pub fn at(self, time: DateTime<Utc>) -> Delayed<Self> {
        Delayed::new(self, When::At(time))
    }

    /// Sets a timer that publishes the events after this delay.
    pub fn after(self, delay: Duration) -> Delayed<Self> {
        Delayed::new(self, When::After(delay))
    }
}

impl<'a, DB: Database> Delayed<Publish<'a, DB>> {
    /// Sets the timer inside your transaction: it exists if and only if that commits.
    pub fn within(self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        Self { publish: self.publish.within(transaction), ..self }
    }
}

impl<DB> Delayed<Publish<'_, DB>> {
    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { publish: self.publish.sequence(name), ..self }
    }
}

impl<'a, DB> IntoFuture for Delayed<Publish<'a, DB>> {
    type Output = Result<Scheduled>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { publish: Publish { mut request, within, .. }, settings } = self;
        let run = async move {
            let engine = request.engine;
            if request.has_conditions() {
                let cause =
                    "a timer takes no expected version and no modes, since its event is published later";
                return Err(Error::InvalidArgument(cause.to_owned()));
            }
            let drafts = request.drafts()?;
            settings.check(drafts.len(), engine.store.encoding())?;
            let scheduled = match within {
                Some(mut conn) => settings.set(&mut conn, &drafts).await?,
                None => {
                    let mut tries = 0;
                    loop {
                        let attempt = async {
                            let mut transaction = engine.store.begin().await?;
                            request.audit(&mut transaction, "set a timer for", &drafts).await?;
                            let outcome = settings.set(&mut transaction, &drafts).await;
                            transaction.settle(outcome).await
                        };
                        match attempt.await {
                            Err(error) if retry_own_transaction(engine, &error, &mut tries).await => {}
                            outcome => break outcome?,
                        }
                    }
                }
            };
            engine.wake_worker();
            Ok(scheduled)
        };
        run.boxed()
    }
}

impl<'a, DB> Cancel<'a, DB> {
    pub(crate) fn new(engine: &'a Engine, name: String) -> Self {
        Self { engine, name, within: None, database: PhantomData }
    }
}

impl<'a, DB: Database> Cancel<'a, DB> {
    /// Cancels inside your transaction. The timer does not fire while that is open, and stays if it is rolled back.
    pub fn within(self, transaction: &'a mut Transaction<'_, DB>) -> Self {
        Self { within: Some(self.engine.store.borrow::<DB>(transaction)), ..self }
    }
}

impl<'a, DB> IntoFuture for Cancel<'a, DB> {
    type Output = Result<bool>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { engine, name, within, .. } = self;
        let run = async move {
            if let Some(mut conn) = within {
                return timer::cancel(&mut conn, &name).await;
            }
            let mut tries = 0;
            loop {
                let attempt = async {
                    let mut conn = engine.store.connect_to_write().await?;
                    let outcome = timer::cancel(&mut conn, &name).await;
                    conn.settle(outcome).await
                };
                match attempt.await {
                    Err(error) if retry_own_transaction(engine, &error, &mut tries).await => {}
                    outcome => return outcome,
                }
            }
        };
        run.boxed()
    }
}

impl<Output> FollowUp<'_, Output> {
    /// Sets a timer that publishes the events at this time, by the database's clock. A time in the past fires at once.
    pub fn at(self, time: DateTime<Utc>) -> Delayed<Self> {
        Delayed::new(self, When::At(time))
    }

    /// Sets a timer that publishes the events after this delay.
    pub fn after(self, delay: Duration) -> Delayed<Self> {
        Delayed::new(self, When::After(delay))
    }
}

impl<Output> Delayed<FollowUp<'_, Output>> {
    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { publish: self.publish.sequence(name), ..self }
    }
}

impl<'a, Output> IntoFuture for Delayed<FollowUp<'a, Output>> {
    type Output = Result<Scheduled>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { publish: FollowUp { mut run, events, sequence, expected, .. }, settings } = self;
        let set = async move {
            if expected.is_some() {
                let cause = "a timer takes no expected version, since its event is published later";
                return Err(Error::InvalidArgument(cause.to_owned()));
            }
            let drafts = run.engine.drafts(events, &sequence)?;
            settings.check(drafts.len(), run.engine.store.encoding())?;
            settings.set(&mut run.conn().await?, &drafts).await
        };
        set.boxed()
    }
}

impl<DB: Database> Context<'_, DB> {
    /// Cancels the timer with this name, in the run's transaction. Returns whether it had yet to fire.
    pub async fn cancel(&mut self, timer: impl AsRef<str>) -> Result<bool> {
        timer::cancel(&mut self.run.conn().await?, timer.as_ref()).await
    }
}

impl<DB: Database> BatchContext<'_, DB> {
    /// Cancels a timer as [`Context::cancel`] does.
    pub async fn cancel(&mut self, timer: impl AsRef<str>) -> Result<bool> {
        timer::cancel(&mut self.run.conn().await?, timer.as_ref()).await
    }
}
