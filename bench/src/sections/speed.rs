//! Measures the speed of each kind of work, and compares it with the peers or with the same work done without Ensue.

use anyhow::{Result, ensure};

use super::{
    Rounds,
    Start::{self, Adding, Empty, Whole},
    Table, USUAL_LOG, rounds,
    table::Target::{self, AtLeast, AtMost},
};
use crate::{
    databases::Kind::{Postgres, Sqlite},
    session::{
        Contender::{Apalis, Emmett, Graphile, Ours},
        Session,
    },
    spread::Spread,
    trials::Work,
};

/// How many events each kind of trial gets: a few seconds' worth.
pub(super) const INSERTS: u64 = 15_000;
pub(super) const BATCHED: u64 = 200_000;
pub(super) const LATENCIES: u64 = 200;
pub(super) const PUBLISHES: u64 = 15_000;
pub(super) const REQUESTS: u64 = 100_000;

const COLUMNS: &[&str] = &["Work", "PostgreSQL", "Beside", "Its figure", "Ratio", "Target", "SQLite"];

/// One work's figures for Ensue, on PostgreSQL and on SQLite, with their unit.
struct Row<'a> {
    work: &'a str,
    unit: &'a str,
    ours: [Spread; 2],
}

pub(super) async fn drain(session: &mut Session, table: &mut Table) -> Result<()> {
    let [postgres, sqlite, graphile, apalis, ordered] = rounds(
        session,
        [
            (Ours(Work::Drain), Postgres, Whole(USUAL_LOG)),
            (Ours(Work::Drain), Sqlite, Whole(USUAL_LOG)),
            (Graphile("drain"), Postgres, Empty(80_000)),
            (Apalis("drain"), Postgres, Empty(60_000)),
            (Graphile("drain-ordered"), Postgres, Empty(20_000)),
        ],
    )
    .await?;
    let row = Row::of_rates("Drain through a no-op handler, in key order", [postgres, sqlite]);
    row.beside_peers(
        table,
        [
            ("graphile-worker, unordered", graphile),
            ("apalis, unordered", apalis),
            ("graphile-worker, in key order, one job at a time", ordered),
        ],
    );
    Ok(())
}

pub(super) async fn insert(session: &mut Session, table: &mut Table) -> Result<()> {
    let bare = ("A bare transaction of two inserts", Work::BareInsert, 70.0);
    beside_bare(
        session,
        table,
        ("Drain through a handler that inserts a row", Work::Insert),
        bare,
        Adding(USUAL_LOG, INSERTS),
    )
    .await?;
    let [postgres, sqlite, graphile, apalis] = rounds(
        session,
        [
            (Ours(Work::InsertBatch), Postgres, Adding(USUAL_LOG, BATCHED)),
            (Ours(Work::InsertBatch), Sqlite, Adding(USUAL_LOG, BATCHED)),
            (Graphile("insert"), Postgres, Empty(20_000)),
            (Apalis("insert"), Postgres, Empty(20_000)),
        ],
    )
    .await?;
    let row = Row::of_rates("The same with a batch handler", [postgres, sqlite]);
    row.beside_peers(table, [("graphile-worker", graphile), ("apalis", apalis)]);
    Ok(())
}

pub(super) async fn latency(session: &mut Session, table: &mut Table) -> Result<()> {
    let [postgres, sqlite, graphile, apalis, sql_postgres, sql_sqlite, within_postgres, within_sqlite] =
        rounds(
            session,
            [
                (Ours(Work::Latency), Postgres, Adding(USUAL_LOG, LATENCIES)),
                (Ours(Work::Latency), Sqlite, Adding(USUAL_LOG, LATENCIES)),
                (Graphile("latency"), Postgres, Empty(LATENCIES)),
                (Apalis("latency"), Postgres, Empty(LATENCIES)),
                (Ours(Work::LatencyOfSql), Postgres, Adding(USUAL_LOG, LATENCIES / 2)),
                (Ours(Work::LatencyOfSql), Sqlite, Adding(USUAL_LOG, LATENCIES / 2)),
                (Ours(Work::LatencyWithin), Postgres, Adding(USUAL_LOG, LATENCIES / 2)),
                (Ours(Work::LatencyWithin), Sqlite, Adding(USUAL_LOG, LATENCIES / 2)),
            ],
        )
        .await?;
    for (work, percent) in [("Publish to handler start, median", 50), ("The same, 99th percentile", 99)] {
        let row = Row { work, unit: " ms", ours: [postgres.latencies(percent), sqlite.latencies(percent)] };
        row.print(table, ("graphile-worker", &graphile.latencies(percent)), "×", Some(AtMost(1.0)));
        row.add(table, ("apalis", &apalis.latencies(percent)));
    }
    let [postgres, sqlite] = [within_postgres, within_sqlite].map(|rounds| rounds.latencies(50).show(" ms"));
    table.row(
        COLUMNS,
        &["The same in a caller's transaction, from its BEGIN, median", &postgres, "", "", "", "", &sqlite],
    );
    let [postgres, sqlite] = [sql_postgres, sql_sqlite].map(|rounds| rounds.latencies(50));
    let (work, target) =
        ("The same from plain SQL, with no hint to the worker, median", AtMost(25.0).judge(&postgres, " ms"));
    table.row(COLUMNS, &[work, &postgres.show(" ms"), "", "", "", &target, &sqlite.show(" ms")]);
    Ok(())
}

pub(super) async fn publish(session: &mut Session, table: &mut Table) -> Result<()> {
    let ours = ("Publish singly in callers' transactions, until all is numbered", Work::Publish);
    beside_bare(
        session,
        table,
        ours,
        ("A bare insert in a transaction", Work::BarePublish, 50.0),
        Adding(USUAL_LOG, PUBLISHES),
    )
    .await
    .map(drop)
}

pub(super) async fn append(session: &mut Session, table: &mut Table) -> Result<()> {
    let bare = ("A bare insert into the same table", Work::BareAppend, 70.0);
    let row =
        beside_bare(session, table, ("Bulk append", Work::Append), bare, Adding(USUAL_LOG, BATCHED)).await?;
    let [emmett] = rounds(session, [(Emmett("append"), Postgres, Empty(30_000))]).await?;
    row.add(table, ("Emmett", &emmett.rates()));
    Ok(())
}

pub(super) async fn replay(session: &mut Session, table: &mut Table) -> Result<()> {
    let bare = ("A raw ordered read", Work::BareRead, 35.0);
    let row =
        beside_bare(session, table, ("Replay `invoices`", Work::Replay), bare, Whole(USUAL_LOG)).await?;
    let [emmett] = rounds(session, [(Emmett("replay"), Postgres, Empty(10_000))]).await?;
    row.add(table, ("Emmett", &emmett.rates()));
    Ok(())
}

pub(super) async fn http(session: &mut Session, table: &mut Table) -> Result<()> {
    let ours = ("HTTP delivery, signed, in key order", Work::Http);
    beside_bare(
        session,
        table,
        ours,
        ("A bare reqwest loop", Work::BareHttp, 60.0),
        Adding(USUAL_LOG, REQUESTS),
    )
    .await
    .map(drop)
}

pub(super) async fn poll(session: &mut Session, table: &mut Table) -> Result<()> {
    let [postgres, sqlite, append] = rounds(
        session,
        [
            (Ours(Work::Poll), Postgres, Empty(1_000_000)),
            (Ours(Work::Poll), Sqlite, Empty(1_000_000)),
            (Ours(Work::Append), Postgres, Adding(USUAL_LOG, BATCHED)),
        ],
    )
    .await?;
    let row = Row::of_rates("First poll of a million rows", [postgres, sqlite]);
    row.print(table, ("Our bulk append", &append.rates()), "%", Some(AtLeast(40.0)));
    Ok(())
}

pub(super) async fn projection(session: &mut Session, table: &mut Table) -> Result<()> {
    let all = rounds(
        session,
        [
            (Ours(Work::ReplayProjection), Postgres, Whole(USUAL_LOG)),
            (Ours(Work::Replay), Postgres, Whole(USUAL_LOG)),
            (Ours(Work::ReplayProjection), Sqlite, Whole(USUAL_LOG)),
            (Ours(Work::Replay), Sqlite, Whole(USUAL_LOG)),
        ],
    )
    .await?;
    let outcomes = all.iter().flat_map(|rounds| &rounds.0);
    let sums = outcomes.map(|outcome| outcome.figure("thousandths")).collect::<Result<Vec<_>>>()?;
    ensure!(sums.windows(2).all(|pair| pair[0] == pair[1]), "the replays' sums of money differ: {sums:?}");

    let [postgres, rust_postgres, sqlite, rust_sqlite] = all.map(|rounds| rounds.rates());
    let shares = [postgres.divided_by(&rust_postgres), sqlite.divided_by(&rust_sqlite)]
        .map(|share| share.times(100.0));
    table.limit("Replay `invoices` as a projection", &[postgres, sqlite], "/s", None);
    table.limit("The same as a reducer in Rust", &[rust_postgres, rust_sqlite], "/s", None);
    table.limit("The projection's share of that rate", &shares, "%", Some(AtLeast(60.0)));
    Ok(())
}

/// Measures a work of Ensue's and its bare counterpart, and prints their row. `percent` is the share of the bare rate
/// that Ensue must reach.
async fn beside_bare<'a>(
    session: &mut Session,
    table: &mut Table,
    (work, ours): (&'a str, Work),
    (name, bare, percent): (&str, Work, f64),
    start: Start,
) -> Result<Row<'a>> {
    let trials = [(Ours(ours), Postgres, start), (Ours(bare), Postgres, start), (Ours(ours), Sqlite, start)];
    let [postgres, bare, sqlite] = rounds(session, trials).await?;
    let row = Row::of_rates(work, [postgres, sqlite]);
    row.print(table, (name, &bare.rates()), "%", Some(AtLeast(percent)));
    Ok(row)
}

impl<'a> Row<'a> {
    fn of_rates(work: &'a str, ours: [Rounds; 2]) -> Self {
        Self { work, unit: "/s", ours: ours.map(|rounds| rounds.rates()) }
    }

    /// Prints a comparison with each peer. The target is set against the fastest peer.
    fn beside_peers<const N: usize>(&self, table: &mut Table, peers: [(&str, Rounds); N]) {
        let mut peers = peers.map(|(name, rounds)| (name, rounds.rates()));
        peers.sort_by(|(_, a), (_, b)| b.median().total_cmp(&a.median()));
        self.print(table, (peers[0].0, &peers[0].1), "×", Some(AtLeast(8.0)));
        peers[1..].iter().for_each(|(name, rates)| self.add(table, (name, rates)));
    }

    /// Prints a further comparison, under the row's first one.
    fn add(&self, table: &mut Table, other: (&str, &Spread)) {
        self.print(table, other, "×", None);
    }

    fn print(
        &self,
        table: &mut Table,
        (name, theirs): (&str, &Spread),
        ratio_unit: &str,
        target: Option<Target>,
    ) {
        let ratio = self.ours[0].divided_by(theirs).times(if ratio_unit == "%" { 100.0 } else { 1.0 });
        let [postgres, sqlite] = self.ours.each_ref().map(|ours| ours.show(self.unit));
        let [work, postgres, target, sqlite] = target.map_or_else(Default::default, |target| {
            [self.work.to_owned(), postgres, target.judge(&ratio, ratio_unit), sqlite]
        });
        table.row(
            COLUMNS,
            &[&work, &postgres, name, &theirs.show(self.unit), &ratio.show(ratio_unit), &target, &sqlite],
        );
    }
}
