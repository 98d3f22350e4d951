//! The `erase` and `erasures` commands.

mod text;

use std::time::{Duration, Instant};

use clap::{ArgGroup, Args, value_parser};
use ensue::{
    ErasurePlan, Operator,
    model::{Erasure, ErasureOrder, EventSelection, record},
};

use crate::cli::{
    Output, Result, consent,
    output::{note, printable, progress},
    stop::{self, Stop},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// The command stops waiting for an erasure that has been held up for this long. Workers go on with it.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
#[group(skip)]
pub(in crate::cli) struct SelectionArgs {
    /// Choose the events of this stream. Give it again for further streams
    #[arg(long, value_name = "STREAM")]
    stream: Vec<String>,
    /// Choose the event with this id. Give it again for further ids
    #[arg(long, value_name = "ID")]
    id: Vec<String>,
    /// Choose the events for which this is true, like 'data.customer == 14646'
    #[arg(long, value_name = "EXPRESSION")]
    r#where: Option<String>,
}

#[derive(Args)]
#[command(group = ArgGroup::new("selection").args(["stream", "id", "where"]).required(true).multiple(true))]
pub(in crate::cli) struct EraseArgs {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Look only in this sequence, and not in all
    #[arg(long, value_name = "NAME")]
    sequence: Option<String>,
    /// The fields that become null, like email,address.street. Without this and --set, all of the data is erased
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    fields: Vec<String>,
    /// Erase a field, and give it this value in place of null: name=Anonymous, quantity=0
    #[arg(long, value_name = "FIELD=VALUE")]
    set: Vec<String>,
    /// Also erase the events that the chosen ones have caused
    #[arg(long)]
    follow_ups: bool,
    /// Let these reducers' models be deleted where they cannot be folded again
    #[arg(long, value_name = "REDUCERS", value_delimiter = ',')]
    delete_models: Vec<String>,
    /// Only show what would be erased
    #[arg(long, conflicts_with_all = ["yes", "confirm"])]
    dry_run: bool,
    /// Go ahead only if the erasure is still the one whose preview gave this code
    #[arg(long, value_name = "CODE", conflicts_with = "yes")]
    confirm: Option<String>,
    /// Go ahead whatever the preview shows
    #[arg(long)]
    yes: bool,
}

#[derive(Args)]
pub(in crate::cli) struct ErasuresArgs {
    /// The erasure to show
    #[arg(value_name = "ID")]
    erasure: Option<i64>,
    /// Work on that erasure until it has finished
    #[arg(long, requires = "erasure")]
    pub(super) wait: bool,
    /// The most erasures to list
    #[arg(long, default_value_t = 20, value_name = "N", conflicts_with = "erasure", value_parser = value_parser!(u32).range(1..=1000))]
    limit: u32,
}

impl SelectionArgs {
    pub(super) fn is_given(&self) -> bool {
        !self.stream.is_empty() || !self.id.is_empty() || self.r#where.is_some()
    }

    pub(super) fn within(self, sequence: Option<String>) -> EventSelection {
        record!(EventSelection { sequence, streams: self.stream, ids: self.id, condition: self.r#where })
    }
}

impl EraseArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { selection, sequence, fields, set, follow_ups, delete_models, dry_run, confirm, yes } =
            self;
        let mut order = ErasureOrder::new(selection.within(sequence)).follow_ups(follow_ups);
        order = fields.iter().map(|field| field.trim()).fold(order, ErasureOrder::field);
        order = delete_models.iter().map(|name| name.trim()).fold(order, ErasureOrder::delete_models);
        order = set.iter().try_fold(order, |order, typed| order.replace_as_typed(typed))?;

        let stop = stop::on_signal()?;
        let mut plan = plan(operator, &order, &stop).await?;
        let preview = plan.preview().clone();
        if dry_run {
            output.report(&preview, text::preview(&order, &preview, true))?;
        } else if !output.json {
            note(text::preview(&order, &preview, false));
        }
        let Some(code) = &preview.confirmation else {
            return Err(format!("nothing was erased. {}", text::obstacles(&preview)).into());
        };
        if dry_run {
            return Ok(());
        }
        if confirm.is_none() && !yes {
            if !consent::can_ask(output) {
                return Err(format!(
                    "nothing was erased; to go ahead with what the preview shows, add --confirm {code}"
                )
                .into());
            }
            consent::require_yes("This cannot be undone. Erase?", &stop).await?;
            // Events may have come while the question was open.
            plan = self::plan(operator, &order, &stop).await?;
        }
        let started = plan.start(confirm.as_ref().unwrap_or(code), true).await?;
        finish(operator, started.id, output, &stop).await
    }
}

impl ErasuresArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        match self.erasure {
            Some(id) if self.wait => finish(operator, id, output, &stop::on_signal()?).await,
            Some(id) => report(&operator.erasure(id).await?, output),
            None => {
                let all = operator.erasures(None, self.limit).await?;
                output.report(&all, text::list(&all))
            }
        }
    }
}

async fn plan(operator: &Operator, order: &ErasureOrder, stop: &Stop) -> Result<ErasurePlan> {
    let spinner = progress("{spinner} Looking for the events and their copies")?;
    spinner.enable_steady_tick(POLL_INTERVAL);
    Ok(stop
        .run_until_cancelled(operator.plan_erasure(order.clone()))
        .await
        .ok_or("stopped, and nothing was erased")??)
}

/// Works on an erasure, and prints its receipt. It fails if the erasure has not finished, so that no script takes a
/// started erasure for a finished one.
async fn finish(operator: &Operator, id: i64, output: Output, stop: &Stop) -> Result {
    let cause = tokio::select! {
        finished = operator.finish_erasure(id) => return report(&finished?, output),
        held_up = watch(operator, id) => held_up?,
        () = stop.cancelled() => "this command was interrupted".to_owned(),
    };
    Err(format!("erasure {id} has not finished, since {}. A worker goes on with it, and so does `erasures {id} --wait`", printable(&cause)).into())
}

/// Shows an erasure's progress. Returns what it waits for, once that has lasted for too long.
async fn watch(operator: &Operator, id: i64) -> Result<String> {
    let (bar, mut waiting) = (progress("{bar:30} {percent}%  {msg}")?, None::<(Instant, String)>);
    bar.set_length(100);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let erasure = operator.erasure(id).await?;
        bar.set_position(erasure.percent());
        bar.set_message(printable(erasure.waits_for.as_deref().unwrap_or(erasure.step.activity())));
        waiting =
            erasure.waits_for.map(|cause| (waiting.map_or_else(Instant::now, |(since, _)| since), cause));
        if let Some((_, cause)) = waiting.take_if(|(since, _)| since.elapsed() > PATIENCE) {
            return Ok(cause);
        }
    }
}

fn report(erasure: &Erasure, output: Output) -> Result {
    output.report(erasure, text::receipt(erasure))
}
