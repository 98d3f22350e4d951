//! The pieces that pages are made of.

mod buttons;
mod lists;
mod outcome;
mod text;

pub(crate) use buttons::{CommandButton, ConfirmedButton, PauseButton};
pub(crate) use lists::{keyed, loaded};
pub(crate) use outcome::{Commands, RefusalOf};
pub(crate) use text::{Ago, Empty, Page, RunNotices, Trouble};
