//! The SQL tests of what a due timer, with the alias `t`, must still wait for.

use std::collections::HashMap;

use crate::{
    Result,
    db::{Conn, Rows, Sql},
    log::guards::GuardedType,
    runtime::wants,
    timer::running_rules::RunningRules,
};

/// The serial of the timer that comes just before `t` in its stream, if there is one. SQLite does not use an index for
/// a comparison of rows that ends in the row's id, so there it takes two look-ups.
const PREVIOUS: &str = "CASE WHEN t.stream IS NOT NULL THEN
    {pg: (SELECT p.serial FROM ensue._timers p WHERE {in_line} AND (p.due_at, p.serial) < (t.due_at, t.serial)
          ORDER BY p.due_at DESC, p.serial DESC LIMIT 1)}
    {sqlite: coalesce(
        (SELECT max(p.serial) FROM ensue._timers p WHERE {in_line} AND p.due_at = t.due_at AND p.serial < t.serial),
        (SELECT p.serial FROM ensue._timers p WHERE {in_line} AND p.due_at < t.due_at
         ORDER BY p.due_at DESC, p.serial DESC LIMIT 1)
    )} END";
/// Whether the timer `p` keeps order with `t`. Adding 0 to its rule keeps the planner on the index by stream.
const IN_LINE: &str =
    "p.stream = t.stream AND p.sequence = t.sequence AND (p.rule + 0 = 0 OR p.rule + 0 IN ({rules}))";

/// Whether the timer's rule has an unfinished message of its stream, which may yet cancel it.
const IS_QUEUED: &str = "(t.rule <> 0
    AND (SELECT TRUE FROM ensue._queue q WHERE q.track = t.rule AND q.key = t.stream LIMIT 1) IS NOT NULL)";

impl<'a> Sql<'a> {
    /// Fills the slots `{previous}` and `{is_queued}`, and `{with_rules}`, which must begin the query.
    pub(in crate::timer) fn timer_waits(self, running: &'a RunningRules) -> Self {
        self.nested("with_rules", "WITH running AS MATERIALIZED (SELECT * FROM {running} g)")
            .rows("running", running.tracks())
            .timer_order("SELECT track FROM running")
    }

    /// Fills the slot `{next_firing}` with the first time within a minute at which a timer could fire, once the rules
    /// whose tracks the query `rules` gives have read the whole log. The timers of other rules do not count, and nor do
    /// those that need one of `lacked_guards`. The minute keeps the query from sorting all the timers of the future.
    pub(crate) fn next_firing(self, rules: &'static str, lacked_guards: &'a [GuardedType]) -> Self {
        const NEXT_FIRING: &str = "(
            SELECT t.due_at FROM ensue._timers t
            WHERE t.rule IN (SELECT 0 UNION ALL {rules}) AND t.due_at <= {now} + 60000000
                AND NOT {is_queued} AND {previous} IS NULL
                AND NOT EXISTS (
                    SELECT 1 FROM {lacked_guards} x WHERE x.guarded = t.sequence
                        AND (x.pattern = t.type OR x.pattern = substr(t.type, 1, length(x.pattern) - 1) || '*')
                )
            ORDER BY t.due_at LIMIT 1
        )";
        let lacked = Rows::default()
            .texts("guarded", lacked_guards.iter().map(|one| one.sequence.as_str()))
            .texts("pattern", lacked_guards.iter().map(|one| one.pattern.as_str()));
        self.nested("next_firing", NEXT_FIRING).rows("lacked_guards", lacked).timer_order(rules)
    }

    fn timer_order(self, rules: &'static str) -> Self {
        self.nested("previous", PREVIOUS)
            .nested("in_line", IN_LINE)
            .nested("rules", rules)
            .nested("is_queued", IS_QUEUED)
    }
}

/// Returns the streams that have events which a rule wants and has yet to read, each with the earliest time of those.
/// An event that a rule has fired counts from its own time, so the earlier of an event's two times is taken.
pub(in crate::timer) async fn first_unread<'a>(
    conn: &mut Conn<'_>,
    (track, cursor): (i64, i64),
    sequence: &str,
    streams: &[&'a str],
) -> Result<HashMap<&'a str, i64>> {
    if streams.is_empty() {
        return Ok(HashMap::new());
    }
    let found = Sql::new(
        "WITH unread AS MATERIALIZED (SELECT g.n, (
            SELECT min({pg:least}{sqlite:min}(e.time, e.recorded_at)) FROM ensue._events e
            WHERE e.sequence = {sequence} AND e.stream = g.stream AND e.version > coalesce((
                SELECT b.version FROM ensue._events b
                WHERE b.sequence = {sequence} AND b.stream = g.stream AND b.position + 0 <= {cursor}
                ORDER BY b.version DESC LIMIT 1
            ), 0) AND (SELECT TRUE FROM ensue._wants w WHERE w.track = {track} AND {reaches} LIMIT 1)
         ) AS since FROM {streams} g)
         SELECT n - 1, since FROM unread WHERE since IS NOT NULL",
    )
    .nested("reaches", wants::REACHES)
    .bind("sequence", sequence)
    .bind("track", track)
    .bind("cursor", cursor)
    .rows("streams", Rows::default().texts("stream", streams.iter().copied()))
    .all_by_index(conn, |row| Ok((streams[row.get::<u32>()? as usize], row.get()?)));
    Ok(found.await?.into_iter().collect())
}
