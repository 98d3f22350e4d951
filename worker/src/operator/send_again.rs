//! Sends an event again to one observer.

use ensue_model::{AuditAction, Handling, Kind};

use super::queries::{browsing, outcomes};
use crate::{
    Error, Operator, Result,
    log::events,
    runtime::{
        lanes,
        operator::{find, refuse_nul},
        queue, tracks,
        wants::{self, Wants},
    },
    selector::Selector,
};

impl Operator {
    /// Has a worker run an event once more on one handler or destination that has finished or discarded it.
    /// The run has all of its retries, and goes to the journal if it fails.
    ///
    /// The event keeps its id, and the data that an operator last edited in. It is outside its key's order, so it neither
    /// waits for the key's other events nor holds them up.
    pub async fn send_again(&self, observer: &str, sequence: &str, position: i64) -> Result<()> {
        refuse_nul([Some(sequence)])?;
        let mut action = self.begin().await?;
        let conn = &mut action.conn;
        let registered = find(conn, observer, None).await?;
        let (declared, track) = (&registered.declared, registered.live_track);
        let missing =
            || Error::NotFound(format!("the sequence `{sequence}` has no event at position {position}"));
        let (event, _) = browsing::whole(conn, sequence, position).await?.ok_or_else(missing)?;
        let stored = events::at(conn, sequence, vec![position]).await?.events.pop().ok_or_else(missing)?;

        let refuse = |why: String| Err(Error::Refused(why));
        match declared.kind {
            Kind::Handler if declared.details.guard.is_some() || declared.details.parent.is_some() => {
                return refuse(format!(
                    "`{observer}` belongs to a guard, which runs only as an event is published"
                ));
            }
            Kind::Handler | Kind::Destination => {}
            Kind::Reducer => {
                return refuse(format!("`{observer}` would fold the event twice; replay its key instead"));
            }
            other => return refuse(format!("`{observer}` is a {}, and takes no event again", other.noun())),
        }
        if stored.is_wholly_erased() {
            return refuse("the event's data has been erased".to_owned());
        }
        let version = declared.versions.first().filter(|version| version.events.matches(&event.event_type));
        let Some(version) = version.filter(|_| declared.sequence == sequence) else {
            return refuse(format!("`{observer}` does not follow `{}` in `{sequence}`", event.event_type));
        };
        let selector = Selector::restore(version.types(), &version.definition, &self.engine.program.upcasts);
        if selector.is_some_and(|selector| selector.rules_out(&stored)) {
            return refuse(format!("`{observer}` leaves this event out, by its condition or an upcast"));
        }

        // A backfill counts such an event as not handled yet, and so would run it a second time without a warning.
        let starts_after = tracks::of(conn, observer)
            .await?
            .iter()
            .find(|one| one.id == track)
            .map(|live| live.starts_after);
        if starts_after >= Some(position)
            || !Wants::among(&wants::all(conn).await?, track).cover(&event.event_type, position)
        {
            return refuse(format!("`{observer}` began after this event; backfill its position instead"));
        }

        // A lane knows nothing more of an event once its cursor has passed it and it has no row. So a new row is safe.
        let is_passed = lanes::all(conn)
            .await?
            .iter()
            .filter(|lane| lane.track == track)
            .all(|lane| lane.cursor >= position);
        if outcomes::of(conn, track, &event).await?.0 == Handling::Failed {
            return refuse(format!("the event is in the journal of `{observer}`; retry it there"));
        }
        if !is_passed || !queue::add_again(conn, track, position).await? {
            return refuse(format!("`{observer}` has yet to finish this event, or those before it"));
        }
        let what = format!("sent the event at position {position} of {sequence} to {observer} again");
        action.commit(AuditAction::EventSentAgain, observer, what).await
    }
}
