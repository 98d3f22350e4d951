//! What observers did, minute by minute, for a day.

use super::lanes::Tally;
use crate::{
    Result,
    db::{Conn, Row, Sql},
};

/// A day, and the stretch that its chart begins in.
const MINUTES_KEPT: i64 = 25 * 60;

/// One minute, counted from 1970, of one observer or of all.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Minute {
    pub(crate) number: i64,
    pub(crate) done: u64,
    pub(crate) failures: u64,
    pub(crate) runs: u64,
    pub(crate) run_micros: u64,
}

/// A replay is left out, since it would dwarf the live work.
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

/// Each observer's minutes from this one on.
pub(crate) async fn by_observer(conn: &mut Conn<'_>, first: i64) -> Result<Vec<(String, Minute)>> {
    let sql = Sql::new(
        "SELECT observer, minute, {sums} FROM ensue._activity WHERE minute >= {first} GROUP BY observer, minute",
    );
    sql.verbatim("sums", SUMS)
        .bind("first", first)
        .all(conn, |row| Ok((row.named("observer")?, read(row)?)))
        .await
}

/// The minutes from this one on, of one observer or of all together.
pub(crate) async fn summed(conn: &mut Conn<'_>, observer: Option<&str>, first: i64) -> Result<Vec<Minute>> {
    let sql = Sql::new(
        "SELECT minute, {sums} FROM ensue._activity
        WHERE minute >= {first} AND ({observer} IS NULL OR observer = {observer}) GROUP BY minute",
    );
    sql.verbatim("sums", SUMS).bind("first", first).bind("observer", observer).all(conn, read).await
}

const SUMS: &str = "CAST(sum(done) AS bigint) AS done, CAST(sum(failures) AS bigint) AS failures, \
    CAST(sum(runs) AS bigint) AS runs, CAST(sum(run_micros) AS bigint) AS run_micros";

fn read(row: &mut Row) -> Result<Minute> {
    Ok(Minute {
        number: row.named("minute")?,
        done: row.named("done")?,
        failures: row.named("failures")?,
        runs: row.named("runs")?,
        run_micros: row.named("run_micros")?,
    })
}
