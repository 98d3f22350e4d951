//! The observer loop, on one leased lane: read a page past the cursor, run its events in parallel by key, record what
//! did not finish, and move the cursor.
//!
//! The [`driver`] does the lane's I/O, one step at a time, and [`runner`]s do the work. They share a [`state`], which
//! does no I/O and makes every decision. [`retry`] decides what follows a failure.

mod breaker;
mod cadence;
mod crash_detector;
mod driver;
mod intake;
mod pace;
mod pages;
mod replay_throttle;
mod retry;
mod runner;
mod saving;
mod state;
mod throttle;
mod trouble;
mod wanted;

pub(crate) use driver::serve;
pub(crate) use trouble::LaneTrouble;
