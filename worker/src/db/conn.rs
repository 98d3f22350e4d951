//! One type for a connection or a transaction on either database.

use std::sync::Arc;

use sqlx::{AssertSqlSafe, Connection, Postgres, Sqlite, Transaction, pool::PoolConnection};
use tokio::sync::OwnedSemaphorePermit;

use super::{Encoding, horizon::Horizon, pool::StoreShared, session::TransactionKind};
use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    Sqlite,
}

/// A connection or a transaction, on either database. Dropping a transaction rolls it back.
pub(crate) struct Conn<'c> {
    pub(crate) driver: Driver<'c>,
    /// How far a test has moved the clock, in microseconds.
    pub(super) skew: i64,
    pub(crate) horizon: Arc<Horizon>,
    pub(super) shared: Arc<StoreShared>,
    pub(crate) permits: Vec<OwnedSemaphorePermit>,
}

pub enum Driver<'c> {
    Postgres(Link<'c, Postgres>),
    Sqlite(Link<'c, Sqlite>),
}

pub enum Link<'c, DB: sqlx::Database> {
    Pooled(PoolConnection<DB>),
    Transaction(Transaction<'c, DB>),
    Borrowed(&'c mut DB::Connection),
}

impl<'c> Conn<'c> {
    /// Makes a connection for statements that need neither the clock nor the horizon.
    pub(super) fn new(driver: Driver<'c>, shared: Arc<StoreShared>) -> Self {
        Self { driver, skew: 0, horizon: Arc::default(), shared, permits: Vec::new() }
    }

    pub(super) fn into_driver(self) -> Driver<'c> {
        self.driver
    }

    pub(crate) fn encoding(&self) -> &Encoding {
        &self.shared.defaults().encoding
    }

    /// Returns whether the connection is on PostgreSQL and outside a transaction, where a statement runs under the
    /// session's settings.
    pub(super) fn is_under_defaults(&mut self) -> bool {
        match &mut self.driver {
            Driver::Postgres(link) => !link.connection().is_in_transaction(),
            Driver::Sqlite(_) => false,
        }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        match self.driver {
            Driver::Postgres(_) => Dialect::Postgres,
            Driver::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// Borrows the connection. Committing or dropping the borrowed one does not end a transaction.
    pub(crate) fn lend(&mut self) -> Conn<'_> {
        let driver = match &mut self.driver {
            Driver::Postgres(link) => Driver::Postgres(Link::Borrowed(link.connection())),
            Driver::Sqlite(link) => Driver::Sqlite(Link::Borrowed(link.connection())),
        };
        Conn {
            driver,
            skew: self.skew,
            horizon: self.horizon.clone(),
            shared: self.shared.clone(),
            permits: Vec::new(),
        }
    }

    /// Opens a savepoint, or a transaction if none is open.
    pub(crate) async fn savepoint(&mut self) -> Result<Conn<'_>> {
        let driver = match &mut self.driver {
            Driver::Postgres(link) => Driver::Postgres(Link::Transaction(link.connection().begin().await?)),
            Driver::Sqlite(link) => Driver::Sqlite(Link::Transaction(link.connection().begin().await?)),
        };
        Ok(Conn {
            driver,
            skew: self.skew,
            horizon: self.horizon.clone(),
            shared: self.shared.clone(),
            permits: Vec::new(),
        })
    }

    /// Borrows the connection, under Ensue's settings for this purpose. On PostgreSQL that begins a transaction, which
    /// the caller ends with [`Self::settle`]. A connection that is already in a transaction keeps the settings that it
    /// has.
    pub(super) async fn set_up_for(&mut self, purpose: TransactionKind) -> Result<Conn<'_>> {
        let begin = self.is_under_defaults().then(|| AssertSqlSafe(self.shared.defaults().begin(purpose)));
        let driver = match &mut self.driver {
            Driver::Postgres(link) => Driver::Postgres(match begin {
                Some(begin) => Link::Transaction(link.connection().begin_with(begin).await?),
                None => Link::Borrowed(link.connection()),
            }),
            Driver::Sqlite(link) => Driver::Sqlite(Link::Borrowed(link.connection())),
        };
        Ok(Conn {
            driver,
            skew: self.skew,
            horizon: self.horizon.clone(),
            shared: self.shared.clone(),
            permits: Vec::new(),
        })
    }

    /// Commits a transaction or releases a savepoint. A plain connection has nothing to commit.
    pub(crate) async fn commit(self) -> Result<()> {
        match self.driver {
            Driver::Postgres(Link::Transaction(transaction)) => transaction.commit().await?,
            Driver::Sqlite(Link::Transaction(transaction)) => transaction.commit().await?,
            _ => {}
        }
        Ok(())
    }

    /// Commits if `outcome` is a success, and otherwise rolls back before the error is passed on.
    pub(crate) async fn settle<T, E: From<crate::Error>>(self, outcome: Result<T, E>) -> Result<T, E> {
        if outcome.is_ok() {
            self.commit().await?;
            return outcome;
        }
        self.roll_back().await;
        outcome
    }

    /// Rolls back, and ignores any error. A rollback fails only on a broken connection, and the error that led to the
    /// rollback says more.
    pub(super) async fn roll_back(self) {
        let _ = match self.driver {
            Driver::Postgres(Link::Transaction(transaction)) => transaction.rollback().await,
            Driver::Sqlite(Link::Transaction(transaction)) => transaction.rollback().await,
            _ => Ok(()),
        };
    }
}

impl<DB: sqlx::Database> Link<'_, DB> {
    pub(crate) fn connection(&mut self) -> &mut DB::Connection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Transaction(transaction) => transaction,
            Self::Borrowed(connection) => connection,
        }
    }
}
