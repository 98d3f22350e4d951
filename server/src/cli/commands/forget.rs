//! The `forget` command.

use clap::Args;
use ensue::{
    Error, Operator,
    model::{Consequence, Expected, MessageState, Preview, Status, TimerFilter},
};
use ensue_model::record;
use serde_json::json;

use super::status::guarded_types;
use crate::cli::{
    Output, Result,
    consent::ConsentArgs,
    output::{counted, printable},
};

#[derive(Args)]
pub(in crate::cli) struct ForgetArgs {
    /// The observer, guard, poller, sink, timer rule or schedule
    pub(super) name: String,
    /// Refuse if it has more failed messages than this. A guard's include the timers that it has refused
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    consent: ConsentArgs,
}

impl ForgetArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { name, count, consent } = self;
        let (mut json, mut text) = (json!({ "name": name, "forgotten": true }), format!("Forgot {name}"));
        // Each timer is an event that someone still expects, so deleting any needs consent.
        if let Some(timers) = timers_to_delete(operator, &name).await? {
            let deleted = counted(timers, "pending timer");
            let risk = record!(Consequence {
                code: format!("timers:{timers}"),
                text: format!("forgetting {name} deletes {deleted}, which will then never fire"),
                is_risk: true,
            });
            let preview = record!(Preview { consequences: vec![risk], ..Preview::default().into() });
            consent.require(&preview, output).await?;
            json["timers"] = timers.into();
            text += &format!(", and deleted its {deleted}");
        }
        let status = operator.status().await?;
        let is_guard = status
            .observer(&name)
            .and_then(|one| one.handler.as_ref())
            .is_some_and(|one| one.guard.is_some());
        if let Some(guard) = status.observer(&name).filter(|_| is_guard) {
            let refused = refused_timers(&status, &name);
            (json["guard_lifted"], json["refused_timers"]) = (true.into(), refused.into());
            text += &format!(", which lifts its guard on {}", printable(&guarded_types(guard)));
            if refused > 0 {
                text += &format!(", and gave up {} that it had refused", counted(refused, "timer"));
            }
        }
        operator.expecting(Expected::default().count(count)).forget(&name).await?;
        output.report(json, text + ".")
    }
}

/// Counts the timers that a guard has refused, and that have been neither published nor discarded since.
fn refused_timers(status: &Status, guard: &str) -> u64 {
    let keepers = status.observers.iter().filter(|one| {
        one.handler.as_ref().is_some_and(|handler| handler.refused_timers_of.as_deref() == Some(guard))
    });
    keepers.flat_map(|one| MessageState::ALL.map(|state| one.count(state))).sum()
}

/// Counts the timers that would be deleted with a name, if it is a timer rule that has any. A rule that a live worker
/// has cannot be forgotten, so there is nothing to ask about it.
async fn timers_to_delete(operator: &Operator, name: &str) -> Result<Option<u64>> {
    // An exact status may take long, so it is read only for a rule that has a timer.
    match operator.timers(&TimerFilter::default().rule(name), None, 1).await {
        Ok(page) if !page.timers.is_empty() => {}
        // The search is refused if the name is of another kind.
        Ok(_) | Err(Error::Refused(_)) => return Ok(None),
        Err(error) => return Err(error.into()),
    }
    let status = operator.exact_status().await?;
    let rule = status.observer(name).filter(|rule| !rule.served).and_then(|rule| rule.timer.as_ref());
    Ok(rule.map(|rule| rule.timers.pending).filter(|pending| *pending > 0))
}
