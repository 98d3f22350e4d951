//! The SQL tests of what a due timer, with the alias `t`, must still wait for.

use crate::{db::Sql, runtime::wants, timer::running_rules::RunningRules};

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

/// The track of a rule that has yet to read an event of the timer's stream which matters to it, if there is one.
///
/// The timer's own rule may cancel it for any event from before its time. Another rule may still set an earlier timer,
/// for an event that is older than that by the rule's delay. The stream is read backwards, up to the rule's cursor.
/// An event that a rule has fired counts from its own time, so the earlier of an event's two times is taken.
const UNREAD_BY: &str = "(SELECT r.track FROM running r WHERE r.sequence = t.sequence AND t.stream IS NOT NULL AND (
    SELECT coalesce(e.position > r.cursor, TRUE) FROM ensue._events e
    WHERE e.sequence = t.sequence AND e.stream = t.stream AND (
        e.position + 0 <= r.cursor
        OR {pg:least}{sqlite:min}(e.time, e.recorded_at) + CASE r.track WHEN t.rule THEN 0 ELSE r.delay END <= t.due_at
            AND EXISTS (SELECT 1 FROM ensue._wants w WHERE w.track = r.track AND {reaches})
    ) ORDER BY e.version DESC LIMIT 1
) LIMIT 1)";

impl<'a> Sql<'a> {
    /// Fills the slots `{previous}`, `{is_queued}` and `{unread_by}`, and `{with_rules}`, which must begin the query.
    pub(in crate::timer) fn timer_waits(self, running: &'a RunningRules) -> Self {
        self.nested("with_rules", "WITH running AS MATERIALIZED (SELECT * FROM {running} g)")
            .rows("running", running.rows())
            .nested("unread_by", UNREAD_BY)
            .nested("reaches", wants::REACHES)
            .timer_order("SELECT track FROM running")
    }

    /// Fills the slot `{can_fire}` with the test of whether any timer could fire now, once the rules whose tracks the
    /// query `rules` gives have read the whole log. The timers of other rules do not count.
    pub(crate) fn can_fire_timer(self, rules: &'static str) -> Self {
        const CAN_FIRE: &str = "EXISTS (
            SELECT 1 FROM ensue._timers t WHERE t.rule IN (SELECT 0 UNION ALL {rules}) AND t.due_at <= {now}
                AND NOT {is_queued} AND {previous} IS NULL
        )";
        self.nested("can_fire", CAN_FIRE).timer_order(rules)
    }

    fn timer_order(self, rules: &'static str) -> Self {
        self.nested("previous", PREVIOUS)
            .nested("in_line", IN_LINE)
            .nested("rules", rules)
            .nested("is_queued", IS_QUEUED)
    }
}
