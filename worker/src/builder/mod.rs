//! Puts a program together, checks its wiring, and prepares the database for it.

mod features;
mod limits;
mod tables;

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, FixedOffset, Utc};
use ensue_model::UpcastsCheck;
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::Pool;

use crate::{
    AlertFormat, Alerting, Client, ConnectionCheck, Database, Destination, Ensue, Error, Handler, Inbound,
    Poller, Projection, Reducer, Registration, RemoteReducer, Result, Retention, Schedule, Sink, TimerRule,
    Upcast,
    alert::Watcher,
    db::{
        Store,
        migrations::{self, SchemaState},
        settings,
    },
    handler::{self, Handlers},
    limits::EventSize,
    names::DEFAULT_SOURCE,
    reducer::{self, queries::collections},
    runtime::{
        Engine, Entry, ProgramCode, Settings,
        registry::{entry, presence, register::check_before_migrating},
        retention,
        wants::upkeep::DEFAULT_LIFETIME,
    },
    schedule::Schedules,
    sink::Sinks,
    timer,
};

pub(crate) use features::erasers;

/// Gathers a program's observers and pollers. Made by [`Ensue::builder`].
#[must_use]
pub struct Builder<DB: Database> {
    pool: Pool<DB>,
    program: ProgramCode,
    settings: Settings,
    connections: Option<u32>,
    registration: Registration,
    alerting: Option<Alerting>,
    /// The first error in what was added. `build` reports it, so that the methods that add things never fail.
    first_error: Option<Error>,
}

impl<DB: Database> Builder<DB> {
    pub(crate) fn new(pool: Pool<DB>) -> Self {
        let (lease, drain_timeout) = (Duration::from_secs(10), Duration::from_secs(20));
        let settings = Settings {
            source: DEFAULT_SOURCE.to_owned(),
            lease,
            drain_timeout,
            unwanted_after: DEFAULT_LIFETIME,
            migrates: true,
            declared_event_size: None,
            max_event_size: EventSize::DEFAULT,
        };
        Self {
            pool,
            program: ProgramCode::new(features::all()),
            settings,
            connections: None,
            registration: Registration::default(),
            alerting: None,
            first_error: None,
        }
    }

    /// Adds a handler. Sync handlers of one event run in the order that they were added.
    pub fn handler(self, handler: Handler<DB>) -> Self {
        self.add(|program| handler.add_to(program))
    }

    /// Adds a reducer, or one more version of one.
    pub fn reducer<M: Serialize + DeserializeOwned + 'static>(self, reducer: Reducer<M>) -> Self {
        self.add(|program| reducer.compile().map(|version| program.add_observer(version)))
    }

    /// Adds a reducer that another application serves, or one more version of one.
    pub fn remote_reducer(self, reducer: RemoteReducer) -> Self {
        self.add(|program| reducer.compile().map(|version| program.add_observer(version)))
    }

    /// Adds a projection.
    pub fn projection(self, projection: Projection) -> Self {
        self.add(|program| projection.compile().map(|reducer| program.add_observer(reducer)))
    }

    /// Adds an upcast. Upcasts apply in the order in which they are added, to the events of every sequence.
    pub fn upcast(self, upcast: Upcast) -> Self {
        self.add(|program| program.upcasts.add(upcast))
    }

    /// Mirrors the models of one of this program's reducers, whichever version is hot.
    pub fn sink(self, reducer: impl Into<String>, sink: impl Sink) -> Self {
        self.add(|program| program.feature_mut::<Sinks>().add(reducer.into(), sink))
    }

    /// Adds a destination.
    pub fn destination(self, destination: Destination) -> Self {
        self.add(|program| destination.add_to(program))
    }

    /// Adds a destination that delivers alerts. It follows the sequence `alerts`, and needs no event types.
    pub fn alert_receiver(self, destination: Destination, format: AlertFormat) -> Self {
        self.add(|program| format.apply_to(destination)?.add_to(program))
    }

    /// Sets the thresholds of alerts, their links and the heartbeat. A later call overrides only what it sets.
    pub fn alerting(mut self, alerting: Alerting) -> Self {
        self.alerting = Some(alerting.over(self.alerting.take().unwrap_or_default()));
        self
    }

    /// Adds an inbound source.
    pub fn inbound(self, inbound: Inbound) -> Self {
        self.add(|program| inbound.add_to(program))
    }

    /// Adds a poller.
    pub fn poller(self, poller: Poller) -> Self {
        self.add(|program| poller.add_to(program))
    }

    /// Adds a timer rule. The timers that your code sets need none.
    pub fn timer(self, rule: TimerRule) -> Self {
        self.add(|program| rule.add_to(program))
    }

    /// Adds a schedule.
    pub fn schedule(self, schedule: Schedule) -> Self {
        self.add(|program| schedule.add_to(program))
    }

    /// Makes this program's workers delete a sequence's old events. Without a retention, events are kept for ever.
    pub fn retention(mut self, retention: Retention) -> Self {
        self.program.retentions.push(retention);
        self
    }

    /// Shares a value with handlers, which get it from their context by its type.
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.program.feature_mut::<Handlers>().add_state(state);
        self
    }

    /// Sets the source of the events that this program publishes. The default is `ensue`.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.settings.source = source.into();
        self
    }

    /// Sets the most bytes of data and attributes in one event, from 1 KiB to 16 MiB. A new database starts with 1 MiB.
    ///
    /// The limit is stored in the database. So it also holds for events that are published by SQL, and for programs
    /// that start later and set no limit.
    pub fn max_event_size(mut self, bytes: usize) -> Self {
        self.settings.declared_event_size = Some(EventSize(bytes));
        self
    }

    /// Sets how many of the pool's connections a worker's lanes may hold at once. The default is two thirds of the
    /// pool. A third of those connections are kept for bookkeeping, and the rest are for handlers' transactions.
    pub fn connections(self, most: u32) -> Self {
        Self { connections: Some(most), ..self }
    }

    /// Sets how long a worker may be silent before others take its lanes. The default is 10 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// Sets how long a stopping worker lets running events finish. The default is 20 seconds.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// Sets whether `build` migrates the database. With `false`, it creates no tables, and only checks that they are
    /// there.
    pub fn migrate(mut self, migrate: bool) -> Self {
        self.settings.migrates = migrate;
        self
    }

    /// Sets how long an observer goes on wanting an event type that only another release declares, once no process of
    /// that release is live. Until then, such events wait for that release to come back. The default is an hour.
    pub fn unwanted_after(mut self, time: Duration) -> Self {
        self.settings.unwanted_after = time;
        self
    }

    /// Adds the handlers and reducers of an application in another language.
    #[doc(hidden)]
    pub fn client(self, client: &Client) -> Self {
        self.add(|program| {
            for declared in &client.hello.handlers {
                handler::in_client::add(program, client, declared)?;
            }
            for declared in &client.hello.reducers {
                program.add_observer(reducer::in_client::compile(client, declared)?);
            }
            Ok(())
        })
    }

    #[doc(hidden)]
    pub fn registration(self, registration: Registration) -> Self {
        Self { registration, ..self }
    }

    /// Returns how many upcasts have been added, so that Ensue's server can tell the config's steps by their numbers.
    /// It is `None` after a mistake, which may have left a step uncounted.
    #[doc(hidden)]
    pub fn upcast_count(&self) -> Option<usize> {
        self.first_error.is_none().then(|| self.program.upcasts.count())
    }

    /// Whether any observer has been added, by which Ensue's server tells that a config is not the whole program.
    #[doc(hidden)]
    pub fn has_observers(&self) -> bool {
        !self.program.observers.is_empty()
    }

    /// Returns the first mistake that shows without the database. Unless `is_whole`, that is only one within a part,
    /// since a part may refer to another which is not here.
    #[doc(hidden)]
    pub fn first_mistake(mut self, is_whole: bool) -> Option<Error> {
        let checked = match self.first_error.take() {
            Some(error) => Err(error),
            None if is_whole => self.check().map(drop),
            None => limits::check(&self.settings),
        };
        checked.and_then(|()| self.watcher(true)).err()
    }

    /// Returns the SQL that `build` would run to bring the database's tables up to date, for teams that run their own
    /// migrations. On PostgreSQL the SQL ends with the grants that other roles need, as comments. It is empty when
    /// there is nothing to do.
    ///
    /// This method also fails on what `build` would refuse. It changes nothing in the database.
    pub async fn migration_sql(mut self) -> Result<String> {
        let entries = self.check()?;
        let watcher = self.watcher(!entries.is_empty())?;

        let store = Store::new(self.pool, self.connections);
        let mut conn = store.connect().await?;
        settings::require_triggers(&mut conn).await?;
        check_before_migrating(&mut conn, &self.program, &entries).await?;
        let has_tables = migrations::schema_state(&mut conn).await? != SchemaState::Empty;
        if has_tables {
            retention::check_registered(&mut conn, &self.program).await?;
        }
        if self.registration.is_whole() {
            watcher.check_names(has_tables.then_some(&mut conn), &entries).await?;
        }
        let (tables, grants) = collections::pending_for_all(&mut conn, &entries).await?;
        let views = timer::views::pending(&mut conn, &entries).await?;
        migrations::pending(&mut conn, &(views + &tables), &grants).await
    }

    /// Tries to read each poller's table and to reach each destination, broker, remote reducer and sink, and returns
    /// the outcome of each try. It changes nothing and sends no event. Anything that is declared wrongly is left out,
    /// for `build` to report.
    pub async fn check_connections(&self) -> Vec<ConnectionCheck> {
        let store = Store::new(self.pool.clone(), self.connections);
        let mut checks = Vec::new();
        for observer in &self.program.observers {
            if let Some(probe) = observer.work.probe() {
                let version =
                    self.program.feature_of(observer.kind).has_generations().then_some(observer.version);
                let outcome = probe.await.map(|()| Vec::new());
                checks.push(ConnectionCheck {
                    kind: observer.kind,
                    name: observer.name.clone(),
                    version,
                    outcome,
                });
            }
        }
        for feature in Vec::from_iter(self.program.features()) {
            checks.extend(feature.check_connections(&store).await);
        }
        checks
    }

    /// Tries the upcasts on the stored events, for up to ten seconds, and returns what each step makes of them. It
    /// changes nothing. A step that is declared wrongly is left out, for `build` to report.
    pub async fn check_upcasts(&self) -> Result<UpcastsCheck> {
        crate::operator::upcasts::check(
            &Store::new(self.pool.clone(), self.connections),
            &self.program.upcasts,
        )
        .await
    }

    /// Returns the name of each schedule, with its first `count` ticks after a time, in its own zone. A schedule that is
    /// declared wrongly is left out, for `build` to report.
    pub fn next_ticks(
        &self,
        after: DateTime<Utc>,
        count: usize,
    ) -> Vec<(String, Vec<DateTime<FixedOffset>>)> {
        self.program.feature::<Schedules>().next_ticks(after, count)
    }

    /// Checks the wiring, brings the tables up to date, and registers the observers. It starts no worker.
    pub async fn build(mut self) -> Result<Ensue<DB>> {
        let entries = self.check()?;
        let watcher = self.watcher(!entries.is_empty())?;
        let store = Store::new(self.pool.clone(), self.connections);
        tables::prepare(&store, &self.program, &entries, &self.registration, self.settings.migrates)
            .boxed()
            .await?;
        let mut conn = store.connect().await?;
        if self.registration.is_whole() {
            retention::check_registered(&mut conn, &self.program).await?;
            watcher.check_names(Some(&mut conn), &entries).await?;
        }
        let stored_size = settings::max_event_size(&mut conn).await?;
        drop(conn);
        self.settings.max_event_size = self.settings.declared_event_size.unwrap_or(stored_size);
        let engine = Arc::new(Engine::new(store, self.settings, self.program, entries));
        // This future is boxed, so that the caller's own future stays small.
        presence::start(&engine, &self.registration).boxed().await?;
        Ok(Ensue { pool: self.pool, engine, watcher: Arc::new(watcher) })
    }

    fn add(mut self, add: impl FnOnce(&mut ProgramCode) -> Result<()>) -> Self {
        if let Err(error) = add(&mut self.program) {
            self.first_error.get_or_insert(error);
        }
        self
    }

    fn check(&mut self) -> Result<Vec<Entry>> {
        self.first_error.take().map_or(Ok(()), Err)?;
        self.program.apply_upcasts();
        limits::check(&self.settings)?;
        let entries = entry::entries(&self.program, self.settings.unwanted_after)?;
        retention::check(&self.program, entries.iter().map(|entry| &entry.declared))?;
        Ok(entries)
    }

    fn watcher(&mut self, has_names: bool) -> Result<Watcher> {
        self.alerting.take().map_or_else(|| Ok(Watcher::default()), |alerting| alerting.compile(has_names))
    }
}
