//! The manual's pages, so that their Rust examples are compiled as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/alerts.md")]
mod alerts {}

#[doc = include_str!("../../docs/architecture.md")]
mod architecture {}

#[doc = include_str!("../../docs/backfills.md")]
mod backfills {}

#[doc = include_str!("../../docs/brokers.md")]
mod brokers {}

#[doc = include_str!("../../docs/confirming.md")]
mod confirming {}

#[doc = include_str!("../../docs/decisions.md")]
mod decisions {}

#[doc = include_str!("../../docs/deploys.md")]
mod deploys {}

#[doc = include_str!("../../docs/destinations.md")]
mod destinations {}

#[doc = include_str!("../../docs/development.md")]
mod development {}

#[doc = include_str!("../../docs/erasure.md")]
mod erasure {}

#[doc = include_str!("../../docs/guarantees.md")]
mod guarantees {}

#[doc = include_str!("../../docs/guards.md")]
mod guards {}

#[doc = include_str!("../../docs/handlers.md")]
mod handlers {}

#[doc = include_str!("../../docs/journal.md")]
mod journal {}

#[doc = include_str!("../../docs/operating.md")]
mod operating {}

#[doc = include_str!("../../docs/pollers.md")]
mod pollers {}

#[doc = include_str!("../../docs/projections.md")]
mod projections {}

#[doc = include_str!("../../docs/publishing.md")]
mod publishing {}

#[doc = include_str!("../../docs/recipes.md")]
mod recipes {}

#[doc = include_str!("../../docs/reducers.md")]
mod reducers {}

#[doc = include_str!("../../docs/remote-reducers.md")]
mod remote_reducers {}

#[doc = include_str!("../../docs/replays.md")]
mod replays {}

#[doc = include_str!("../../docs/schedules.md")]
mod schedules {}

#[doc = include_str!("../../docs/sinks.md")]
mod sinks {}

#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[doc = include_str!("../../docs/timers.md")]
mod timers {}

#[doc = include_str!("../../docs/upcasts.md")]
mod upcasts {}

#[doc = include_str!("../../docs/workers.md")]
mod workers {}

#[doc = include_str!("../../docs/webhooks.md")]
mod webhooks {}
