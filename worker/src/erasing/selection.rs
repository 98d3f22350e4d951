//! Tells which events a selection chooses, and searches the log for them.

use std::sync::Arc;

use ensue_model::EventSelection;
use futures_util::{StreamExt, stream};
use tokio::task::JoinSet;

use crate::{
    Error, RecordedEvent, Result,
    db::{Rows, Sql},
    expression::{EventValues, Expression, Variables},
    filter::Filter,
    json,
    log::{events, pruning},
    names::{check_name, check_text},
    runtime::Engine,
    upcast::UpcastChain,
};

/// How many positions one task of a search reads.
const POSITIONS_PER_TASK: i64 = 4000;
/// With this many tasks, the database reads the next events while the last are tested.
const TASKS_AT_ONCE: usize = 3;

pub(crate) struct CompiledSelection {
    pub(crate) given: EventSelection,
    condition: Option<Expression>,
    pub(super) upcasts: UpcastChain,
}

/// What a selection makes of an event.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Match {
    Yes,
    No,
    /// The condition or an upcast fails on the event.
    Undecided,
}

/// What a search has found in one part of the log.
#[derive(Default)]
pub(crate) struct Matches {
    pub(crate) events: Vec<RecordedEvent>,
    pub(crate) undecided: u64,
}

impl CompiledSelection {
    pub(crate) fn new(given: EventSelection, upcasts: UpcastChain) -> Result<Self> {
        if given.streams.is_empty() && given.ids.is_empty() && given.condition.is_none() {
            return Err(Error::InvalidArgument(
                "choose the events by a stream, an id or a condition".to_owned(),
            ));
        }
        let sequence = given.sequence.as_deref().map_or(Ok(()), check_name);
        sequence
            .map_err(|cause| format!("the sequence {cause}"))
            .and_then(|()| given.streams.iter().try_for_each(|stream| check_text("the stream", stream)))
            .and_then(|()| given.ids.iter().try_for_each(|id| check_text("the id", id)))
            .map_err(Error::InvalidArgument)?;
        let condition = given.condition.as_deref().map(|source| Expression::parse(source, Variables::Event));
        let invalid = |error| Error::InvalidArgument(format!("the condition is not valid: {error}"));
        Ok(Self { condition: condition.transpose().map_err(invalid)?, given, upcasts })
    }

    /// Whether the selection looks in a sequence. A feature's private sequence has a name that no user can give.
    pub(crate) fn covers(&self, sequence: &str) -> bool {
        self.given.sequence.as_ref().map_or_else(|| check_name(sequence).is_ok(), |own| own == sequence)
    }

    pub(crate) fn test(&self, stored: &RecordedEvent) -> Match {
        let is_among =
            |names: &[String], own| names.is_empty() || names.iter().any(|name| Some(&**name) == own);
        let (EventSelection { streams, ids, .. }, meta) = (&self.given, &stored.meta);
        if !is_among(streams, meta.stream()) || !is_among(ids, Some(meta.id())) {
            return Match::No;
        }
        let Some(condition) = &self.condition else { return Match::Yes };
        let today = self.upcasts.apply(stored);
        match condition.test(&EventValues::new(today.as_deref().unwrap_or(stored)), None) {
            Ok(true) => Match::Yes,
            Ok(false) if today.is_ok() => Match::No,
            _ if stored.is_wholly_erased() => Match::No,
            _ => Match::Undecided,
        }
    }

    /// Returns the paths of an event's values, in today's shape.
    pub(crate) fn paths_in(&self, stored: &RecordedEvent) -> Vec<String> {
        let today = self.upcasts.apply(stored);
        let leaves = today.as_deref().unwrap_or(stored).json().map(json::leaves).unwrap_or_default();
        leaves.into_iter().map(|(path, _)| path).collect()
    }

    /// Gives the chosen events of a sequence, up to the position `head`, in order.
    pub(crate) async fn search(
        self: &Arc<Self>,
        engine: &Arc<Engine>,
        (sequence, head): (&str, i64),
    ) -> Result<stream::BoxStream<'static, Result<Matches>>> {
        let parts = match self.look_up(engine, sequence, head).await? {
            Some(all) => Vec::from_iter(
                all.chunks(POSITIONS_PER_TASK as usize).map(|some| SearchPart::At(some.to_vec())),
            ),
            None => {
                let pruned_to = pruning::pruned_to(&mut engine.store.connect().await?, sequence).await?;
                let starts = (pruned_to..head).step_by(POSITIONS_PER_TASK as usize);
                let ranges =
                    starts.map(|after| SearchPart::Range(after, head.min(after + POSITIONS_PER_TASK)));
                [SearchPart::Range(0, pruned_to.min(head))].into_iter().chain(ranges).collect()
            }
        };
        let (selection, engine, sequence) = (self.clone(), engine.clone(), sequence.to_owned());
        let tasks = stream::iter(parts).map(move |part| {
            // A set aborts its task when the search is dropped.
            let mut task =
                JoinSet::from_iter([selection.clone().read(engine.clone(), sequence.clone(), part)]);
            async move { task.join_next().await.and_then(|joined| joined.ok()) }
        });
        let stopped = || Err(Error::Unavailable("the search of the log was stopped".to_owned()));
        Ok(tasks.buffered(TASKS_AT_ONCE).map(move |found| found.unwrap_or_else(stopped)).boxed())
    }

    /// Returns the positions of the events with the selection's ids or streams, if it has any of those.
    async fn look_up(&self, engine: &Engine, sequence: &str, head: i64) -> Result<Option<Vec<i64>>> {
        let (names, is_named) = match &self.given {
            EventSelection { ids, .. } if !ids.is_empty() => (ids, "e.sequence || '' = {sequence} AND e.id"),
            EventSelection { streams, .. } if !streams.is_empty() => {
                (streams, "e.sequence = {sequence} AND e.stream")
            }
            _ => return Ok(None),
        };
        let mut positions: Vec<i64> = Sql::new(
            "SELECT e.position FROM ensue._events e
            WHERE {is_named} {pg: = ANY(ARRAY({wanted}))} {sqlite: IN ({wanted})} AND e.position + 0 <= {head}",
        )
        .nested("is_named", is_named)
        .nested("wanted", "SELECT name FROM {names} g")
        .rows("names", Rows::default().texts("name", names.iter().map(String::as_str)))
        .bind("sequence", sequence)
        .bind("head", head)
        .all(&mut engine.store.connect().await?, |row| row.get())
        .await?;
        positions.sort_unstable();
        Ok(Some(positions))
    }

    async fn read(
        self: Arc<Self>,
        engine: Arc<Engine>,
        sequence: String,
        part: SearchPart,
    ) -> Result<Matches> {
        let (mut found, mut next) = (Matches::default(), Some(part));
        while let Some(part) = next {
            let conn = &mut engine.store.connect().await?;
            let page = match &part {
                SearchPart::At(positions) => events::at(conn, &sequence, positions.clone()).await?,
                SearchPart::Range(after, until) => {
                    events::range(
                        conn,
                        &sequence,
                        (*after, *until),
                        &Filter::all(),
                        POSITIONS_PER_TASK as u32,
                    )
                    .await?
                }
            };
            next = page.events.last().filter(|_| page.cut).and_then(|last| part.after(last.position()));
            for event in page.events {
                match self.test(&event) {
                    Match::Yes => found.events.push(event),
                    Match::Undecided => found.undecided += 1,
                    Match::No => {}
                }
            }
        }
        Ok(found)
    }
}

/// The part of a sequence that one task reads.
enum SearchPart {
    At(Vec<i64>),
    /// The events with `after < position <= until`.
    Range(i64, i64),
}

impl SearchPart {
    /// Returns what is left of the part after a position, if anything is.
    fn after(self, last: i64) -> Option<Self> {
        match self {
            Self::At(mut positions) => {
                positions.retain(|position| *position > last);
                (!positions.is_empty()).then_some(Self::At(positions))
            }
            Self::Range(_, until) => (last < until).then_some(Self::Range(last, until)),
        }
    }
}
