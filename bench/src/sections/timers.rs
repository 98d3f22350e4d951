//! Measures what pending timers cost, how fast a worker fires many that are due together, and how late it fires one.

use anyhow::Result;

use super::{
    KINDS, Rounds,
    Start::Adding,
    Table, USUAL_LOG,
    dashboard::Dashboard,
    rounds, run_once,
    table::Target::{AtLeast, AtMost},
};
use crate::{
    databases::Kind,
    session::{Contender::Ours, Session},
    spread::Spread,
    trials::Work,
};

const PENDING: u64 = 1_000_000;
const DUE_TOGETHER: u64 = 100_000;
const FIRED_SINGLY: u64 = 50;
/// How many more queries still count as no more. A worker polls on a timer, so its rate varies a little between runs.
const QUERY_TOLERANCE: f64 = 1.05;

#[derive(Default)]
struct PendingFigures {
    idle_with_timers: Rounds,
    idle_without: Rounds,
    scheduled_page: Spread,
    overview: Spread,
}

#[derive(Default)]
struct FiringFigures {
    firing: Rounds,
    append_to_own_streams: Rounds,
    usual_append: Rounds,
}

pub(super) async fn run(session: &mut Session, table: &mut Table) -> Result<()> {
    pending(session, table).await?;
    due_together(session, table).await?;
    lateness(session, table).await
}

async fn pending(session: &mut Session, table: &mut Table) -> Result<()> {
    let (postgres, sqlite) =
        (measure_pending(session, KINDS[0]).await?, measure_pending(session, KINDS[1]).await?);
    let with =
        [postgres.idle_with_timers.figures("statements")?, sqlite.idle_with_timers.figures("statements")?];
    let without = [postgres.idle_without.figures("statements")?, sqlite.idle_without.figures("statements")?];
    let ratios = [with[0].divided_by(&without[0]), with[1].divided_by(&without[1])];
    table.limit_on_both("Idle with a million timers pending: the worker's queries a second", &with, "", None);
    table.limit_on_both("The same with none pending", &without, "", None);
    // The ratios are shown as percentages, since two digits would hide the tolerance.
    let (ratios, target) = (ratios.map(|ratio| ratio.times(100.0)), Some(AtMost(QUERY_TOLERANCE * 100.0)));
    table.limit_on_both("The first over the second", &ratios, "%", target);
    let by_server =
        postgres.idle_with_timers.figures("queries")?.divided_by(&postgres.idle_without.figures("queries")?);
    table.limit_on_both(
        "The same by PostgreSQL's own count of transactions",
        &[by_server.times(100.0)],
        "%",
        None,
    );

    for (page, millis) in [
        (
            "The Scheduled page with a million pending, 95th percentile",
            [postgres.scheduled_page, sqlite.scheduled_page],
        ),
        ("The Overview", [postgres.overview, sqlite.overview]),
    ] {
        table.limit_on_both(page, &millis, " ms", Some(AtMost(100.0)));
    }
    Ok(())
}

async fn measure_pending(session: &mut Session, kind: Kind) -> Result<PendingFigures> {
    let (pending, timers) = (session.databases.make(kind, "timers", None).await?, session.fresh(PENDING)?);
    session.trial(Ours(Work::SetLaterTimers), &pending, &timers).await?;
    session.databases.run_maintenance(&pending).await?;

    let mut figures = PendingFigures::default();
    for _ in 0..session.options.rounds {
        for (original, idle) in
            [(Some(&pending), &mut figures.idle_with_timers), (None, &mut figures.idle_without)]
        {
            let (database, given) =
                (session.databases.make(kind, "trial", original).await?, session.fresh(100)?);
            idle.0.push(session.trial(Ours(Work::IdleCountingStatements), &database, &given).await?);
        }
    }

    // The dashboard starts last, because PostgreSQL cannot copy a database that is in use.
    let (dashboard, loads) = (Dashboard::start(session, &pending).await?, Dashboard::loads_per_page(session));
    for _ in 0..session.options.rounds {
        figures.scheduled_page.0.push(dashboard.time("/scheduled", "shop.line", loads).await?);
        figures.overview.0.push(dashboard.time("/", "Overview", loads).await?);
    }
    Ok(figures)
}

async fn due_together(session: &mut Session, table: &mut Table) -> Result<()> {
    let both = [measure_firing(session, KINDS[0]).await?, measure_firing(session, KINDS[1]).await?];
    let of_both = |figure: fn(&FiringFigures) -> Spread| both.each_ref().map(figure);
    let rates = of_both(|one| one.firing.rates());
    table.limit_on_both(
        "Fire 100,000 timers that are due together, each on its own stream",
        &rates,
        "/s",
        None,
    );
    let appends = of_both(|one| one.append_to_own_streams.rates());
    table.limit_on_both("Bulk append of such events", &appends, "/s", None);
    let shares =
        of_both(|one| one.firing.rates().divided_by(&one.append_to_own_streams.rates()).times(100.0));
    table.limit_on_both("The firing's share of that rate", &shares, "%", Some(AtLeast(30.0)));
    let shares = of_both(|one| one.firing.rates().divided_by(&one.usual_append.rates()).times(100.0));
    table.limit_on_both(
        "Its share of the usual bulk append, with a stream for each invoice",
        &shares,
        "%",
        None,
    );
    let memory = of_both(|one| one.firing.each(|outcome| outcome.megabytes));
    table.limit_on_both("The firing worker's peak memory", &memory, " MB", Some(AtMost(200.0)));
    Ok(())
}

async fn measure_firing(session: &mut Session, kind: Kind) -> Result<FiringFigures> {
    let (log, start) = (session.log(kind, USUAL_LOG).await?, Adding(USUAL_LOG, DUE_TOGETHER));
    let mut figures = FiringFigures::default();
    for _ in 0..session.options.rounds {
        let database = session.databases.make(kind, "trial", Some(&log.database)).await?;
        let given = session.fresh(DUE_TOGETHER)?;
        // Another process sets the timers, so that the memory is that of the firing alone.
        session.trial(Ours(Work::SetDueTimers), &database, &given).await?;
        session.databases.run_maintenance(&database).await?;
        figures.firing.0.push(session.trial(Ours(Work::FireTimers), &database, &given).await?);
        figures
            .append_to_own_streams
            .0
            .push(run_once(session, Ours(Work::AppendToOwnStreams), kind, start).await?);
        figures.usual_append.0.push(run_once(session, Ours(Work::Append), kind, start).await?);
    }
    Ok(figures)
}

async fn lateness(session: &mut Session, table: &mut Table) -> Result<()> {
    for (measure, work) in [
        ("From an idle timer's due time to its handler's start, median", Work::TimerLateness),
        ("The same for a timer from plain SQL, with no hint to the worker, median", Work::TimerLatenessOfSql),
    ] {
        let both =
            rounds(session, KINDS.map(|kind| (Ours(work), kind, Adding(USUAL_LOG, FIRED_SINGLY)))).await?;
        table.limit_on_both(measure, &both.each_ref().map(|one| one.latencies(50)), " ms", None);
        let latest = both.each_ref().map(|one| one.latencies(100));
        table.limit_on_both("The latest of those timers", &latest, " ms", Some(AtMost(100.0)));
    }
    Ok(())
}
