//! The pages of Ensue's dashboard, rendered on the server (`ssr`) and hydrated in the browser (`hydrate`).
//!
//! `ensue-server` serves the pages. Every page is complete as HTML and every action is a form, so the code in the
//! browser only adds live updates and saves reloads.
//!
//! This crate's items are for `ensue-server` alone, and may change in any release.

// Leptos's macros declare public items, whatever the visibility of the function under them.
#![allow(unreachable_pub)]

mod command;
mod draft;
mod erasure_form;
mod format;
mod frame;
mod live;
mod local_time;
mod pages;
mod parts;
pub mod paths;
mod queries;
mod query;
#[cfg(feature = "ssr")]
mod shell;
#[cfg(feature = "ssr")]
mod sign_in;
mod visit;

#[cfg(feature = "ssr")]
pub use draft::Previewer;
pub use draft::{Draft, DraftMistake, DraftOutcome, PostedDraft};
pub use erasure_form::{ErasureForm, ErasureFormStep, PostedErasure};
pub use live::{Reading, SIGNED_OUT, STREAM_LIFETIME};
#[cfg(feature = "ssr")]
pub use shell::{AssetNames, BrowserCode, shell};
#[cfg(feature = "ssr")]
pub use sign_in::SignIn;
pub use visit::Visit;

/// Hydrates the page that the server rendered. This is the browser's entry point.
#[cfg(feature = "hydrate")]
#[wasm_bindgen::prelude::wasm_bindgen]
pub fn hydrate() {
    console_error_panic_hook::set_once();
    leptos::mount::hydrate_body(frame::Dashboard);
}
