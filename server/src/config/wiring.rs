//! What the file adds to a program's builder, and which of its sections a command needs.

use std::time::Duration;

use ensue::{
    AlertFormat, Alerting, Builder, Database, Destination, Inbound, Poller, Projection, Registration,
    RemoteReducer, Retention, Schedule, TimerRule, Upcast, WiringSubject, model::Kind,
};

use super::{
    Maybe, Places, TextMistake, alerts, destinations, inbound, pollers, projections, reducers, retention,
    schedules,
    section::Section,
    settings::BuilderKeys,
    sinks::{self, AnySink},
    timers, upcasts,
};

#[derive(Default)]
pub(crate) struct Wiring {
    settings: BuilderKeys,
    retentions: Vec<Retention>,
    destinations: Vec<Destination>,
    receivers: Vec<(Destination, AlertFormat)>,
    pub(crate) alerting: Alerting,
    inbound: Vec<Inbound>,
    pollers: Vec<Poller>,
    timers: Vec<TimerRule>,
    /// The name and the delay of each timer rule, which a `TimerRule` does not give back.
    timer_delays: Vec<(String, Duration)>,
    schedules: Vec<Schedule>,
    reducers: Vec<RemoteReducer>,
    projections: Vec<Projection>,
    upcasts: Vec<Upcast>,
    /// Each sink, with the name of the reducer that it mirrors.
    sinks: Vec<(String, AnySink)>,
}

impl Wiring {
    /// Reads the settings and the sections. A section that the command does not register is left out if it names a
    /// variable that is not set. Projections and upcasts name no variables, so every command has them.
    pub(super) fn read(
        top: &Section,
        registration: &Registration,
        places: &mut Places,
    ) -> Result<Self, TextMistake> {
        let mut wiring = Self { settings: top.read()?, ..Self::default() };
        places.add_unnamed(WiringSubject::Program, top);
        wiring.upcasts = upcasts::upcasts(top, places)?;
        for (name, section) in top.entries(&projections::GROUP)? {
            wiring.projections.push(projections::projection(name, &section, places)?);
        }

        let is_needed =
            |(name, section): &(&str, Section)| registration.covers(name) || section.has_its_variables();
        for (sequence, section) in top.entries(&retention::GROUP)? {
            wiring.retentions.push(retention::retention(sequence, &section)?);
            places.add(WiringSubject::Retention, sequence, None, &section);
        }
        for (name, section) in top.entries(&destinations::GROUP)?.into_iter().filter(is_needed) {
            wiring.destinations.push(destinations::destination(name, &section)?);
            places.add(WiringSubject::Kind(Kind::Destination), name, None, &section);
        }
        for (name, section) in top.entries(&alerts::RECEIVERS)?.into_iter().filter(is_needed) {
            wiring.receivers.push(alerts::receiver(name, &section)?);
            places.add(WiringSubject::Kind(Kind::Destination), name, None, &section);
        }
        if registration.is_whole() {
            wiring.alerting = alerts::alerting(top)?;
        }
        for (name, section) in top.entries(&inbound::GROUP)?.into_iter().filter(is_needed) {
            wiring.inbound.push(inbound::inbound(name, &section)?);
            places.add(WiringSubject::Kind(Kind::Inbound), name, None, &section);
        }
        for (name, section) in top.entries(&pollers::GROUP)?.into_iter().filter(is_needed) {
            wiring.pollers.push(pollers::poller(name, &section)?);
            places.add(WiringSubject::Kind(Kind::Poller), name, None, &section);
        }
        for (name, section) in top.entries(&timers::GROUP)?.into_iter().filter(is_needed) {
            let (rule, delay) = timers::rule(name, &section)?;
            wiring.timers.push(rule);
            wiring.timer_delays.push((name.to_owned(), delay));
            places.add(WiringSubject::Kind(Kind::Timer), name, None, &section);
        }
        for (name, section) in top.entries(&schedules::GROUP)?.into_iter().filter(is_needed) {
            wiring.schedules.push(schedules::schedule(name, &section)?);
            places.add(WiringSubject::Kind(Kind::Schedule), name, None, &section);
        }
        let (needed, left_out): (Vec<_>, Vec<_>) = top
            .entries(&reducers::GROUP)?
            .into_iter()
            .partition(|reducer| *registration == Registration::Print || is_needed(reducer));
        for (name, section) in needed {
            let (reducer, version) = reducers::reducer(name, &section)?;
            wiring.reducers.push(reducer);
            places.add(WiringSubject::Kind(Kind::Reducer), name, Some(version), &section);
        }
        for (reducer, section) in top.entries(&sinks::GROUP)? {
            let has_all = section.has_its_variables() && left_out.iter().all(|(name, _)| *name != reducer);
            if !has_all && !registration.is_whole() && *registration != Registration::Missing {
                continue;
            }
            let sink = sinks::sink(reducer, &section)?;
            places.add(WiringSubject::Kind(Kind::Sink), &sink.target(), None, &section);
            wiring.sinks.push((reducer.to_owned(), sink));
        }
        Ok(wiring)
    }

    /// Whether the file lets a command migrate the database.
    pub(crate) fn migrates(&self) -> bool {
        self.settings.migrate != Some(false)
    }

    pub(crate) fn allow_migrating(&mut self) {
        self.settings.migrate = None;
    }

    /// The name and the delay of each of the file's timer rules.
    pub(crate) fn timer_delays(&self) -> &[(String, Duration)] {
        &self.timer_delays
    }

    /// Adds the file's entries to the program's own. The file's settings override the program's.
    pub(crate) fn add_to<DB: Database>(self, builder: Builder<DB>) -> Builder<DB> {
        let builder = builder
            .maybe(self.upcasts, Builder::upcast)
            .maybe(self.destinations, Builder::destination)
            .maybe(self.receivers, |builder, (destination, format)| {
                builder.alert_receiver(destination, format)
            })
            .alerting(self.alerting)
            .maybe(self.inbound, Builder::inbound)
            .maybe(self.pollers, Builder::poller)
            .maybe(self.timers, Builder::timer)
            .maybe(self.schedules, Builder::schedule)
            .maybe(self.reducers, Builder::remote_reducer)
            .maybe(self.projections, Builder::projection)
            .maybe(self.sinks, |builder, (reducer, sink)| sink.add_to(builder, reducer))
            .maybe(self.retentions, Builder::retention);
        self.settings.add_to(builder)
    }
}
