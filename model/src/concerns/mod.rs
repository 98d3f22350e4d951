//! Reads the status as an operator would, and says in sentences what needs attention.

mod observers;
mod reducers;
mod sources;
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
    /// Tells it from the other concerns, and stays the same while the figures in its text change.
    pub id: String,
    /// What is the matter.
    pub cause: ConcernCause,
    /// What `name` stands for.
    pub kind: Option<Kind>,
    /// The observer, poller or sink that it is about, unless it is about the whole program.
    pub name: Option<String>,
    /// For a sink, the reducer that it mirrors.
    pub reducer: Option<String>,
    /// How much it holds up.
    pub urgency: Urgency,
    /// All of it in a sentence or two, for people. The wording may change in any release.
    pub text: String,
}

impl Status {
    /// What needs attention, the most urgent first.
    pub fn concerns(&self) -> Vec<Concern> {
        let mut concerns = Vec::new();
        if self.workers == 0 {
            let text = "No worker is alive, so nothing runs";
            concerns.push(Subject::PROGRAM.concern(ConcernCause::NoWorker, Urgency::Stopped, text));
        }
        for observer in &self.observers {
            concerns.extend(observers::concerns(observer, self));
            let subject = Subject::new(observer.kind, &observer.name);
            concerns
                .extend(observer.refused.iter().filter_map(|one| sources::refused(subject, one, self.at)));
            concerns.extend(
                observer.reducer.iter().flat_map(|one| reducers::concerns(&observer.name, one, self)),
            );
        }
        concerns
            .extend(self.unknown_routes.and_then(|one| sources::refused(Subject::PROGRAM, &one, self.at)));
        concerns.extend(self.pollers.iter().flat_map(|poller| sources::poller(poller, self)));
        concerns.sort_by_key(|concern| concern.urgency);
        concerns
    }

    /// Whether the live workers lack something. With no worker at all, that is said once, and not for each name.
    fn lacks_code(&self, served: bool) -> bool {
        !served && self.workers > 0
    }
}

impl Concern {
    /// Sets its id apart, where one name can have several concerns of the same cause.
    fn distinguished_by(self, detail: impl std::fmt::Display) -> Self {
        Self { id: format!("{}:{detail}", self.id), ..self }
    }
}

/// What a concern is about: a registered name, or else the whole program.
#[derive(Clone, Copy)]
struct Subject<'a>(Option<(Kind, &'a str)>);

impl<'a> Subject<'a> {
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
            text: sentence(text),
        }
    }
}
