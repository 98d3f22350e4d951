//! The events that an erasure has chosen, in memory and in their table.

use std::collections::{BTreeMap, HashMap};

use ensue_model::ErasurePlace;

use crate::{
    Metadata, Result,
    db::{Conn, Rows, Sql, row::corrupt},
    event::CAUSATION_SOURCE,
};

/// One chosen event or timer.
#[derive(Debug, Clone)]
pub(crate) struct Chosen {
    pub(crate) sequence: String,
    pub(crate) source: String,
    pub(crate) id: String,
    pub(crate) event_type: String,
    pub(crate) stream: Option<String>,
    correlation_id: String,
    /// A timer has no position.
    pub(crate) position: Option<i64>,
    /// Why the event was chosen, which also says how it is erased.
    pub(crate) place: ErasurePlace,
    /// The round that has erased the event, or `None` until one has. It is [`NOTHING_TO_ERASE`] for an event that is
    /// chosen only for the sake of its follow-ups.
    pub(crate) round: Option<i64>,
    is_saved: bool,
}

const NOTHING_TO_ERASE: i64 = 0;

/// The chosen events, by id. A timer keeps its id when it fires, and so stays chosen.
#[derive(Clone, Default)]
pub(crate) struct ChosenEvents(HashMap<String, Vec<Chosen>>);

impl Chosen {
    /// Whether the erasure changes anything of the event.
    pub(crate) fn is_erased(&self) -> bool {
        self.round != Some(NOTHING_TO_ERASE)
    }

    /// Whether the event is the application's own, and not one of Ensue's records.
    pub(crate) fn has_follow_ups(&self) -> bool {
        matches!(self.place, ErasurePlace::Events | ErasurePlace::FollowUps | ErasurePlace::SinkEvents)
    }

    /// Returns the event's id, correlation id and stream, none of which is erased.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        [&*self.id, &self.correlation_id].into_iter().chain(self.stream.as_deref())
    }

    fn is(&self, meta: &Metadata) -> bool {
        self.source == meta.source() && self.sequence == meta.sequence()
    }
}

impl ChosenEvents {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &Chosen> {
        self.0.values().flatten()
    }

    pub(crate) fn get(&self, meta: &Metadata) -> Option<&Chosen> {
        self.0.get(meta.id())?.iter().find(|one| one.is(meta))
    }

    /// Returns the events of each sequence that the erasure changes, by position.
    pub(crate) fn by_sequence(&self) -> BTreeMap<&str, BTreeMap<i64, &Chosen>> {
        let mut all = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (position, one) in
            self.iter().filter_map(|one| Some((one.position.filter(|_| one.is_erased())?, one)))
        {
            all.entry(&*one.sequence).or_default().insert(position, one);
        }
        all
    }

    /// Whether a chosen event has caused this one. Several sources may use one id. So an event that does not name its
    /// cause's source counts unless both its source and its chain speak against that.
    pub(crate) fn has_cause_of(&self, effect: &Metadata) -> bool {
        let mut candidates = effect.causation_id().and_then(|id| self.0.get(id)).into_iter().flatten();
        candidates.any(|cause| {
            cause.has_follow_ups()
                && match effect.attribute::<String>(CAUSATION_SOURCE) {
                    Some(source) => source == cause.source,
                    None => {
                        effect.source() == cause.source
                            || [&cause.correlation_id, effect.id()].contains(&effect.correlation_id())
                    }
                }
        })
    }

    /// Adds an event, in place of any earlier entry for it.
    pub(crate) fn put(&mut self, meta: &Metadata, place: ErasurePlace, is_erased: bool) {
        let same_id = self.0.entry(meta.id().to_owned()).or_default();
        same_id.retain(|one| !one.is(meta));
        same_id.push(Chosen {
            sequence: meta.sequence().to_owned(),
            source: meta.source().to_owned(),
            id: meta.id().to_owned(),
            event_type: meta.event_type().to_owned(),
            stream: meta.stream().map(str::to_owned),
            correlation_id: meta.correlation_id().to_owned(),
            position: meta.position(),
            place,
            round: (!is_erased).then_some(NOTHING_TO_ERASE),
            is_saved: false,
        });
    }

    /// Records that a round has erased this event.
    pub(crate) fn set_round(&mut self, event: &Chosen, round: i64) {
        let same_id = self.0.get_mut(&event.id).into_iter().flatten();
        for one in same_id.filter(|one| (&one.source, &one.sequence) == (&event.source, &event.sequence)) {
            (one.round, one.is_saved) = (Some(round), false);
        }
    }

    pub(super) async fn load(conn: &mut Conn<'_>, erasure: i64) -> Result<Self> {
        let rows = Sql::new(
            "SELECT sequence, source, id, type, stream, correlation_id, position, place, round
            FROM ensue._erasure_events WHERE erasure = {erasure}",
        );
        let rows = rows.bind("erasure", erasure).all(conn, |row| {
            Ok(Chosen {
                sequence: row.named("sequence")?,
                source: row.named("source")?,
                id: row.named("id")?,
                event_type: row.named("type")?,
                stream: row.maybe_named("stream")?,
                correlation_id: row.named("correlation_id")?,
                position: row.maybe_named("position")?,
                place: row.named::<String>("place")?.parse().map_err(corrupt)?,
                round: row.maybe_named("round")?,
                is_saved: true,
            })
        });
        let mut all = Self::default();
        rows.await?.into_iter().for_each(|one| all.0.entry(one.id.clone()).or_default().push(one));
        Ok(all)
    }

    /// Stores the entries that are new or have changed.
    pub(super) async fn save(&mut self, conn: &mut Conn<'_>, erasure: i64) -> Result<()> {
        const ROWS_PER_INSERT: usize = 5000;
        let mut unsaved = Vec::from_iter(self.0.values_mut().flatten().filter(|one| !one.is_saved));
        for some in unsaved.chunks_mut(ROWS_PER_INSERT) {
            let texts = |text: fn(&Chosen) -> &str| some.iter().map(move |one| text(one));
            let rows = Rows::default()
                .texts("sequence", texts(|one| &one.sequence))
                .texts("source", texts(|one| &one.source))
                .texts("id", texts(|one| &one.id))
                .texts("type", texts(|one| &one.event_type))
                .texts("correlation_id", texts(|one| &one.correlation_id))
                .texts("place", texts(|one| one.place.as_str()))
                .texts("stream", some.iter().map(|one| one.stream.as_deref()))
                .ints("position", some.iter().map(|one| one.position))
                .ints("round", some.iter().map(|one| one.round));
            let sql = Sql::new(
                "INSERT INTO ensue._erasure_events (
                    erasure, sequence, source, id, type, stream, correlation_id, position, place, round
                )
                SELECT {erasure}, sequence, source, id, type, stream, correlation_id, position, place, round
                FROM {rows} g WHERE TRUE
                ON CONFLICT (erasure, sequence, source, id)
                DO UPDATE SET position = excluded.position, place = excluded.place, round = excluded.round",
            );
            sql.bind("erasure", erasure).rows("rows", rows).execute(conn).await?;
            some.iter_mut().for_each(|one| one.is_saved = true);
        }
        Ok(())
    }
}
