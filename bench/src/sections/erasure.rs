//! Measures an erasure beside a replay.

use anyhow::Result;

use super::{KINDS, Start::Whole, Table, rounds, table::Target::AtMost};
use crate::{
    session::{Contender::Ours, Session},
    trials::Work,
};

/// The number of events in the retail data.
const RETAIL_LOG: u64 = 541_909;

pub(super) async fn run(session: &mut Session, table: &mut Table) -> Result<()> {
    let all = rounds(session, KINDS.map(|kind| (Ours(Work::Erase), kind, Whole(RETAIL_LOG)))).await?;
    let figures = |name| all.iter().map(|rounds| rounds.figures(name)).collect::<Result<Vec<_>>>();
    let (erasures, replays) =
        (all.each_ref().map(|rounds| rounds.each(|one| one.seconds)), figures("replay")?);
    let ratios = Vec::from_iter(erasures.iter().zip(&replays).map(|(ours, other)| ours.divided_by(other)));
    table.limit_on_both("Erase one customer's descriptions, with the preview", &erasures, " s", None);
    table.limit_on_both("The preview alone", &figures("preview")?, " s", None);
    table.limit_on_both("Replay the reducer that totals each customer", &replays, " s", None);
    table.limit_on_both("The erasure's time ÷ the replay's", &ratios, "×", Some(AtMost(2.0)));
    Ok(())
}
