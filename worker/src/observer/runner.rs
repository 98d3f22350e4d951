//! The tasks that take batches from a lane's schedule and run them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ensue_model::{FailureClass, Kind};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Message, Observer, Outcome, Post, Ran, Trouble,
    breaker::Breaker,
    schedule::{Schedule, Verdict},
    throttle::Throttle,
    wanted::Wanted,
};
use crate::{
    Error, Failure, Result,
    engine::stalls::Watch,
    failure::Remedy,
    names::excerpt,
    store::{
        checkpoint::FailedAttempt,
        lanes::{self, Tally},
        queue::State,
    },
};

const ERROR_BYTES: usize = 2000;
/// With this much to record, the window would fill before the next regular checkpoint.
const MUCH_NEWS: usize = 2500;

/// What a lane and its runners share.
pub(super) struct Floor {
    pub(super) observer: Arc<Observer>,
    pub(super) post: Post,
    pub(super) desk: Mutex<Desk>,
    pub(super) work_ready: Notify,
    pub(super) news_ready: Notify,
    pub(super) trouble: Trouble,
    /// Follows the runs that fail through no fault of an event.
    pub(super) run_errors: Watch,
    pub(super) wanted: Mutex<Arc<Wanted>>,
}

pub(super) struct Desk {
    pub(super) schedule: Schedule,
    /// Whether new runs may start.
    pub(super) open: bool,
    pub(super) runs: u32,
    pub(super) runs_finished: u64,
    /// Set while a reducer's models wait for their commit, since the next batch must see them.
    pub(super) awaiting_commit: bool,
    pub(super) resting_until: Option<Instant>,
    /// Set after workers have died on this lane: events then run alone, to find one that kills them.
    pub(super) wary: bool,
    pub(super) convicted: Option<i64>,
    pub(super) throttle: Throttle,
    /// Only a destination's ever opens.
    pub(super) breaker: Breaker,
}

impl Desk {
    /// Whether the next checkpoint should come at once.
    pub(super) fn is_pressing(&self) -> bool {
        self.awaiting_commit || self.schedule.news() >= MUCH_NEWS
    }

    pub(super) fn is_idle(&self) -> bool {
        self.runs == 0 && !(self.open && self.schedule.has_ready() && self.breaker.next_probe().is_none())
    }

    /// Lets go of the queued messages that a pause or an open breaker keeps from running. Returns whether either holds.
    pub(super) fn give_back_if_stopped(&mut self, is_paused: bool, now: Instant) -> bool {
        let next_probe = self.breaker.next_probe();
        // When a probe is due, a runner is about to take one of them.
        if is_paused || next_probe.is_some_and(|due| due > now || self.runs > 0) {
            self.schedule.give_back_queued();
        }
        is_paused || next_probe.is_some()
    }

    /// If there is nothing to take, it may say when there will be.
    fn take(&mut self, batch: usize, now: Instant) -> Result<Vec<Arc<Message>>, Option<Instant>> {
        let is_alone = self.wary || self.breaker.next_probe().is_some();
        if !self.open || self.awaiting_commit || is_alone && self.runs > 0 || !self.schedule.has_ready() {
            return Err(None);
        }
        if let Some(later) =
            self.throttle.next().max(self.breaker.next_probe()).max(self.resting_until).filter(|at| *at > now)
        {
            return Err(Some(later));
        }
        let batch = if self.breaker.probes_newest() {
            self.schedule.take_newest(now)
        } else {
            self.schedule.take(if is_alone { 1 } else { batch.min(self.throttle.most()) }, now)
        };
        self.throttle.spend(batch.len(), now);
        self.runs += 1;
        Ok(batch)
    }
}

impl Floor {
    pub(super) fn wanted(&self) -> Arc<Wanted> {
        self.wanted.lock().clone()
    }

    /// One runner's whole life. It ends only when it is aborted, or the lease is lost.
    pub(super) async fn run(self: Arc<Self>) {
        loop {
            let (batch, wary) = self.next_batch().await;
            let began = Instant::now();
            let Some(ran) = self.run_batch(&batch, wary).await else { return };
            self.report(&batch, ran, began.elapsed());
            // Work that never waits must still let other tasks in.
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn next_batch(&self) -> (Vec<Arc<Message>>, bool) {
        loop {
            let later = {
                let mut desk = self.desk.lock();
                // A handler runs a retry alone, so the other runners may as well have the rest.
                let is_alone = self.observer.kind == Kind::Handler && desk.schedule.next_is_retry();
                match desk.take(if is_alone { 1 } else { self.observer.batch }, Instant::now()) {
                    Ok(batch) => {
                        if desk.schedule.has_ready() {
                            self.work_ready.notify_one();
                        }
                        return (batch, desk.wary);
                    }
                    Err(later) => later,
                }
            };
            match later {
                Some(later) => _ = tokio::time::timeout_at(later.into(), self.work_ready.notified()).await,
                None => self.work_ready.notified().await,
            }
        }
    }

    /// A batch that cannot be run now goes back to the schedule, so that the lane can still pause or leave.
    async fn run_batch(&self, batch: &[Arc<Message>], wary: bool) -> Option<Ran> {
        let ran = if wary { Box::pin(self.run_alone(batch)).await } else { self.run_readable(batch).await };
        self.run_errors.note(ran.as_ref().err());
        // Those have trouble of their own to show.
        if !matches!(self.observer.kind, Kind::Destination | Kind::Inbound) {
            self.trouble.note(&self.post, ran.as_ref().err()).await;
        }
        match ran {
            Ok(ran) => Some(ran),
            Err(Error::LeaseLost) => None,
            Err(_) => {
                tokio::time::sleep(Duration::from_secs(1)).await;
                Some(batch.iter().map(|_| Outcome::Behind).collect::<Vec<_>>().into())
            }
        }
    }

    /// Runs a batch up to its first event whose text is not as it was published. That one fails when it is first.
    async fn run_readable(&self, batch: &[Arc<Message>]) -> Result<Ran> {
        let mut ran = match batch.iter().take_while(|message| !message.event.meta.is_unreadable).count() {
            0 => {
                let failure = Failure::decode("it has bytes in the database that cannot be read as UTF-8");
                vec![Outcome::Failed(failure, Duration::ZERO)].into()
            }
            readable => self.run_work(&batch[..readable]).await?,
        };
        ran.outcomes.resize_with(batch.len(), || Outcome::Behind);
        Ok(ran)
    }

    async fn run_work(&self, batch: &[Arc<Message>]) -> Result<Ran> {
        if batch.iter().all(|message| self.observer.has_code_for(&message.event)) {
            self.observer.work.run(batch, &self.post).await
        } else {
            Box::pin(self.wanted().run(&self.observer, batch, &self.post)).await
        }
    }

    /// Runs an event with its position on record and no other suspect running, so that a crash points to it.
    async fn run_alone(&self, batch: &[Arc<Message>]) -> Result<Ran> {
        let position = batch.first().map(|message| message.position());
        if self.desk.lock().convicted.take_if(|convicted| Some(*convicted) == position).is_some() {
            let failure =
                Failure::new(FailureClass::Crash, "the worker's process died each time this event ran");
            return Ok(vec![Outcome::Failed(failure.with(Remedy::GiveUp), Duration::ZERO)].into());
        }
        let _alone = self.post.engine.dock.lock().await;
        self.note_suspect(position).await?;
        let ran = self.run_readable(batch).await;
        // A name left on record needs a second crash to do harm, so it is not worth running the event again.
        let _ = self.note_suspect(None).await;
        ran
    }

    async fn note_suspect(&self, position: Option<i64>) -> Result<()> {
        let mut transaction = self.post.engine.store.begin_chore(self.post.lease).await?;
        lanes::suspect(&mut transaction, self.post.lease, position).await?;
        transaction.commit().await
    }

    fn report(&self, batch: &[Arc<Message>], ran: Ran, took: Duration) {
        let outcomes = || batch.iter().zip(&ran.outcomes);
        let verdicts: Vec<_> = outcomes().map(|(message, outcome)| self.judge(message, outcome)).collect();
        let mut desk = self.desk.lock();
        desk.schedule.count_run(&verdicts, took);
        let was_suspect = desk.breaker.suspects();
        if self.observer.kind == Kind::Destination {
            let now = Instant::now();
            outcomes().for_each(|(message, outcome)| desk.breaker.note(message, outcome, now));
            desk.schedule.parks = desk.breaker.suspects();
            desk.throttle.spend(ran.repeats, now);
        }
        desk.runs -= 1;
        desk.runs_finished += 1;
        desk.awaiting_commit |= ran.models.is_some();
        desk.schedule.finish(batch, verdicts, ran.models);
        if desk.is_idle() || desk.is_pressing() || was_suspect {
            self.news_ready.notify_one();
        }
    }

    fn judge(&self, message: &Message, outcome: &Outcome) -> Verdict {
        let done = Tally { done: 1, ..Tally::default() };
        match outcome {
            Outcome::Done => Verdict::Finished { has_receipt: false, tally: done },
            Outcome::Receipted => Verdict::Finished { has_receipt: true, tally: done },
            Outcome::Skipped => {
                Verdict::Finished { has_receipt: false, tally: Tally { skipped: 1, ..Tally::default() } }
            }
            Outcome::Behind => Verdict::NotRun,
            Outcome::Undeployed { holds_key } => Verdict::Undeployed { holds_key: *holds_key },
            Outcome::Failed(Failure { remedy: Remedy::Later(delay), .. }, _) => {
                Verdict::Unfinished { state: State::Retrying(*delay), attempt: None }
            }
            Outcome::Failed(failure, took) => self.judge_failure(message, failure, *took),
        }
    }

    fn judge_failure(&self, message: &Message, failure: &Failure, took: Duration) -> Verdict {
        let Observer { name, kind, options, .. } = &*self.observer;
        // A fold is pure, so it would only fail again.
        let wait = options.retry.wait(message.attempts + 1, failure).filter(|_| *kind != Kind::Reducer);
        let text = excerpt(&failure.to_string(), ERROR_BYTES);
        let event = message.event.meta.id();
        match wait {
            Some(wait) => {
                tracing::debug!(observer = name, event, "failed, and will be retried in {wait:.1?}: {text}")
            }
            None => tracing::warn!(observer = name, event, "failed, and is in the journal: {text}"),
        }
        let attempt = FailedAttempt {
            position: message.position(),
            took,
            event_type: message.event.meta.event_type().to_owned(),
            class: failure.class,
            message: text,
            cause: failure.masked(),
            status: failure.status(),
            answer: failure.answer.as_ref().map(|answer| answer.excerpt.clone()),
        };
        Verdict::Unfinished { state: wait.map_or(State::Failed, State::Retrying), attempt: Some(attempt) }
    }
}
