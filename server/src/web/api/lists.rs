//! The lists that the routes give. Each is an object, so that it can gain a field.

use ensue_model::{
    Activity, AuditEntry, Cause, FailedMessage, Mark, Operation, ScheduleStatus, StoredModel, WorkerStatus,
};
use serde::Serialize;
use utoipa::ToSchema;

/// The most items that the library returns at a time.
const LARGEST_PAGE: u32 = 1000;

/// Part of a list of messages, newest first.
#[derive(Serialize, ToSchema)]
pub(super) struct MessagePage {
    messages: Vec<FailedMessage>,
    /// Give this as `before` to go on.
    next: Option<i64>,
}

/// Part of the audit, newest first.
#[derive(Serialize, ToSchema)]
pub(super) struct AuditPage {
    entries: Vec<AuditEntry>,
    /// Give this as `before` to go on.
    next: Option<i64>,
}

/// Part of a collection, in the order of its keys.
#[derive(Serialize, ToSchema)]
pub(super) struct ModelPage {
    pub(super) models: Vec<StoredModel>,
    /// Give this as `from` to go on.
    pub(super) next: Option<String>,
}

/// The causes of failed messages, with the largest group first.
#[derive(Serialize, ToSchema)]
pub(super) struct Causes {
    pub(super) causes: Vec<Cause>,
}

/// The latest retries and discards, newest first.
#[derive(Serialize, ToSchema)]
pub(super) struct Operations {
    pub(super) operations: Vec<Operation>,
}

/// The schedules, in order of name.
#[derive(Serialize, ToSchema)]
pub(super) struct Schedules {
    pub(super) schedules: Vec<ScheduleStatus>,
}

/// The workers, with the live ones first.
#[derive(Serialize, ToSchema)]
pub(super) struct Workers {
    pub(super) workers: Vec<WorkerStatus>,
}

/// The work that was done in each stretch of time, oldest first.
#[derive(Serialize, ToSchema)]
pub(super) struct Stretches {
    pub(super) stretches: Vec<Activity>,
    /// The deploys, switches and swaps in that time, oldest first.
    pub(super) marks: Vec<Mark>,
}

impl MessagePage {
    pub(super) fn new(messages: Vec<FailedMessage>, limit: u32) -> Self {
        Self { next: last_if_full(&messages, limit).map(|message| message.id), messages }
    }
}

impl AuditPage {
    pub(super) fn new(entries: Vec<AuditEntry>, limit: u32) -> Self {
        Self { next: last_if_full(&entries, limit).map(|entry| entry.id), entries }
    }
}

/// Returns the page's last item if the page is full, since only then can more follow.
pub(super) fn last_if_full<T>(page: &[T], limit: u32) -> Option<&T> {
    page.last().filter(|_| page.len() == limit.min(LARGEST_PAGE) as usize)
}
