use comfy_table::CellAlignment;
use ensue::{
    Operator,
    model::{Generation, GenerationState, HandlerStatus, ObserverStatus, PollerStatus, Status},
};
use indicatif::HumanCount;

use crate::cli::{
    Output, Result,
    output::{counted, table},
};

pub(super) async fn perform(operator: &Operator, output: Output) -> Result {
    let status = operator.exact_status().await?;
    output.report(&status, text(&status))
}

fn text(status: &Status) -> String {
    let observers = ["OBSERVER", "KIND", "WAITING", "RUNNING", "RETRYING", "HELD", "FAILED", "DONE", "NOTES"];
    let parts = [
        section(&observers, status.observers.iter().map(observer).collect()),
        section(&["POLLER", "TABLE", "PUBLISHED", "NOTES"], status.pollers.iter().map(poller).collect()),
        status.observers.is_empty().then(|| "No observer is registered.".to_owned()),
        Some(format!("{} running.", counted(status.workers, "worker"))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// A row is two columns of words, then figures, then notes.
fn section(headings: &[&str], rows: Vec<Vec<String>>) -> Option<String> {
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
    notes.extend(observer.handler.as_ref().map(mode));
    notes.extend(observer.reducer.iter().flat_map(|reducer| &reducer.generations).map(generation));

    let mut row = vec![observer.name.clone(), observer.kind.to_string()];
    row.extend([waiting, running, retrying, held, failed, done].map(|count| HumanCount(count).to_string()));
    row.push(notes.join("; "));
    row
}

fn poller(poller: &PollerStatus) -> Vec<String> {
    let mut notes = notices(poller.paused, poller.served);
    notes.extend(poller.error.clone());
    vec![
        poller.name.clone(),
        poller.table.clone(),
        HumanCount(poller.published).to_string(),
        notes.join("; "),
    ]
}

fn notices(paused: bool, served: bool) -> Vec<String> {
    let notices = [paused.then_some("paused"), (!served).then_some("no worker")];
    notices.into_iter().flatten().map(str::to_owned).collect()
}

fn mode(handler: &HandlerStatus) -> String {
    match &handler.switch {
        Some(switch) => format!("{} (set by {})", handler.mode, switch.by),
        None => handler.mode.to_string(),
    }
}

fn generation(generation: &Generation) -> String {
    let Generation { state, version, models, cursor, head, .. } = *generation;
    let figures = match state {
        GenerationState::Cold if !generation.caught_up => format!("{}%", cursor * 100 / head.max(1)),
        GenerationState::Cold => format!("{}, ready to swap", counted(models, "model")),
        GenerationState::Hot | GenerationState::Retired => counted(models, "model"),
    };
    format!("{state} v{version} ({figures})")
}
