//! The pieces that pages are made of.

mod buttons;
mod charts;
mod data;
mod events;
mod filters;
mod lists;
mod names;
mod outcome;
mod outdated;
mod search;
mod text;

pub(crate) use buttons::{CommandButton, ConfirmedButton, ForgetButton, PauseButton};
pub(crate) use charts::{Charts, Sparkline};
pub(crate) use data::{changed_lines, copy, data_change, data_view};
pub(crate) use events::{erased_badge, event_data, event_summary, preview, timeline, verbatim};
pub(crate) use filters::{Chip, ChoiceField, Field, FilterForm, Paging, TimeField, paging};
pub(crate) use lists::{keyed, loaded, loaded_quietly, rebuilt, still_while_asking};
pub(crate) use names::{name_link, page_of, with_name_link};
pub(crate) use outcome::{Commands, RefusalOf};
pub(crate) use search::{Findings, continued_search};
pub(crate) use text::{
    Ago, Empty, Page, RunNotices, Trouble, consequence_list, fact, figure, prose, small_figure,
    textarea_markup,
};
