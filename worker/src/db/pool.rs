//! Hands out connections, within Ensue's share of the host's pool.

use std::{sync::Arc, time::Duration};

use sqlx::{AssertSqlSafe, PgPool, Pool, SqlitePool, Transaction};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use super::{
    Conn, Database, Dialect, Encoding, Lease,
    clock::DatabaseClock,
    conn::{Driver, Link},
    connection_cache::ConnectionCache,
    horizon::Horizon,
    lease,
    read_only::ReadOnly,
    session::{self, Defaults, TransactionKind},
};
use crate::{Error, Result};

/// How long a caller waits for its turn to write to SQLite.
const WRITE_QUEUE_TIMEOUT: Duration = Duration::from_secs(30);

pub enum AnyPool {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

/// What a store shares with its connections.
pub(super) struct StoreShared {
    pub(super) pool: AnyPool,
    pub(super) read_only: ReadOnly,
    /// The sessions' default settings, which are read before the store gives out its first connection.
    defaults: OnceCell<Defaults>,
}

/// The application's pool, with the limits and the state that Ensue keeps for it.
pub(crate) struct Store {
    pub(super) shared: Arc<StoreShared>,
    /// The permits for handlers' transactions. Bookkeeping has its own, so that slow handlers cannot stall it.
    pub(crate) runs: Arc<Semaphore>,
    bookkeeping: Arc<Semaphore>,
    /// The first-come queue of this process's writers to SQLite. SQLite's own wait for its write lock is a sleep and a
    /// retry, which is slow and lets one writer starve.
    writer: Arc<Semaphore>,
    pub(crate) connection_cache: ConnectionCache,
    horizon: Arc<Horizon>,
    pub(crate) clock: DatabaseClock,
}

impl Store {
    pub(crate) fn new<DB: Database>(pool: Pool<DB>, share: Option<u32>) -> Self {
        let share = share.unwrap_or(pool.options().get_max_connections() * 2 / 3) as usize;
        let bookkeeping = (share / 3).max(1);
        Self {
            shared: Arc::new(StoreShared {
                pool: DB::erase_pool(pool),
                read_only: ReadOnly::default(),
                defaults: OnceCell::new(),
            }),
            runs: Arc::new(Semaphore::new(share.saturating_sub(bookkeeping).max(1))),
            bookkeeping: Arc::new(Semaphore::new(bookkeeping)),
            writer: Arc::new(Semaphore::new(1)),
            connection_cache: ConnectionCache::default(),
            horizon: Arc::default(),
            clock: DatabaseClock::default(),
        }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.shared.pool {
            AnyPool::Postgres(_) => Dialect::Postgres,
            AnyPool::Sqlite(_) => Dialect::Sqlite,
        }
    }

    pub(crate) fn encoding(&self) -> &Encoding {
        &self.shared.defaults().encoding
    }

    /// Returns a connection that does not count against Ensue's share of the pool. It is for what the application
    /// itself asks for, and for a worker's poll.
    pub(crate) async fn connect(&self) -> Result<Conn<'static>> {
        self.shared.learn_defaults().await?;
        Ok(self.wrap(self.shared.pool.acquire().await?))
    }

    /// Returns the connection that a caller has lent, or else one from the pool.
    pub(crate) async fn connect_unless<'c>(&self, lent: Option<Conn<'c>>) -> Result<Conn<'c>> {
        match lent {
            Some(conn) => Ok(conn),
            None => self.connect().await,
        }
    }

    /// Returns a connection for a lane's reads, which counts against the share for bookkeeping.
    pub(crate) async fn connect_for_bookkeeping(&self) -> Result<Conn<'static>> {
        let permit = turn(&self.bookkeeping).await?;
        Ok(self.connect().await?.holding(permit))
    }

    /// Returns a connection for a read of a whole table. JIT is off on it, since PostgreSQL would spend longer
    /// compiling such a query than running it.
    pub(crate) async fn connect_to_scan(&self) -> Result<Conn<'static>> {
        match self.dialect() {
            Dialect::Postgres => self.begin_as(TransactionKind::Scan, "").await,
            Dialect::Sqlite => self.connect().await,
        }
    }

    /// Returns a connection for a write that is one statement on PostgreSQL. There it has no transaction, and so holds
    /// no lock while it waits for the client. On SQLite it is a transaction, which the caller must commit.
    pub(crate) async fn connect_to_write(&self) -> Result<Conn<'static>> {
        match self.dialect() {
            Dialect::Postgres => {
                self.shared.takes_writes().await;
                self.connect().await
            }
            Dialect::Sqlite => self.begin().await,
        }
    }

    /// Returns a connection for building or dropping an index. PostgreSQL can do that without a lock only outside a
    /// transaction.
    pub(crate) async fn connect_to_index(&self) -> Result<Conn<'static>> {
        let mut conn = self.connect_to_write().await?;
        if let (AnyPool::Postgres(pool), Driver::Postgres(link)) = (&self.shared.pool, &mut conn.driver)
            && let Some(own) = session::without_time_outs(pool, link.connection()).await?
        {
            return Ok(self.wrap(Driver::Postgres(Link::Pooled(own))));
        }
        Ok(conn)
    }

    /// Begins a transaction for Ensue's own statements.
    pub(crate) async fn begin(&self) -> Result<Conn<'static>> {
        self.begin_as(TransactionKind::Bookkeeping, "").await
    }

    /// Begins a transaction that handlers may run in.
    pub(crate) async fn begin_for_handlers(&self) -> Result<Conn<'static>> {
        self.begin_as(TransactionKind::Handlers, "").await
    }

    /// Begins a transaction for bookkeeping, which can commit only while the lease holds.
    pub(crate) async fn begin_under_lease(&self, lease: Lease) -> Result<Conn<'static>> {
        if self.dialect() == Dialect::Postgres {
            let permit = turn(&self.bookkeeping).await?;
            let fence = format!("; SELECT ensue._fence({}, {})", lease.lane, lease.number);
            return Ok(self.begin_as(TransactionKind::Bookkeeping, &fence).await?.holding(permit));
        }
        // No lane can change hands while this transaction holds SQLite's one write lock.
        let mut transaction = self.begin().await?;
        if lease::is_held(&mut transaction, lease).await? { Ok(transaction) } else { Err(Error::LeaseLost) }
    }

    /// Returns whether a connection can be kept from the pool for a moment without making anyone wait for it.
    pub(crate) fn has_room(&self) -> bool {
        fn in_pool<DB: sqlx::Database>(pool: &Pool<DB>) -> bool {
            !pool.is_closed() && (pool.num_idle() > 0 || pool.size() < pool.options().get_max_connections())
        }
        match &self.shared.pool {
            AnyPool::Postgres(pool) => in_pool(pool),
            AnyPool::Sqlite(pool) => in_pool(pool),
        }
    }

    /// Begins a transaction for the application. On SQLite it waits in the same queue as Ensue's own writers.
    pub(crate) async fn begin_typed<DB: Database>(
        &self,
        pool: &Pool<DB>,
    ) -> Result<Transaction<'static, DB>> {
        self.shared.takes_writes().await;
        if self.dialect() == Dialect::Postgres {
            return Ok(pool.begin().await?);
        }
        let _turn = self.turn_to_write().await?;
        self.begin_immediate(pool).await
    }

    pub(crate) fn borrow<'c, DB: Database>(&self, connection: &'c mut DB::Connection) -> Conn<'c> {
        self.wrap(DB::erase(connection))
    }

    /// Begins a transaction with the settings for its purpose. `more` has further statements for PostgreSQL to run in
    /// the same round trip, each after a semicolon.
    pub(super) async fn begin_as(&self, purpose: TransactionKind, more: &str) -> Result<Conn<'static>> {
        self.shared.learn_defaults().await?;
        if !matches!(purpose, TransactionKind::Scan) {
            self.shared.takes_writes().await;
        }
        match &self.shared.pool {
            AnyPool::Postgres(pool) => {
                let begin = AssertSqlSafe(self.shared.defaults().begin(purpose) + more);
                Ok(self.wrap(Driver::Postgres(Link::Transaction(pool.begin_with(begin).await?))))
            }
            AnyPool::Sqlite(pool) => {
                let permit = self.turn_to_write().await?;
                let transaction = self.begin_immediate(pool).await?;
                Ok(self.wrap(Driver::Sqlite(Link::Transaction(transaction))).holding(permit))
            }
        }
    }

    /// Begins a SQLite transaction that takes the write lock at once. A deferred transaction that has read cannot wait
    /// for that lock, and fails when it tries to write.
    async fn begin_immediate<DB: sqlx::Database>(&self, pool: &Pool<DB>) -> Result<Transaction<'static, DB>> {
        let begun = pool.begin_with("BEGIN IMMEDIATE").await;
        begun.map_err(Error::from).inspect_err(|error| self.shared.note_error(error))
    }

    /// Waits, for as long as it takes, until another process may write to SQLite in this one's place.
    pub(crate) async fn lend_turn_to_write(&self) -> Result<OwnedSemaphorePermit> {
        turn(&self.writer).await
    }

    async fn turn_to_write(&self) -> Result<OwnedSemaphorePermit> {
        tokio::time::timeout(WRITE_QUEUE_TIMEOUT, turn(&self.writer))
            .await
            .map_err(|_| Error::Conflict("database is locked".to_owned()))?
    }

    fn wrap<'c>(&self, driver: Driver<'c>) -> Conn<'c> {
        let (skew, horizon) = (self.clock.skew(), self.horizon.clone());
        Conn { driver, skew, horizon, shared: self.shared.clone(), permits: Vec::new() }
    }
}

impl StoreShared {
    pub(super) fn defaults(&self) -> &Defaults {
        self.defaults.get().unwrap_or(&session::USUAL_DEFAULTS)
    }

    async fn learn_defaults(&self) -> Result<()> {
        if let AnyPool::Postgres(pool) = &self.pool
            && !self.defaults.initialized()
        {
            let learn = || async { Defaults::of(&mut *pool.acquire().await?).await };
            Box::pin(self.defaults.get_or_try_init(learn)).await?;
        }
        Ok(())
    }
}

impl AnyPool {
    pub(super) async fn acquire(&self) -> Result<Driver<'static>> {
        Ok(match self {
            Self::Postgres(pool) => Driver::Postgres(Link::Pooled(pool.acquire().await?)),
            Self::Sqlite(pool) => Driver::Sqlite(Link::Pooled(pool.acquire().await?)),
        })
    }
}

impl Conn<'_> {
    pub(crate) fn holding(mut self, permit: OwnedSemaphorePermit) -> Self {
        self.permits.push(permit);
        self
    }
}

pub(crate) async fn turn(semaphore: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    semaphore.clone().acquire_owned().await.map_err(|_| sqlx::Error::PoolClosed.into())
}
