//! Measures a handler in Python, beside bare Python and a job queue for Python.

use anyhow::Result;

use super::{Start::Empty, Table, rounds, table::Target::AtLeast};
use crate::{
    databases::Kind::{Postgres, Sqlite},
    session::{Contender::Python, Session},
    spread::Spread,
};

const EVENTS: u64 = 20_000;
const JOBS: u64 = 4000;

pub(super) async fn run(session: &mut Session, table: &mut Table) -> Result<()> {
    let trials = [
        (Python("ensue"), Postgres, Empty(EVENTS)),
        (Python("bare-loop"), Postgres, Empty(EVENTS)),
        (Python("bare-records"), Postgres, Empty(EVENTS)),
        (Python("bare-threads"), Postgres, Empty(EVENTS)),
        (Python("procrastinate"), Postgres, Empty(JOBS)),
        (Python("ensue"), Sqlite, Empty(EVENTS)),
        (Python("bare-loop"), Sqlite, Empty(EVENTS)),
        (Python("bare-records"), Sqlite, Empty(EVENTS)),
    ];
    let [ours, one_loop, records, threads, procrastinate, on_sqlite, sqlite_loop, sqlite_records] =
        rounds(session, trials).await?.map(|rounds| rounds.rates());
    let ours = [ours, on_sqlite];
    table.limit_on_both("Drain through a Python handler that inserts a row", &ours, "/s", None);
    let mut beside = |other: &str, rates: &[Spread], (factor, unit), target| {
        let ratios = ours.iter().zip(rates).map(|(ours, other)| ours.divided_by(other).times(factor));
        table.limit_on_both(other, rates, "/s", None);
        table.limit_on_both(
            "The handler's rate ÷ that rate",
            &Vec::from_iter(ratios),
            unit,
            Some(AtLeast(target)),
        );
    };
    beside("A bare Python loop of such transactions", &[one_loop, sqlite_loop], (100.0, "%"), 70.0);
    let with_records = "The same with a record of each event, in eight loops on PostgreSQL";
    beside(with_records, &[records, sqlite_records], (100.0, "%"), 70.0);
    beside("Eight loops with no such record", &[threads], (100.0, "%"), 70.0);
    beside("Procrastinate, with a task that inserts a row", &[procrastinate], (1.0, "×"), 2.0);
    Ok(())
}
