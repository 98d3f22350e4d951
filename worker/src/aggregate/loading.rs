//! Folds a stream into its aggregate, from a snapshot if there is one.

use super::Aggregate;
use crate::{
    Error, EventSet, Metadata, RecordedEvent, Result,
    db::Conn,
    filter::Filter,
    log::events,
    names::{check_name, check_text},
    reducer::snapshot::{self, AggregateSnapshot},
    runtime::Engine,
};

const EVENTS_PER_PAGE: u32 = 1000;

/// An aggregate, as it stands at one version of its stream.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Loaded<A> {
    /// The fold of the stream's events.
    pub state: A,
    /// How many events the stream has, of any type. It is 0 for a new stream.
    pub version: i64,
}

/// A stream that an aggregate is loaded from.
#[derive(Clone, Copy)]
pub(crate) struct AggregateStream<'a> {
    pub(crate) engine: &'a Engine,
    pub(crate) sequence: &'a str,
    pub(crate) name: &'a str,
}

impl AggregateStream<'_> {
    /// Loads the aggregate as it stands at a version, or else at the stream's end.
    pub(crate) async fn load<A: Aggregate>(self, conn: &mut Conn<'_>, at: Option<i64>) -> Result<Loaded<A>> {
        self.check_names(conn)?;

        // The snapshot is read before the stream's version, so that it cannot be ahead of that.
        let snapshot = snapshot::find::<A>(&self.engine.program, conn, self.sequence, self.name).await?;
        let until = match at {
            Some(version) => version,
            None => events::stream_version(conn, self.sequence, self.name).await?,
        };
        let (mut loaded, snapshot_position) = match snapshot.filter(|one| one.version.unwrap_or(0) <= until) {
            Some(AggregateSnapshot { state, position, version }) => {
                (Loaded { state, version: version.unwrap_or(0) }, Some(position))
            }
            None => (Loaded { state: A::default(), version: 0 }, None),
        };
        self.fold(conn, &mut loaded, until, snapshot_position).await?;
        Ok(loaded)
    }

    pub(crate) fn check_names(self, conn: &Conn<'_>) -> Result<()> {
        check_name(self.sequence).map_err(|cause| Error::InvalidArgument(format!("the sequence {cause}")))?;
        check_text("the stream", self.name)
            .and_then(|()| conn.encoding().check("the stream", self.name))
            .map_err(Error::InvalidArgument)
    }

    /// Folds the events that a decision has just appended, in the way that a later load will.
    pub(crate) fn fold_new<A: Aggregate>(
        self,
        loaded: &mut Loaded<A>,
        new: Vec<RecordedEvent>,
    ) -> Result<()> {
        loaded.version += new.len() as i64;
        self.apply(&mut loaded.state, new)
    }

    /// Brings a loaded aggregate up to a later version.
    pub(crate) async fn catch_up<A: Aggregate>(
        self,
        conn: &mut Conn<'_>,
        loaded: &mut Loaded<A>,
        until: i64,
    ) -> Result<()> {
        self.fold(conn, loaded, until, None).await
    }

    /// Folds the events up to a version. Without a snapshot, every one of them must still be in the log. With one, gaps
    /// do no harm, since pruning takes only what the reducer has passed.
    async fn fold<A: Aggregate>(
        self,
        conn: &mut Conn<'_>,
        loaded: &mut Loaded<A>,
        until: i64,
        snapshot_position: Option<i64>,
    ) -> Result<()> {
        let mut missing = until - loaded.version;
        while loaded.version < until {
            let page =
                events::stream(conn, self.sequence, self.name, (loaded.version, until), EVENTS_PER_PAGE);
            let page = page.await?;
            missing -= page.events.len() as i64;
            loaded.version =
                page.events.last().and_then(|last| last.meta.version()).filter(|_| page.cut).unwrap_or(until);
            let is_new = |stored: &RecordedEvent| {
                stored.meta.position().zip(snapshot_position).is_none_or(|(own, folded)| own > folded)
            };
            self.apply(&mut loaded.state, page.events.into_iter().filter(is_new))?;
        }
        if missing > 0 && snapshot_position.is_none() {
            return Err(Error::NotFound(format!(
                "the stream `{}` cannot be loaded, because {missing} of its events have been pruned and no snapshot \
                 has them; keep aggregates in a sequence that has no retention",
                self.name
            )));
        }
        Ok(())
    }

    fn apply<A: Aggregate>(
        self,
        state: &mut A,
        events: impl IntoIterator<Item = RecordedEvent>,
    ) -> Result<()> {
        let decode = self.decoder::<A::Event>();
        for stored in events {
            let version = stored.meta.version().unwrap_or_default();
            let decoded = decode(stored).map_err(|cause| {
                Error::Decode(format!("version {version} of the stream `{}`: {cause}", self.name))
            })?;
            if let Some((event, meta)) = decoded {
                state.apply(event, &meta);
            }
        }
        Ok(())
    }

    /// Returns the function that upcasts a stored event and decodes it. It gives `None` for an event of another type,
    /// and for one whose data has all been erased.
    pub(crate) fn decoder<E: EventSet>(
        self,
    ) -> impl Fn(RecordedEvent) -> Result<Option<(E, Metadata)>, String> {
        let upcasts = self.engine.program.upcasts.current().reaching(&Filter::of_set::<E>());
        move |stored| {
            let event = upcasts.convert(stored).map_err(|failure| failure.to_string())?;
            if !E::TYPES.contains(&event.meta.event_type()) || event.is_wholly_erased() {
                return Ok(None);
            }
            if event.meta.is_unreadable {
                return Err("it has bytes in the database that cannot be read as UTF-8".to_owned());
            }
            Ok(Some((event.decode_event().map_err(|error| error.to_string())?, event.meta)))
        }
    }
}
