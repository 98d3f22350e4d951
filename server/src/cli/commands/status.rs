//! The `status` command.

use std::time::Duration;

use clap::Args;
use comfy_table::CellAlignment;
use ensue::{
    Operator,
    model::{
        BackfillStatus, Generation, GenerationState, HandlerStatus, ObserverStatus, PollerStatus,
        RefusedRequests, SinkStatus, Status,
    },
};
use indicatif::{HumanCount, HumanDuration};

use super::{
    reducers::{rate_and_time_left, shown_version},
    timers::tables,
};
use crate::{
    cli::{
        Output, Result,
        output::{counted, listing, printable, table, timestamp},
    },
    status_report::StatusReport,
};

#[derive(Args)]
pub(in crate::cli) struct StatusArgs {
    /// Exit with 1 while there is a fault, and print only the faults unless --json is given
    #[arg(long)]
    check: bool,
}

impl StatusArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        if !self.check {
            let report = StatusReport::from(operator.exact_status().await?);
            return output.report(&report, text(&report));
        }
        // A monitor calls this again and again, so it does not count long backlogs.
        let report = StatusReport::from(operator.status().await?);
        let faults =
            Vec::from_iter(report.concerns.iter().filter(|one| one.is_fault).map(|one| printable(&one.text)));
        if faults.is_empty() {
            return output.report(&report, "There is no fault.");
        }
        output.report(&report, faults.join("\n"))?;
        Err(format!("found {}", counted(faults.len() as u64, "fault")).into())
    }
}

fn text(StatusReport { status, concerns }: &StatusReport) -> String {
    let concerns = concerns.iter().map(|concern| vec![concern.urgency.to_string(), concern.text.clone()]);
    let observers = ["OBSERVER", "KIND", "WAITING", "RUNNING", "RETRYING", "HELD", "FAILED", "DONE", "NOTES"];
    let parts = [
        section(&observers, status.observers.iter().map(observer).collect()),
        section(&["POLLER", "TABLE", "PUBLISHED", "NOTES"], status.pollers.iter().map(poller).collect()),
        section(&["SINK", "REDUCER", "WAITING", "FAILED", "NOTES"], sinks(status)),
        tables::timers(status),
        tables::schedules(status),
        section(&["INBOUND", "REFUSED AS", "REQUESTS", "NOTES"], refusals(status)),
        listing(&["URGENCY", "NEEDS ATTENTION"], concerns),
        (!status.erasures.is_empty()).then(|| {
            format!("{}; `erasures` lists them.", counted(status.erasures.len() as u64, "unfinished erasure"))
        }),
        (status.alerts.open > 0)
            .then(|| format!("{}; `alerts` lists them.", counted(status.alerts.open, "open alert"))),
        status.observers.iter().filter_map(stranded).reduce(|all, next| all + "\n" + &next),
        status.observers.is_empty().then(|| "No observer is registered.".to_owned()),
        Some(format!("{} running.", counted(status.workers, "worker"))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// Returns a table, or `None` if there are no rows. The columns between the first two and the last hold figures, and
/// are aligned to the right.
pub(super) fn section(headings: &[&str], rows: Vec<Vec<String>>) -> Option<String> {
    rows.first()?;
    let mut table = table([headings.iter().map(ToString::to_string).collect()].into_iter().chain(rows));
    for figures in table.column_iter_mut().take(headings.len() - 1).skip(2) {
        figures.set_cell_alignment(CellAlignment::Right);
    }
    Some(table.trim_fmt())
}

fn observer(observer: &ObserverStatus) -> Vec<String> {
    let ObserverStatus { waiting, running, retrying, held, failed, done, .. } = *observer;
    let mut notes = notices(observer.paused, observer.served);
    notes.extend(observer.handler.as_ref().map(|handler| role(observer, handler)));
    notes.extend(observer.trouble.clone());
    notes.extend(observer.undeployed_note());
    notes.extend(observer.pause_cause.clone());
    notes.extend(observer.backfill.as_ref().map(
        |BackfillStatus { number, from, to, cursor, running, filtered, .. }| {
            let state = match (running, observer.paused) {
                (false, _) => "interrupted backfill of",
                (true, true) => "paused backfill of",
                (true, false) => "backfilling",
            };
            let filtered = (*filtered > 0).then(|| format!(", with {} filtered", HumanCount(*filtered)));
            format!("{state} {from} to {to}, at {cursor}{} (number {number})", filtered.unwrap_or_default())
        },
    ));
    notes.extend((observer.skipped > 0).then(|| format!("{} skipped", HumanCount(observer.skipped))));
    notes.extend((observer.erased > 0).then(|| format!("{} erased", HumanCount(observer.erased))));
    notes.extend((observer.filtered > 0).then(|| format!("{} filtered", HumanCount(observer.filtered))));
    notes.extend(observer.reducer.iter().flat_map(|reducer| &reducer.generations).map(generation));

    // The stored word for a timer rule is `timer`, which a reader would take for one of its timers.
    let kind = observer.kind.noun();
    let mut row = vec![observer.name.clone(), kind.to_owned()];
    row.extend([waiting, running, retrying, held, failed, done].map(|count| HumanCount(count).to_string()));
    row.push(notes.join("; "));
    row
}

fn poller(poller: &PollerStatus) -> Vec<String> {
    let mut notes = notices(poller.paused, poller.served);
    notes.extend(poller.trouble.clone());
    notes.extend(poller.long_lag().map(|lag| format!("{} behind", HumanDuration(Duration::from_secs(lag)))));
    notes.extend(
        poller.sweeping.then(|| if poller.is_working() { "sweeping" } else { "a sweep waits" }.to_owned()),
    );
    notes.extend(poller.odd_rows.notes().into_iter().chain(poller.warnings.clone()));
    notes.extend((!poller.left_out.is_empty()).then(|| format!("leaves out {}", poller.left_out.join(", "))));
    if poller.withheld_deletes > 0 {
        let (count, name) = (HumanCount(poller.withheld_deletes), &poller.name);
        notes.push(format!("an edit of its settings would delete {count} of its rows, which waits for `confirm-deletes {name}`"));
    }
    vec![
        poller.name.clone(),
        poller.table.clone(),
        HumanCount(poller.published).to_string(),
        notes.join("; "),
    ]
}

fn sinks(status: &Status) -> Vec<Vec<String>> {
    let row = |observer: &ObserverStatus, sink: &SinkStatus| {
        let mut notes = notices(sink.paused, sink.served);
        notes.extend(sink.generation.map(|number| format!("shows generation {number}")));
        let lag = sink.waiting_since.and_then(|since| (status.at - since).to_std().ok());
        notes.extend(lag.filter(|lag| lag.as_secs() > 0).map(|lag| format!("{} behind", HumanDuration(lag))));
        notes.extend(sink.trouble.clone());
        let [waiting, failed] = [sink.waiting, sink.failed].map(|count| HumanCount(count).to_string());
        vec![sink.name.clone(), observer.name.clone(), waiting, failed, notes.join("; ")]
    };
    let reducers =
        status.observers.iter().filter_map(|observer| Some((observer, observer.reducer.as_ref()?)));
    reducers
        .flat_map(|(observer, reducer)| reducer.sinks.iter().map(move |sink| row(observer, sink)))
        .collect()
}

fn refusals(status: &Status) -> Vec<Vec<String>> {
    let of_routes =
        status.observers.iter().flat_map(|one| one.refused.iter().map(|refused| (&*one.name, refused)));
    let all = of_routes.chain(status.unknown_routes.iter().map(|refused| ("-", refused)));
    let row = |(name, RefusedRequests { cause, count, last, .. }): (&str, &RefusedRequests)| {
        let notes = format!("{}; the latest at {}", cause.description(), timestamp(*last));
        vec![name.to_owned(), cause.to_string(), HumanCount(*count).to_string(), notes]
    };
    all.map(row).collect()
}

fn stranded(observer: &ObserverStatus) -> Option<String> {
    let (name, version) = (&observer.name, observer.reducer.as_ref()?.stranded()?.version);
    Some(format!(
        "{name} stands still: its hot generation is of version {version}, which is no longer deployed. \
         Build a new one with `replay {name} --swap`."
    ))
}

pub(super) fn notices(paused: bool, served: bool) -> Vec<String> {
    let notices = [paused.then_some("paused"), (!served).then_some("no worker")];
    notices.into_iter().flatten().map(str::to_owned).collect()
}

/// Says what a guard or the keeper of its refused timers is for. Of any other handler, it gives the mode.
fn role(observer: &ObserverStatus, handler: &HandlerStatus) -> String {
    match (&handler.guard, &handler.refused_timers_of) {
        (Some(guard), _) => {
            let verb = if guard.allows_unguarded { "allows" } else { "refuses" };
            format!("guard of {} ({verb} unguarded events)", guarded_types(observer))
        }
        (None, Some(guard)) => format!("keeps the timers that {guard} has refused"),
        (None, None) => mode(handler),
    }
}

/// Lists a guard's event types, with their sequence unless it is the default one.
pub(super) fn guarded_types(guard: &ObserverStatus) -> String {
    let types = guard.events.join(", ");
    if guard.sequence == "main" { types } else { format!("{types} in {}", guard.sequence) }
}

fn mode(handler: &HandlerStatus) -> String {
    match &handler.switch {
        Some(switch) => format!("{} (set by {})", handler.mode, switch.by),
        None => handler.mode.to_string(),
    }
}

fn generation(generation: &Generation) -> String {
    let Generation { state, models, paused, swapping, progress, .. } = *generation;
    let mut figures = match progress {
        Some(progress) => {
            let percent = progress.done * 100 / progress.total.max(1);
            [format!("{percent}%")].into_iter().chain(rate_and_time_left(&progress)).collect()
        }
        None => vec![counted(models, "model")],
    };
    let flags = [
        (generation.outdated, "outdated"),
        (generation.ready, "ready to swap"),
        (paused, "paused"),
        (swapping, "to become hot"),
    ];
    figures.extend(flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, word)| word.to_owned()));
    // The hot generation's trouble is also the reducer's, which already has a note of its own.
    figures.extend(generation.trouble.clone().filter(|_| state != GenerationState::Hot));
    figures.extend(generation.risk.clone().filter(|_| state == GenerationState::Cold || swapping));
    let version = shown_version(generation).map(|version| format!(" v{version}")).unwrap_or_default();
    format!("{state}{version} ({})", figures.join(", "))
}
