//! The two databases behind one connection type: the pool, transactions, SQL templates and migrations.
//!
//! This layer knows no table but its own. Each query lives in the module that it serves.

mod clock;
pub(crate) mod conn;
pub(crate) mod connection_cache;
pub(crate) mod database;
mod encoding;
pub(crate) mod history;
mod horizon;
mod lease;
pub(crate) mod migrations;
pub(crate) mod pool;
mod read_only;
pub(crate) mod row;
mod session;
pub(crate) mod settings;
pub(crate) mod sql;
pub(crate) mod statement_limit;

pub(crate) use conn::{Conn, Dialect};
pub use database::Database;
pub(crate) use encoding::{Encoding, UNREADABLE};
pub(crate) use lease::Lease;
pub(crate) use pool::Store;
pub(crate) use row::Row;
pub(crate) use sql::{Rows, Sql};
pub(crate) use statement_limit::{StatementLimit, replace_lost_transaction, transaction_depth};

/// The size limit of a page of events or models. A page ends with the item that takes it to this many bytes.
pub(crate) const PAGE_BYTES: usize = 8 * 1024 * 1024;
