//! Works out from the status what needs an operator's attention, and describes each concern in sentences.

mod erasures;
mod observers;
mod reducers;
mod remedy;
mod sources;
mod times;
mod words;

use macro_rules_attribute::derive;
use serde::{Deserialize, Serialize};
pub use words::{ConcernCause, Urgency};

use crate::{Kind, Status, format::sentence, parts::FromParts};

/// One thing that needs an operator's attention.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromParts!)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Concern {
    /// The concern's id, which is unique in the list, and stays the same while the figures in the text change.
    pub id: String,
    /// Why attention is needed.
    pub cause: ConcernCause,
    /// The kind of observer, poller or sink that `name` refers to.
    pub kind: Option<Kind>,
    /// The observer, poller or sink that the concern is about. It is absent if the concern is about the whole program.
    pub name: Option<String>,
    /// The reducer whose models the sink copies, if the concern is about a sink.
    pub reducer: Option<String>,
    /// How badly the concern holds up work.
    pub urgency: Urgency,
    /// Whether something is wrong now. Only such a concern becomes an alert, or fails `status --check`.
    #[serde(default)]
    pub is_fault: bool,
    /// A description of the concern in a sentence or two, for people to read. The wording may change in any release.
    pub text: String,
}

impl Status {
    /// Returns what needs attention, the most urgent first.
    pub fn concerns(&self) -> Vec<Concern> {
        let mut concerns = Vec::new();
        if self.workers == 0 {
            let text = "No worker is alive, so nothing runs";
            concerns.push(ConcernSubject::PROGRAM.concern(ConcernCause::NoWorker, Urgency::Stopped, text));
        }
        for observer in &self.observers {
            concerns.extend(observers::concerns(observer, self));
            let subject = ConcernSubject::new(observer.kind, &observer.name);
            let overdue =
                observer.timer.as_ref().and_then(|rule| times::overdue(subject, &rule.timers, self));
            concerns.extend(overdue.map(|concern| Concern { is_fault: !observer.paused, ..concern }));
            concerns
                .extend(observer.refused.iter().filter_map(|one| sources::refused(subject, one, self.at)));
            concerns.extend(
                observer.reducer.iter().flat_map(|one| reducers::concerns(&observer.name, one, self)),
            );
        }
        concerns.extend(
            self.unknown_routes.and_then(|one| sources::refused(ConcernSubject::PROGRAM, &one, self.at)),
        );
        concerns.extend(self.pollers.iter().flat_map(|poller| sources::poller(poller, self)));
        concerns.extend(times::overdue(ConcernSubject::PROGRAM, &self.timers, self));
        concerns.extend(self.schedules.iter().flat_map(|schedule| times::schedule(schedule, self)));
        concerns.extend(self.erasures.iter().filter_map(|erasure| erasures::unfinished(erasure, self)));
        concerns.sort_by_key(|concern| concern.urgency);
        concerns
    }

    /// Returns whether a name should be reported as having no worker. If no worker at all is alive, one concern says so
    /// for the whole program, and the names are not reported one by one.
    fn lacks_code(&self, served: bool) -> bool {
        !served && self.workers > 0
    }
}

impl Concern {
    /// Makes a concern about the whole program, for an alert that does not come from the status.
    #[doc(hidden)]
    pub fn of_program(cause: ConcernCause, urgency: Urgency, text: &str) -> Self {
        ConcernSubject::PROGRAM.concern(cause, urgency, text)
    }

    /// Appends a detail to the id, for cases where one name can have several concerns with the same cause.
    fn distinguished_by(self, detail: impl std::fmt::Display) -> Self {
        Self { id: format!("{}:{detail}", self.id), ..self }
    }
}

/// What a concern is about: a registered name, or else the whole program.
#[derive(Clone, Copy)]
struct ConcernSubject<'a>(Option<(Kind, &'a str)>);

impl<'a> ConcernSubject<'a> {
    const PROGRAM: Self = Self(None);

    fn new(kind: Kind, name: &'a str) -> Self {
        Self(Some((kind, name)))
    }

    fn name(self) -> Option<&'a str> {
        self.0.map(|(_, name)| name)
    }

    fn concern(self, cause: ConcernCause, urgency: Urgency, text: &str) -> Concern {
        Concern {
            id: self.0.map_or_else(|| cause.to_string(), |(kind, name)| format!("{kind}:{name}:{cause}")),
            cause,
            kind: self.0.map(|(kind, _)| kind),
            name: self.name().map(str::to_owned),
            reducer: None,
            urgency,
            is_fault: cause.is_fault(),
            text: sentence(text),
        }
    }
}
