//! An operator's views of timers, and actions on them.

use std::time::Duration;

use ensue_model::{AuditAction, Kind, Timer, TimerFilter, TimerPage, record};

use super::{
    NO_RULE,
    queries::{
        due::{self, BEFORE_ALL, TimerPlace},
        listing,
    },
};
use crate::{
    Error, Operator, PublishedEvent, Result,
    db::statement_limit::limit_lock_waits,
    filter::Filter,
    handler::guard,
    log::Draft,
    names::excerpt,
    runtime::{
        Engine,
        operator::{Action, MAX_PAGE, audit, check_times, find_in, refuse_nul},
        registry::observers,
    },
};

/// How many of a rule's timers one page of a search by type looks at.
const TIMERS_PER_SCAN: i64 = 50_000;
/// An action holds up all others, so it waits only briefly for an application that has locked a timer or its stream.
const LOCK_WAIT: Duration = Duration::from_millis(400);

impl Operator {
    /// Returns a page of the timers that have yet to fire, in the order in which they are due. For the next page, give
    /// this one's `next` as `after`.
    pub async fn timers(&self, filter: &TimerFilter, after: Option<&str>, limit: u32) -> Result<TimerPage> {
        let TimerFilter { name, rule, event_type, stream, since, until, .. } = filter;
        refuse_nul([name, rule, event_type, stream].map(Option::as_deref))?;
        check_times(*since, *until)?;
        Filter::of(event_type.as_deref()).check().map_err(Error::InvalidArgument)?;
        let start = since.map_or(BEFORE_ALL, |time| (time.timestamp_micros(), 0));
        let start = after.map(parse_place).transpose()?.map_or(start, |after| after.max(start));
        let mut end = (until.map_or(i64::MAX, |time| time.timestamp_micros()), 0);

        let conn = &mut self.engine.store.connect().await?;
        let registered = observers::all(conn).await?;
        let all_rules = registered.iter().filter(|one| one.declared.kind == Kind::Timer);
        let rules = match rule {
            Some(rule) => vec![find_in(&registered, rule, Some(Kind::Timer))?.live_track],
            None => all_rules.map(|one| one.live_track).chain([NO_RULE]).collect(),
        };
        // No index leads to a type, so a search by type alone ends early, and says where to go on.
        let (mut searched_to, limit) = (None, limit.clamp(1, MAX_PAGE));
        for &rule in rules.iter().filter(|_| event_type.is_some() && name.is_none() && stream.is_none()) {
            searched_to =
                listing::place_after(conn, rule, (start, end), TIMERS_PER_SCAN).await?.or(searched_to);
            end = searched_to.unwrap_or(end);
        }
        let mut timers = Vec::new();
        for &rule in &rules {
            timers.extend(listing::page(conn, rule, filter, (start, end), limit + 1).await?);
        }
        timers.sort_by_key(place_of);
        let has_more = timers.len() > limit as usize;
        timers.truncate(limit as usize);
        let next = timers.last().filter(|_| has_more).map(place_of).or(searched_to);
        Ok(record!(TimerPage { timers, next: next.map(|(due_at, serial)| format!("{serial}_{due_at}")) }))
    }

    /// Returns one timer, with all of its data.
    pub async fn timer(&self, id: i64) -> Result<Timer> {
        listing::one(&mut self.engine.store.connect().await?, id).await?.ok_or_else(|| gone(id))
    }

    /// Publishes a timer's event now, even if earlier timers of its stream have yet to fire. If the event has a guard,
    /// this program must have that guard, and a refusal leaves the timer as it is.
    pub async fn fire_timer(&self, id: i64) -> Result<PublishedEvent> {
        let Engine { store, program, .. } = &*self.engine;
        let has_guards = guard::all(program).next().is_some();
        let transaction = if has_guards { store.begin_for_handlers().await? } else { store.begin().await? };
        let (mut action, timer, mut draft) = take_timer(self.begin_in(transaction).await?, id).await?;
        guard::assign(program, [&mut draft]);
        let outcome = guard::append_and_run(&self.engine, &mut action.conn, &mut draft).await;
        outcome.map_err(|error| in_use(id, error))?;
        let verb = if draft.duplicate { "removed, as a duplicate," } else { "fired" };
        commit(action, AuditAction::TimerFired, verb, &timer).await?;
        Ok(PublishedEvent::from_draft(&draft))
    }

    /// Cancels a timer. It fails with [`Error::NotFound`] if the timer has fired meanwhile.
    pub async fn cancel_timer(&self, id: i64) -> Result<()> {
        let (action, timer, _) = take_timer(self.begin().await?, id).await?;
        commit(action, AuditAction::TimerCancelled, "cancelled", &timer).await
    }
}

/// Removes a timer, as the first step of an action.
async fn take_timer(mut action: Action<'_>, id: i64) -> Result<(Action<'_>, Timer, Draft)> {
    let conn = &mut action.conn;
    limit_lock_waits(conn, LOCK_WAIT).await?;
    let draft = due::lock_one(conn, id).await.map_err(|error| in_use(id, error))?;
    let (draft, timer) = draft.zip(listing::one(conn, id).await?).ok_or_else(|| gone(id))?;
    due::delete(conn, [id]).await?;
    Ok((action, timer, draft))
}

fn place_of(timer: &Timer) -> TimerPlace {
    (timer.due_at.timestamp_micros(), timer.id)
}

fn parse_place(text: &str) -> Result<TimerPlace> {
    let place =
        text.split_once('_').and_then(|(serial, due_at)| Some((due_at.parse().ok()?, serial.parse().ok()?)));
    place.ok_or_else(|| {
        Error::InvalidArgument(format!("`{}` is not the `next` of a page of timers", excerpt(text, 60)))
    })
}

/// Commits an action on a timer. Its entry in the audit is listed under the timer's rule, if it has one.
async fn commit(mut action: Action<'_>, done: AuditAction, verb: &str, timer: &Timer) -> Result<()> {
    let Timer { id, name, rule, event_type, stream, due_at, .. } = timer;
    let stream = stream.as_ref().map(|stream| format!(" on {stream}")).unwrap_or_default();
    let (name, due_at) = (name.clone().unwrap_or_else(|| id.to_string()), due_at.format("%F %T UTC"));
    let what = format!("{verb} the timer {name} for {event_type}{stream}, which was due at {due_at}");
    audit::add(&mut action.conn, &action.operator.who, done, rule.as_deref(), &what).await?;
    action.commit_unrecorded().await
}

fn gone(id: i64) -> Error {
    Error::NotFound(format!("there is no timer {id}; it may have fired, or been cancelled or started anew"))
}

fn in_use(id: i64, error: Error) -> Error {
    match error {
        Error::Conflict(_) => Error::Refused(format!(
            "an open transaction has locked the timer {id} or its stream; try again when it has ended"
        )),
        other => other,
    }
}
