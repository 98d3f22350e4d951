//! The server functions through which pages read whatever is not in the status.

use ensue_model::{
    Activity, Alert, AuditEntry, AuditFilter, Catalogue, Cause, Diff, Erasure, EventFilter, EventPage,
    EventStory, EventTypeDetail, FailedMessage, FailedPage, Found, History, JournalFilter, Mark,
    MessageState, Operation, Period, Preview, QueuePage, StoredModel, StreamStory, Timer, TimerFilter,
    TimerPage, WorkerStatus,
};
use leptos::{prelude::*, server_fn::codec::Json};
use serde::{Deserialize, Serialize};

use crate::{command::Refusal, format::Times};

/// One page of a longer list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListPage<T> {
    pub rows: Vec<T>,
    /// The first row of the next page.
    pub next: Option<T>,
}

#[cfg(feature = "ssr")]
impl<T> ListPage<T> {
    /// Makes a page from the rows of a query that asked for one row more than `size`.
    fn of(mut rows: Vec<T>, size: u32) -> Self {
        let next = if rows.len() > size as usize { rows.pop() } else { None };
        Self { rows, next }
    }
}

/// A summary of the failed messages that match a filter, grouped by cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Triage {
    /// A filter that selects the messages that were counted, and none that has failed since.
    pub counted: JournalFilter,
    /// The largest groups.
    pub causes: Vec<Cause>,
    /// The number of groups, and then the number of messages.
    pub counts: (u64, u64),
    /// Whether there are more groups than were counted.
    pub capped: bool,
}

#[server(prefix = "/functions", name = ReadTriage, endpoint = "triage", input = Json)]
pub async fn triage(filter: JournalFilter) -> Result<Triage, Refusal> {
    const MAX_CAUSES_COUNTED: u32 = 1000;
    const MAX_CAUSES_SHOWN: usize = 50;
    let operator = expect_context::<ensue::Operator>();
    let mut causes = operator.causes(&filter, MAX_CAUSES_COUNTED).await?;
    let (groups, capped) = (causes.len() as u64, causes.len() == MAX_CAUSES_COUNTED as usize);
    let (messages, last) = match capped {
        true => operator.count_failed(&filter).await?,
        false => (causes.iter().map(|cause| cause.count).sum(), causes.iter().map(|cause| cause.last).max()),
    };
    causes.truncate(MAX_CAUSES_SHOWN);
    Ok(Triage {
        counted: filter.failed_until(last.unwrap_or_default()),
        causes,
        counts: (groups, messages),
        capped,
    })
}

/// Reads a failed message with all of its data, and the first few messages that are held behind it.
#[server(prefix = "/functions", endpoint = "message", input = Json)]
pub async fn message(id: i64) -> Result<Option<(FailedMessage, QueuePage)>, Refusal> {
    const MAX_HELD_SHOWN: u32 = 5;
    let operator = expect_context::<ensue::Operator>();
    let message = match operator.message(id).await {
        Err(ensue::Error::NotFound(_)) => return Ok(None),
        other => other?,
    };
    let held = match message.key.as_deref().filter(|_| message.held > 0) {
        Some(key) => {
            operator.queued(&message.observer, MessageState::Held, Some(key), None, MAX_HELD_SHOWN).await?
        }
        None => ensue_model::record!(QueuePage { messages: Vec::new(), next: None }),
    };
    Ok(Some((message, held)))
}

/// Checks the browser's session. The call fails only if the request does not reach this function, or if the browser is
/// now signed in as someone other than `user`, whom the page shows.
#[server(prefix = "/functions", endpoint = "ping", input = Json)]
pub async fn ping(user: Option<String>) -> Result<(), Refusal> {
    expect_context::<crate::Visit>().check_is(user.as_deref()).map_err(Refusal::because)
}

#[server(prefix = "/functions", endpoint = "backfill", input = Json)]
pub async fn preview_backfill(observer: String, times: Times) -> Result<Preview, Refusal> {
    Ok(crate::command::backfill(&expect_context(), &observer, times).preview().await?)
}

#[server(prefix = "/functions", endpoint = "operations", input = Json)]
pub async fn operations(limit: u32) -> Result<Vec<Operation>, Refusal> {
    Ok(expect_context::<ensue::Operator>().operations(limit).await?)
}

#[server(prefix = "/functions", endpoint = "queued", input = Json)]
pub async fn queued(
    observer: String,
    state: MessageState,
    key: Option<String>,
    after: Option<i64>,
) -> Result<QueuePage, Refusal> {
    const SIZE: u32 = 25;
    Ok(expect_context::<ensue::Operator>().queued(&observer, state, key.as_deref(), after, SIZE).await?)
}

/// How many rows a search by a condition finds before it stops.
pub(crate) const SEARCH_PAGE: u32 = 30;

/// Returns how long one step of a search by a condition may take. The first is short, since the page waits for it.
#[cfg(feature = "ssr")]
fn step_time(before: Option<i64>) -> std::time::Duration {
    std::time::Duration::from_millis(if before.is_some() { 400 } else { 20 })
}

#[server(prefix = "/functions", endpoint = "events", input = Json)]
pub async fn events(filter: EventFilter, before: Option<i64>) -> Result<EventPage, Refusal> {
    let operator = expect_context::<ensue::Operator>();
    Ok(match filter.condition {
        Some(_) => operator.events_within(&filter, before, SEARCH_PAGE, step_time(before)).await?,
        None => operator.events(&filter, before, SEARCH_PAGE).await?,
    })
}

#[server(prefix = "/functions", endpoint = "search-failed", input = Json)]
pub async fn search_failed(
    filter: JournalFilter,
    condition: String,
    before: Option<i64>,
) -> Result<FailedPage, Refusal> {
    let operator = expect_context::<ensue::Operator>();
    Ok(operator.search_failed_within(&filter, &condition, (before, SEARCH_PAGE), step_time(before)).await?)
}

#[server(prefix = "/functions", endpoint = "find", input = Json)]
pub async fn find(text: String) -> Result<Vec<Found>, Refusal> {
    Ok(expect_context::<ensue::Operator>().find(&text).await?)
}

#[server(prefix = "/functions", name = ReadCatalogue, endpoint = "catalogue", input = Json)]
pub async fn catalogue() -> Result<Catalogue, Refusal> {
    Ok(expect_context::<ensue::Operator>().catalogue().await?)
}

#[server(prefix = "/functions", name = ReadEventType, endpoint = "event-type", input = Json)]
pub async fn event_type(sequence: String, name: String) -> Result<EventTypeDetail, Refusal> {
    Ok(expect_context::<ensue::Operator>().event_type(&sequence, &name).await?)
}

#[server(prefix = "/functions", name = ReadStream, endpoint = "stream", input = Json)]
pub async fn stream(sequence: String, name: String) -> Result<StreamStory, Refusal> {
    Ok(expect_context::<ensue::Operator>().stream(&sequence, &name).await?)
}

#[server(prefix = "/functions", endpoint = "story", input = Json)]
pub async fn story(sequence: String, position: i64) -> Result<EventStory, Refusal> {
    Ok(expect_context::<ensue::Operator>().event(&sequence, position).await?)
}

/// Reads the type of the newest event in a sequence, as observers get it after the upcasts.
#[server(prefix = "/functions", endpoint = "newest-type", input = Json)]
pub async fn newest_type(sequence: String) -> Result<Option<String>, Refusal> {
    let operator = expect_context::<ensue::Operator>();
    let filter = EventFilter::default().sequence(sequence);
    let Some(newest) = operator.events(&filter, None, 1).await?.events.pop() else { return Ok(None) };
    let story = operator.event(&newest.sequence, newest.position).await?;
    Ok(Some(story.upcast.map_or(newest.event_type, |upcast| upcast.event_type)))
}

/// All that a set of charts shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChartData {
    pub period: Period,
    pub stretches: Vec<Activity>,
    pub marks: Vec<Mark>,
}

/// Reads the figures for a period. Without one it takes the last hour. But if all of the hour's figures are from the last
/// ten minutes, it takes the last five, less any time before the first figures.
#[server(prefix = "/functions", name = ReadActivity, endpoint = "activity", input = Json)]
pub async fn activity(observer: Option<String>, period: Option<Period>) -> Result<ChartData, Refusal> {
    const NEW_FOR_MINUTES: usize = 10;
    const FEWEST_STRETCHES: usize = 16;
    let (operator, observer) = (expect_context::<ensue::Operator>(), observer.as_deref());
    let mut shown = period.unwrap_or(Period::Hour);
    let mut stretches = operator.activity(observer, shown).await?;
    let is_blank = |one: &Activity| one.backlog.is_none() && one.done + one.failures == 0;
    if period.is_none() && stretches.iter().rev().skip(NEW_FOR_MINUTES).all(is_blank) {
        shown = Period::FiveMinutes;
        stretches = operator.activity(observer, shown).await?;
        let blank = stretches.iter().take_while(|one| is_blank(one)).count();
        stretches.drain(..blank.saturating_sub(1).min(stretches.len() - FEWEST_STRETCHES));
    }
    Ok(ChartData {
        period: shown,
        stretches,
        marks: one_for_each_deploy(&operator.marks(observer, shown).await?),
    })
}

/// Joins the marks of one deploy, which has one for each name that it has changed and for each worker.
#[cfg(feature = "ssr")]
fn one_for_each_deploy(marks: &[Mark]) -> Vec<Mark> {
    let is_deploy = |mark: &Mark| mark.kind == ensue_model::MarkKind::Deploy;
    let runs =
        marks.chunk_by(|one, next| is_deploy(one) && is_deploy(next) && (next.at - one.at).num_seconds() < 5);
    let join = |run: &[Mark]| {
        let mut first = run[0].clone();
        if run.len() > 1 {
            first.what += &format!(", with {}", crate::format::counted(run.len() as u64 - 1, "other change"));
        }
        first
    };
    runs.map(join).collect()
}

#[server(prefix = "/functions", endpoint = "timers", input = Json)]
pub async fn timers(filter: TimerFilter, after: Option<String>) -> Result<TimerPage, Refusal> {
    const SIZE: u32 = 25;
    Ok(expect_context::<ensue::Operator>().timers(&filter, after.as_deref(), SIZE).await?)
}

/// Reads a timer with all of its data, unless it has fired or been cancelled.
#[server(prefix = "/functions", name = ReadTimer, endpoint = "timer", input = Json)]
pub async fn timer(id: i64) -> Result<Option<Timer>, Refusal> {
    match expect_context::<ensue::Operator>().timer(id).await {
        Err(ensue::Error::NotFound(_)) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// The open alerts, and a page of the resolved ones.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AlertLists {
    pub open: Vec<Alert>,
    pub past: ListPage<Alert>,
}

#[server(prefix = "/functions", endpoint = "alerts", input = Json)]
pub async fn alerts(before: Option<i64>) -> Result<AlertLists, Refusal> {
    const SIZE: u32 = 15;
    let operator = expect_context::<ensue::Operator>();
    let open = operator.alerts(Some(true), None, u32::MAX).await?;
    Ok(AlertLists { open, past: ListPage::of(operator.alerts(Some(false), before, SIZE + 1).await?, SIZE) })
}

#[server(prefix = "/functions", endpoint = "erasures", input = Json)]
pub async fn erasures(before: Option<i64>) -> Result<ListPage<Erasure>, Refusal> {
    const SIZE: u32 = 10;
    Ok(ListPage::of(expect_context::<ensue::Operator>().erasures(before, SIZE + 1).await?, SIZE))
}

#[server(prefix = "/functions", endpoint = "workers", input = Json)]
pub async fn workers() -> Result<Vec<WorkerStatus>, Refusal> {
    Ok(expect_context::<ensue::Operator>().workers().await?)
}

#[server(prefix = "/functions", endpoint = "audit", input = Json)]
pub async fn audit(filter: AuditFilter, before: Option<i64>) -> Result<ListPage<AuditEntry>, Refusal> {
    const SIZE: u32 = 40;
    Ok(ListPage::of(expect_context::<ensue::Operator>().audit(&filter, before, SIZE + 1).await?, SIZE))
}

#[server(prefix = "/functions", endpoint = "failed", input = Json)]
pub async fn failed(filter: JournalFilter, before: Option<i64>) -> Result<ListPage<FailedMessage>, Refusal> {
    const SIZE: u32 = 25;
    Ok(ListPage::of(expect_context::<ensue::Operator>().failed(&filter, before, SIZE + 1).await?, SIZE))
}

#[server(prefix = "/functions", endpoint = "models", input = Json)]
pub async fn models(
    reducer: String,
    generation: Option<u32>,
    from_key: Option<String>,
) -> Result<ListPage<StoredModel>, Refusal> {
    const SIZE: u32 = 8;
    let operator = expect_context::<ensue::Operator>();
    Ok(ListPage::of(operator.models(&reducer, generation, from_key.as_deref(), SIZE + 1).await?, SIZE))
}

#[server(prefix = "/functions", name = ReadDiff, endpoint = "diff", input = Json)]
pub async fn diff(reducer: String, from_key: Option<String>) -> Result<Diff, Refusal> {
    const SIZE: u32 = 8;
    Ok(expect_context::<ensue::Operator>().diff(&reducer, from_key.as_deref(), SIZE).await?)
}

#[server(prefix = "/functions", name = ReadHistory, endpoint = "history", input = Json)]
pub async fn history(
    reducer: String,
    generation: Option<u32>,
    key: String,
    from_position: i64,
) -> Result<History, Refusal> {
    const SIZE: u32 = 10;
    Ok(expect_context::<ensue::Operator>().history(&reducer, generation, &key, from_position, SIZE).await?)
}
