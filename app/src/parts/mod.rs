//! The pieces that pages are made of.

mod buttons;
mod charts;
mod events;
mod filters;
mod lists;
mod outcome;
mod text;

pub(crate) use buttons::{CommandButton, ConfirmedButton, PauseButton};
pub(crate) use charts::{Charts, Sparkline};
pub(crate) use events::{event_data, event_summary, preview, timeline, verbatim};
pub(crate) use filters::{Chip, Field, FilterForm, Paging, TimeField};
pub(crate) use lists::{keyed, loaded, rebuilt};
pub(crate) use outcome::{Commands, RefusalOf};
pub(crate) use text::{Ago, Empty, Page, RunNotices, Trouble, fact, figure};
