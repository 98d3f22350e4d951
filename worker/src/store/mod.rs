//! All of Ensue's SQL, and the two drivers under it.

pub(crate) mod appends;
pub(crate) mod checkpoint;
pub(crate) mod collections;
mod conn;
pub(crate) mod copies;
mod database;
pub(crate) mod diffs;
pub(crate) mod events;
pub(crate) mod figures;
pub(crate) mod generations;
pub(crate) mod hashes;
pub(crate) mod journal;
pub(crate) mod key_events;
pub(crate) mod lanes;
pub(crate) mod migrations;
pub(crate) mod models;
pub(crate) mod observers;
pub(crate) mod operations;
pub(crate) mod pollers;
mod pool;
pub(crate) mod queue;
pub(crate) mod receipts;
mod row;
pub(crate) mod source;
mod sql;
pub(crate) mod tracks;
pub(crate) mod unsent;
pub(crate) mod workers;

pub(crate) use conn::{Conn, Dialect};
pub use database::Database;
pub(crate) use pool::Store;
use row::Row;
use sql::{Rows, Sql};
