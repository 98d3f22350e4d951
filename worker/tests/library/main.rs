//! The library against real databases. One conformance suite runs on both.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]
#![allow(clippy::duplicate_mod, reason = "the suite is compiled once for each database")]

mod compile_errors;
mod derive;
mod given;
mod layout;
mod manual;
mod under_sqlx_test;
mod wiring;

/// Declares the named functions as tests. One that is left out shows up as dead code.
macro_rules! declare_tests {
    ($attribute:meta; $($name:ident),+ $(,)?) => {
        mod test {
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                #[$attribute]
                async fn $name() {
                    super::run(concat!(module_path!(), "::", stringify!($name)), super::$name).await;
                }
            )+
        }
    };
}

#[path = "."]
mod sqlite {
    type Db = ensue::sqlx::Sqlite;
    const ON_POSTGRES: bool = false;

    macro_rules! tests {
        ($($names:tt)+) => { declare_tests!(cfg(test); $($names)+); };
    }

    mod sqlite_only;
    mod suite;
}

#[path = "."]
mod postgres {
    type Db = ensue::sqlx::Postgres;
    const ON_POSTGRES: bool = true;

    macro_rules! tests {
        ($($names:tt)+) => { declare_tests!(ignore = "needs PostgreSQL: make test-servers"; $($names)+); };
    }

    mod postgres_columns;
    mod postgres_deploys;
    mod postgres_encodings;
    mod postgres_only;
    mod postgres_rights;
    mod postgres_settings;
    mod postgres_timers;
    #[cfg(feature = "tls")]
    mod postgres_tls;
    mod suite;
}
