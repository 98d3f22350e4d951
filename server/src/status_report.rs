//! What `status --json` prints and `GET /status` answers.

use ensue_model::{Concern, Status};
use serde::Serialize;
use utoipa::ToSchema;

/// The status, and what in it needs attention.
#[derive(Serialize, ToSchema)]
pub(crate) struct StatusReport {
    #[serde(flatten)]
    pub(crate) status: Status,
    /// What needs attention, the most urgent first.
    pub(crate) concerns: Vec<Concern>,
}

impl From<Status> for StatusReport {
    fn from(status: Status) -> Self {
        Self { concerns: status.concerns(), status }
    }
}
