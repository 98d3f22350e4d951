//! The fields of the form for a new erasure, and the order that they make.

use ensue_model::{ErasureOrder, ErasurePreview, EventSelection, record};
use serde::{Deserialize, Serialize};

use crate::command::Refusal;

/// The form's fields, as they were typed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ErasureForm {
    /// The button that was pressed.
    pub step: ErasureFormStep,
    /// The name of the user that the page shows.
    pub user: Option<String>,
    /// The code of the preview that the page shows.
    pub confirmation: String,
    /// Whether the box that accepts the preview's risks is ticked.
    pub consent: bool,
    pub(crate) sequence: String,
    /// This has one stream a line.
    pub(crate) streams: String,
    /// This has one id a line.
    pub(crate) ids: String,
    pub(crate) condition: String,
    /// This has one field a line, or several with commas between them. A line may also be `FIELD=VALUE`.
    pub(crate) fields: String,
    pub(crate) all_data: bool,
    pub(crate) follow_ups: bool,
    pub(crate) delete_models: String,
}

/// What the form asks for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ErasureFormStep {
    /// The preview is to be shown.
    #[default]
    Preview,
    /// The chosen events are to be downloaded.
    Export,
    /// The erasure is to be started.
    Erase,
}

/// A form that was sent, with its answer. The server provides it as context to the page that it renders in reply.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PostedErasure {
    pub(crate) form: ErasureForm,
    pub(crate) answer: Result<ErasurePreview, Refusal>,
}

impl ErasureForm {
    /// Returns the selection that the form describes.
    pub fn selection(&self) -> EventSelection {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        record!(EventSelection {
            sequence: given(&self.sequence),
            streams: self.streams.lines().filter_map(given).collect(),
            ids: self.ids.lines().filter_map(given).collect(),
            condition: given(&self.condition),
        })
    }

    /// Returns the order that the form describes. A list of fields that was left empty never stands for all of the data.
    pub fn order(&self) -> Result<ErasureOrder, String> {
        let mut order = ErasureOrder::new(self.selection()).follow_ups(self.follow_ups);
        order = items(&self.delete_models).fold(order, ErasureOrder::delete_models);
        for line in self.fields.lines() {
            order = if line.contains('=') {
                order.replace_as_typed(line)?
            } else {
                items(line).fold(order, ErasureOrder::field)
            };
        }
        match (order.fields.is_empty(), self.all_data) {
            (true, false) => Err("name the fields to erase, or choose all of the data".to_owned()),
            (false, true) => Err("name fields or choose all of the data, and not both".to_owned()),
            _ => Ok(order),
        }
    }
}

#[cfg(feature = "ssr")]
impl PostedErasure {
    /// Pairs a form with its preview, or with the reason why it was refused.
    pub fn new(form: ErasureForm, answer: ensue::Result<ErasurePreview>) -> Self {
        Self { form, answer: answer.map_err(Refusal::from) }
    }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
