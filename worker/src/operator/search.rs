//! Searches of the log and of the journal by a condition. No index helps with one, so each step reads a bounded number of
//! events and tests them here.

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use ensue_model::{EventFilter, FailedPage, JournalFilter, LoggedEvent, MessageState, SearchStep, record};

use super::{journal::check_for, log::SEARCH_TIME_LIMIT, queries::browsing};
use crate::{
    Error, Operator, RecordedEvent, Result,
    db::Conn,
    expression::{EventValues, Expression, Variables},
    filter::Filter,
    log::events,
    runtime::{
        journal::{self, Selection},
        operator::MAX_PAGE,
    },
};

/// How many positions one step of a scan covers.
const POSITIONS_PER_STEP: i64 = 2500;

/// How many events one step tests, of those that an index or the journal leads to.
const CANDIDATES_PER_STEP: u32 = 500;

/// A search's condition, and how it has fared so far.
pub(super) struct Condition {
    expression: Expression,
    pub(super) step: SearchStep,
}

impl Condition {
    pub(super) fn parse(source: &str) -> Result<Self> {
        let expression = Expression::parse(source, Variables::Event)
            .map_err(|error| Error::InvalidArgument(format!("the condition cannot be read: {error}")))?;
        Ok(Self { expression, step: SearchStep::default() })
    }

    /// Tests the newest of the filter's events with `after < position < before`. Returns up to `wanted` that match, newest
    /// first, and the position after which all have been tested.
    pub(super) async fn scan(
        &mut self,
        conn: &mut Conn<'_>,
        sequence: &str,
        filter: &EventFilter,
        (after, before): (i64, i64),
        wanted: u32,
    ) -> Result<(Vec<LoggedEvent>, i64)> {
        let (after, types) =
            (after.max(before - 1 - POSITIONS_PER_STEP), Filter::of(filter.event_type.as_deref()));
        let is_in_time = |event: &&RecordedEvent| {
            let time = event.meta.time();
            filter.since.is_none_or(|since| time >= since) && filter.until.is_none_or(|until| time < until)
        };
        let (mut matching, mut read) = (Vec::new(), Some(after));
        while let Some(after) = read {
            let page =
                events::range(conn, sequence, (after, before - 1), &types, POSITIONS_PER_STEP as u32 + 1)
                    .await?;
            matching.extend(
                page.events
                    .iter()
                    .filter(is_in_time)
                    .filter(|event| self.test(event))
                    .map(RecordedEvent::position),
            );
            read = page.events.last().filter(|_| page.cut).map(RecordedEvent::position);
        }
        let newest = &matching[matching.len().saturating_sub(wanted as usize)..];
        Ok((if newest.is_empty() { Vec::new() } else { browsing::at(conn, sequence, newest).await? }, after))
    }

    /// Works like [`scan`](Self::scan), for a filter that an index leads to.
    pub(super) async fn search_by_index(
        &mut self,
        conn: &mut Conn<'_>,
        sequence: &str,
        filter: &EventFilter,
        (after, before): (i64, i64),
    ) -> Result<(Vec<LoggedEvent>, i64)> {
        let mut found =
            browsing::search(conn, sequence, filter, (after, before), CANDIDATES_PER_STEP).await?;
        let oldest = found.last().filter(|_| found.len() == CANDIDATES_PER_STEP as usize);
        let after = oldest.map_or(after, |event| event.position - 1);
        self.retain(conn, &mut found).await.map(|()| (found, after))
    }

    /// Keeps those of the listed events that match.
    pub(super) async fn retain(&mut self, conn: &mut Conn<'_>, listed: &mut Vec<LoggedEvent>) -> Result<()> {
        let mut matching = HashSet::new();
        let places = Vec::from_iter(listed.iter().map(|event| (event.sequence.as_str(), event.position)));
        visit(conn, places, |event| {
            if self.test(event) {
                matching.insert((event.meta.sequence().to_owned(), event.position()));
            }
        })
        .await?;
        listed.retain(|event| matching.contains(&(event.sequence.clone(), event.position)));
        Ok(())
    }

    fn test(&mut self, event: &RecordedEvent) -> bool {
        self.step.tested += 1;
        self.expression.test(&EventValues::new(event), None).unwrap_or_else(|error| {
            self.step.undecided += 1;
            self.step.error.get_or_insert_with(|| error.to_string());
            false
        })
    }
}

/// Reads the events at these sequences and positions, a page at a time.
async fn visit(
    conn: &mut Conn<'_>,
    places: Vec<(&str, i64)>,
    mut visit: impl FnMut(&RecordedEvent),
) -> Result<()> {
    let mut by_sequence = BTreeMap::<_, Vec<_>>::new();
    places
        .into_iter()
        .for_each(|(sequence, position)| by_sequence.entry(sequence).or_default().push(position));
    for (sequence, mut positions) in by_sequence {
        positions.sort_unstable();
        positions.dedup();
        let mut unread = positions.as_slice();
        while !unread.is_empty() {
            events::next_of(conn, sequence, &mut unread).await?.iter().for_each(&mut visit);
        }
    }
    Ok(())
}

impl Operator {
    /// Returns a page of the failed messages of whose events an expression is true, newest first. It reads the journal for
    /// two seconds at most. To go on, give this page's `next` as `before`.
    ///
    /// An edited message is tested with its edit.
    pub async fn search_failed(
        &self,
        filter: &JournalFilter,
        condition: &str,
        before: Option<i64>,
        limit: u32,
    ) -> Result<FailedPage> {
        self.search_failed_within(filter, condition, (before, limit), SEARCH_TIME_LIMIT).await
    }

    /// Works like [`search_failed`](Self::search_failed), but takes no further step once this time has passed.
    #[doc(hidden)]
    pub async fn search_failed_within(
        &self,
        filter: &JournalFilter,
        condition: &str,
        (mut before, limit): (Option<i64>, u32),
        time: Duration,
    ) -> Result<FailedPage> {
        let (mut condition, limit) = (Condition::parse(condition)?, limit.clamp(1, MAX_PAGE));
        let (began, conn) = (Instant::now(), &mut self.engine.store.connect().await?);
        check_for(conn, filter, MessageState::Failed).await?;
        let mut ids = Vec::new();
        loop {
            let candidates = journal::candidates(conn, filter, before, CANDIDATES_PER_STEP).await?;
            let places = Vec::from_iter(candidates.iter().map(|one| (one.sequence.as_str(), one.position)));
            visit(conn, places, |event| {
                for one in candidates
                    .iter()
                    .filter(|one| (one.position, &*one.sequence) == (event.position(), event.meta.sequence()))
                {
                    let edited = one.edit.clone().map(|data| {
                        let mut edited = event.clone();
                        edited.replace_data(data);
                        edited
                    });
                    ids.extend(condition.test(edited.as_ref().unwrap_or(event)).then_some(one.id));
                }
            })
            .await?;
            before = candidates
                .last()
                .filter(|_| candidates.len() == CANDIDATES_PER_STEP as usize)
                .map(|one| one.id);
            if before.is_none() || ids.len() > limit as usize || began.elapsed() >= time {
                break;
            }
        }
        ids.sort_unstable_by(|one, other| other.cmp(one));
        let next = ids.split_off(ids.len().min(limit as usize)).first().map(|id| id + 1).or(before);
        let matching = JournalFilter::default().ids(ids);
        let messages = journal::list(
            conn,
            &self.engine.program,
            Selection::Failed(&matching),
            (None, limit),
            journal::PREVIEW,
        )
        .await?;
        Ok(record!(FailedPage { messages, next, search: condition.step }))
    }
}
