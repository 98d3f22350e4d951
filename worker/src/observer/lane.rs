//! One leased lane. It alone talks to the database for its schedule, one step at a time, while runners work.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use ensue_model::Kind;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet};

use super::{
    Observer, Post, Trouble,
    courtesy::Courtesy,
    intake::Intake,
    pace::Pace,
    runner::{Desk, Floor},
    schedule::{Aim, Schedule},
    wanted::Wanted,
};
use crate::{
    Error, Result,
    engine::stalls::Watch,
    store::{
        checkpoint::{self, Checkpoint},
        lanes::Lane,
        observers,
        queue::State,
        tracks::Role,
    },
    worker::{Leave, Orders, Signals},
};

/// How often a busy lane records its progress. One that has run out of work does so at once.
const BUSY_CHECKPOINTS: Duration = Duration::from_millis(50);
/// But it leaves so many times as long as the last checkpoint took, up to a limit. So a steady trickle of events
/// does not keep the database busy with checkpoints.
const REST: (u32, Duration) = (10, Duration::from_millis(250));
/// How often it does when none of the events was its own.
const IDLE_CHECKPOINTS: Duration = Duration::from_millis(250);
/// How long a lane that is wanted elsewhere goes on working, in the hope of a moment with no slow run.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(30);
/// One dead worker is bad luck.
const CRASHES_TO_SUSPECT: u32 = 2;
/// How long a lane must survive to be cleared of suspicion, unless it runs out of work first.
const PROBATION: (u64, Duration) = (1000, Duration::from_secs(30));

/// Works until told to leave, and then records all that it has done.
pub(crate) async fn serve(observer: Arc<Observer>, post: Post, lane: Lane, signals: Signals) -> Result<()> {
    let desk = Desk {
        schedule: Schedule::new(lane.cursor),
        open: false,
        runs: 0,
        runs_finished: 0,
        awaiting_commit: false,
        resting_until: None,
        wary: lane.crashes >= CRASHES_TO_SUSPECT,
        convicted: lane.convicted,
        throttle: Default::default(),
        breaker: Default::default(),
    };
    let (work_ready, news_ready) = (Notify::new(), Notify::new());
    let watch = |aim| post.engine.stalls.watch(Some(post.track.id), aim);
    let (steps, run_errors) = (watch("read the log or record its progress"), watch("run a batch"));
    let era = signals.pulse.borrow().era;
    let floor = Arc::new(Floor {
        run_errors,
        wanted: Mutex::default(),
        observer,
        post,
        desk: Mutex::new(desk),
        work_ready,
        news_ready,
        trouble: Trouble::default(),
    });
    let runners = (0..floor.observer.options.concurrency).map(|_| floor.clone().run()).collect();

    let now = Instant::now();
    let mut clerk = Clerk {
        intake: Intake::new(lane.share),
        floor,
        runners,
        lane,
        signals,
        steps,
        era,
        revision: 0,
        must_load_wanted: true,
        must_resume: true,
        is_in_doubt: false,
        first_end: None,
        unsaved: None,
        pace: Pace::default(),
        courtesy: Courtesy::default(),
        saved_at: now,
        save_took: Duration::ZERO,
        started_at: now,
    };
    loop {
        match clerk.step().await {
            Ok(Next::Step) => {}
            Ok(Next::Wait(until)) => clerk.wait(until).await?,
            Ok(Next::Leave) => return Ok(()),
            Err(Error::LeaseLost) => return Err(Error::LeaseLost),
            Err(error) => {
                clerk.steps.note(Some(&error));
                clerk.floor.post.engine.trouble.report(&clerk.floor.observer.name, &error);
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        }
    }
}

struct Clerk {
    floor: Arc<Floor>,
    runners: JoinSet<()>,
    intake: Intake,
    /// As the database has it.
    lane: Lane,
    signals: Signals,
    steps: Watch,
    /// The pulse's, when the lane began.
    era: u64,
    revision: i64,
    /// Set when another release may have registered, until the lane knows what is wanted now.
    must_load_wanted: bool,
    /// Set when the messages that wait for another release need a look even if nothing has changed.
    must_resume: bool,
    /// Where the log ended when the lane first read to its end. Past that, it has caught up.
    first_end: Option<i64>,
    /// A checkpoint that failed, and must go through before anything else is read.
    unsaved: Option<Checkpoint>,
    /// Whether that one's commit was sent, and so may have gone through.
    is_in_doubt: bool,
    pace: Pace,
    courtesy: Courtesy,
    saved_at: Instant,
    save_took: Duration,
    started_at: Instant,
}

enum Next {
    Step,
    Wait(Option<Instant>),
    Leave,
}

impl Clerk {
    async fn step(&mut self) -> Result<Next> {
        let began = Instant::now();
        self.steps.begin();
        self.save_unsaved().await?;
        // The last checkpoint of a handover failed at first. Even if the lane is wanted here again, it must start anew.
        if self.runners.is_empty() {
            return Ok(Next::Leave);
        }
        let orders = *self.signals.orders.borrow_and_update();
        let end = self.hear_news()?.min(orders.ceiling.unwrap_or(i64::MAX));
        let open = self.obey(orders);

        if let Some(leave) = orders.leave
            && !open
            && (self.floor.desk.lock().runs == 0 || leave.deadline().is_some_and(|at| at <= Instant::now()))
        {
            self.runners.shutdown().await;
            self.save(Aim::HandOver, false).await?;
            return Ok(Next::Leave);
        }

        if self.must_load_wanted || self.must_resume {
            self.load_wanted().await?;
        }

        let stands_still = self.floor.desk.lock().give_back_if_stopped(orders.paused, Instant::now());
        let (read, has_room_for_queued) = {
            let schedule = &self.floor.desk.lock().schedule;
            (schedule.read(), schedule.has_room_for_queued())
        };
        let at_end = read >= end;
        if at_end && orders.ceiling.is_none() {
            self.first_end.get_or_insert(read);
        }
        let queue_due = self.queue_due().filter(|_| open && has_room_for_queued);
        let wants_queue = queue_due.is_some_and(|due| due <= Instant::now());
        let checkpoint_due = self.checkpoint_due(at_end || !open);

        let wants_discards = stands_still && self.intake.may_have_discards && !wants_queue;
        let saves = wants_queue || wants_discards || checkpoint_due.is_some_and(|due| due <= Instant::now());
        if saves {
            self.save(self.regular_aim(), at_end).await?;
        }
        if wants_queue {
            self.intake.read_queue(&self.floor, &self.lane).await?;
        } else if wants_discards {
            self.intake.read_discards(&self.floor).await?;
        }
        let unparks = open && self.should_unpark();
        if unparks {
            self.intake.unpark(&self.floor).await?;
        }
        let has_room = open && !at_end && self.floor.desk.lock().schedule.has_room();
        let reads = has_room && self.intake.read_log(&self.floor, end).await?;
        self.floor.work_ready.notify_one();
        // While the next page is on its way, the lane has yet to show that it can read.
        if reads || !has_room {
            self.steps.note(None);
        }
        if saves || reads || unparks {
            return Ok(Next::Step);
        }
        let probe_due = self.show_breaker().await.filter(|due| *due > began);
        let leave_due = orders.leave.and_then(Leave::deadline);
        Ok(Next::Wait([queue_due, checkpoint_due, leave_due, probe_due].into_iter().flatten().min()))
    }

    /// The pulse gives the revision and the log's end from one snapshot. So an event that was committed after a release
    /// registered is never read without what that release wants.
    async fn load_wanted(&mut self) -> Result<()> {
        let (floor, before) = (&self.floor, self.floor.wanted());
        let lane = (&*floor.observer, &floor.post, self.lane.share);
        if let Some(wanted) = Wanted::load(lane, (!self.must_resume).then_some(&*before)).await? {
            *floor.wanted.lock() = Arc::new(wanted);
            self.intake.pages.discard();
            self.intake.expect_queue_in(Duration::ZERO);
        }
        (self.must_load_wanted, self.must_resume) = (false, false);
        Ok(())
    }

    /// While the breaker is open, the queue gives a probe only if the log has no untried key for one.
    fn queue_due(&self) -> Option<Instant> {
        let desk = self.floor.desk.lock();
        match desk.breaker.next_probe() {
            None => self.intake.queue_due,
            Some(_) if desk.runs > 0 || desk.schedule.has_ready() => None,
            Some(probe) => self.intake.queue_due.map(|due| due.max(probe)),
        }
    }

    /// Parked events are admitted when the receiver works, and also when they may be all that keeps it from
    /// showing that.
    fn should_unpark(&self) -> bool {
        let desk = self.floor.desk.lock();
        let (schedule, breaker) = (&desk.schedule, &desk.breaker);
        let is_stuck = desk.runs == 0 && !schedule.has_ready() && schedule.news() == 0;
        let hides_other_keys = match breaker.next_probe() {
            None => {
                !breaker.is_general() || self.signals.eager || !breaker.is_certain() && !schedule.has_room()
            }
            Some(probe) => !breaker.is_general() && !schedule.has_room() && probe <= Instant::now(),
        };
        schedule.has_parked()
            && (!breaker.suspects() || is_stuck && (hides_other_keys || self.intake.queue_due.is_none()))
    }

    /// Returns when its next probe is due.
    async fn show_breaker(&self) -> Option<Instant> {
        let (trouble, next_probe) = {
            let breaker = &self.floor.desk.lock().breaker;
            (breaker.trouble().map(Error::Unavailable), breaker.next_probe())
        };
        if self.floor.observer.kind == Kind::Destination {
            self.floor.trouble.note(&self.floor.post, trouble.as_ref()).await;
        }
        next_probe
    }

    async fn wait(&mut self, until: Option<Instant>) -> Result<()> {
        tokio::select! {
            () = self.floor.news_ready.notified() => Ok(()),
            () = self.signals.changed(until) => Ok(()),
            // A runner ends only on a lost lease, or a panic of Ensue's own.
            Some(_) = self.runners.join_next() => Err(Error::LeaseLost),
        }
    }

    /// Returns where the log ends.
    fn hear_news(&mut self) -> Result<i64> {
        let pulse = self.signals.pulse.borrow_and_update();
        if pulse.era != self.era {
            return Err(Error::LeaseLost);
        }
        // An operator may have retried or discarded something.
        if pulse.revision != self.revision {
            (self.revision, self.must_load_wanted) = (pulse.revision, true);
            self.intake.may_have_discards = true;
            self.intake.expect_queue_in(Duration::ZERO);
            self.floor.desk.lock().breaker.probe_soon(Instant::now());
        }
        Ok(pulse.heads.get(&self.floor.observer.options.sequence).copied().unwrap_or(0))
    }

    /// Returns whether new runs may start.
    fn obey(&mut self, orders: Orders) -> bool {
        let mut desk = self.floor.desk.lock();
        if !desk.open {
            self.pace.restart(Instant::now(), self.lane.cursor);
        }
        if orders.paused {
            desk.breaker.note_pause(Instant::now());
        }
        let declared_rate =
            self.floor.observer.reduction.as_ref().and_then(|reduction| reduction.replay_rate);
        let replay_rate = orders.rate.or(declared_rate).filter(|_| self.is_replaying());
        let rate = replay_rate.or(self.floor.observer.options.rate);
        desk.throttle.set(rate.map(|rate| f64::from(rate) / self.lane.share.out_of as f64));
        desk.open = !orders.paused
            && match orders.leave {
                None => true,
                Some(Leave::By(_)) => false,
                // To stop now would make every key of the lane wait for the slow run.
                Some(Leave::WhenConvenient(asked)) => {
                    desk.schedule.has_slow_run(Instant::now()) && asked.elapsed() < HANDOVER_PATIENCE
                }
            };
        desk.open
    }

    fn checkpoint_due(&self, nothing_to_read: bool) -> Option<Instant> {
        let desk = self.floor.desk.lock();
        let (idle, has_news) = (desk.is_idle(), desk.schedule.news() > 0);
        let unrecorded = || {
            desk.schedule.cursor() != self.lane.cursor
                || self.lane.caught_up != self.has_caught_up(self.lane.cursor)
                || self.lane.crashes > 0 && nothing_to_read && desk.schedule.is_empty() && desk.open
        };
        let rest = if self.signals.eager { Duration::ZERO } else { (self.save_took * REST.0).min(REST.1) };

        if desk.is_pressing() || idle && has_news && !desk.schedule.has_room() {
            Some(self.saved_at)
        } else if idle && has_news && nothing_to_read {
            Some(self.saved_at + rest)
        } else if !idle || has_news {
            Some(self.saved_at + rest.max(BUSY_CHECKPOINTS))
        } else {
            unrecorded()
                .then(|| self.saved_at + if self.signals.eager { Duration::ZERO } else { IDLE_CHECKPOINTS })
        }
    }

    fn regular_aim(&self) -> Aim {
        let (observer, desk) = (&self.floor.observer, self.floor.desk.lock());
        let spare_runner = desk.runs < observer.options.concurrency;
        match observer.kind {
            // It has one runner, so rows would let nothing else run.
            Kind::Reducer => Aim::Record,
            // The receiver may have fallen silent, and then the cursor is to wait.
            Kind::Destination if !spare_runner || desk.breaker.next_probe().is_some() => Aim::Record,
            _ => Aim::Unblock { now: Instant::now(), spare_runner },
        }
    }

    fn is_replaying(&self) -> bool {
        self.floor.post.track.role == Role::Cold && !self.lane.caught_up
    }

    fn has_caught_up(&self, cursor: i64) -> bool {
        self.lane.caught_up || self.first_end.is_some_and(|end| cursor >= end)
    }

    async fn save(&mut self, aim: Aim, at_end: bool) -> Result<()> {
        let checkpoint = {
            let mut desk = self.floor.desk.lock();
            let mut checkpoint = desk.schedule.checkpoint(aim);
            self.intake.update_claims(&mut checkpoint, desk.schedule.queued_positions());
            checkpoint.caught_up = self.has_caught_up(checkpoint.cursor);
            let out_of_work = at_end
                && desk.schedule.is_empty()
                && self.intake.queue_due.is_none_or(|due| due > Instant::now());
            // A slow run may yet be the one that kills the process.
            checkpoint.acquitted = self.lane.crashes > 0
                && !desk.schedule.has_slow_run(Instant::now())
                && (out_of_work
                    || desk.runs_finished >= PROBATION.0
                    || self.started_at.elapsed() >= PROBATION.1);
            checkpoint
        };
        let unchanged =
            Checkpoint { cursor: self.lane.cursor, caught_up: self.lane.caught_up, ..Checkpoint::default() };
        self.saved_at = Instant::now();
        self.unsaved = (checkpoint != unchanged)
            .then(|| Checkpoint { pace: self.pace.reach(self.saved_at, checkpoint.cursor), ..checkpoint });
        self.save_unsaved().await
    }

    async fn save_unsaved(&mut self) -> Result<()> {
        let Some(checkpoint) = &self.unsaved else { return Ok(()) };
        let mut transaction = self.floor.post.engine.store.begin_chore(self.lane.lease).await?;
        // A swap may be waiting for just this.
        if checkpoint.caught_up && !self.lane.caught_up && self.floor.post.track.role != Role::Live {
            observers::revise(&mut transaction).await?;
        }
        checkpoint::write(&mut transaction, &self.lane, checkpoint, self.is_in_doubt).await?;
        self.is_in_doubt = true;
        transaction.commit().await?;
        self.is_in_doubt = false;

        self.save_took = self.saved_at.elapsed();
        self.lane.checkpoints += 1;
        self.signals.checkpoints.store(self.lane.checkpoints, Ordering::Relaxed);
        self.lane.cursor = checkpoint.cursor;
        self.lane.caught_up = checkpoint.caught_up;
        self.intake.has_rows |= !checkpoint.rows.is_empty();
        for row in checkpoint.rows.values() {
            match row.state {
                State::Waiting => self.intake.expect_queue_in(Duration::ZERO),
                State::Retrying(wait) => self.intake.expect_queue_in(wait),
                State::Running | State::Held | State::Failed => {}
            }
        }
        self.must_resume |= self.floor.wanted().is_outdated_in(checkpoint);
        if !checkpoint.freed_keys.is_empty() || !checkpoint.finished_rows.is_empty() {
            self.intake.expect_queue_in(Duration::ZERO);
        }

        let head = self.signals.pulse.borrow().heads.get(&self.floor.observer.options.sequence).copied();
        let mut desk = self.floor.desk.lock();
        if checkpoint.models.is_some() {
            desk.awaiting_commit = false;
            desk.resting_until = head
                .filter(|_| self.is_replaying())
                .map(|head| self.courtesy.after_batch(Instant::now(), checkpoint.cursor, head));
        }
        if checkpoint.acquitted {
            (self.lane.crashes, desk.wary) = (0, false);
        }
        drop(desk);
        self.floor.work_ready.notify_one();
        self.unsaved = None;
        Ok(())
    }
}
