//! Compares each work on the usual log with the same work on a log of ten times the size.

use anyhow::Result;

use super::{
    KINDS, LARGE_LOG, Rounds,
    Start::{self, Adding, Empty, Whole},
    Table, USUAL_LOG, rounds, run_once,
    speed::{BATCHED, INSERTS, LATENCIES, PUBLISHES, REQUESTS},
    table::Target::{AtLeast, AtMost},
};
use crate::{
    databases::Kind::Postgres,
    session::{Contender::Ours, Session},
    spread::Spread,
    trials::Work,
};

const COLUMNS: &[&str] = &["Work", "Database", "500,000", "5,000,000", "Kept", "Target", "Memory", "Target"];
const MOST_MEGABYTES: f64 = 200.0;

/// What a trial starts from, given the log's size.
type StartForSize = fn(u64) -> Start;

pub(super) async fn run(session: &mut Session, table: &mut Table) -> Result<()> {
    for kind in KINDS {
        let (usual, large) = (session.log(kind, USUAL_LOG).await?, session.log(kind, LARGE_LOG).await?);
        let rates = [&usual, &large].map(|log| Spread(vec![log.import.rate()]));
        row(table, ("Import", kind), rates, Some(Spread(vec![large.import.megabytes])));
    }
    for (name, work) in [
        ("Drain", Work::Drain),
        ("Replay `invoices`", Work::Replay),
        ("Replay, five events to a key", Work::ReplayManyKeys),
    ] {
        for kind in KINDS {
            let [usual, large] =
                rounds(session, [USUAL_LOG, LARGE_LOG].map(|size| (Ours(work), kind, Whole(size)))).await?;
            row(table, (name, kind), [usual.rates(), large.rates()], Some(large.each(|one| one.megabytes)));
        }
    }

    let additions: [(&str, Work, StartForSize); 6] = [
        ("Inserting handler", Work::Insert, |size| Adding(size, INSERTS)),
        ("Batch handler", Work::InsertBatch, |size| Adding(size, BATCHED)),
        ("Publish to handler start, one at a time", Work::Latency, |size| Adding(size, LATENCIES / 2)),
        ("Publish singly", Work::Publish, |size| Adding(size, PUBLISHES)),
        ("Bulk append", Work::Append, |size| Adding(size, BATCHED)),
        ("HTTP delivery", Work::Http, |size| Adding(size, REQUESTS)),
    ];
    for (name, work, start) in additions {
        let both =
            rounds(session, [USUAL_LOG, LARGE_LOG].map(|size| (Ours(work), Postgres, start(size)))).await?;
        let rates = |rounds: Rounds| match work {
            Work::Latency => rounds.each(|outcome| 1000.0 / outcome.latency(50)),
            _ => rounds.rates(),
        };
        row(table, (name, Postgres), both.map(rates), None);
    }

    // The poll runs for only one round, because it takes minutes.
    let usual = run_once(session, Ours(Work::Poll), Postgres, Empty(USUAL_LOG)).await?;
    let large = run_once(session, Ours(Work::Poll), Postgres, Empty(LARGE_LOG)).await?;
    row(table, ("First poll", Postgres), [usual, large].map(|outcome| Spread(vec![outcome.rate()])), None);
    Ok(())
}

fn row(
    table: &mut Table,
    (work, kind): (&str, crate::databases::Kind),
    [usual, large]: [Spread; 2],
    memory: Option<Spread>,
) {
    let kept = large.divided_by(&usual).times(100.0);
    let [memory, limit] = memory.map_or_else(Default::default, |memory| {
        [memory.show(" MB"), AtMost(MOST_MEGABYTES).judge(&memory, " MB")]
    });
    let (usual, large, target) = (usual.show("/s"), large.show("/s"), AtLeast(80.0).judge(&kept, "%"));
    table.row(COLUMNS, &[work, kind.name(), &usual, &large, &kept.show("%"), &target, &memory, &limit]);
}
