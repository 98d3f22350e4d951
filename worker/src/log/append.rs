//! The rules of appending: duplicates, stream versions, and the order of locks.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use uuid::Uuid;

use super::{
    attributions, guards,
    inserts::{self, Staged},
    numbering,
};
use crate::{
    Error, Metadata, NewEvent, RecordedEvent, Result,
    db::{Conn, Dialect},
    event::{CAUSATION_SOURCE, FIRED_BY, FIRED_ELSEWHERE, Names, TRACE_CONTEXT, cloudevent},
    json::quote,
    limits::EventSize,
    names::check_name,
};

/// How many times to try an append. It starts again when another transaction has stored one of the same ids.
const TRIES: usize = 4;
/// With at least this many events that have ids of their own, the first try looks up only the first and the last. If
/// both are new, it assumes that the rest are. The log's unique index catches a wrong guess, and the next try looks up
/// every id.
const MIN_EVENTS_TO_SAMPLE: usize = 100;

/// An event on its way into the log. Appending fills in what only the database knows.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) event: RecordedEvent,
    /// Whether the publisher chose the id. Only then can the event be a duplicate.
    pub(crate) named: bool,
    /// Whether the publisher gave the time.
    pub(crate) has_own_time: bool,
    /// Whether the event came with a trace context, other than the one that it has from the event being handled.
    pub(crate) has_own_trace: bool,
    pub(crate) duplicate: bool,
    /// The guards that the publisher will run on the event before it commits.
    pub(crate) guards: Vec<String>,
    /// The handler, poller or other registered name that publishes the event, unless the application does.
    pub(crate) publisher: Option<Arc<str>>,
}

impl Draft {
    pub(crate) fn new(new: NewEvent, sequence: &str, default_source: &str, most: EventSize) -> Result<Self> {
        check_name(sequence).map_err(|cause| Error::InvalidEvent(format!("the sequence {cause}")))?;
        new.check().and_then(|()| new.check_limits(most)).map_err(Error::InvalidEvent)?;
        let (named, has_own_time) = (new.id.is_some(), new.time.is_some());
        let id = new.id.unwrap_or_else(|| Uuid::now_v7().to_string());
        // An id names an event only together with its source, so a cause from another source is recorded with that
        // source.
        let source = new.source.as_deref().unwrap_or(default_source);
        let has = |attribute| new.attributes.iter().any(|(name, _)| name == attribute);
        let has_own_trace = has(TRACE_CONTEXT[0]) && !new.inherits_trace;
        let other_source = new
            .causation_source
            .as_deref()
            .filter(|other| *other != source && !has(CAUSATION_SOURCE))
            .map(quote);
        let attributes = new.attributes.iter().map(|(name, json)| (name.as_str(), json.as_str()));
        let attributes = attributes.chain(other_source.as_deref().map(|json| (CAUSATION_SOURCE, json)));
        // A timer rule adds its name to a draft that is already made. So an event that comes with one was not fired here.
        let attributes =
            attributes.chain((has(FIRED_BY) && !has(FIRED_ELSEWHERE)).then_some((FIRED_ELSEWHERE, "true")));
        let mut meta = Metadata::new(Names {
            id: &id,
            source,
            event_type: &new.event_type,
            sequence,
            stream: new.stream.as_deref(),
            correlation_id: new.correlation_id.as_deref(),
            causation_id: new.causation_id.as_deref(),
        });
        meta.attributes = attributes.clone().next().map(|_| cloudevent::object(attributes));
        let time = new.time.and_then(|time| DateTime::from_timestamp_micros(time.timestamp_micros()));
        meta.time = time.unwrap_or_default();
        Ok(Self {
            event: RecordedEvent { meta, data: new.data, serial: 0 },
            named,
            has_own_time,
            has_own_trace,
            duplicate: false,
            guards: Vec::new(),
            publisher: None,
        })
    }

    pub(crate) fn published_by(self, name: &str) -> Self {
        Self { publisher: Some(name.into()), ..self }
    }

    /// Makes the draft of an event that has been kept for later, with its id and its time.
    pub(crate) fn of_stored(event: RecordedEvent) -> Self {
        let rule = event.meta.attribute::<String>(FIRED_BY);
        Self {
            publisher: rule
                .filter(|_| event.meta.attribute::<bool>(FIRED_ELSEWHERE).is_none())
                .map(Arc::from),
            event,
            named: true,
            has_own_time: true,
            has_own_trace: true,
            duplicate: false,
            guards: Vec::new(),
        }
    }

    /// Fills in the serial and the time of recording, once the event has been inserted.
    pub(crate) fn stored(&mut self, serial: i64, at: DateTime<Utc>) {
        self.event.serial = serial;
        self.event.meta.recorded_at = at;
        if !self.has_own_time {
            self.event.meta.time = at;
        }
    }
}

/// When events get their positions on PostgreSQL. SQLite has one writer, and always gives them at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbering {
    /// The events are staged, and get their positions after their transaction has committed.
    AfterCommit,
    /// The events are inserted with their positions. That saves the second write of each row, but holds the sequence's
    /// lock, so it is only for the last step of a transaction that is Ensue's own. No handler can run inline after it,
    /// so the drafts get no serials or times.
    Now,
}

/// Appends all of the drafts, or none. They must share a sequence. With `expected`, they must also share a stream,
/// which must be at that version. An error leaves the transaction usable unless it came from the database.
pub(crate) async fn append(
    conn: &mut Conn<'_>,
    drafts: &mut [Draft],
    expected: Option<i64>,
    mut numbering: Numbering,
) -> Result<()> {
    let Some(first) = drafts.first() else { return Ok(()) };
    let (sequence, stream) =
        (first.event.meta.sequence().to_owned(), first.event.meta.stream().map(str::to_owned));
    if expected.is_some()
        && (stream.is_none() || drafts.iter().any(|draft| draft.event.meta.stream() != stream.as_deref()))
    {
        return Err(Error::InvalidEvent(
            "an expected version needs events that are all on one stream".to_owned(),
        ));
    }
    if let (Dialect::Postgres, [draft]) = (conn.dialect(), &mut *drafts) {
        stage_one(conn, draft, expected).await?;
        return attributions::add(conn, drafts).await;
    }
    let guarded = guards::all(conn).await?;
    for tries in 0..TRIES {
        // A duplicate stores nothing, and so needs no guard. It must then be known for certain.
        let may_sample = tries == 0 && guards::first_refusal(&guarded, drafts.iter()).is_none();
        mark_duplicates(conn, &sequence, drafts, may_sample).await?;
        guards::first_refusal(&guarded, drafts.iter().filter(|draft| !draft.duplicate))
            .map_or(Ok(()), Err)?;
        let mut savepoint = conn.savepoint().await?;
        let outcome = append_many(&mut savepoint, &sequence, drafts, expected, numbering).await;
        match savepoint.settle(outcome).await {
            Err(error) if error.is_unique_violation() => {}
            // The next try stages the events, so that it can wait for a row without making the whole sequence wait.
            Err(Error::Conflict(_)) if numbering == Numbering::Now => numbering = Numbering::AfterCommit,
            Ok(()) => {
                give_repeats_their_versions(drafts);
                return attributions::add(conn, drafts).await;
            }
            Err(error) => return Err(error),
        }
    }
    Err(Error::Conflict("another transaction stored an event with the same source and id".to_owned()))
}

async fn stage_one(conn: &mut Conn<'_>, draft: &mut Draft, expected: Option<i64>) -> Result<()> {
    match inserts::stage(conn, draft, expected).await? {
        Staged::Stored { serial, version, at } => {
            draft.duplicate = false;
            draft.event.meta.version = version;
            draft.stored(serial, at);
        }
        Staged::Duplicate { version } => (draft.duplicate, draft.event.meta.version) = (true, version),
        Staged::MissedGuard(guard) => return Err(guards::refusal(guard, draft)),
        Staged::WrongVersion(actual) => {
            let stream = draft.event.meta.stream().map(str::to_owned).unwrap_or_default();
            return Err(Error::WrongVersion { stream, expected: expected.unwrap_or_default(), actual });
        }
    }
    Ok(())
}

/// Appends the drafts that are not duplicates. It locks their streams before the sequence, so that nobody waits for a
/// stream while holding up numbering.
async fn append_many(
    conn: &mut Conn<'_>,
    sequence: &str,
    drafts: &mut [Draft],
    expected: Option<i64>,
    numbering: Numbering,
) -> Result<()> {
    let mut fresh: Vec<_> = drafts.iter_mut().filter(|draft| !draft.duplicate).collect();
    if fresh.is_empty() {
        return Ok(());
    }

    let mut counts = BTreeMap::new();
    for stream in fresh.iter().filter_map(|draft| draft.event.meta.stream()) {
        *counts.entry(stream).or_insert(0) += 1;
    }
    let mut versions = inserts::advance_stream_versions(conn, sequence, &counts).await?;
    if let (Some(expected), Some((stream, &actual))) = (expected, versions.iter().next())
        && expected != actual
    {
        return Err(Error::WrongVersion { stream: stream.clone(), expected, actual });
    }

    let mut position = match (conn.dialect(), numbering) {
        (Dialect::Postgres, Numbering::AfterCommit) => None,
        _ => numbering::claim_positions(conn, sequence, fresh.len() as i64).await?,
    };
    let next = |last: &mut i64| {
        *last += 1;
        *last
    };
    for meta in fresh.iter_mut().map(|draft| &mut draft.event.meta) {
        meta.position = position.as_mut().map(next);
        meta.version = meta.stream().and_then(|stream| versions.get_mut(stream)).map(next);
    }

    let inserted =
        inserts::insert(conn, sequence, &fresh.iter().map(|draft| &**draft).collect::<Vec<_>>(), numbering)
            .await?;
    for (draft, (serial, at)) in fresh.into_iter().zip(inserted) {
        draft.stored(serial, at);
    }
    Ok(())
}

/// Marks each draft whose source and id are already in the sequence, or in an earlier draft. Those in the sequence
/// get their stored versions. With `may_sample`, it may miss some of them, as [`MIN_EVENTS_TO_SAMPLE`] explains.
pub(crate) async fn mark_duplicates(
    conn: &mut Conn<'_>,
    sequence: &str,
    drafts: &mut [Draft],
    may_sample: bool,
) -> Result<()> {
    let named: Vec<_> = drafts.iter().enumerate().filter(|(_, draft)| draft.named).collect();
    let known = match named[..] {
        [first, .., last]
            if may_sample
                && named.len() >= MIN_EVENTS_TO_SAMPLE
                && inserts::find_duplicates(conn, sequence, &[first, last]).await?.is_empty() =>
        {
            Vec::new()
        }
        _ => inserts::find_duplicates(conn, sequence, &named).await?,
    };
    let mut seen = foldhash::HashSet::default();
    for Draft { event, named, duplicate, .. } in drafts.iter_mut() {
        *duplicate = *named && !seen.insert((event.meta.source(), event.meta.id()));
    }
    for (index, version) in known {
        (drafts[index].duplicate, drafts[index].event.meta.version) = (true, version);
    }
    Ok(())
}

/// Gives each draft that repeats an earlier one of the same append the version which that one was stored at.
fn give_repeats_their_versions(drafts: &mut [Draft]) {
    if !drafts.iter().any(|draft| draft.duplicate) {
        return;
    }
    let mut first = HashMap::default();
    let metas = drafts.iter().map(|draft| &draft.event.meta);
    let versions =
        Vec::from_iter(metas.map(|meta| *first.entry((meta.source(), meta.id())).or_insert(meta.version)));
    drafts.iter_mut().zip(versions).for_each(|(draft, version)| draft.event.meta.version = version);
}
