//! An operator's search of the log.

use std::time::{Duration, Instant};

use ensue_model::{EventFilter, EventPage, record};

use super::{queries::browsing, search::Condition};
use crate::{
    Error, Operator, Result,
    filter::Filter,
    log::{numbering, spans},
    names::DEFAULT_SEQUENCE,
    runtime::operator::{MAX_PAGE, check_times, refuse_nul},
};

/// How many positions one query reads when no index helps.
pub(super) const POSITIONS_PER_SCAN: i64 = 50_000;
/// After this long, a search returns what it has found so far, with the position to go on from.
pub(super) const SEARCH_TIME_LIMIT: Duration = Duration::from_secs(2);

impl Operator {
    /// Returns a page of the matching events, newest first. For the next page, give this page's `next` as `before`. In
    /// a search of one sequence, that number is a position.
    ///
    /// A stream, an id or a correlation id is found at once. Types, times and a condition are found by reading those
    /// parts of the log that may have them, for two seconds at most in one call.
    pub async fn events(&self, filter: &EventFilter, before: Option<i64>, limit: u32) -> Result<EventPage> {
        self.events_within(filter, before, limit, SEARCH_TIME_LIMIT).await
    }

    /// Works like [`events`](Self::events), but takes no further step once this time has passed.
    #[doc(hidden)]
    pub async fn events_within(
        &self,
        filter: &EventFilter,
        before: Option<i64>,
        limit: u32,
        time: Duration,
    ) -> Result<EventPage> {
        refuse_nul(
            [&filter.sequence, &filter.stream, &filter.id, &filter.correlation_id].map(Option::as_deref),
        )?;
        Filter::of(filter.event_type.as_deref()).check().map_err(Error::InvalidArgument)?;
        check_times(filter.since, filter.until)?;
        let mut condition = filter.condition.as_deref().map(Condition::parse).transpose()?;
        let (began, conn) = (Instant::now(), &mut self.engine.store.connect().await?);
        let limit = limit.clamp(1, MAX_PAGE);
        if filter.sequence.is_none() && filter.correlation_id.is_some() {
            numbering::number_all(conn).await?;
            let mut found = browsing::chain(conn, filter, before.unwrap_or(i64::MAX), limit + 1).await?;
            let next = found.split_off(found.len().min(limit as usize)).first().map(|(serial, _)| serial + 1);
            let mut events = found.into_iter().map(|(_, event)| event).collect();
            if let Some(condition) = &mut condition {
                condition.retain(conn, &mut events).await?;
            }
            return Ok(record!(EventPage {
                events,
                next,
                search: condition.map(|condition| condition.step)
            }));
        }

        let sequence = filter.sequence.as_deref().unwrap_or(DEFAULT_SEQUENCE);
        let end = numbering::settled_head(conn, sequence).await? + 1;
        let (summarised, is_indexed) = (spans::end(conn, sequence).await?, browsing::is_indexed(filter));
        let (mut events, mut before) = (Vec::new(), before.map_or(end, |before| before.min(end)));
        while before > 1 {
            // Each round searches one range below `before`. An index covers the whole log at once. Without one, the end
            // of the log that has no spans yet is read in steps, and the spans say where to look in the rest.
            let after = if is_indexed {
                0
            } else if before - 1 > summarised {
                (before - 1 - POSITIONS_PER_SCAN).max(summarised)
            } else {
                let (first, last) =
                    spans::last_candidate_range(conn, sequence, filter, before).await?.unwrap_or((1, 0));
                before = before.min(last + 1);
                first - 1
            };
            let (range, wanted) = ((after, before), limit + 1 - events.len() as u32);
            let (found, after) = match &mut condition {
                None => (browsing::search(conn, sequence, filter, range, wanted).await?, after),
                Some(condition) if is_indexed => {
                    condition.search_by_index(conn, sequence, filter, range).await?
                }
                Some(condition) => condition.scan(conn, sequence, filter, range, wanted).await?,
            };
            events.extend(found);
            before = after + 1;
            if events.len() > limit as usize || began.elapsed() >= time {
                break;
            }
        }
        if let Some(first_of_next) = events.split_off(events.len().min(limit as usize)).first() {
            before = first_of_next.position + 1;
        }
        let search = condition.map(|condition| condition.step);
        Ok(record!(EventPage { events, next: (before > 1).then_some(before), search }))
    }
}
