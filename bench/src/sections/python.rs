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
    let [ours_postgres, bare_postgres, threads, procrastinate, ours_sqlite, bare_sqlite] = rounds(
        session,
        [
            (Python("ensue"), Postgres, Empty(EVENTS)),
            (Python("bare-loop"), Postgres, Empty(EVENTS)),
            // SQLite has one writer, so further threads would only wait there.
            (Python("bare-threads"), Postgres, Empty(EVENTS)),
            (Python("procrastinate"), Postgres, Empty(JOBS)),
            (Python("ensue"), Sqlite, Empty(EVENTS)),
            (Python("bare-loop"), Sqlite, Empty(EVENTS)),
        ],
    )
    .await?
    .map(|rounds| rounds.rates());
    let (ours, bare) = ([ours_postgres, ours_sqlite], [bare_postgres, bare_sqlite]);
    let share = |ours: &Spread, other: &Spread| ours.divided_by(other).times(100.0);

    table.limit_on_both("Drain through a Python handler that inserts a row", &ours, "/s", None);
    table.limit_on_both("A bare Python loop of such transactions", &bare, "/s", None);
    let shares = [share(&ours[0], &bare[0]), share(&ours[1], &bare[1])];
    table.limit_on_both("The handler's share of that rate", &shares, "%", Some(AtLeast(70.0)));
    table.limit_on_both("Eight such loops, each on a thread", std::slice::from_ref(&threads), "/s", None);
    table.limit_on_both(
        "The handler's share of that rate",
        &[share(&ours[0], &threads)],
        "%",
        Some(AtLeast(70.0)),
    );
    table.limit_on_both(
        "Procrastinate, with a task that inserts a row",
        std::slice::from_ref(&procrastinate),
        "/s",
        None,
    );
    table.limit_on_both(
        "The handler's rate ÷ that rate",
        &[ours[0].divided_by(&procrastinate)],
        "×",
        Some(AtLeast(2.0)),
    );
    Ok(())
}
