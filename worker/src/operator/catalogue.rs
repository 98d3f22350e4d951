//! The catalogue of event types, from what has been published and what is registered.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use ensue_model::{
    ALERTS_SEQUENCE, Catalogue, ERASURES_SEQUENCE, EventCounts, EventType, EventTypeDetail, Kind,
    TypePublisher, UnmatchedFilter, record,
};

use super::{fields, queries::browsing};
use crate::{
    Error, Operator, Result,
    db::Conn,
    filter,
    log::{
        events,
        flows::{self, Flow, FlowOrigin},
        numbering,
    },
    names::{DEFAULT_SEQUENCE, check_name, nearest},
    runtime::registry::observers::{self, Declaration, Registered, Version},
};

impl Operator {
    /// Returns every type of event, with who publishes it and who takes it, and the filters that nothing has matched.
    pub async fn catalogue(&self) -> Result<Catalogue> {
        self.read_catalogue(&mut self.engine.store.connect().await?).await
    }

    /// Returns one type of the catalogue, with the fields of its latest events and a sample.
    pub async fn event_type(&self, sequence: &str, name: &str) -> Result<EventTypeDetail> {
        let conn = &mut self.engine.store.connect().await?;
        let mut types = self.read_catalogue(conn).await?.types;
        types.retain(|one| one.sequence == sequence);
        let Some(event_type) = types.iter().find(|one| one.name == name).cloned() else {
            let nearest = nearest(name, types.iter().map(|one| one.name.as_str()));
            let hint = nearest.map(|other| format!("; did you mean `{other}`?")).unwrap_or_default();
            return Err(Error::NotFound(format!(
                "the sequence `{sequence}` has had no event of the type `{name}`{hint}"
            )));
        };
        let last = event_type.last_position.unwrap_or(0);
        let data = browsing::latest_data(conn, sequence, name, last).await?;
        let sample = browsing::whole(conn, sequence, last).await?.map(|(event, _)| event);
        Ok(record!(EventTypeDetail {
            event_type,
            fields: fields::seen_in(&data),
            sampled: data.len() as u32,
            sample
        }))
    }

    pub(super) async fn read_catalogue(&self, conn: &mut Conn<'_>) -> Result<Catalogue> {
        numbering::number_all(conn).await?;
        let (registered, now) = (observers::all(conn).await?, events::now(conn).await?);
        let (mut types, mut uncounted, mut unlisted, mut incomplete) = (BTreeMap::new(), 0, 0, Vec::new());
        // The private sequences of inbound sources and guards have names that no program can give.
        for sequence in numbering::heads(conn).await?.into_keys().filter(|name| check_name(name).is_ok()) {
            let (flows, skipped) = flows::read(conn, &sequence).await?;
            uncounted += skipped;
            if skipped > 0 || flows.0.contains_key("") {
                incomplete.push(sequence.clone());
            }
            for (name, origins) in flows.0 {
                let seen = seen_type(&sequence, &name, &origins, &registered, now);
                match name.is_empty() {
                    true => unlisted += seen.counts.total,
                    false => _ = types.insert((sequence.clone(), name), seen),
                }
            }
        }

        for Registered { declared, .. } in &registered {
            let Some(name) = self.engine.program.feature_of(declared.kind).publishes(declared)? else {
                continue;
            };
            let unseen = || seen_type(&declared.sequence, &name, &BTreeMap::new(), &registered, now);
            let publishers =
                &mut types.entry((declared.sequence.clone(), name.clone())).or_insert_with(unseen).publishers;
            if publishers.iter().all(|one| (&one.name, one.kind) != (&declared.name, Some(declared.kind))) {
                let (name, kind) = (declared.name.clone(), Some(declared.kind));
                publishers.push(record!(TypePublisher {
                    name,
                    kind,
                    counts: EventCounts::default(),
                    last_seen: None
                }));
                publishers.sort_by(|one, other| one.name.cmp(&other.name));
            }
        }

        let follows_log = |one: &&Declaration| {
            self.engine.program.feature_of(one.kind).follows_log() && check_name(&one.sequence).is_ok()
        };
        let followers = Vec::from_iter(registered.iter().map(|one| &one.declared).filter(follows_log));
        let mut types = Vec::from_iter(types.into_values());
        types.sort_by_key(|one| (one.sequence != DEFAULT_SEQUENCE, one.is_ensues_own()));
        for one in &mut types {
            let takes = |follower: &&&Declaration| {
                follower.sequence == one.sequence
                    && follower.versions.iter().any(|version| version.events.matches(&one.name))
            };
            one.takers = followers.iter().filter(takes).map(|follower| follower.name.clone()).collect();
        }
        let judged = followers.iter().filter(|follower| !incomplete.contains(&follower.sequence));
        let unmatched = judged.flat_map(|follower| unmatched(follower, &types)).collect();
        Ok(record!(Catalogue { types, unmatched, uncounted, unlisted }))
    }
}

fn seen_type(
    sequence: &str,
    name: &str,
    origins: &BTreeMap<FlowOrigin, Flow>,
    registered: &[Registered],
    now: DateTime<Utc>,
) -> EventType {
    let mut publishers = Vec::<TypePublisher>::new();
    for (origin, flow) in origins {
        let (FlowOrigin::Name(name) | FlowOrigin::Source(name)) = origin;
        let kind = registered.iter().find(|one| one.declared.name == *name).map(|one| one.declared.kind);
        // Only these two kinds give their own name as the source. An application may be named like any other.
        let kind = kind.filter(|kind| {
            matches!(origin, FlowOrigin::Name(_)) || matches!(kind, Kind::Inbound | Kind::Poller)
        });
        let (counts, last_seen) = (flow.counts(now), Some(flow.last_at));
        match publishers.iter_mut().find(|one| (&one.name, one.kind) == (name, kind)) {
            Some(same) => {
                (same.counts, same.last_seen) = (same.counts + counts, same.last_seen.max(last_seen))
            }
            None => publishers.push(record!(TypePublisher { name: name.clone(), kind, counts, last_seen })),
        }
    }
    publishers.sort_by(|one, other| one.name.cmp(&other.name));
    record!(EventType {
        sequence: sequence.to_owned(),
        name: name.to_owned(),
        counts: publishers.iter().fold(EventCounts::default(), |sum, one| sum + one.counts),
        last_seen: origins.values().map(|flow| flow.last_at).max(),
        last_position: origins.values().map(|flow| flow.last_position).max(),
        publishers,
        takers: Vec::new(),
    })
}

/// Returns the patterns of an observer's latest version that match no type. It is usual for a receiver of alerts or
/// erasures to have had none.
fn unmatched(follower: &Declaration, types: &[EventType]) -> Vec<UnmatchedFilter> {
    let is_ensues_own = [ALERTS_SEQUENCE, ERASURES_SEQUENCE].contains(&follower.sequence.as_str());
    let Some(version) = follower.versions.last().filter(|_| !is_ensues_own) else { return Vec::new() };
    let own = Vec::from_iter(
        types.iter().filter(|one| one.sequence == follower.sequence).map(|one| one.name.as_str()),
    );
    let is_matched = |pattern: &str| {
        own.iter().any(|name| filter::matches(pattern, name)) || is_upcast_to(version, &own, pattern)
    };
    let unmatched = version.types().0.iter().filter(|pattern| !is_matched(pattern));
    let explain = |pattern: &String| {
        let elsewhere = types.iter().find(|one| pattern != "*" && filter::matches(pattern, &one.name));
        record!(UnmatchedFilter {
            observer: follower.name.clone(),
            sequence: follower.sequence.clone(),
            pattern: pattern.clone(),
            // A type that the observer takes already is not the one that was meant.
            nearest: nearest(pattern, own.iter().copied().filter(|name| !version.events.matches(name)))
                .map(str::to_owned),
            elsewhere: elsewhere.map(|one| one.sequence.clone()),
        })
    };
    unmatched.map(explain).collect()
}

/// Returns whether the version's upcasts can turn one of the stored types into one that matches the pattern.
fn is_upcast_to(version: &Version, stored: &[&str], pattern: &str) -> bool {
    let origins = crate::upcast::stored_types(&version.definition.upcasts, &filter::Filter::new([pattern]));
    stored.iter().any(|name| origins.matches(name))
}
