//! The real binaries, driven as a user drives them.

#![cfg(unix)]
#![allow(clippy::unwrap_used)]

/// Makes two tests of each `async fn(Project)`: one on SQLite and one on PostgreSQL.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {
        mod sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::support::Project::sqlite()).await;
            })+
        }

        mod postgres {
            $(#[tokio::test]
            #[ignore = "needs PostgreSQL: make test-servers"]
            async fn $test() {
                super::$test(crate::support::Project::postgres().await).await;
            })+
        }
    };
}

mod access;
mod alerts;
mod backfill;
mod concerns;
mod config;
mod config_third_parties;
mod config_times;
mod config_values;
mod connections;
mod control;
mod erase;
#[cfg(feature = "kafka")]
mod erase_inbound;
mod events;
mod generated_token;
mod getting_started;
mod guards;
mod journal;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod kafka_sources;
mod looking;
mod messaging;
#[cfg(feature = "kafka")]
mod pollers;
mod projections;
mod proxy;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "rabbitmq")]
mod rabbitmq_deliveries;
#[cfg(feature = "rabbitmq")]
mod rabbitmq_properties;
#[cfg(feature = "rabbitmq")]
mod rabbitmq_streams;
mod redaction;
mod reload;
mod remote;
mod replay;
mod reset;
mod run;
mod schedules;
mod search_index;
mod setup;
mod sinks;
mod support;
mod timers;
mod traces;
mod transfer;
mod upcasts;
mod wait;
