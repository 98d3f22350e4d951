//! Measures what a worker costs when it is idle, and how a replay or an open transaction affects it.

use anyhow::Result;

use super::{
    KINDS,
    Start::{Adding, Empty},
    Table, USUAL_LOG, rounds, run_once,
    speed::LATENCIES,
    table::{
        LIMITS,
        Target::{AtLeast, AtMost},
    },
};
use crate::{
    databases::Kind::{Postgres, Sqlite},
    session::{Contender::Ours, Session},
    spread::{Rounded, Spread},
    trials::Work,
};

pub(super) async fn idle(session: &mut Session, table: &mut Table) -> Result<()> {
    let [postgres, sqlite, one] = rounds(
        session,
        [
            (Ours(Work::IdleWithFifty), Postgres, Empty(100)),
            (Ours(Work::IdleWithFifty), Sqlite, Empty(100)),
            (Ours(Work::IdleWithOne), Postgres, Empty(100)),
        ],
    )
    .await?;
    let share = |rounds: &super::Rounds, name| Ok::<_, anyhow::Error>(rounds.figures(name)?.times(100.0));
    let worker = [share(&postgres, "worker")?, share(&sqlite, "worker")?];
    table.limit("Idle with 50 observers: the worker's share of a core", &worker, "%", Some(AtMost(1.0)));
    table.limit("The server's share of a core for it", &[share(&postgres, "server")?], "%", None);
    let (fifty, one) = (postgres.figures("queries")?, one.figures("queries")?);
    table.limit("Its queries a second", std::slice::from_ref(&fifty), "", None);
    table.limit(
        "Those over the queries with one observer",
        &[fifty.divided_by(&one)],
        "×",
        Some(AtMost(1.1)),
    );
    Ok(())
}

pub(super) async fn beside_replay(session: &mut Session, table: &mut Table) -> Result<()> {
    let trials = KINDS.map(|kind| (Ours(Work::LatencyBesideReplay), kind, Adding(USUAL_LOG, LATENCIES)));
    let [postgres, sqlite] = rounds(session, trials).await?;
    let busy = [postgres.latencies(50), sqlite.latencies(50)];
    table.limit("Median latency beside a replay", &busy, " ms", None);
    let ratios =
        [busy[0].divided_by(&postgres.figures("quiet")?), busy[1].divided_by(&sqlite.figures("quiet")?)];
    table.limit("That over the latency without one", &ratios, "×", Some(AtMost(2.0)));
    table.limit("Its 90th percentile", &[postgres.latencies(90), sqlite.latencies(90)], " ms", None);
    table.limit(
        "The replay's rate meanwhile",
        &[postgres.figures("replay")?, sqlite.figures("replay")?],
        "/s",
        None,
    );
    Ok(())
}

/// Runs only one round, because the trial takes six minutes.
pub(super) async fn open_transaction(session: &mut Session, table: &mut Table) -> Result<()> {
    let outcome = run_once(session, Ours(Work::OpenTransaction), Postgres, Empty(100_000)).await?;
    let (before, after) = (outcome.figure("before")?, outcome.figure("after")?);
    let rates = format!("{}/s, and then {}/s", Rounded(before), Rounded(after));
    table.row(
        LIMITS,
        &["Publish and handle, before and after five minutes of an open transaction", &rates, "", ""],
    );
    table.limit("The rate that is kept", &[Spread(vec![after / before * 100.0])], "%", Some(AtLeast(80.0)));
    Ok(())
}
