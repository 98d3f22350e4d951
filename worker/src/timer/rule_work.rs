//! A timer rule's work on a batch. It goes by when each event was recorded, and never by the time of the run, so the
//! result is the same however far behind the worker is.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;

use super::{
    queries::{self, NewTimer},
    rule::RuleDetails,
};
use crate::{
    Failure, NewEvent, RecordedEvent, Result,
    db::{Conn, sql::micros},
    filter::{self, Filter},
    json::quote,
    key::{self, Key},
    log::Draft,
    runtime::{
        BatchResult, Engine, LaneContext, Message, Policy, RunOutcome, Work, queue::checkpoint::BatchWrites,
    },
};

/// What an event does to its stream's timer.
#[derive(PartialEq)]
enum TimerEffect {
    Start,
    Cancel,
    None,
}

/// What a batch does to a rule's timers. It is written together with the rule's cursor.
#[derive(Debug, Default)]
struct RuleWrites {
    rule: i64,
    streams: foldhash::HashMap<Key, StreamTimer>,
    /// The timers that the batch has started, in order. One that it has also cancelled is `None`.
    started: Vec<Option<(Draft, i64)>>,
}

#[derive(Debug)]
struct StreamTimer {
    /// When the batch's first event of the stream was recorded. That event ends the timer that is stored.
    first_at: i64,
    /// The index in `started` of the timer that is running at the end of the batch.
    running: Option<usize>,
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
            let (mut writes, mut failed) =
                (RuleWrites { rule: context.track.id, ..RuleWrites::default() }, HashSet::new());
            let outcomes = batch.iter().map(|message| match &message.key {
                Some(key) if failed.contains(key) => RunOutcome::NotRun,
                key => match self.apply(&context.engine, message, &mut writes) {
                    Ok(()) => RunOutcome::Done,
                    Err(failure) => {
                        failed.extend(key.clone());
                        RunOutcome::Failed(failure, Duration::ZERO)
                    }
                },
            });
            let result = BatchResult::from(Vec::from_iter(outcomes));
            Ok(BatchResult { writes: Some(Box::new(writes)), ..result })
        })
    }
}

impl RuleDetails {
    fn apply(&self, engine: &Engine, message: &Message, writes: &mut RuleWrites) -> Result<(), Failure> {
        let (event, effect) = (&message.event, self.effect_of(message.event.meta.event_type()));
        if effect == TimerEffect::None {
            return Ok(());
        }
        let stream = message.key.clone().ok_or_else(|| {
            Failure::permanent(
                "it has no stream, and the rule keeps one timer for each stream; publish it with one",
            )
        })?;
        let draft = (effect == TimerEffect::Start).then(|| self.draft(engine, event)).transpose()?;

        let at = event.meta.recorded_at().timestamp_micros();
        let timer = writes.streams.entry(stream).or_insert(StreamTimer { first_at: at, running: None });
        if let Some(earlier) = timer.running.take() {
            writes.started[earlier].take_if(|(_, due)| *due > at);
        }
        if let Some(draft) = draft {
            timer.running = Some(writes.started.len());
            writes.started.push(Some((draft, at + micros(self.after))));
        }
        Ok(())
    }

    /// Finds the list that matches a type more closely. An exact type beats a pattern, and a longer pattern a shorter.
    ///
    /// No pattern covers the rule's own type. Otherwise `cart.*` would make `cart.abandoned` repeat for ever.
    fn effect_of(&self, event_type: &str) -> TimerEffect {
        let closeness = |list: &Filter| {
            let matching = list.0.iter().filter(|pattern| filter::matches(pattern, event_type));
            let ranks = matching.map(|pattern| (pattern == event_type, pattern.len()));
            ranks.filter(|(is_exact, _)| *is_exact || event_type != self.event_type).max()
        };
        match (closeness(&self.events), closeness(&self.cancel)) {
            (None, None) => TimerEffect::None,
            (start, cancel) if start > cancel => TimerEffect::Start,
            _ => TimerEffect::Cancel,
        }
    }

    fn draft(&self, engine: &Engine, cause: &RecordedEvent) -> Result<Draft> {
        let mut event = NewEvent::new(&self.event_type).caused_by(&cause.meta);
        (event.stream, event.data) = (cause.meta.stream().map(str::to_owned), cause.data.clone());
        for name in ["datacontenttype", "data_base64"] {
            event
                .attributes
                .extend(cause.meta.attribute::<String>(name).map(|text| (name.to_owned(), quote(&text))));
        }
        engine.settings.draft(event, cause.meta.sequence())
    }
}

impl BatchWrites for RuleWrites {
    fn growth(&self) -> i64 {
        0
    }

    fn write<'a>(&'a self, conn: &'a mut Conn<'_>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let ended =
                Vec::from_iter(self.streams.iter().map(|(stream, timer)| (&**stream, timer.first_at)));
            queries::cancel_for_rule(conn, self.rule, &ended).await?;

            // A timer that had run out before its stream's next event gets no name, so nothing can cancel it.
            let running = self.streams.iter().filter_map(|(stream, timer)| Some((timer.running?, &**stream)));
            let names = foldhash::HashMap::from_iter(running);
            let timers = self.started.iter().enumerate().filter_map(|(index, timer)| {
                let (draft, due) = timer.as_ref()?;
                Some(NewTimer { draft, name: names.get(&index).copied(), due: *due })
            });
            queries::set_for_rule(conn, self.rule, &Vec::from_iter(timers)).await
        })
    }
}
