//! Schedules: events that are published again and again, at the times of a cron expression.

mod expression;
mod feature;
mod queries;
mod ticking;
mod ticks;

use std::time::Duration;

use ensue_model::{Kind, Missed};
pub(crate) use feature::Schedules;
use serde::{Deserialize, Serialize};

use self::ticks::Ticks;
use crate::{
    NewEvent, Result,
    error::Mistake,
    names::{DEFAULT_SEQUENCE, check_text},
    runtime::ProgramCode,
};

/// Publishes an event at each time of a cron expression, once however many workers there are.
///
/// ```
/// # use ensue::{NewEvent, Schedule};
/// let nightly = Schedule::new("nightly", "0 3 * * *", NewEvent::new("report.due")).zone("Europe/Berlin");
/// ```
#[must_use]
pub struct Schedule {
    name: String,
    sequence: String,
    event: NewEvent,
    details: ScheduleDetails,
}

/// What a schedule does. Workers go by the stored copy that is in force, so that two releases agree on the ticks.
#[derive(Serialize, Deserialize)]
struct ScheduleDetails {
    cron: String,
    zone: String,
    missed: Missed,
    grace: Duration,
    event_type: String,
    stream: Option<String>,
    data: Option<String>,
}

impl Schedule {
    /// Creates a schedule that publishes an event with this one's type, stream and data. The event's time is that of
    /// its tick.
    ///
    /// The expression has five fields: minute, hour, day of the month, month, and day of the week. A sixth field, for
    /// seconds, may come before them.
    pub fn new(name: impl Into<String>, cron: impl Into<String>, event: impl Into<NewEvent>) -> Self {
        let event: NewEvent = event.into();
        let details = ScheduleDetails {
            cron: Vec::from_iter(cron.into().split_whitespace()).join(" "),
            zone: "UTC".to_owned(),
            missed: Missed::Latest,
            grace: Duration::from_secs(60),
            event_type: event.event_type.clone(),
            stream: event.stream.clone(),
            data: event.data.clone(),
        };
        Self { name: name.into(), sequence: DEFAULT_SEQUENCE.to_owned(), event, details }
    }

    /// Sets the time zone that the expression is read in, such as `Europe/Berlin`. The default is UTC.
    pub fn zone(mut self, name: impl Into<String>) -> Self {
        self.details.zone = name.into();
        self
    }

    /// Sets what happens to the ticks that were missed while the schedule was paused or had no worker. By default only
    /// the latest is published.
    pub fn missed(mut self, missed: Missed) -> Self {
        self.details.missed = missed;
        self
    }

    /// Sets how late a tick may be before it counts as missed. The default is a minute, so a restart misses none.
    pub fn grace(mut self, time: Duration) -> Self {
        self.details.grace = time;
        self
    }

    /// Publishes to this sequence in place of `main`.
    pub fn sequence(self, name: impl Into<String>) -> Self {
        Self { sequence: name.into(), ..self }
    }

    pub(crate) fn add_to(mut self, program: &mut ProgramCode) -> Result<()> {
        self.check().map_err(|mistake| mistake.into_error(Kind::Schedule, &self.name))?;
        program.feature_mut::<Schedules>().0.push(self);
        Ok(())
    }

    /// Checks the settings, and gives the zone its usual spelling.
    fn check(&mut self) -> Result<(), Mistake> {
        let ticks = Ticks::of(&self.details)?;
        if ticks.after(chrono::Utc::now()).is_none() {
            let cause =
                format!("`{}` never comes, since no month that it names has such a day", self.details.cron);
            return Err(Mistake::new("cron", cause));
        }
        self.details.zone = ticks.zone.name().to_owned();
        if self.details.grace < Duration::from_secs(1) {
            return Err(Mistake::new(
                "grace",
                "`grace` must be at least a second, since every tick is a little late",
            ));
        }

        let NewEvent {
            event_type, stream, id, source, time, correlation_id, causation_id, attributes, ..
        } = &self.event;
        for (setting, what, text) in
            [("type", "its type", Some(event_type)), ("stream", "its stream", stream.as_ref())]
        {
            text.map_or(Ok(()), |text| check_text(what, text))
                .map_err(|cause| Mistake::new(setting, cause))?;
        }
        self.event.check().map_err(|cause| Mistake::new("data", cause))?;
        if [id, source, correlation_id, causation_id].iter().any(|text| text.is_some())
            || time.is_some()
            || !attributes.is_empty()
        {
            return Err(Mistake::new(
                None,
                "its event may have only a type, a stream and data, since each tick gives the rest",
            ));
        }
        Ok(())
    }
}

impl ScheduleDetails {
    fn event(&self) -> NewEvent {
        let mut event = NewEvent::new(&self.event_type);
        (event.stream, event.data) = (self.stream.clone(), self.data.clone());
        event
    }
}
