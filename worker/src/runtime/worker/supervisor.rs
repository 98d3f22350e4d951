//! Keeps a worker's heartbeat, and starts and stops its lanes to match what [`balance`] assigns to it.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::{Duration, Instant},
};

use ensue_model::Kind;
use futures_util::FutureExt;
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinSet},
};
use uuid::Uuid;

use super::{
    balance::{self, Assignment, AssignmentInputs, LaneLayout},
    poll::PollResults,
    side_tasks::SideTasks,
    workers::{self, Ability, Worker, WorkerFilter},
};
use crate::{
    Error, Result,
    db::Lease,
    runtime::{
        Engine, LaneContext, LaneOrders, Leave, Signals, definitions, keyings,
        lanes::{self, Lane},
        registry::observers,
        signals::{Clock, IdleReports},
        stalls::StallWatch,
        tracks::Track,
    },
};

const BEATS_PER_LEASE: u32 = 5;
/// A wait for the database is shown once it has lasted for a lease, within these bounds.
const SHORTEST_STALL: Duration = Duration::from_secs(2);
const LONGEST_STALL: Duration = Duration::from_secs(10);

pub(super) struct Supervisor {
    engine: Arc<Engine>,
    me: Worker,
    polls: PollResults,
    /// Where the lanes report to a test that waits for the worker.
    reports: Option<watch::Sender<IdleReports>>,
    held: HashMap<i64, HeldLane>,
    /// The lanes that this worker should hold and has failed to take, by id, each with the watch that shows the error.
    taking: HashMap<i64, StallWatch>,
    tasks: JoinSet<()>,
    side_tasks: SideTasks,
    last_beat: Option<Instant>,
    /// The time before which this worker takes no lane from one that looks dead. It is set after this worker could not
    /// write for a while. The others could not write either, so they get time to show that they are alive.
    no_takeovers_until: Option<Instant>,
}

struct HeldLane {
    lease: Lease,
    orders: watch::Sender<LaneOrders>,
    checkpoints: Arc<AtomicI64>,
    task: AbortHandle,
}

impl Supervisor {
    pub(super) fn new(
        engine: Arc<Engine>,
        abilities: Vec<Ability>,
        polls: PollResults,
        reports: Option<watch::Sender<IdleReports>>,
    ) -> Self {
        let filters = engine.program.observers.iter().map(|observer| WorkerFilter {
            name: observer.name.clone(),
            version: observer.version,
            events: observer.filter.clone(),
            keying: observer.keying(),
            fingerprint: definitions::fingerprint(&observer.definition),
        });
        let me = Worker {
            id: Uuid::now_v7().to_string(),
            abilities,
            filters: filters.collect(),
            stalls: Vec::new(),
        };
        let (held, tasks) = (HashMap::new(), JoinSet::new());
        Self {
            engine,
            me,
            polls,
            reports,
            held,
            taking: HashMap::new(),
            tasks,
            side_tasks: SideTasks::default(),
            last_beat: None,
            no_takeovers_until: None,
        }
    }

    /// Runs one round after another, until `stopping` has a deadline and every lane has been handed over.
    pub(super) async fn run(mut self, mut stopping: watch::Receiver<Option<Instant>>) {
        let (mut heads, rounds) =
            (self.polls.heads.subscribe(), self.engine.stalls.watch(None, "share out lanes"));
        loop {
            let deadline = *stopping.borrow_and_update();
            if let Some(deadline) = deadline {
                self.begin_leaving(deadline);
                if self.held.is_empty() {
                    break;
                }
            }
            let revision = heads.borrow_and_update().revision;
            let mut pause = self.beat_interval();
            let outcome = self.round(deadline.is_some()).await;
            rounds.note(outcome.as_ref().err());
            match outcome {
                Ok(()) => {
                    pause = pause.saturating_sub(self.last_beat.map(|at| at.elapsed()).unwrap_or_default())
                }
                Err(error) => self.engine.errors.report("sharing out lanes", &error),
            }
            tokio::select! {
                () = tokio::time::sleep(pause) => {}
                _ = async { heads.wait_for(|heads| heads.revision != revision).await.is_ok() } => {}
                _ = stopping.changed() => {}
                Some(_) = self.tasks.join_next() => {}
            }
            while self.tasks.try_join_next().is_some() {}
            self.held.retain(|_, held| !held.task.is_finished());
        }
        if let Err(error) = self.retire().await {
            tracing::warn!("could not sign off: {error}");
        }
    }

    fn beat_interval(&self) -> Duration {
        self.engine.settings.lease / BEATS_PER_LEASE
    }

    fn begin_leaving(&mut self, deadline: Instant) {
        // A worker with no abilities is assigned no lanes, so other workers take each of its lanes as soon as it is
        // free.
        if !std::mem::take(&mut self.me.abilities).is_empty() {
            self.last_beat = None;
        }
        for held in self.held.values() {
            held.orders.send_if_modified(|orders| orders.leave.replace(Leave::By(deadline)) != orders.leave);
        }
    }

    /// Sends a heartbeat if one is due. Unless the worker is `leaving`, it then drops the lanes that it has lost, gives
    /// new orders to those that it holds, takes those that it should hold, and replaces lanes whose layout is to
    /// change.
    async fn round(&mut self, leaving: bool) -> Result<()> {
        if self.last_beat.is_none_or(|at| at.elapsed() >= self.beat_interval()) {
            self.beat().await?;
        }
        if leaving {
            return Ok(());
        }
        // These counts are read before the database, so that a checkpoint which is committed in between does not look
        // lost.
        let committed: HashMap<_, _> =
            self.held.iter().map(|(lane, held)| (*lane, held.checkpoints.load(Ordering::Relaxed))).collect();
        let mut inputs = AssignmentInputs::read(&mut self.engine.store.connect().await?).await?;
        while self.note_lacking(&inputs.tracks) {
            self.beat().await?;
            inputs = AssignmentInputs::read(&mut self.engine.store.connect().await?).await?;
        }
        self.engine.seen_wants.note(&inputs.tracks, self.engine.settings.lease);
        self.held.retain(|id, held| {
            // An idle lane would not notice by itself that the database has lost its checkpoints.
            let kept = inputs
                .lanes
                .iter()
                .any(|lane| lane.lease == held.lease && Some(&lane.checkpoints) >= committed.get(id));
            if !kept {
                held.task.abort();
            }
            kept
        });

        let mut taking = std::mem::take(&mut self.taking);
        for assignment in inputs.assignments() {
            let is_mine = assignment.worker == Some(&self.me.id);
            if let Some(held) = self.held.get(&assignment.lane.lease.lane) {
                held.orders.send_if_modified(|orders| {
                    let leave =
                        orders.leave.or(Some(Leave::WhenConvenient(Instant::now()))).filter(|_| !is_mine);
                    std::mem::replace(orders, LaneOrders { leave, ..assignment.orders() }) != *orders
                });
                self.side_tasks.consider(&self.engine, &assignment);
            } else if is_mine && self.may_take(&inputs, assignment.lane) {
                // One lane that cannot be taken must not keep the worker from the rest.
                if let Err(error) = self.take(&assignment).await {
                    let (track, lane) = (assignment.track, assignment.lane.lease.lane);
                    self.engine.errors.report(&track.observer, &error);
                    let new = || self.engine.stalls.watch(Some(track.id), "take a lane");
                    let watch = taking.remove(&lane).unwrap_or_else(new);
                    watch.note(Some(&error));
                    self.taking.insert(lane, watch);
                }
            }
        }
        for (track, layout) in inputs.ready_to_replace().filter(|(track, _)| self.me.can_run(track)) {
            self.replace_lanes(track, layout).await?;
        }
        Ok(())
    }

    /// Updates the worker's list of the tracks whose version it has, but not all else that their definitions need.
    /// Returns whether the list has changed, in which case the next heartbeat makes every worker share out lanes anew.
    fn note_lacking(&mut self, tracks: &[Track]) -> bool {
        let (program, mut abilities) = (&self.engine.program, self.me.abilities.clone());
        let lacking = tracks.iter().filter(|track| {
            let is_observer = program.observers.iter().any(|observer| observer.name == track.observer);
            is_observer && self.me.has_version_of(track) && program.code_for(track).is_none()
        });
        abilities.retain(|ability| !matches!(ability, Ability::Lacks(_)));
        abilities.extend(lacking.map(|track| Ability::Lacks(track.id)));
        let has_changed = abilities != self.me.abilities;
        if has_changed {
            (self.me.abilities, self.last_beat) = (abilities, None);
        }
        has_changed
    }

    async fn beat(&mut self) -> Result<()> {
        let (store, lease) = (&self.engine.store, self.engine.settings.lease);
        self.me.stalls = self.engine.stalls.current(lease.clamp(SHORTEST_STALL, LONGEST_STALL));
        let mut conn = store.connect_to_write().await?;
        workers::beat(&mut conn, &self.me, lease).await?;
        // Joining or leaving changes everyone's share.
        if self.last_beat.is_none() {
            observers::raise_revision(&mut conn).await?;
        }
        conn.commit().await?;

        if self.last_beat.replace(Instant::now()).is_some_and(|before| before.elapsed() > lease / 2) {
            self.no_takeovers_until = Some(Instant::now() + lease / 2);
        }
        Ok(())
    }

    fn may_take(&self, inputs: &AssignmentInputs, lane: &Lane) -> bool {
        lane.worker.as_ref().is_none_or(|worker| *worker == self.me.id)
            || inputs.is_abandoned(lane)
                && self.no_takeovers_until.is_none_or(|until| until <= Instant::now())
    }

    async fn take(&mut self, assignment: &Assignment<'_>) -> Result<()> {
        let mut transaction = self.engine.store.begin().await?;
        let Some(lane) = lanes::take(&mut transaction, assignment.lane.lease, &self.me.id).await? else {
            return Ok(());
        };
        transaction.commit().await?;
        // Noting a change brings the next poll forward, and makes the lane start with a fresh copy of what is
        // registered.
        self.engine.note_change();

        let (orders, checkpoints) = (watch::Sender::new(assignment.orders()), Arc::<AtomicI64>::default());
        let signals = Signals {
            heads: self.polls.heads.subscribe(),
            orders: orders.subscribe(),
            clock: if self.reports.is_some() { Clock::FAST } else { Clock::REAL },
            reports: self.reports.clone(),
            checkpoints: checkpoints.clone(),
        };
        let lease = lane.lease;
        let context = LaneContext { engine: self.engine.clone(), track: assignment.track.clone(), lease };
        let (mut polls, mut leaving, taken_at) =
            (self.polls.began.subscribe(), orders.subscribe(), Instant::now());
        let serving = serve(assignment.kind, context, lane, signals);
        let task = self.tasks.spawn(async move {
            // The lane waits for a poll that began after it was taken. With older heads it would think itself caught up
            // too soon, or after a failover would read past the end of the log.
            tokio::select! {
                _ = polls.wait_for(|began| *began > Some(taken_at)).map(drop) => {}
                _ = leaving.wait_for(|orders| matches!(orders.leave, Some(Leave::By(_)))).map(drop) => {}
            }
            serving.await;
        });
        self.held.insert(lease.lane, HeldLane { lease, orders, checkpoints, task });
        Ok(())
    }

    async fn replace_lanes(&self, track: &Track, LaneLayout { count, keying }: LaneLayout<'_>) -> Result<()> {
        let mut transaction = self.engine.store.begin().await?;
        observers::raise_revision(&mut transaction).await?;
        let old = lanes::lock(&mut transaction, track.id).await?;
        let stored = keyings::all(&mut transaction).await?.remove(&track.id);
        let differs = old.len() != count as usize || stored.as_deref() != keying;
        let Some(cursor) = balance::common_cursor(old.iter()).filter(|_| differs) else { return Ok(()) };
        if let Some(keying) = keying {
            keyings::set(&mut transaction, track.id, keying).await?;
        }
        lanes::delete(&mut transaction, track.id).await?;
        lanes::create(&mut transaction, track.id, count, cursor, old.iter().map(|lane| lane.tally).sum())
            .await?;
        transaction.commit().await
    }

    async fn retire(&self) -> Result<()> {
        let mut transaction = self.engine.store.begin().await?;
        observers::raise_revision(&mut transaction).await?;
        workers::retire(&mut transaction, &self.me.id).await?;
        transaction.commit().await
    }
}

impl Assignment<'_> {
    fn orders(&self) -> LaneOrders {
        LaneOrders { paused: self.paused, ceiling: self.ceiling, rate: self.track.rate, leave: None }
    }
}

/// Runs a lane until it is told to leave, and hands it over.
async fn serve(kind: Kind, context: LaneContext, lane: Lane, signals: Signals) {
    let (engine, name) = (context.engine.clone(), context.track.observer.clone());
    let served = async {
        engine.program.feature_of(kind).serve(context, lane.clone(), signals).await?;
        loop {
            match release(&engine, &lane).await {
                Err(error) if error.is_transient() => engine.errors.report(&name, &error),
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    match served.await {
        Ok(()) => {}
        Err(Error::LeaseLost) => tracing::info!(observer = name, "its lane was taken over or removed"),
        Err(error) => engine.errors.report(&name, &error),
    }
}

async fn release(engine: &Engine, lane: &Lane) -> Result<()> {
    let mut transaction = engine.store.begin_under_lease(lane.lease).await?;
    // The revision is locked before the lane's row, because operators' actions lock them in that order.
    observers::raise_revision(&mut transaction).await?;
    lanes::release(&mut transaction, lane).await?;
    transaction.commit().await?;
    engine.wake_worker();
    Ok(())
}
