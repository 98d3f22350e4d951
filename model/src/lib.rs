//! What an operator of Ensue sees and sends, as plain serde types.
//!
//! The dashboard, the command line and the library all use these types. The crate does no I/O, so that it builds for
//! the browser. Any struct may gain fields, so match structs with `..`, and make filters with their methods.

mod alerts;
mod audit;
mod catalogue;
mod concerns;
mod confirmation;
mod definition;
mod definition_text;
mod erasure;
mod finding;
#[doc(hidden)]
pub mod format;
mod history;
mod inspection;
mod journal;
#[doc(hidden)]
pub mod json;
mod log;
#[doc(hidden)]
pub mod parts;
mod records;
mod reducer;
mod refusals;
mod schedules;
mod status;
mod timers;
mod trials;
mod words;

pub use alerts::{ALERTS_SEQUENCE, Alert, AlertSummary};
pub use audit::{AuditAction, AuditEntry, AuditFilter};
pub use catalogue::{
    Catalogue, EventCounts, EventType, EventTypeDetail, SeenField, TypePublisher, UnmatchedFilter,
};
pub use concerns::{Concern, ConcernCause, Urgency};
pub use confirmation::{Consequence, Expected, Preview};
pub use definition::{Definition, ProjectionDefinition, RuleDefinition, UpcastDefinition};
pub use erasure::{
    ERASURES_SEQUENCE, Erasure, ErasureOrder, ErasurePlace, ErasurePreview, ErasureStep, EventSelection,
    FollowUpCount, PlaceCount,
};
pub use finding::{FailedPage, Found, SearchStep, StreamModel, StreamStory};
pub use history::{Activity, Mark, MarkKind, Period, RunTimes};
pub use inspection::{Diff, FieldDiff, History, KeyDiff, Step};
pub use journal::{Attempt, Cause, Edit, FailedMessage, JournalFilter, Operation};
pub use log::{
    EventFilter, EventPage, EventStory, FinishedRun, LoggedEvent, Outcome, QueuePage, QueuedMessage,
    Relative, SequenceStatus,
};
pub use records::{LaneStatus, Recent, WorkerStatus};
pub use reducer::{Generation, Progress, ReducerStatus, SinkStatus, StoredModel};
pub use refusals::RefusedRequests;
pub use schedules::{Missed, ScheduleStatus, SkippedTicks};
pub use status::{
    BackfillStatus, GuardStatus, HandlerStatus, ObserverStatus, OddRows, PollerStatus, Status, Switch,
};
pub use timers::{Timer, TimerCounts, TimerFilter, TimerPage, TimerRuleStatus};
pub use trials::{EventFailure, ReducerPreview, RequestPreview, UpcastEvent, UpcastOutcome, UpcastsCheck};
pub use words::{
    Difference, Erased, FailureClass, GenerationState, Handling, Kind, MessageState, Mode, RefusalCause,
    Remedy, UnknownWord,
};
