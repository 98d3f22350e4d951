//! Which messages an operator means, and the SQL that picks them.

use ensue_model::{FailureClass, JournalFilter, MessageState};

use crate::{
    db::{Rows, Sql},
    filter::Filter,
    runtime::{queue::claims::Claim, registry::observers::KINDS},
};

/// The messages that are in one state and match a filter.
#[derive(Clone, Copy)]
pub(crate) enum Selection<'a> {
    Failed(&'a JournalFilter),
    Retrying(&'a JournalFilter),
    Held(&'a JournalFilter),
}

/// The `FROM` and `WHERE` clauses for the selected messages. A retired generation's messages are left out, since they
/// are of no use to anyone.
pub(super) const FROM_MATCHING: &str =
    "FROM ensue._queue q CROSS JOIN ensue._tracks t CROSS JOIN ensue._observers o
    WHERE q.state {unindexed} {state} AND t.id = q.track AND t.role NOT IN ('retired', 'dropped')
        AND o.name = t.observer AND o.kind IN {kinds} AND ({observer} IS NULL OR o.name = {observer})
        AND {by_ids} AND {by_key} AND ({class} IS NULL OR q.class = {class})
        AND ({cause} IS NULL OR q.cause = {cause}) AND coalesce(q.failed_at, 0) <= {failed_until}
        AND (SELECT {filter} FROM (SELECT coalesce({type}, '') AS type) e)";

/// A subquery for the matching clusters of failed messages, named `c`. It is right only for a filter that
/// [`is_by_cluster`].
pub(super) const CLUSTERS: &str = "(
    SELECT t.observer, e.track, e.cluster, e.class, e.cause, sum(e.count) AS count
    FROM ensue._counts e JOIN ensue._tracks t ON t.id = e.track
    JOIN ensue._observers o ON o.name = t.observer AND o.kind IN {kinds}
    WHERE e.cluster <> 0 AND t.role NOT IN ('retired', 'dropped') AND {filter}
        AND ({observer} IS NULL OR t.observer = {observer})
        AND ({class} IS NULL OR e.class = {class}) AND ({cause} IS NULL OR e.cause = {cause})
    GROUP BY 1, 2, 3, 4, 5 HAVING sum(e.count) > 0
) c";

/// Whether the filter selects whole clusters, and no single messages from within them.
pub(super) fn is_by_cluster(filter: &JournalFilter) -> bool {
    matches!(filter, JournalFilter { id: None, ids: None, key: None, failed_until: None, .. })
}

impl<'a> Selection<'a> {
    /// Selects the messages in the filter's own state, if that is a state that an operator can act on.
    pub(crate) fn of(filter: &'a JournalFilter) -> Option<Self> {
        match filter.state {
            None | Some(MessageState::Failed) => Some(Self::Failed(filter)),
            Some(MessageState::Retrying) => Some(Self::Retrying(filter)),
            Some(MessageState::Held) => Some(Self::Held(filter)),
            Some(MessageState::Waiting | MessageState::Running) => None,
        }
    }

    pub(crate) fn filter(self) -> &'a JournalFilter {
        let (Self::Failed(filter) | Self::Retrying(filter) | Self::Held(filter)) = self;
        filter
    }

    pub(super) fn state(self) -> &'static str {
        match self {
            Self::Failed(_) => "= 'failed'",
            Self::Retrying(_) => "= 'retrying'",
            Self::Held(_) => "= 'held'",
        }
    }

    pub(super) fn types(self) -> Filter {
        Filter::of(self.filter().event_type.as_deref())
    }
}

impl<'a> Sql<'a> {
    /// Fills the slot `{claimed}` with a subquery for the ids of the claimed messages.
    pub(super) fn claimed(self, claims: &[Claim]) -> Self {
        const IDS: &str = "(
            SELECT k.id FROM {claims} c CROSS JOIN ensue._queue k WHERE k.track = c.track AND k.position = c.position
        )";
        let rows = Rows::default()
            .ints("track", claims.iter().map(|claim| claim.track))
            .ints("position", claims.iter().map(|claim| claim.position));
        self.nested("claimed", IDS).rows("claims", rows)
    }

    /// Fills the slot `{from_matching}` with the `FROM` and `WHERE` clauses for the selected messages, named `q`.
    pub(super) fn matching(self, selection: Selection<'a>, types: &'a Filter) -> Self {
        self.matching_in(selection.state(), selection, types)
    }

    /// Fills `{from_matching}` with the given test of the messages' state. `state` is the SQL that follows the column,
    /// such as `= 'failed'`.
    pub(super) fn matching_in(
        self,
        state: &'static str,
        selection: Selection<'a>,
        types: &'a Filter,
    ) -> Self {
        let filter = selection.filter();
        // A queue row has its event's type only once it has failed, so a held message's type is read from the event.
        let event_type = match (selection, &filter.event_type) {
            (Selection::Held(_), Some(_)) => {
                "(SELECT v.type FROM ensue._events v WHERE v.sequence = o.sequence AND v.position = q.position)"
            }
            _ => "q.type",
        };
        let ids = match (filter.id, &filter.ids) {
            (Some(id), Some(ids)) => Some(Vec::from_iter(ids.contains(&id).then_some(id))),
            (id, ids) => ids.clone().or(id.map(|id| vec![id])),
        };
        // The tests by id and by key are written so that an index can lead to the rows. With either of them,
        // `{unindexed}` keeps the planner from using the index by state instead.
        let by_ids = if ids.is_some() {
            "q.id {pg: = ANY(ARRAY({given_ids}))} {sqlite: IN ({given_ids})}"
        } else {
            "TRUE"
        };
        let by_key = if filter.key.is_some() {
            "q.track {pg: = ANY(ARRAY({all_tracks}))} {sqlite: IN ({all_tracks})} AND q.key = {key}"
        } else {
            "TRUE"
        };
        self.nested("from_matching", FROM_MATCHING)
            .verbatim("state", state)
            .verbatim("kinds", &KINDS)
            .verbatim("unindexed", if ids.is_some() || filter.key.is_some() { "|| ''" } else { "" })
            .nested("type", event_type)
            .nested("by_ids", by_ids)
            .nested("given_ids", "SELECT id FROM {ids} g")
            .nested("by_key", by_key)
            .nested("all_tracks", "SELECT id FROM ensue._tracks")
            .filter(types)
            .bind("observer", filter.observer.as_deref())
            .rows("ids", Rows::default().ints("id", ids.into_iter().flatten()))
            .bind("key", filter.key.as_deref())
            .bind("class", filter.class.map(FailureClass::as_str))
            .bind("cause", filter.cause.as_deref())
            .bind("failed_until", filter.failed_until.map_or(i64::MAX, |time| time.timestamp_micros()))
    }
}
