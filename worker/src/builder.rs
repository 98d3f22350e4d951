use std::{any::TypeId, sync::Arc, time::Duration};

use ensue_model::Kind;
use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::Pool;

use crate::{
    Database, Destination, Ensue, Error, Handler, Inbound, Poller, Reducer, RemoteReducer, Result, Retention,
    Sink,
    engine::{Engine, Program, Registration, Settings, presence, vet, wants, wiring},
    limits::EventSize,
    names::{DEFAULT_SOURCE, check_text},
    observer::Observer,
    retention,
    sink::Mirror,
    store::{
        Store,
        migrations::{self, Standing},
        settings, workers,
    },
};

const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_SETTING: Duration = Duration::from_secs(24 * 3600);
const LONGEST_WANT: Duration = Duration::from_secs(365 * 24 * 3600);

/// One try at reaching something outside Ensue. Made by [`Builder::check_connections`].
#[derive(Debug)]
#[non_exhaustive]
pub struct ConnectionCheck {
    /// What needs the connection.
    pub kind: Kind,
    /// Its name.
    pub name: String,
    /// Why it does not work, or else any advice on what it works despite.
    pub outcome: Result<Vec<String>>,
}

/// Gathers a program's observers and pollers. Made by [`Ensue::builder`].
#[must_use]
pub struct Builder<DB: Database> {
    pool: Pool<DB>,
    program: Program,
    settings: Settings,
    connections: Option<u32>,
    registration: Registration,
    /// Kept for `build` to report, so that adding never fails.
    first_mistake: Option<Error>,
}

impl<DB: Database> Builder<DB> {
    pub(crate) fn new(pool: Pool<DB>) -> Self {
        let (lease, drain_timeout) = (Duration::from_secs(10), Duration::from_secs(20));
        let settings = Settings {
            source: DEFAULT_SOURCE.to_owned(),
            lease,
            drain_timeout,
            unwanted_after: wants::DEFAULT_LIFETIME,
            migrates: true,
            declared_event_size: None,
            max_event_size: EventSize::DEFAULT,
        };
        Self {
            pool,
            program: Program::default(),
            settings,
            connections: None,
            registration: Registration::default(),
            first_mistake: None,
        }
    }

    /// Adds a handler. Sync handlers of one event run in the order that they were added.
    pub fn handler(mut self, handler: Handler<DB>) -> Self {
        let observer = handler.wire().map(|(observer, code)| {
            self.program.handlers.push(code);
            observer
        });
        self.observer(observer)
    }

    /// Adds a reducer, or one more version of one.
    pub fn reducer<M: Serialize + DeserializeOwned + 'static>(self, reducer: Reducer<M>) -> Self {
        self.observer(reducer.wire())
    }

    /// Adds a reducer that another application serves, or one more version of one.
    pub fn remote_reducer(self, reducer: RemoteReducer) -> Self {
        self.observer(reducer.wire())
    }

    /// Mirrors the models of one of this program's reducers, whichever version is hot.
    pub fn sink(mut self, reducer: impl Into<String>, sink: impl Sink) -> Self {
        match Mirror::new(reducer.into(), sink) {
            Ok(mirror) => self.program.mirrors.push(mirror),
            Err(mistake) => _ = self.first_mistake.get_or_insert(mistake),
        }
        self
    }

    /// Adds a destination.
    pub fn destination(mut self, destination: Destination) -> Self {
        match destination.wire() {
            Ok((observer, rules)) => {
                let observer = Arc::new(observer);
                self.program.rules.extend((!rules.is_empty()).then(|| (observer.clone(), rules)));
                self.program.observers.push(observer);
            }
            Err(mistake) => _ = self.first_mistake.get_or_insert(mistake),
        }
        self
    }

    /// Adds an inbound source.
    pub fn inbound(mut self, inbound: Inbound) -> Self {
        let observer = inbound.wire().map(|(observer, entrance)| {
            self.program.entrances.push(entrance);
            observer
        });
        self.observer(observer)
    }

    /// Adds a poller.
    pub fn poller(mut self, poller: Poller) -> Self {
        match poller.wire() {
            Ok(poller) => self.program.pollers.push(poller),
            Err(mistake) => _ = self.first_mistake.get_or_insert(mistake),
        }
        self
    }

    /// Has this program's workers delete a sequence's old events. Without it they are kept for ever.
    pub fn retention(mut self, retention: Retention) -> Self {
        self.program.retentions.push(retention);
        self
    }

    /// Shares a value with handlers, which get it from their context by its type.
    pub fn state<T: Send + Sync + 'static>(mut self, state: T) -> Self {
        self.program.state.insert(TypeId::of::<T>(), Box::new(state));
        self
    }

    /// The source of the events that this program publishes. The default is `ensue`.
    pub fn source(mut self, source: impl Into<String>) -> Self {
        self.settings.source = source.into();
        self
    }

    /// The most bytes of data and attributes in one event: from 1 KiB to 16 MiB, and at first 1 MiB.
    ///
    /// It is stored in the database. So it also holds for SQL, and for programs that start later and give none.
    pub fn max_event_size(mut self, bytes: usize) -> Self {
        self.settings.declared_event_size = Some(EventSize(bytes));
        self
    }

    /// How many of the pool's connections a worker's lanes may hold at once: by default two thirds. A third of
    /// those are kept for bookkeeping, and the rest are for handlers' transactions.
    pub fn connections(self, most: u32) -> Self {
        Self { connections: Some(most), ..self }
    }

    /// How long a worker may be silent before others take its lanes. The default is 10 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long a stopping worker lets running events finish. The default is 20 seconds.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// With `false`, `build` creates no tables, and only checks that they are there.
    pub fn migrate(mut self, migrate: bool) -> Self {
        self.settings.migrates = migrate;
        self
    }

    /// How long an observer goes on wanting an event type that only another release declares, once no process of that
    /// release is live. Until then such events wait for it to come back. The default is an hour.
    pub fn unwanted_after(mut self, time: Duration) -> Self {
        self.settings.unwanted_after = time;
        self
    }

    #[doc(hidden)]
    pub fn registration(self, registration: Registration) -> Self {
        Self { registration, ..self }
    }

    /// The SQL that `build` would run to bring the database's tables up to date, for teams that run their own
    /// migrations. On PostgreSQL it ends with the grants that other roles need, as comments. It is empty when
    /// there is nothing to do. It also finds what `build` would refuse, and changes nothing.
    pub async fn migration_sql(mut self) -> Result<String> {
        let entries = self.check()?;
        let reducers = entries.iter().map(|entry| &entry.declared).filter(|one| one.kind == Kind::Reducer);
        let store = Store::new(self.pool, self.connections);
        let mut conn = store.connect().await?;
        settings::require_triggers(&mut conn).await?;
        vet(&mut conn, &entries).await?;
        if migrations::standing(&mut conn).await? != Standing::Empty {
            retention::check_registered(&mut conn, &self.program.retentions).await?;
        }
        migrations::pending(&mut conn, reducers.collect()).await
    }

    /// Tries to read each poller's table and to reach each destination, broker, remote reducer and sink, and tells
    /// how each went. It changes nothing and sends no event. What is miswired is left out, for `build` to report.
    pub async fn check_connections(&self) -> Vec<ConnectionCheck> {
        let store = Store::new(self.pool.clone(), self.connections);
        let mut checks = Vec::new();
        let mut note =
            |kind, name: &str, outcome| checks.push(ConnectionCheck { kind, name: name.to_owned(), outcome });
        for observer in &self.program.observers {
            if let Some(probe) = observer.work.probe() {
                note(observer.kind, &observer.name, probe.await.map(|()| Vec::new()));
            }
        }
        for poller in &self.program.pollers {
            note(Kind::Poller, &poller.settings.name, poller.advice(&store).await);
        }
        for mirror in &self.program.mirrors {
            note(Kind::Sink, &mirror.name, mirror.probe().await.map(|()| Vec::new()));
        }
        checks
    }

    /// Checks the wiring, brings the tables up to date, and registers the observers. It starts no worker.
    pub async fn build(mut self) -> Result<Ensue<DB>> {
        let entries = self.check()?;
        let store = Store::new(self.pool.clone(), self.connections);
        prepare_tables(&store, &entries, &self.registration, self.settings.migrates).boxed().await?;
        let mut conn = store.connect().await?;
        if self.registration.is_whole() {
            retention::check_registered(&mut conn, &self.program.retentions).await?;
        }
        let stored_size = settings::max_event_size(&mut conn).await?;
        drop(conn);
        self.settings.max_event_size = self.settings.declared_event_size.unwrap_or(stored_size);
        let engine = Arc::new(Engine::new(store, self.settings, self.program, entries));
        // Boxed, so that a caller's own future stays small.
        presence::start(&engine, &self.registration).boxed().await?;
        Ok(Ensue { pool: self.pool, engine })
    }

    fn observer(mut self, observer: Result<Observer>) -> Self {
        match observer {
            Ok(observer) => self.program.observers.push(Arc::new(observer)),
            Err(mistake) => _ = self.first_mistake.get_or_insert(mistake),
        }
        self
    }

    fn check(&mut self) -> Result<Vec<wiring::Entry>> {
        self.first_mistake.take().map_or(Ok(()), Err)?;
        let Settings { source, lease, drain_timeout, unwanted_after, declared_event_size, .. } =
            &self.settings;
        check_text("the source", source).map_err(Error::Wiring)?;
        if !(SHORTEST_LEASE..=LONGEST_SETTING).contains(lease) {
            return Err(Error::Wiring(format!("the lease must be between 100 ms and a day, not {lease:?}")));
        }
        if *drain_timeout > LONGEST_SETTING {
            return Err(Error::Wiring(format!(
                "the drain timeout must be at most a day, not {drain_timeout:?}"
            )));
        }
        if *unwanted_after > LONGEST_WANT {
            return Err(Error::Wiring(format!(
                "the unwanted after time must be at most a year, not {unwanted_after:?}"
            )));
        }
        if let Some(size) = declared_event_size.filter(|size| !EventSize::ALLOWED.contains(&size.0)) {
            return Err(Error::Wiring(format!(
                "the max event size must be from 1 KiB to 16 MiB, not {size}"
            )));
        }
        let entries = wiring::entries(&self.program, *unwanted_after)?;
        retention::check(&self.program.retentions, entries.iter().map(|entry| &entry.declared))?;
        Ok(entries)
    }
}

/// A migration may stop the workers of an older release, so it is not made for a start that will be refused, nor
/// under those workers by a command that is no deploy.
async fn prepare_tables(
    store: &Store,
    entries: &[wiring::Entry],
    registration: &Registration,
    migrates: bool,
) -> Result<()> {
    let mut conn = store.connect().await?;
    if *registration != Registration::ReadOnly {
        settings::require_triggers(&mut conn).await?;
    }
    let refusal = |cause| Err(Error::Schema(format!("the database {cause}; run `migrate` first")));
    let is_behind = "is from an older release of Ensue, and needs migrating";
    match (migrations::standing(&mut conn).await?, registration) {
        (Standing::Empty, Registration::ReadOnly) => return refusal("has none of Ensue's tables"),
        (Standing::Behind, Registration::ReadOnly) => return refusal(is_behind),
        (Standing::Behind, whole) if whole.is_whole() => vet(&mut conn, entries).await?,
        (Standing::Behind, _) if workers::any_alive(&mut conn).await? => return refusal(is_behind),
        (Standing::Current, Registration::ReadOnly) => conn.stop_numbering(),
        _ => {}
    }
    drop(conn);
    migrations::migrate(store, migrates).await
}
