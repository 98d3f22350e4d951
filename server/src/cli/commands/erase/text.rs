//! An erasure's preview and its receipt, as text.

use ensue::model::{
    Erasure, ErasureOrder, ErasurePlace, ErasurePreview, FollowUpCount, PlaceCount,
    format::{capitalised, sentence},
};
use indicatif::HumanCount;

use crate::cli::output::{counted, listing, printable, timestamp};

pub(super) fn preview(order: &ErasureOrder, preview: &ErasurePreview, is_dry_run: bool) -> String {
    let undecided = (preview.undecided > 0).then(|| {
        format!(
            "The condition fails on {}, as it does where a field is missing. Those are not chosen.",
            counted(preview.undecided, "event")
        )
    });
    let follow_up = |FollowUpCount { event_type, count, with_copies, .. }: &FollowUpCount| {
        format!(
            "{} of `{event_type}`, of which {} seen to hold an erased value.",
            counted(*count, "event"),
            match with_copies {
                1 => "1 is".to_owned(),
                other => format!("{} are", HumanCount(*other)),
            }
        )
    };
    let consequences = |is_risk: bool| {
        let own = preview.consequences.iter().filter(move |one| one.is_risk == is_risk);
        own.map(|one| sentence(&capitalised(&one.text)))
    };
    let code = preview.confirmation.as_ref().filter(|_| is_dry_run);
    paragraphs([
        Some(format!("This would erase {}, in these places:", printable(&order.extent()))),
        places(&preview.places),
        undecided,
        bullets(
            "Follow-up events that stay, unless you add --follow-ups:",
            preview.follow_ups.iter().map(follow_up),
        ),
        bullets("Risks:", consequences(true)),
        bullets("Also:", consequences(false)),
        bullets("Out of reach:", preview.out_of_reach.iter().cloned()),
        code.map(|code| {
            format!("Nothing was erased. To go ahead, give --confirm {code} in place of --dry-run.")
        }),
    ])
}

pub(super) fn obstacles(preview: &ErasurePreview) -> String {
    let text = printable(&preview.obstacles.join(" "));
    if text.contains("to be deleted") { text + " That is done with --delete-models." } else { text }
}

pub(super) fn receipt(erasure: &Erasure) -> String {
    let Erasure { id, by, started_at, .. } = erasure;
    let start = format!(
        "Erasure {id}, of {}, was started by {} at {}",
        printable(&erasure.extent()),
        printable(by),
        timestamp(*started_at)
    );
    let end = match erasure.finished_at {
        Some(at) => format!("{start}, and finished at {}.", timestamp(at)),
        None => format!("{start}. It has not finished: {}.", printable(&state(erasure))),
    };
    paragraphs([
        Some(end),
        places(&erasure.places),
        bullets("Out of reach:", erasure.out_of_reach.iter().cloned()),
    ])
}

pub(super) fn list(all: &[Erasure]) -> String {
    let row = |one: &Erasure| {
        let events = one.count(ErasurePlace::Events) + one.count(ErasurePlace::FollowUps);
        vec![
            one.id.to_string(),
            timestamp(one.started_at),
            one.by.clone(),
            HumanCount(events).to_string(),
            printable(&one.extent()),
            state(one),
        ]
    };
    listing(&["ID", "STARTED", "BY", "EVENTS", "OF", "STATE"], all.iter().map(row))
        .unwrap_or("Nothing has been erased.".to_owned())
}

fn state(erasure: &Erasure) -> String {
    match (&erasure.waits_for, erasure.finished_at) {
        (_, Some(_)) => "finished".to_owned(),
        (Some(cause), None) => cause.clone(),
        (None, None) => format!("{}, at {}%", erasure.step.activity(), erasure.percent()),
    }
}

fn places(all: &[PlaceCount]) -> Option<String> {
    let row =
        |one: &PlaceCount| vec![one.place.label().to_owned(), one.owner(), HumanCount(one.count).to_string()];
    listing(&["PLACE", "OF", "COUNT"], all.iter().map(row))
}

fn bullets(heading: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let lines = items.map(|item| format!("\n- {}", printable(&item))).reduce(|all, next| all + &next)?;
    Some(format!("{heading}{lines}"))
}

fn paragraphs<const N: usize>(all: [Option<String>; N]) -> String {
    Vec::from_iter(all.into_iter().flatten()).join("\n\n")
}
