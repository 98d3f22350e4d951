//! The kernel's top layer: all that runs observers, whatever their kind.
//!
//! It names no feature. A feature plugs in through [`Feature`], and an observer's own code through [`Work`].

pub(crate) mod activity;
mod background;
pub(crate) mod definitions;
mod engine;
pub(crate) mod erased;
mod error_log;
mod feature;
pub(crate) mod history;
pub(crate) mod journal;
pub(crate) mod keyings;
pub(crate) mod lane;
pub(crate) mod lanes;
pub(crate) mod observer;
pub(crate) mod operator;
mod program;
mod publish_times;
pub(crate) mod queue;
pub(crate) mod registry;
pub(crate) mod retention;
mod schedule;
pub(crate) mod signals;
pub(crate) mod stalls;
mod status;
pub(crate) mod track_plan;
pub(crate) mod tracks;
pub(crate) mod wants;
pub(crate) mod worker;

pub(crate) use engine::{Engine, Settings};
pub use feature::ConnectionCheck;
pub(crate) use feature::{Feature, RegisterReason};
pub use observer::Start;
pub(crate) use observer::{
    BatchResult, BreakerPolicy, LaneContext, Message, Observer, Options, OtherSelector, Policy, RunOutcome,
    Selected, Work, observer_options,
};
pub use operator::Operator;
pub(crate) use program::ProgramCode;
pub use registry::Registration;
pub(crate) use registry::{Entry, Registry};
pub use retention::Retention;
pub(crate) use signals::{LaneOrders, Leave, Signals, WorkerSignals};
pub(crate) use status::StatusSnapshot;
