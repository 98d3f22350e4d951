//! Tells the user what an action would do, asks before a risk, and lets the action do only what was agreed to.

use std::{
    io::{self, IsTerminal, Write},
    thread,
};

use clap::Args;
use ensue::{
    Error, Operator,
    model::{Expected, Preview},
};
use tokio::sync::oneshot;

use super::{
    Output, Result,
    output::{note, printable},
    stop::{self, Stop},
};

#[derive(Args)]
pub(super) struct ConsentArgs {
    /// Go ahead whatever the risks
    #[arg(long)]
    pub(super) yes: bool,
    /// Go ahead only if each consequence is among these, as a refusal lists them: failed:3,deletes-1
    #[arg(long, value_name = "CODES", value_delimiter = ',', conflicts_with = "yes")]
    pub(super) accept: Option<Vec<String>>,
}

impl ConsentArgs {
    /// Runs an action with the user's consent. `attempt` is given an operator, and whether `--yes` was set.
    ///
    /// The library refuses an action that has a consequence which was not accepted, and returns a preview. If a new
    /// consequence is a risk, or `--accept` was given, [`Self::ask`] decides. Otherwise the new ones are only printed.
    /// The action is then tried again with the preview's consequences accepted. This repeats, since more may have
    /// arisen meanwhile.
    pub(super) async fn attempt<T>(
        &self,
        (operator, mut expected): (&Operator, Expected),
        output: Output,
        stop: &Stop,
        attempt: impl AsyncFn(&Operator, bool) -> Result<T>,
    ) -> Result<T> {
        if !self.yes {
            expected.accept = Some(self.accepted());
        }
        loop {
            let outcome = attempt(&operator.expecting(expected.clone()), self.yes).await;
            let Some(Error::Unconfirmed(preview)) =
                outcome.as_ref().err().and_then(|error| error.downcast_ref())
            else {
                return outcome;
            };
            let accepted = expected.accept.clone().unwrap_or_default();
            let unaccepted = preview.consequences.iter().filter(|one| !one.is_among(&accepted));
            if self.accept.is_some() || unaccepted.clone().any(|one| one.is_risk) {
                self.ask(preview, &accepted, output, stop).await?;
            } else {
                // A swap or a rollback can still be refused after this note, so the note does not promise that it
                // happens.
                let when = if preview.generation.is_some() { "if this goes through, " } else { "" };
                unaccepted.for_each(|one| note(format_args!("Note: {when}{}.", printable(&one.text))));
            }
            expected = expected.generation(preview.generation).accepting(&preview.consequences);
        }
    }

    /// Gets the user's consent to consequences that the command has found, for an action that gives no preview.
    pub(super) async fn require(&self, preview: &Preview, output: Output) -> Result {
        let accepted = self.accepted();
        if self.yes || preview.consequences.iter().all(|one| one.is_among(&accepted)) {
            return Ok(());
        }
        let stop = stop::on_signal()?;
        self.ask(preview, &accepted, output, &stop).await
    }

    fn accepted(&self) -> Vec<String> {
        self.accept.iter().flatten().map(|code| code.trim().to_owned()).collect()
    }

    /// Asks the user whether to go ahead. If `--accept` was given or there is nobody to ask, it fails with an error
    /// that names the flags to use.
    async fn ask(&self, preview: &Preview, accepted: &[String], output: Output, stop: &Stop) -> Result {
        if self.accept.is_some() || !can_ask(output) {
            // A rollback has some consequences as it begins and others as it ends, and `--accept` must list them all.
            // So the suggestion keeps each code that was accepted earlier, unless the preview has one of the same name.
            let listed = preview.consequences.iter().map(|one| one.code.as_str());
            let name = |code: &str| code.split(':').next().map(str::to_owned);
            let earlier = accepted.iter().map(String::as_str);
            let earlier = earlier
                .filter(|code| !code.is_empty() && listed.clone().all(|other| name(other) != name(code)));
            let codes = earlier.chain(listed.clone()).collect::<Vec<_>>().join(",");
            let remedy = if self.accept.is_some() { "give" } else { "add --yes to go ahead, or" };
            return Err(format!("{preview}; {remedy} --accept {codes} to agree to only that").into());
        }
        for consequence in &preview.consequences {
            note(format_args!("- {}.", printable(&consequence.text)));
        }
        require_yes("Go ahead?", stop).await
    }
}

/// Whether there is a person at a terminal to answer a question.
pub(super) fn can_ask(output: Output) -> bool {
    !output.json && io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks a question, and fails unless the answer is yes.
pub(super) async fn require_yes(question: &str, stop: &Stop) -> Result {
    write!(io::stderr(), "{question} [y/N] ")?;
    // The answer is read on a plain thread. After a Ctrl-C, the runtime would wait for one of its own threads.
    let (answered, answer) = oneshot::channel();
    thread::spawn(|| answered.send(io::stdin().lines().next()));
    match stop.run_until_cancelled(answer).await {
        Some(Ok(Some(Ok(line)))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
        _ => Err("stopped, since the answer was not yes".into()),
    }
}
