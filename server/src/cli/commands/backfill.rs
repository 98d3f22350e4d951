//! The `backfill` command.

use std::{
    io::{self, IsTerminal},
    ops::Bound::{Excluded, Included, Unbounded},
};

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use clap::{Args, value_parser};
use ensue::{
    BackfillProgress, Operator,
    model::{Expected, Preview},
};
use indicatif::HumanCount;
use serde_json::json;

use crate::cli::{
    Output, Result,
    consent::ConsentArgs,
    output::{counted, note, progress},
    stop::{self, Stop},
};

#[derive(Args)]
pub(in crate::cli) struct BackfillArgs {
    /// The handler or destination
    pub(super) name: String,
    /// The first position [default: the beginning]
    #[arg(long, value_name = "POSITION", value_parser = value_parser!(i64).range(0..))]
    from: Option<i64>,
    /// The last position [default: where it first started, or now if --from is after that]
    #[arg(long, value_name = "POSITION", value_parser = value_parser!(i64).range(0..))]
    to: Option<i64>,
    /// Only events from this time on: 2025-03-01 (midnight UTC) or 2025-03-01T09:30:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<DateTime<Utc>>,
    /// Stop before events of this time [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<DateTime<Utc>>,
    /// Count the events and list the risks, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Refuse if it would cover more events than this
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// Resume or cancel only the backfill with this number, as `status` shows it
    #[arg(long, value_name = "N")]
    number: Option<u32>,
    #[command(flatten)]
    consent: ConsentArgs,
    /// End an unfinished backfill where it stands
    #[arg(long, conflicts_with_all = ["from", "to", "since", "until", "yes", "accept", "dry_run", "count"])]
    cancel: bool,
}

impl BackfillArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let mut expected = Expected::default().count(self.count).backfill(self.number);
        let operator = &operator.expecting(expected.clone());
        if self.cancel {
            operator.cancel_backfill(&self.name).await?;
            let text = format!(
                "Cancelled the backfill of {}. Any message that was waiting for another attempt is in the journal.",
                self.name
            );
            return output.report(json!({ "name": self.name, "cancelled": true }), text);
        }
        if self.from.zip(self.to).is_some_and(|(from, to)| from > to) {
            return Err("the range ends before it starts; swap its ends".into());
        }
        let preview = self.backfill(operator).preview().await?;
        if self.dry_run {
            let lines = preview.consequences.iter().map(|one| format!("\n- {} [{}].", one.text, one.code));
            return output.report(&preview, self.announcement(&preview) + &lines.collect::<String>());
        }
        // A script whose backfill is about to be refused gets no announcement, since the error has the count.
        if !output.json && (!preview.is_risky() || self.consent.yes || io::stderr().is_terminal()) {
            note(self.announcement(&preview));
        }
        (expected.head, expected.backfill) = (preview.head, preview.backfill);
        let stop = stop::on_signal()?;
        let attempt = async |operator: &Operator, consent| self.attempt(operator, consent, &stop).await;
        let progress = self.consent.attempt((operator, expected), output, &stop, attempt).await?;

        let (BackfillProgress { total, done, filtered, failed, held, finished, .. }, name) =
            (progress, &self.name);
        let mut text = format!("Ran {name} on {} of {}", HumanCount(done), counted(total, "event"));
        text.extend((filtered > 0).then(|| format!("; {} filtered", HumanCount(filtered))));
        output.report(progress, text + ".")?;
        if !finished {
            Err("the backfill was interrupted; run the same command to go on, or use --cancel".into())
        } else if failed > 0 {
            Err(format!(
                "{failed} failed and {held} are held behind them; fix the cause, then `retry {name}`"
            )
            .into())
        } else {
            Ok(())
        }
    }

    fn backfill<'a>(&self, operator: &'a Operator) -> ensue::Backfill<'a> {
        operator
            .backfill(&self.name)
            .positions((self.from.map_or(Unbounded, Included), self.to.map_or(Unbounded, Included)))
            .times((self.since.map_or(Unbounded, Included), self.until.map_or(Unbounded, Excluded)))
    }

    fn announcement(&self, preview: &Preview) -> String {
        format!("This backfill of {} covers {}.", self.name, counted(preview.count.unwrap_or(0), "event"))
    }

    async fn attempt(&self, operator: &Operator, consent: bool, stop: &Stop) -> Result<BackfillProgress> {
        let bar = progress("{bar:40} {human_pos} of {human_len} events, {eta} left")?;
        let backfill =
            self.backfill(operator).consent(consent).until(stop.cancelled()).on_progress(move |progress| {
                bar.set_position(progress.done + progress.filtered + progress.failed + progress.held);
                // The first report includes what an earlier run did, which says nothing about this run's speed.
                if bar.length().is_none() {
                    bar.reset_eta();
                }
                bar.set_length(progress.total);
            });
        Ok(backfill.await?)
    }
}

pub(super) fn parse_time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let midnight = |_| text.parse().map(|date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc());
    text.parse()
        .or_else(midnight)
        .map_err(|_| "write it like 2025-03-01, or with a zone: 2025-03-01T09:30:00Z")
}
