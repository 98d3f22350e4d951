//! The observer loop, on one leased lane: read a page past the cursor, run its events in parallel by key, record what
//! did not finish, and move the cursor.
//!
//! The [`driver`] does the lane's I/O, and [`step`] says in which order. The [`runner`]s run the work. The driver and
//! the runners share a [`state`], which does no I/O and decides what may run. [`cadence`] decides when a checkpoint
//! is due, [`retry`] decides what follows a failure, and [`breaker`] decides whether a receiver is down.

mod breaker;
mod cadence;
mod crash_detector;
mod driver;
mod intake;
mod overtaken;
mod pace;
mod pages;
mod queue_timer;
mod replay_throttle;
mod retry;
mod runner;
mod saving;
#[cfg(test)]
mod simulation;
mod state;
mod step;
mod throttle;
mod trouble;
mod wanted;

pub(crate) use driver::serve;
pub(crate) use trouble::LaneTrouble;
