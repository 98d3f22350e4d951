//! The router over real HTTP.

mod actions;
mod api;
mod concerns;
mod erasures;
mod guards;
mod looking;
mod metrics;
mod mounting;
mod pages;
mod previews;
mod program;
mod publishing;
mod replays;
mod roles;
mod scheduled;
mod sessions;
mod sign_in;
mod sites;
mod support;
mod timers;
mod waiting;
