//! Which positions a backfill is to cover, and whether that repeats any.

use chrono::{DateTime, Utc};
use ensue_model::Kind;

use crate::{
    Error, Result,
    engine::Engine,
    operator::find,
    store::{
        Conn, events, figures, numbering,
        observers::Version,
        tracks::{self, Role, Track},
    },
};

/// Positions with `after < position <= until`.
type Span = (i64, i64);

#[derive(Default)]
pub(super) struct Request {
    pub(super) positions: (Option<i64>, Option<i64>),
    /// From the first, and before the second.
    pub(super) times: (Option<DateTime<Utc>>, Option<DateTime<Utc>>),
    pub(super) consent: bool,
}

pub(super) struct Plan {
    pub(super) version: Version,
    pub(super) legs: Vec<Leg>,
}

pub(super) struct Leg {
    pub(super) span: Span,
    pub(super) events: u64,
    /// The track to go on with, if this leg was begun before.
    pub(super) interrupted: Option<i64>,
}

impl Plan {
    pub(super) async fn make(engine: &Engine, name: &str, request: &Request) -> Result<Self> {
        let conn = &mut engine.store.connect().await?;
        let registered = find(conn, name, None).await?;
        let kind = registered.declared.kind;
        if !matches!(kind, Kind::Handler | Kind::Destination) {
            return Err(Error::Refused(format!("`{name}` is a {kind}, not a handler or a destination")));
        }
        let handler = engine.program.observer(name, 1).ok_or_else(|| {
            Error::Refused(format!("this program does not have the {kind} `{name}`; run the one that does"))
        })?;
        if registered.paused {
            return Err(Error::Refused(format!("`{name}` is paused; resume it first")));
        }
        let (sequence, filter) = (&registered.declared.sequence, &handler.filter);
        let known = tracks::of(conn, name).await?;
        let interrupted = known.iter().find(|track| track.role == Role::Backfilling);
        let covered = merged(known.iter().map(span_of).filter(|(after, until)| after < until).collect());
        let first_started =
            known.iter().find(|track| track.role == Role::Live).map_or(0, |live| live.starts_after);
        let head = numbering::settled_head(conn, sequence).await?;

        let spans = match (request.span(conn, sequence, first_started, head).await?, interrupted.map(span_of))
        {
            (None, begun) => begun.into_iter().chain(gaps(&covered)).collect(),
            // The log may have grown since, and the same request then reaches further.
            (Some(asked), Some(begun)) if asked == begun || asked == (begun.0, head) => vec![begun],
            (Some(_), Some((after, until))) => {
                return Err(Error::Refused(format!(
                    "`{name}` has an unfinished backfill of positions {} to {until}; \
                     run it with no range to finish that first, or cancel it",
                    after + 1
                )));
            }
            (Some(asked), None) => {
                let mut repeats = 0;
                for span in &covered {
                    repeats +=
                        figures::count(conn, sequence, filter, (span.0.max(asked.0), span.1.min(asked.1)))
                            .await?;
                }
                if repeats > 0 && !request.consent {
                    return Err(Error::ConsentNeeded(format!(
                        "`{name}` has had, or will get, {repeats} of these events; a backfill repeats their effects"
                    )));
                }
                vec![asked]
            }
        };

        let mut legs = Vec::new();
        for span in spans.into_iter().filter(|(after, until)| after < until) {
            let interrupted = interrupted.filter(|track| span_of(track) == span).map(|track| track.id);
            legs.push(Leg { span, events: figures::count(conn, sequence, filter, span).await?, interrupted });
        }
        Ok(Self { version: handler.as_version(), legs })
    }

    pub(super) fn total(&self) -> u64 {
        self.legs.iter().map(|leg| leg.events).sum()
    }
}

impl Request {
    /// The positions asked for, if any range was given.
    async fn span(
        &self,
        conn: &mut Conn<'_>,
        sequence: &str,
        default_end: i64,
        head: i64,
    ) -> Result<Option<Span>> {
        let ((mut after, mut until), (since, before)) = (self.positions, self.times);
        if since.is_some() || before.is_some() {
            let Some((first, last)) = events::positions_between(conn, sequence, since, before).await? else {
                return Ok(Some((0, 0)));
            };
            after = after.max(since.map(|_| first - 1));
            until = until.into_iter().chain(before.map(|_| last)).min();
        }
        Ok(after.or(until).map(|_| (after.unwrap_or(0), until.unwrap_or(default_end).min(head))))
    }
}

fn span_of(track: &Track) -> Span {
    (track.starts_after, track.ends_at.unwrap_or(i64::MAX))
}

/// The same positions, as spans that are in order and do not touch.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable();
    spans.dedup_by(|later, earlier| {
        let touches = later.0 <= earlier.1;
        if touches {
            earlier.1 = earlier.1.max(later.1);
        }
        touches
    });
    spans
}

/// What lies before and between merged spans.
fn gaps(covered: &[Span]) -> impl Iterator<Item = Span> {
    let ends = [0].into_iter().chain(covered.iter().map(|span| span.1));
    ends.zip(covered.iter().map(|span| span.0))
}
