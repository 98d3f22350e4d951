//! Records what observers have done in each minute, and keeps that for a day.

use super::lanes::Tally;
use crate::{
    Result,
    db::{Conn, Sql},
};

/// Rates need only half an hour. The rest is time for a process to add the minutes to the history.
const MINUTES_KEPT: i64 = 24 * 60;

/// The activity of one observer in one minute. Minutes are numbered from the start of 1970.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Minute {
    pub(crate) number: i64,
    pub(crate) done: u64,
    pub(crate) failures: u64,
    pub(crate) runs: u64,
    pub(crate) run_micros: u64,
}

/// Adds a lane's tally to the current minute. A replay's work is left out, since it would dwarf the live work.
pub(super) async fn add(conn: &mut Conn<'_>, lane: i64, tally: Tally) -> Result<()> {
    if tally.done == 0 && tally.runs == 0 {
        return Ok(());
    }
    let sql = Sql::new(
        "INSERT INTO ensue._activity AS a (minute, lane, done, failures, runs, run_micros, observer)
        SELECT {now} / 60000000, l.id, {done}, {failures}, {runs}, {run_micros}, t.observer
        FROM ensue._lanes l JOIN ensue._tracks t ON t.id = l.track
        WHERE l.id = {lane} AND t.role IN ('live', 'backfilling', 'backfilled')
        ON CONFLICT (minute, lane) DO UPDATE SET done = a.done + excluded.done,
            failures = a.failures + excluded.failures, runs = a.runs + excluded.runs,
            run_micros = a.run_micros + excluded.run_micros",
    );
    sql.bind("lane", lane).tally(tally).execute(conn).await.map(drop)
}

pub(crate) async fn prune(conn: &mut Conn<'_>) -> Result<()> {
    let sql = Sql::new("DELETE FROM ensue._activity WHERE minute < {now} / 60000000 - {kept}");
    sql.bind("kept", MINUTES_KEPT).execute(conn).await.map(drop)
}

/// Returns each observer's minutes, from the minute `first` on.
pub(crate) async fn by_observer(conn: &mut Conn<'_>, first: i64) -> Result<Vec<(String, Minute)>> {
    Sql::new(
        "SELECT observer, minute, CAST(sum(done) AS bigint) AS done, CAST(sum(failures) AS bigint) AS failures,
            CAST(sum(runs) AS bigint) AS runs, CAST(sum(run_micros) AS bigint) AS run_micros
        FROM ensue._activity WHERE minute >= {first} GROUP BY observer, minute",
    )
    .bind("first", first)
    .all(conn, |row| {
        let minute = Minute {
            number: row.named("minute")?,
            done: row.named("done")?,
            failures: row.named("failures")?,
            runs: row.named("runs")?,
            run_micros: row.named("run_micros")?,
        };
        Ok((row.named("observer")?, minute))
    })
    .await
}
