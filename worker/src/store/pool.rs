//! Hands out connections, within Ensue's share of the host's pool.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use sqlx::{AssertSqlSafe, PgPool, Pool, SqlitePool, Transaction};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    Conn, Database, Dialect,
    conn::{Driver, Link},
    lanes::{self, Lease},
    numbering::Horizon,
    spares::Spares,
};
use crate::{Error, Result};

/// How long a caller waits for its turn to write to SQLite.
const CALLERS_PATIENCE: Duration = Duration::from_secs(30);

/// Bookkeeping relies on READ COMMITTED, whatever the server's default. The idle time-out frees the locks of
/// a process that is suspended. Queues go from empty to large within the life of a cached plan, hence the
/// planner settings.
const BEGIN_CHORE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL enable_seqscan = off; SET LOCAL jit = off";

pub enum AnyPool {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

pub(crate) struct Store {
    pool: AnyPool,
    /// Handlers' transactions and bookkeeping are counted apart, so that slow handlers cannot stall it.
    pub(super) runs: Arc<Semaphore>,
    chores: Arc<Semaphore>,
    /// SQLite's own wait for its write lock is a sleep and a retry, which is slow and lets one writer starve.
    writer: Arc<Semaphore>,
    pub(super) spares: Spares,
    horizon: Arc<Horizon>,
    skew: AtomicI64,
}

impl Store {
    pub(crate) fn new<DB: Database>(pool: Pool<DB>, share: Option<u32>) -> Self {
        let share = share.unwrap_or(pool.options().get_max_connections() * 2 / 3) as usize;
        let chores = (share / 3).max(1);
        Self {
            pool: DB::erase_pool(pool),
            runs: Arc::new(Semaphore::new(share.saturating_sub(chores).max(1))),
            chores: Arc::new(Semaphore::new(chores)),
            writer: Arc::new(Semaphore::new(1)),
            spares: Spares::default(),
            horizon: Arc::default(),
            skew: AtomicI64::new(0),
        }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.pool {
            AnyPool::Postgres(_) => Dialect::Postgres,
            AnyPool::Sqlite(_) => Dialect::Sqlite,
        }
    }

    pub(crate) fn advance_clock(&self, by: Duration) {
        self.skew.fetch_add(super::sql::micros(by), Ordering::Relaxed);
    }

    /// A connection outside the share, for what the application itself asks for, and for a worker's pulse.
    pub(crate) async fn connect(&self) -> Result<Conn<'static>> {
        let driver = match &self.pool {
            AnyPool::Postgres(pool) => Driver::Postgres(Link::Pooled(pool.acquire().await?)),
            AnyPool::Sqlite(pool) => Driver::Sqlite(Link::Pooled(pool.acquire().await?)),
        };
        Ok(self.wrap(driver))
    }

    /// A connection for a lane's reads.
    pub(crate) async fn connect_for_chore(&self) -> Result<Conn<'static>> {
        let permit = turn(&self.chores).await?;
        Ok(self.connect().await?.holding(permit))
    }

    /// For a read of a whole table, which PostgreSQL would spend longer compiling than running.
    pub(crate) async fn connect_to_scan(&self) -> Result<Conn<'static>> {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL jit = off";
        match self.dialect() {
            Dialect::Postgres => self.begin_as(BEGIN.to_owned()).await,
            Dialect::Sqlite => self.connect().await,
        }
    }

    /// For a write that on PostgreSQL is one statement, and so holds no lock while the client is away.
    pub(crate) async fn connect_to_write(&self) -> Result<Conn<'static>> {
        match self.dialect() {
            Dialect::Postgres => self.connect().await,
            Dialect::Sqlite => self.begin().await,
        }
    }

    /// For building or dropping an index, which PostgreSQL does without a lock only outside a transaction.
    pub(crate) async fn connect_to_index(&self) -> Result<Conn<'static>> {
        self.connect_to_write().await
    }

    /// A transaction for Ensue's own statements.
    pub(crate) async fn begin(&self) -> Result<Conn<'static>> {
        self.begin_as(BEGIN_CHORE.to_owned()).await
    }

    /// A transaction that sync handlers may run in.
    pub(crate) async fn begin_for_handlers(&self) -> Result<Conn<'static>> {
        self.begin_as("BEGIN".to_owned()).await
    }

    /// A transaction for bookkeeping, which can commit only while the lease holds.
    pub(crate) async fn begin_chore(&self, lease: Lease) -> Result<Conn<'static>> {
        if self.dialect() == Dialect::Postgres {
            let permit = turn(&self.chores).await?;
            let begin = format!("{BEGIN_CHORE}; SELECT ensue._fence({}, {})", lease.lane, lease.number);
            return Ok(self.begin_as(begin).await?.holding(permit));
        }
        // No lane changes hands while this holds the one write lock.
        let mut transaction = self.begin().await?;
        if lanes::is_held(&mut transaction, lease).await? { Ok(transaction) } else { Err(Error::LeaseLost) }
    }

    /// Whether a connection can be kept for a moment without making anyone wait for it.
    pub(crate) fn has_room(&self) -> bool {
        fn in_pool<DB: sqlx::Database>(pool: &Pool<DB>) -> bool {
            !pool.is_closed() && (pool.num_idle() > 0 || pool.size() < pool.options().get_max_connections())
        }
        match &self.pool {
            AnyPool::Postgres(pool) => in_pool(pool),
            AnyPool::Sqlite(pool) => in_pool(pool),
        }
    }

    /// A transaction for the application, which waits in line with Ensue's own.
    pub(crate) async fn begin_typed<DB: Database>(
        &self,
        pool: &Pool<DB>,
    ) -> Result<Transaction<'static, DB>> {
        if self.dialect() == Dialect::Postgres {
            return Ok(pool.begin().await?);
        }
        let _turn = self.turn_to_write().await?;
        Ok(pool.begin_with("BEGIN IMMEDIATE").await?)
    }

    pub(crate) fn borrow<'c, DB: Database>(&self, connection: &'c mut DB::Connection) -> Conn<'c> {
        self.wrap(DB::erase(connection))
    }

    pub(super) async fn begin_as(&self, on_postgres: String) -> Result<Conn<'static>> {
        match &self.pool {
            AnyPool::Postgres(pool) => {
                let transaction = pool.begin_with(AssertSqlSafe(on_postgres)).await?;
                Ok(self.wrap(Driver::Postgres(Link::Transaction(transaction))))
            }
            AnyPool::Sqlite(pool) => {
                let permit = self.turn_to_write().await?;
                // A deferred transaction that has read fails at once when it tries to write.
                let transaction = pool.begin_with("BEGIN IMMEDIATE").await?;
                Ok(self.wrap(Driver::Sqlite(Link::Transaction(transaction))).holding(permit))
            }
        }
    }

    async fn turn_to_write(&self) -> Result<OwnedSemaphorePermit> {
        tokio::time::timeout(CALLERS_PATIENCE, turn(&self.writer))
            .await
            .map_err(|_| Error::Conflict("database is locked".to_owned()))?
    }

    fn wrap<'c>(&self, driver: Driver<'c>) -> Conn<'c> {
        Conn {
            driver,
            skew: self.skew.load(Ordering::Relaxed),
            horizon: self.horizon.clone(),
            permits: Vec::new(),
        }
    }
}

impl Conn<'_> {
    pub(super) fn holding(mut self, permit: OwnedSemaphorePermit) -> Self {
        self.permits.push(permit);
        self
    }
}

pub(super) async fn turn(semaphore: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    semaphore.clone().acquire_owned().await.map_err(|_| sqlx::Error::PoolClosed.into())
}
