//! The SQL that lists and counts timers for operators. Each query reads a bounded part of an index.

use chrono::{DateTime, Utc};
use ensue_model::{Timer, TimerCounts, TimerFilter, record};

use super::due::TimerPlace;
use crate::{
    Result,
    db::{Conn, Row, Sql},
    filter::Filter,
    log::events::cut_for_list,
    timer::{OVERDUE_AFTER, running_rules::RunningRules},
};

/// The table has the alias `e`, which a filter of event types needs.
const COLUMNS: &str = "e.serial, {text: e.name} AS name,
    (SELECT observer FROM ensue._tracks WHERE id = e.rule) AS rule, e.due_at, e.latest, e.set_at, {is_overdue} AS overdue,
    e.sequence, {text: e.id} AS id, {text: e.source} AS source, {text: e.type} AS type, {text: e.stream} AS stream,
    {text: coalesce(e.correlation_id, e.id)} AS correlation_id, {text: e.causation_id} AS causation_id";
const IS_OVERDUE: &str = "(e.due_at < {now} - {overdue_after} AND e.set_at < {now} - {overdue_after})";
const WITHIN: &str = "(e.due_at, e.serial) > ({after_due}, {after_serial})
    AND (e.due_at, e.serial) <= ({until_due}, {until_serial})";

/// The first of a rule's overdue timers, with what it waits for.
pub(in crate::timer) struct OverdueTimer {
    pub(in crate::timer) since: DateTime<Utc>,
    pub(in crate::timer) stream: Option<String>,
    pub(in crate::timer) event_type: String,
    pub(in crate::timer) has_previous: bool,
    pub(in crate::timer) is_queued: bool,
    pub(in crate::timer) sequence: String,
    pub(in crate::timer) due_at: i64,
}

impl Sql<'_> {
    fn timer_columns(self) -> Self {
        self.nested("columns", COLUMNS).nested("is_overdue", IS_OVERDUE).bind("overdue_after", OVERDUE_AFTER)
    }

    fn timers_within(self, (after, until): (TimerPlace, TimerPlace)) -> Self {
        let sql = self.nested("within", WITHIN).bind("after_due", after.0).bind("after_serial", after.1);
        sql.bind("until_due", until.0).bind("until_serial", until.1)
    }
}

/// Returns the first of a rule's matching timers with `after < place <= until`, each with the start of its data.
pub(in crate::timer) async fn page(
    conn: &mut Conn<'_>,
    rule: i64,
    filter: &TimerFilter,
    range: (TimerPlace, TimerPlace),
    limit: u32,
) -> Result<Vec<Timer>> {
    // Adding 0 to the rule stops the planner from using the index by time, where another index is narrower.
    let lead = match filter {
        TimerFilter { name: Some(_), .. } => {
            "e.name = {name} AND ({stream} IS NULL OR e.stream || '' = {stream}) AND e.rule + 0"
        }
        TimerFilter { stream: Some(_), .. } => "e.stream = {stream} AND e.rule + 0",
        _ => "e.rule",
    };
    Sql::new(
        "SELECT {columns}, {text: substr(e.data, 1, 301)} AS data FROM ensue._timers e
         WHERE {lead} = {rule} AND {within} AND {filter} ORDER BY e.due_at, e.serial LIMIT {limit}",
    )
    .timer_columns()
    .timers_within(range)
    .nested("lead", lead)
    .bind("rule", rule)
    .bind("name", filter.name.as_deref())
    .bind("stream", filter.stream.as_deref())
    .filter(&Filter::of(filter.event_type.as_deref()))
    .bind("limit", limit)
    .all_by_index(conn, |row| {
        let mut timer = read(row)?;
        timer.data_cut = timer.data.as_mut().is_some_and(cut_for_list);
        Ok(timer)
    })
    .await
}

/// Returns the place of the timer that comes `count` timers into a range, if the rule has that many there.
pub(in crate::timer) async fn place_after(
    conn: &mut Conn<'_>,
    rule: i64,
    range: (TimerPlace, TimerPlace),
    count: i64,
) -> Result<Option<TimerPlace>> {
    let sql = Sql::new(
        "SELECT e.due_at, e.serial FROM ensue._timers e WHERE e.rule = {rule} AND {within}
         ORDER BY e.due_at, e.serial LIMIT 1 OFFSET {count}",
    );
    let sql = sql.timers_within(range).bind("rule", rule).bind("count", count);
    Ok(sql.all_by_index(conn, |row| Ok((row.get()?, row.get()?))).await?.pop())
}

/// Returns one timer, with all of its data.
pub(in crate::timer) async fn one(conn: &mut Conn<'_>, serial: i64) -> Result<Option<Timer>> {
    let sql =
        Sql::new("SELECT {columns}, {text: e.data} AS data FROM ensue._timers e WHERE e.serial = {serial}");
    sql.timer_columns().bind("serial", serial).first(conn, read).await
}

/// Counts up to `most` of a rule's timers.
pub(in crate::timer) async fn counts(conn: &mut Conn<'_>, rule: i64, most: i64) -> Result<TimerCounts> {
    Sql::new(
        "SELECT (SELECT count(*) FROM (SELECT 1 {of_rule} ORDER BY due_at LIMIT {most} + 1) p) AS pending,
            (SELECT due_at {of_rule} ORDER BY due_at LIMIT 1) AS next_due_at,
            (SELECT count(*) FROM (SELECT 1 {of_rule} AND {is_overdue} ORDER BY due_at LIMIT {most}) o) AS overdue",
    )
    .timer_columns()
    .nested("of_rule", "FROM ensue._timers e WHERE e.rule = {rule}")
    .bind("rule", rule)
    .bind("most", most)
    .one(conn, |row| {
        let pending: u64 = row.named("pending")?;
        Ok(record!(TimerCounts {
            pending: pending.min(most.unsigned_abs()),
            pending_cut: pending > most.unsigned_abs(),
            next_due_at: row.maybe_named("next_due_at")?,
            overdue: row.named("overdue")?,
            overdue_since: None,
            overdue_cause: None,
        }))
    })
    .await
}

pub(in crate::timer) async fn first_overdue(
    conn: &mut Conn<'_>,
    rule: i64,
    running: &RunningRules,
) -> Result<Option<OverdueTimer>> {
    Sql::new(
        "{with_rules} SELECT {pg:greatest}{sqlite:max}(t.due_at, t.set_at) AS since, {text: t.stream} AS stream,
            {previous} IS NOT NULL AS has_previous, {is_queued} AS is_queued, t.sequence, t.due_at,
            {text: t.type} AS type
         FROM (SELECT * FROM ensue._timers e WHERE e.rule = {rule} AND {is_overdue} ORDER BY e.due_at, e.serial LIMIT 1) t",
    )
    .timer_columns()
    .timer_waits(running)
    .bind("rule", rule)
    .first(conn, |row| {
        Ok(OverdueTimer {
            since: row.named("since")?,
            stream: row.maybe_named("stream")?,
            event_type: row.named("type")?,
            has_previous: row.named("has_previous")?,
            is_queued: row.named("is_queued")?, sequence: row.named("sequence")?, due_at: row.named("due_at")?,
        })
    })
    .await
}

fn read(row: &mut Row) -> Result<Timer> {
    Ok(record!(Timer {
        id: row.named("serial")?,
        name: row.maybe_named("name")?,
        rule: row.maybe_named("rule")?,
        due_at: row.named("due_at")?,
        latest: row.maybe_named("latest")?,
        set_at: row.named("set_at")?,
        overdue: row.named("overdue")?,
        sequence: row.named("sequence")?,
        event_id: row.named("id")?,
        source: row.named("source")?,
        event_type: row.named("type")?,
        stream: row.maybe_named("stream")?,
        correlation_id: row.named("correlation_id")?,
        causation_id: row.maybe_named("causation_id")?,
        data: row.maybe_named("data")?,
        data_cut: false,
    }))
}
