//! Where the dashboard has the remedy for a concern. The Overview and the alerts both link there.

use super::{Concern, ConcernCause::*};
use crate::Kind;

impl Concern {
    /// Returns the words for a link to the page that has the remedy, and that page's path within the dashboard.
    pub fn remedy(&self) -> (&'static str, String) {
        // The names of observers need no escaping in a URL. A sink's may, and so its reducer's is used.
        let name = self.reducer.as_deref().or(self.name.as_deref()).unwrap_or_default();
        let (reducer, failed) = (format!("/reducers#reducer-{name}"), format!("/failed?observer={name}"));
        let scheduled = format!("/scheduled#scheduled-{name}");
        match (self.cause, self.kind) {
            (Test, _) => ("See the alerts", "/alerts".to_owned()),
            (ErasureWaiting, _) => ("See the erasure", "/erasures".to_owned()),
            (Refused, _) => ("See the refusals", "/sources".to_owned()),
            (Overdue, None) => ("See the timers", "/scheduled#timers".to_owned()),
            (Overdue, Some(Kind::Timer)) => ("See its timers", format!("/scheduled?rule={name}#timers")),
            (_, Some(Kind::Schedule)) => ("See the schedule", scheduled),
            (Paused | Unserved | Trouble, Some(Kind::Timer)) => ("See the rule", scheduled),
            (_, None) => ("See the workers", "/workers".to_owned()),
            (Stranded | Outdated, _) => ("Replay it", reducer),
            (Undeployed, _) => ("Deploy it, or discard", failed),
            (Failed, _) => ("Retry or discard", failed),
            (Retrying, _) => ("See the retries", format!("/queues/{name}?state=retrying")),
            (BackfillInterrupted, _) => ("Resume or cancel", format!("/queues/{name}#backfill")),
            (RollbackWaiting, _) => ("See the rollback", reducer),
            (ReplayTrouble | ReplayPaused | ReplayUnserved | SwapNeedsConsent | SwapReady, _) => {
                ("See the replay", reducer)
            }
            (_, Some(Kind::Sink)) => ("See the sink", reducer),
            (_, Some(Kind::Poller | Kind::Inbound)) => ("See the source", "/sources".to_owned()),
            _ => ("See its queue", format!("/queues/{name}")),
        }
    }
}
