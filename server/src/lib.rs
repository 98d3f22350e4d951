//! Ensue's dashboard, as an axum router.

mod web;

pub use web::{Access, router};
