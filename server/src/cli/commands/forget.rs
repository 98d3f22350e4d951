//! The `forget` command.

use clap::Args;
use ensue::{
    Error, Operator,
    model::{Consequence, Expected, Preview, TimerFilter},
};
use ensue_model::record;
use serde_json::json;

use crate::cli::{Output, Result, consent::ConsentArgs, output::counted};

#[derive(Args)]
pub(in crate::cli) struct ForgetArgs {
    /// The observer, poller, sink, timer rule or schedule
    pub(super) name: String,
    /// Refuse if it has more failed messages than this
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
        operator.expecting(Expected::default().count(count)).forget(&name).await?;
        output.report(json, text + ".")
    }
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
