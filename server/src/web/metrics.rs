//! The status, as Prometheus text. All of it comes from the database, so every server gives the same figures.

use std::sync::atomic::AtomicU64;

use axum::{
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use chrono::{DateTime, Utc};
use ensue_model::{GenerationState, Kind, MessageState, ObserverStatus, RefusalCause, Status, TimerCounts};
use prometheus_client::{
    encoding::prometheus_text,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{SharedState, feed, histograms::RunHistograms, problem::Problem};

pub(super) const PATH: &str = "/metrics";
/// The longest cause that goes into a label. Some stores of metrics refuse a long label.
const CAUSE_CHARACTERS: usize = 250;

type Labels = Vec<(&'static str, String)>;

/// Things of one kind, such as observers, each with its labels. Each method registers one metric for all of them.
struct Series<'a, T> {
    registry: &'a mut Registry,
    things: Vec<(Labels, T)>,
}

pub(super) async fn serve(State(shared): State<SharedState>) -> Result<Response, Problem> {
    let status = feed::read(&shared.operator).await;
    let status = status.map_err(|cause| Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause))?;
    let (mut text, mut registry) = (String::new(), measure(&status));
    registry.register_collector(Box::new(RunHistograms::new(shared.operator.run_times().await?, &status)));
    prometheus_text::encode(&mut text, &registry)
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response())
}

pub(super) fn measure(status: &Status) -> Registry {
    let mut registry = Registry::with_prefix("ensue");
    let workers = Gauge::<u64, AtomicU64>::default();
    workers.set(status.workers);
    registry.register("workers", "Live workers", workers);
    Series::of(&mut registry, status.sequences.iter().map(|one| (vec![label("sequence", &one.name)], one)))
        .counter("events", "Events in the sequence", |sequence| sequence.head as f64);
    observers(&mut registry, status);
    reducers(&mut registry, status);
    pollers(&mut registry, status);
    timers(&mut registry, status);
    schedules(&mut registry, status);
    refusals(&mut registry, status);
    causes(&mut registry, status);
    faults(&mut registry, status);
    registry
}

/// Registers a gauge for each current trouble, with its cause as a label. A series lasts only while its trouble does,
/// so causes do not pile up.
fn causes(registry: &mut Registry, status: &Status) {
    let mut troubles: Vec<(&str, Kind, &Option<String>)> = Vec::new();
    for one in &status.observers {
        let name = one.name.as_str();
        troubles.extend([&one.trouble, &one.pause_cause].map(|cause| (name, one.kind, cause)));
        if let Some(reducer) = &one.reducer {
            troubles.extend(reducer.generations.iter().map(|each| (name, one.kind, &each.trouble)));
            troubles.extend(reducer.sinks.iter().map(|sink| (sink.name.as_str(), Kind::Sink, &sink.trouble)));
        }
    }
    troubles.extend(status.pollers.iter().map(|one| (one.name.as_str(), Kind::Poller, &one.trouble)));
    troubles.extend(status.schedules.iter().map(|one| (one.name.as_str(), Kind::Schedule, &one.trouble)));
    troubles.extend(timers_by_rule(status).map(|(rule, timers)| (rule, Kind::Timer, &timers.overdue_cause)));
    let labelled = troubles.into_iter().filter_map(|(name, kind, trouble)| {
        let cause: String = trouble.as_ref()?.chars().take(CAUSE_CHARACTERS).collect();
        Some((vec![label("name", name), label("kind", kind), label("cause", cause)], ()))
    });
    Series::of(registry, labelled).gauge("trouble", "What keeps something from going on", |()| 1.0);
}

/// Registers what `status --check` fails for, so that a rule in Prometheus need not work it out again.
fn faults(registry: &mut Registry, status: &Status) {
    let faults = status.concerns().into_iter().filter(|concern| concern.is_fault).map(|concern| {
        let (name, kind) = (concern.name.unwrap_or_default(), concern.kind.map_or("", Kind::as_str));
        (vec![label("name", name), label("kind", kind), label("cause", concern.cause)], ())
    });
    Series::of(registry, faults).gauge("fault", "What is wrong now", |()| 1.0);
    let open = Gauge::<u64, AtomicU64>::default();
    open.set(status.alerts.open);
    registry.register("alerts_open", "Alerts that are raised and not resolved", open);
    let unfinished = Gauge::<u64, AtomicU64>::default();
    unfinished.set(status.erasures.len() as u64);
    registry.register(
        "erasures_unfinished",
        "Erasures that have been started and have not finished",
        unfinished,
    );
}

fn observers(registry: &mut Registry, status: &Status) {
    let labels = |one: &ObserverStatus| vec![label("observer", &one.name), label("kind", one.kind)];
    let states = status.observers.iter().flat_map(|one| {
        MessageState::ALL.map(|state| ([labels(one), vec![label("state", state)]].concat(), one.count(state)))
    });
    Series::of(registry, states)
        .gauge("observer_messages", "Unfinished events, by state", |count| *count as f64);
    Series::of(registry, status.observers.iter().map(|one| (labels(one), one)))
        .gauge("observer_lag_seconds", "Age of the oldest waiting, running or retrying event", |one| {
            age(one.waiting_since, status)
        })
        .gauge("observer_undeployed", "Messages in the journal that wait for another release", |one| {
            one.undeployed as f64
        })
        .flag("observer_paused", "Whether it waits for an operator to resume it", |one| one.paused)
        .flag("observer_served", "Whether a live worker has its code", |one| one.served)
        .flag("observer_troubled", "Whether its receiver is down or a lane is stuck", |one| {
            one.trouble.is_some()
        })
        .counter("observer_done", "Events finished", |one| one.done as f64)
        .counter("observer_skipped", "Events for which a reducer had no key or no rule", |one| {
            one.skipped as f64
        })
        .counter(
            "observer_erased",
            "Events that were passed over, since all of their data is erased",
            |one| one.erased as f64,
        )
        .counter("observer_filtered", "Events that a condition or an upcast left out", |one| {
            one.filtered as f64
        })
        .counter("observer_failures", "Attempts that failed", |one| one.failures as f64)
        .counter("observer_runs", "Attempts made on workers", |one| one.runs as f64)
        .counter("observer_run_seconds", "Time that those attempts took", |one| one.run_micros as f64 / 1e6);
}

/// Registers the counts of refused inbound requests. Each count is reported even at zero, or Prometheus would see no
/// increase at a cause's first refusal.
fn refusals(registry: &mut Registry, status: &Status) {
    let labels = |source: &str, cause| vec![label("observer", source), label("cause", cause)];
    let sources = status.observers.iter().filter(|one| one.kind == Kind::Inbound);
    let counts = sources.flat_map(|one| {
        RefusalCause::OF_A_ROUTE.iter().map(move |&cause| {
            (labels(&one.name, cause), one.refused.iter().find(|refused| refused.cause == cause).copied())
        })
    });
    let counts: Vec<_> =
        counts.chain([(labels("", RefusalCause::UnknownRoute), status.unknown_routes)]).collect();
    Series::of(registry, counts.iter().cloned()).counter("inbound_refused", "Requests refused", |refused| {
        refused.map_or(0.0, |refused| refused.count as f64)
    });
    Series::of(registry, counts.into_iter().filter_map(|(labels, refused)| Some((labels, refused?.last))))
        .gauge("inbound_last_refused_timestamp_seconds", "When the latest of them came", |last| {
            last.timestamp() as f64
        });
}

fn reducers(registry: &mut Registry, status: &Status) {
    let reducers = || status.observers.iter().filter_map(|one| Some((&one.name, one.reducer.as_ref()?)));
    let generations = reducers().flat_map(|(name, reducer)| {
        let fed = reducer.generations.iter().filter(|one| one.state != GenerationState::Retired);
        fed.map(move |one| (vec![label("observer", name), label("state", one.state)], one))
    });
    Series::of(registry, generations)
        .gauge("generation_models", "Models in the hot or cold generation", |one| one.models as f64)
        .gauge("generation_behind", "Positions that it has yet to pass", |one| {
            (one.head - one.cursor).max(0) as f64
        });

    let sinks = reducers().flat_map(|(name, reducer)| {
        reducer.sinks.iter().map(move |sink| (vec![label("observer", name), label("sink", &sink.name)], sink))
    });
    Series::of(registry, sinks)
        .gauge("sink_waiting", "Models that it has yet to get", |sink| sink.waiting as f64)
        .gauge("sink_failed", "Models that it has refused", |sink| sink.failed as f64)
        .gauge("sink_lag_seconds", "Age of the oldest waiting model", |sink| age(sink.waiting_since, status))
        .flag("sink_paused", "Whether an operator has stopped it", |sink| sink.paused)
        .flag("sink_served", "Whether a live worker has it", |sink| sink.served)
        .flag("sink_troubled", "Whether it is down, or has refused a model", |sink| sink.trouble.is_some());
}

fn pollers(registry: &mut Registry, status: &Status) {
    let labelled = || status.pollers.iter().map(|one| (vec![label("poller", &one.name)], one));
    Series::of(registry, labelled())
        .counter("poller_published", "Events published", |one| one.published as f64)
        .flag("poller_troubled", "Whether its latest poll failed", |one| one.trouble.is_some())
        .flag("poller_paused", "Whether an operator has stopped it", |one| one.paused)
        .flag("poller_served", "Whether a live worker has it", |one| one.served)
        .gauge("poller_warnings", "What it works despite", |one| one.warnings.len() as f64)
        .gauge("poller_unfit_rows", "Rows that make no event", |one| one.odd_rows.unfit as f64)
        .gauge("poller_withheld_deletes", "Deletes that wait to be confirmed", |one| {
            one.withheld_deletes as f64
        });
    // A poller whose lag is unknown gets no series, since zero would say that it has no lag.
    Series::of(registry, labelled().filter_map(|(labels, one)| Some((labels, one.lag_seconds?)))).gauge(
        "poller_lag_seconds",
        "How long ago it should have read what it has yet to read",
        |lag| *lag as f64,
    );
}

fn timers(registry: &mut Registry, status: &Status) {
    Series::of(registry, timers_by_rule(status).map(|(rule, timers)| (vec![label("rule", rule)], timers)))
        .gauge("timers_pending", "Timers that have yet to fire", |timers| timers.pending as f64)
        .gauge("timers_overdue", "Timers that should have fired", |timers| timers.overdue as f64)
        .gauge("timers_overdue_seconds", "How long ago the first of them should have fired", |timers| {
            age(timers.overdue_since, status)
        });
}

/// Returns each rule's name with its timers. The timers that no rule has set have an empty name.
fn timers_by_rule(status: &Status) -> impl Iterator<Item = (&str, &TimerCounts)> {
    let rules =
        status.observers.iter().filter_map(|one| Some((one.name.as_str(), &one.timer.as_ref()?.timers)));
    [("", &status.timers)].into_iter().chain(rules)
}

fn schedules(registry: &mut Registry, status: &Status) {
    let labelled = || status.schedules.iter().map(|one| (vec![label("schedule", &one.name)], one));
    Series::of(registry, labelled())
        .counter("schedule_published", "Events published", |one| one.published as f64)
        .counter("schedule_skipped", "Ticks that were missed and never published", |one| one.skipped as f64)
        .gauge("schedule_overdue_seconds", "How long ago its next tick should have been published", |one| {
            age(one.overdue_since(status.at), status)
        })
        .flag("schedule_paused", "Whether an operator has stopped it", |one| one.paused)
        .flag("schedule_served", "Whether a live worker has it", |one| one.served)
        .flag("schedule_troubled", "Whether it cannot publish", |one| one.trouble.is_some());
    // A schedule that lacks one of these ticks gets no series for it, since zero would be a time in 1970.
    Series::of(registry, labelled().filter_map(|(labels, one)| Some((labels, one.last_tick?)))).gauge(
        "schedule_last_tick_timestamp_seconds",
        "The last tick that was published",
        |tick| tick.timestamp() as f64,
    );
    Series::of(registry, labelled().filter_map(|(labels, one)| Some((labels, one.next_tick?)))).gauge(
        "schedule_next_tick_timestamp_seconds",
        "The first tick that is still to publish",
        |tick| tick.timestamp() as f64,
    );
}

impl<'a, T> Series<'a, T> {
    fn of(registry: &'a mut Registry, things: impl Iterator<Item = (Labels, T)>) -> Self {
        Self { registry, things: things.collect() }
    }

    fn gauge(self, name: &str, help: &str, read: impl Fn(&T) -> f64) -> Self {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, thing) in &self.things {
            family.get_or_create(labels).set(read(thing));
        }
        self.registry.register(name, help, family);
        self
    }

    fn flag(self, name: &str, help: &str, read: impl Fn(&T) -> bool) -> Self {
        self.gauge(name, help, |thing| read(thing).into())
    }

    fn counter(self, name: &str, help: &str, read: impl Fn(&T) -> f64) -> Self {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        for (labels, thing) in &self.things {
            family.get_or_create(labels).inc_by(read(thing));
        }
        self.registry.register(name, help, family);
        self
    }
}

fn label(name: &'static str, value: impl ToString) -> (&'static str, String) {
    (name, value.to_string())
}

/// Returns the seconds since this time, by the database's clock, or zero if there is no time.
fn age(since: Option<DateTime<Utc>>, status: &Status) -> f64 {
    since.map_or(0.0, |since| (status.at - since).as_seconds_f64().max(0.0))
}
