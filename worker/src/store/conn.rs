use std::sync::Arc;

use sqlx::{Connection, Postgres, Sqlite, Transaction, pool::PoolConnection};
use tokio::sync::OwnedSemaphorePermit;

use super::numbering::Horizon;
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
    pub(super) horizon: Arc<Horizon>,
    pub(super) permits: Vec<OwnedSemaphorePermit>,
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

impl Conn<'_> {
    pub(crate) fn dialect(&self) -> Dialect {
        match self.driver {
            Driver::Postgres(_) => Dialect::Postgres,
            Driver::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// The same connection, on loan.
    pub(crate) fn lend(&mut self) -> Conn<'_> {
        let driver = match &mut self.driver {
            Driver::Postgres(link) => Driver::Postgres(Link::Borrowed(link.connection())),
            Driver::Sqlite(link) => Driver::Sqlite(Link::Borrowed(link.connection())),
        };
        Conn { driver, skew: self.skew, horizon: self.horizon.clone(), permits: Vec::new() }
    }

    /// A savepoint, or a transaction if none is open.
    pub(crate) async fn savepoint(&mut self) -> Result<Conn<'_>> {
        let driver = match &mut self.driver {
            Driver::Postgres(link) => Driver::Postgres(Link::Transaction(link.connection().begin().await?)),
            Driver::Sqlite(link) => Driver::Sqlite(Link::Transaction(link.connection().begin().await?)),
        };
        Ok(Conn { driver, skew: self.skew, horizon: self.horizon.clone(), permits: Vec::new() })
    }

    /// The same connection, on which PostgreSQL prefers any index to a scan until the loan is settled. Ensue's own
    /// transactions do so already.
    pub(super) async fn without_scans(&mut self) -> Result<Conn<'_>> {
        const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; \
            SET LOCAL enable_seqscan = off; SET LOCAL jit = off";
        let driver = match &mut self.driver {
            Driver::Postgres(Link::Pooled(pooled)) => {
                Driver::Postgres(Link::Transaction(pooled.begin_with(BEGIN).await?))
            }
            Driver::Postgres(link) => Driver::Postgres(Link::Borrowed(link.connection())),
            Driver::Sqlite(link) => Driver::Sqlite(Link::Borrowed(link.connection())),
        };
        Ok(Conn { driver, skew: self.skew, horizon: self.horizon.clone(), permits: Vec::new() })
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

    /// Commits if all went well, and otherwise rolls back before the error is passed on.
    pub(crate) async fn settle<T, E: From<crate::Error>>(self, outcome: Result<T, E>) -> Result<T, E> {
        if outcome.is_ok() {
            self.commit().await?;
            return outcome;
        }
        // A rollback fails only on a broken connection, and the first error says more.
        let _ = match self.driver {
            Driver::Postgres(Link::Transaction(transaction)) => transaction.rollback().await,
            Driver::Sqlite(Link::Transaction(transaction)) => transaction.rollback().await,
            _ => Ok(()),
        };
        outcome
    }
}

impl<DB: sqlx::Database> Link<'_, DB> {
    pub(super) fn connection(&mut self) -> &mut DB::Connection {
        match self {
            Self::Pooled(connection) => connection,
            Self::Transaction(transaction) => transaction,
            Self::Borrowed(connection) => connection,
        }
    }
}
