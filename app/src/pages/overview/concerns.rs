//! Reads the status as an operator would, and says in sentences what needs doing.

use chrono::{DateTime, TimeDelta, Utc};
use ensue_model::{
    GenerationState, Kind, MessageState, ObserverStatus, PollerStatus, ReducerStatus, RefusalCause,
    RefusedRequests, Status,
};

use crate::{
    format::{self, counted, sentence},
    pages::{journal_size, sources::is_recent},
    paths,
};

/// An event that has waited this long is not just passing through.
const LONG_WAIT: TimeDelta = TimeDelta::seconds(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// Some work will not happen unless someone acts, or something else recovers.
    Stopped,
    Slowed,
    /// Nothing is wrong, and a step waits for an operator.
    Ready,
}

impl Urgency {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::Slowed => "slowed",
            Self::Ready => "ready",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Concern {
    /// Stays the same while the figures in the text change.
    pub id: String,
    pub urgency: Urgency,
    pub text: String,
    pub remedy: &'static str,
    pub href: String,
}

/// The most urgent first. `is_stale` says that no later status can be had.
pub(super) fn of(status: &Status, is_stale: bool) -> Vec<Concern> {
    let mut list = List { concerns: Vec::new(), name: "", has_workers: status.workers > 0 };
    if is_stale {
        let text =
            format!("How things stand now is not known. This page is from {}", format::moment(status.at));
        list.add(Urgency::Stopped, text, "See the workers", paths::href(paths::WORKERS));
    }
    if !list.has_workers {
        let text = "No worker is alive, so nothing runs".to_owned();
        list.add(Urgency::Stopped, text, "See the workers", paths::href(paths::WORKERS));
    }
    for observer in &status.observers {
        list.name = &observer.name;
        list.observer(observer, status.at);
        observer.refused.iter().for_each(|refused| list.refused(refused, status.at));
        observer.reducer.iter().for_each(|reducer| list.reducer(reducer));
    }
    list.name = "The server";
    status.unknown_routes.iter().for_each(|refused| list.refused(refused, status.at));
    for poller in &status.pollers {
        list.name = &poller.name;
        list.poller(poller);
    }
    list.concerns.sort_by_key(|concern| concern.urgency);
    list.concerns
}

struct List<'a> {
    concerns: Vec<Concern>,
    /// What is being looked at.
    name: &'a str,
    /// With none, that is said once, and not again for each observer.
    has_workers: bool,
}

impl List<'_> {
    fn add(&mut self, urgency: Urgency, text: String, remedy: &'static str, href: String) {
        let kind = format!("{} {remedy} ", self.name);
        let id =
            format!("{kind}{}", self.concerns.iter().filter(|other| other.id.starts_with(&kind)).count());
        self.concerns.push(Concern { id, urgency, text: sentence(&text), remedy, href });
    }

    fn observer(&mut self, observer: &ObserverStatus, now: DateTime<Utc>) {
        let name = self.name;
        let (see, queue) = match observer.kind {
            Kind::Inbound => ("See the source", paths::href(paths::SOURCES)),
            _ => ("See its queue", paths::queue(name, None)),
        };
        let waiting = match observer.waiting {
            0 => String::new(),
            count => format!(", with {} waiting", format::estimate(count, observer.waiting_estimated)),
        };
        if let Some(hot) = observer.reducer.as_ref().and_then(ReducerStatus::stranded) {
            let text = format!("{name} stands still, because version {} is no longer deployed", hot.version);
            self.add(Urgency::Stopped, text, "Replay it", paths::reducer(name));
        } else if !observer.served && self.has_workers {
            let text =
                format!("No live worker has the code of {name}{waiting}. Start one that has, or forget it");
            self.add(Urgency::Stopped, text, see, queue.clone());
        } else if let Some(cause) = &observer.pause_cause {
            let text = format!(
                "{name} is paused{waiting}, because {cause}. Mend its URL or the receiver, and resume it"
            );
            self.add(Urgency::Stopped, text, see, queue.clone());
        } else if observer.paused {
            self.add(Urgency::Slowed, format!("{name} is paused{waiting}"), see, queue.clone());
        } else if let Some(trouble) = &observer.trouble {
            self.add(
                Urgency::Stopped,
                format!("{name} cannot go on{waiting} ({trouble})"),
                see,
                queue.clone(),
            );
        } else if let Some(since) =
            observer.waiting_since.filter(|since| observer.served && now - *since > LONG_WAIT)
        {
            let span = format::span(since, now);
            let text = match observer.retrying {
                0 => format!("{name} is {span} behind{waiting}"),
                count => {
                    format!("{name} is retrying {}, and its oldest wait is {span}", counted(count, "message"))
                }
            };
            self.add(Urgency::Slowed, text, see, queue.clone());
        }

        let held = match observer.held {
            0 => String::new(),
            count => format!(", and {} held up", counted(count, "later one")),
        };
        if let Some(note) = observer.undeployed_note() {
            let text = format!("{name} has {note}{held}");
            self.add(Urgency::Stopped, text, "Deploy it, or discard", paths::failed_of(name));
        }
        if let failed @ 1.. = journal_size(observer).saturating_sub(observer.undeployed) {
            let elsewhere = match journal_size(observer) - observer.failed {
                0 => String::new(),
                count => format!(" ({} in a replay or a rollback)", format::count(count)),
            };
            let text = format!("{name} has {}{elsewhere}{held}", counted(failed, "failed message"));
            self.add(Urgency::Stopped, text, "Retry or discard", paths::failed_of(name));
        } else if observer.retrying > 0 && observer.held > 0 && observer.trouble.is_none() {
            let text = format!("{name} has {} to try again{held}", counted(observer.retrying, "message"));
            self.add(
                Urgency::Slowed,
                text,
                "See the retries",
                paths::queue(name, Some(MessageState::Retrying)),
            );
        }
        if observer.backfill.as_ref().is_some_and(|backfill| !backfill.running) {
            self.add(
                Urgency::Slowed,
                format!("A backfill of {name} was interrupted"),
                "Resume or cancel",
                queue + "#backfill",
            );
        }
    }

    fn refused(&mut self, refused: &RefusedRequests, now: DateTime<Utc>) {
        if !is_recent(refused, now) {
            return;
        }
        // After a 503 a sender tries again, and a request that is no `POST` is seldom a sender's.
        let urgency = match refused.cause {
            RefusalCause::Busy | RefusalCause::Paused | RefusalCause::NotStored | RefusalCause::Method => {
                Urgency::Slowed
            }
            _ => Urgency::Stopped,
        };
        let (requests, cause) = (counted(refused.count, "request"), refused.cause.description());
        let age = format::span(refused.last, now);
        let text = format!("{} has refused {requests} for {cause}, the latest {age} ago", self.name);
        self.add(urgency, text, "See the refusals", paths::href(paths::SOURCES));
    }

    fn reducer(&mut self, reducer: &ReducerStatus) {
        let name = self.name;
        for sink in &reducer.sinks {
            let subject = format!("The sink {} of {name}", sink.name);
            let (urgency, text) = match &sink.trouble {
                _ if !sink.served && self.has_workers => {
                    (Urgency::Stopped, format!("{subject} has no live worker"))
                }
                _ if sink.paused => (Urgency::Slowed, format!("{subject} is paused")),
                Some(trouble) => (Urgency::Stopped, format!("{subject} is behind: {trouble}")),
                None => continue,
            };
            self.add(urgency, text, "See the sink", paths::reducer(name));
        }
        let returning = reducer.generation(GenerationState::Retired).filter(|retired| retired.swapping);
        if let Some(why) =
            returning.and_then(|returning| returning.risk.as_ref().or(returning.trouble.as_ref()))
        {
            let text = format!("The rollback of {name} waits: {why}");
            self.add(Urgency::Slowed, text, "See the rollback", paths::reducer(name));
        }
        let Some(cold) = reducer.generation(GenerationState::Cold) else { return };
        let subject = format!("The replay of {name}");
        let (urgency, text) = match (&cold.trouble, &cold.risk) {
            (Some(trouble), _) => (Urgency::Slowed, format!("{subject} cannot go on ({trouble})")),
            _ if cold.paused => (Urgency::Slowed, format!("{subject} is paused")),
            _ if !cold.served && self.has_workers => (
                Urgency::Slowed,
                format!("{subject} stands still, because no worker has version {}", cold.version),
            ),
            _ if !cold.caught_up || returning.is_some() => return,
            (None, Some(risk)) => (Urgency::Slowed, format!("{subject} needs your consent to swap: {risk}")),
            _ if cold.ready => (Urgency::Ready, format!("{subject} has caught up, and is ready to swap")),
            _ => return,
        };
        self.add(urgency, text, "See the replay", paths::reducer(name));
    }

    fn poller(&mut self, poller: &PollerStatus) {
        let subject = format!("The poller {}", self.name);
        let standstill = match &poller.trouble {
            _ if !poller.served && self.has_workers => {
                Some((Urgency::Stopped, format!("{subject} has no live worker")))
            }
            _ if poller.paused => Some((Urgency::Slowed, format!("{subject} is paused"))),
            Some(error) => Some((Urgency::Stopped, format!("{subject} cannot poll: {error}"))),
            None => poller
                .long_lag()
                .map(|lag| (Urgency::Slowed, format!("{subject} is {} behind", format::seconds(lag)))),
        };
        let odd = poller.odd_rows.notes().into_iter().map(|note| format!("{subject} has {note}"));
        let warnings = poller.warnings.iter().map(|warning| format!("{subject} warns: {warning}"));
        let withheld = (poller.withheld_deletes > 0).then(|| {
            let deletes = counted(poller.withheld_deletes, "delete");
            (Urgency::Stopped, format!("{subject} has withheld {deletes} since its settings were edited"))
        });
        for (urgency, text) in standstill
            .into_iter()
            .chain(withheld)
            .chain(odd.chain(warnings).map(|text| (Urgency::Slowed, text)))
        {
            self.add(urgency, text, "See the source", paths::href(paths::SOURCES));
        }
    }
}
