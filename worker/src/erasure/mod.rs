//! Erasures, which take a person's data out of chosen events and out of every copy of them.
//!
//! `plan` previews and starts an erasure, and `running` takes it through its steps. Each feature erases its own copies,
//! through its [`Eraser`](crate::erasing::Eraser). The shell gives the list of those, so this module names no other
//! feature. An erasure has no kind of its own, and so no `Feature`.

mod discovery;
mod export;
mod file;
mod messages;
mod notice;
mod plan;
mod preview;
mod quotes;
mod revoking;
mod rewriting;
pub(crate) mod running;

pub(crate) use export::export;
pub use plan::ErasurePlan;

/// Returns the eraser of every feature that has one, each after those that it builds on.
pub(crate) type ListErasers = fn() -> Vec<&'static dyn crate::erasing::Eraser>;
