//! A timer rule's work on a batch. It goes by when each event happened, and never by the time of the run, so the result
//! is the same however far behind the worker is.
//!
//! An event happens when it is recorded. The exception is an event that a rule has fired, which happens at its timer's
//! time. It may have been fired late, and so may follow events in the log that happened after it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::BoxFuture;

use super::{
    queries::{
        NewTimer,
        rules::{self, EndedTimers},
    },
    rule::RuleDetails,
};
use crate::{
    Failure, Metadata, NewEvent, RecordedEvent, Result,
    db::{Conn, sql::micros},
    event::{FIRED_BY, FIRED_ELSEWHERE},
    filter::{self, Filter},
    json::quote,
    key::{self, Key},
    log::{Draft, events},
    runtime::{BatchResult, LaneContext, Message, Policy, RunOutcome, Work, queue::checkpoint::BatchWrites},
};

/// What an event does to its stream's timer.
#[derive(PartialEq)]
enum TimerEffect {
    Start,
    Cancel,
    None,
}

/// How an event that a rule has fired stands to the events before it in its stream.
#[derive(Clone, Copy, PartialEq)]
enum FiredEvent {
    Usual,
    /// An event that happened after it, and is before it in the log, has ended the timer that it would start.
    EndedAlready,
    /// It was fired in another database, as an imported event was. It counts from when it was recorded, like the events
    /// that came with it. It is known by its mark, or else because nothing in its stream was recorded by its time.
    Foreign,
}

/// What a batch does to a rule's timers. It is written together with the rule's cursor.
#[derive(Debug, Default)]
struct RuleWrites {
    rule: i64,
    delay: i64,
    /// The stored timers that the batch's events end.
    ended: Vec<(Key, EndedTimers)>,
    /// The timers that the batch has started and has not ended, in order, each with the time that it counts from.
    started: Vec<(Key, i64, Draft)>,
}

impl Work for RuleDetails {
    fn policy(&self) -> Policy {
        Policy { retries: false, queues_slow_runs: false, ..Policy::default() }
    }

    fn key(&self, event: &RecordedEvent) -> Result<Option<Key>, Failure> {
        Ok(key::of_stream(event))
    }

    fn run<'a>(
        &'a self,
        batch: &'a [Arc<Message>],
        context: &'a LaneContext,
    ) -> BoxFuture<'a, Result<BatchResult>> {
        Box::pin(async move {
            let fired = self.fired_events(batch, context).await?;
            let mut writes =
                RuleWrites { rule: context.track.id, delay: micros(self.after), ..RuleWrites::default() };
            let mut failed = HashSet::new();
            let outcomes = batch.iter().map(|message| match &message.key {
                Some(key) if failed.contains(key) => RunOutcome::NotRun,
                key => {
                    match self.apply(context, message, fired.get(&message.position()).copied(), &mut writes) {
                        Ok(()) => RunOutcome::Done,
                        Err(failure) => {
                            failed.extend(key.clone());
                            RunOutcome::Failed(failure, Duration::ZERO)
                        }
                    }
                }
            });
            let result = BatchResult::from(Vec::from_iter(outcomes));
            Ok(BatchResult { writes: Some(Box::new(writes)), ..result })
        })
    }
}

impl RuleDetails {
    /// Adds an event's effect to the writes.
    fn apply(
        &self,
        context: &LaneContext,
        message: &Message,
        fired: Option<FiredEvent>,
        writes: &mut RuleWrites,
    ) -> Result<(), Failure> {
        let (meta, effect) = (&message.event.meta, self.effect_of(&message.event.meta));
        if effect == TimerEffect::None {
            return Ok(());
        }
        let stream = message.key.clone().ok_or_else(|| {
            Failure::permanent(
                "it has no stream, and the rule keeps one timer for each stream; publish it with one",
            )
        })?;
        let starts = effect == TimerEffect::Start && fired != Some(FiredEvent::EndedAlready);
        let draft = starts.then(|| self.draft(context, &message.event)).transpose()?;

        // Any other event follows all that came before it in its stream, even if it was recorded a moment earlier.
        let (at, started_until) = match fired {
            None | Some(FiredEvent::Foreign) => (meta.recorded_at().timestamp_micros(), i64::MAX),
            Some(_) => (happened_at(meta), happened_at(meta)),
        };
        let delay = writes.delay;
        writes
            .started
            .retain(|(other, since, _)| *other != stream || since + delay < at || *since > started_until);
        writes.ended.push((stream.clone(), EndedTimers { due_from: at, started_until }));
        writes.started.extend(draft.map(|draft| (stream, at, draft)));
        Ok(())
    }

    /// Looks back in the stream of each event that a rule has fired, and returns what it finds by position.
    async fn fired_events(
        &self,
        batch: &[Arc<Message>],
        context: &LaneContext,
    ) -> Result<HashMap<i64, FiredEvent>> {
        let metas = batch.iter().map(|message| &message.event.meta);
        let fired =
            Vec::from_iter(metas.filter(|meta| is_fired(meta) && self.effect_of(meta) != TimerEffect::None));
        let mut found = HashMap::new();
        if fired.is_empty() {
            return Ok(found);
        }
        let conn = &mut context.engine.store.connect_for_bookkeeping().await?;
        for (meta, in_time) in fired.iter().zip(rules::versions_in_time(conn, &fired).await?) {
            let starts = self.effect_of(meta) == TimerEffect::Start;
            let standing = match in_time {
                _ if in_time == 0 || !is_fired_here(meta) => FiredEvent::Foreign,
                _ if starts && self.is_ended(conn, context, meta, in_time).await? => FiredEvent::EndedAlready,
                _ => FiredEvent::Usual,
            };
            found.extend(meta.position().zip(Some(standing)));
        }
        Ok(found)
    }

    /// Whether an event between a version of the stream and a fired event would have ended that event's timer.
    async fn is_ended(
        &self,
        conn: &mut Conn<'_>,
        context: &LaneContext,
        fired: &Metadata,
        mut after: i64,
    ) -> Result<bool> {
        let (observer, delay) = (context.code()?, micros(self.after));
        let ends_it = |stored: &RecordedEvent| {
            let later_by = happened_at(&stored.meta) - happened_at(fired);
            let event = (1..=delay).contains(&later_by).then(|| observer.selector.select(stored));
            matches!(event, Some(Ok(Some(event))) if self.effect_of(&event.meta) != TimerEffect::None)
        };
        while Some(after + 1) < fired.version() {
            let positions = rules::maybe_within(conn, fired, after, delay).await?;
            let page = events::at(conn, fired.sequence(), positions).await?;
            match page.events.last().and_then(|last| last.meta.version()) {
                Some(_) if page.events.iter().any(ends_it) => return Ok(true),
                Some(last) => after = last,
                None => break,
            }
        }
        Ok(false)
    }

    /// Finds the list that matches an event's type more closely. An exact type beats a pattern, and a longer pattern a
    /// shorter.
    ///
    /// No pattern covers an event that a rule has fired. Otherwise rules with `cart.*` would start each other for ever.
    fn effect_of(&self, event: &Metadata) -> TimerEffect {
        let event_type = event.event_type();
        let closeness = |list: &Filter| {
            let matching = list.0.iter().filter(|pattern| filter::matches(pattern, event_type));
            let ranks = matching.map(|pattern| (pattern == event_type, pattern.len()));
            ranks.filter(|(is_exact, _)| *is_exact || !is_fired(event)).max()
        };
        match (closeness(&self.events), closeness(&self.cancel)) {
            (None, None) => TimerEffect::None,
            (start, cancel) if start > cancel => TimerEffect::Start,
            _ => TimerEffect::Cancel,
        }
    }

    fn draft(&self, context: &LaneContext, cause: &RecordedEvent) -> Result<Draft> {
        let mut event = NewEvent::new(&self.event_type).caused_by(&cause.meta);
        (event.stream, event.data) = (cause.meta.stream().map(str::to_owned), cause.data.clone());
        for name in ["datacontenttype", "data_base64"] {
            event
                .attributes
                .extend(cause.meta.attribute::<String>(name).map(|text| (name.to_owned(), quote(&text))));
        }
        let mut draft = context.engine.settings.draft(event, cause.meta.sequence())?;
        draft.event.meta.set_attribute(FIRED_BY, Some(&quote(&context.track.observer)));
        Ok(draft)
    }
}

fn is_fired(event: &Metadata) -> bool {
    event.attribute::<String>(FIRED_BY).is_some()
}

fn is_fired_here(event: &Metadata) -> bool {
    is_fired(event) && event.attribute::<bool>(FIRED_ELSEWHERE).is_none()
}

/// Returns when an event happened, in microseconds.
fn happened_at(event: &Metadata) -> i64 {
    if is_fired_here(event) { event.time().min(event.recorded_at()) } else { event.recorded_at() }
        .timestamp_micros()
}

impl BatchWrites for RuleWrites {
    fn growth(&self) -> i64 {
        0
    }

    fn write<'a>(&'a self, conn: &'a mut Conn<'_>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let ended = Vec::from_iter(self.ended.iter().map(|(stream, timers)| (&**stream, *timers)));
            rules::end(conn, self.rule, &ended).await?;
            let timers = self.started.iter().map(|(_, since, draft)| NewTimer {
                draft,
                name: None,
                due: since + self.delay,
            });
            rules::set(conn, self.rule, self.delay, &Vec::from_iter(timers)).await
        })
    }
}
