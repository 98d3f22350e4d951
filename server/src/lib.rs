//! Ensue's command line and dashboard, for any program that is built on the library.
//!
//! ```no_run
//! use std::process::ExitCode;
//!
//! use ensue::{Destination, Ensue, sqlx::PgPool};
//!
//! #[tokio::main]
//! async fn main() -> ExitCode {
//!     let billing = Destination::new("billing", "http://billing.lan/hooks").events(["order.*"]);
//!     ensue_server::command_line(|pool: PgPool| Ensue::builder(pool).destination(billing)).await
//! }
//! ```
//!
//! That program has `run`, `status`, `retry` and all the other commands. One that needs more, such as flags or
//! tables of its own, implements [`Program`] and gives it to a [`CommandLine`]. One that has its own axum
//! application mounts the [`router`].

mod cli;
mod config;
mod delay;
mod status_report;
mod web;

pub use cli::{BoxError, CommandLine, Program, command_line, main};
pub use web::{Access, Credentials, Identity, Role, inbound_router, router, serve};

/// Compiles the examples in the manual's pages about this crate.
#[cfg(doctest)]
#[doc = include_str!("../../docs/access.md")]
#[doc = include_str!("../../docs/command-line.md")]
#[doc = include_str!("../../docs/getting-started.md")]
#[doc = include_str!("../../docs/inbound.md")]
struct Manual;
