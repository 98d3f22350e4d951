//! Works out which events a backfill is to cover, and whether it would repeat any.

use ensue_model::{Consequence, Kind, Preview, record};

use super::queries;
use crate::{
    Error, Operator, Result,
    db::Conn,
    filter::Filter,
    log::{events, numbering},
    runtime::{
        operator::{
            check_times,
            confirmation::{risk, side_effect},
            find, reversed_range,
        },
        registry::observers::Version,
        track_plan::{BackfillRange, Coverage, TrackPlan},
        tracks::{self, Track, TrackRole},
    },
};

/// A pair `(after, until)`, which stands for the positions with `after < position <= until`.
type PositionSpan = (i64, i64);

/// The parts that a backfill will run, and the consequences that its operator must be told of.
pub(super) struct BackfillPlan {
    pub(super) version: Version,
    /// The number of the unfinished backfill that this plan goes on with, if there is one.
    pub(super) resumes: Option<u32>,
    pub(super) parts: Vec<BackfillPart>,
    head: i64,
    consequences: Vec<Consequence>,
}

/// One unbroken range of a backfill's positions, which runs as a track of its own.
pub(super) struct BackfillPart {
    pub(super) span: PositionSpan,
    pub(super) plan: TrackPlan,
    pub(super) events: u64,
    /// The track to go on with, if this part was begun before.
    pub(super) interrupted: Option<i64>,
}

/// An observer's sequence, and what its tracks cover there.
struct ObserverLog<'a> {
    name: &'a str,
    events: (&'a str, &'a Filter),
    covered: Vec<Coverage>,
    /// The tracks of the observer's backfills that have ended.
    ended: Vec<i64>,
    /// The position after which the observer's live track began.
    first_started: i64,
    head: i64,
}

impl BackfillPlan {
    pub(super) async fn make(operator: &Operator, name: &str, range: BackfillRange) -> Result<Self> {
        check_times(range.times.0, range.times.1)?;
        if range.positions.0.zip(range.positions.1).is_some_and(|(after, until)| after > until) {
            return Err(reversed_range());
        }
        let conn = &mut operator.engine.store.connect().await?;
        let registered = find(conn, name, None).await?;
        let kind = registered.declared.kind;
        if !matches!(kind, Kind::Handler | Kind::Destination) {
            return Err(Error::Refused(format!(
                "`{name}` is a {}, not a handler or a destination",
                kind.noun()
            )));
        }
        let handler = operator.engine.program.observer(name, 1).ok_or_else(|| {
            Error::Refused(format!("this program does not have the {kind} `{name}`; run the one that does"))
        })?;
        if registered.paused {
            return Err(Error::Refused(format!("`{name}` is paused; resume it first")));
        }
        let (known, records) = (tracks::of(conn, name).await?, queries::all(conn).await?);
        let coverage = |track: &Track| {
            let ((after, until), record) = (span_of(track), records.get(&track.id));
            Coverage { after, until, times: record.map(|record| record.plan.range.times).unwrap_or_default() }
        };
        let head = numbering::settled_head(conn, &registered.declared.sequence).await?;
        let log = ObserverLog {
            name,
            events: (&registered.declared.sequence, &handler.filter),
            covered: known.iter().map(coverage).collect(),
            ended: known
                .iter()
                .filter(|track| track.role == TrackRole::Backfilled)
                .map(|track| track.id)
                .collect(),
            first_started: known
                .iter()
                .find(|track| track.role == TrackRole::Live)
                .map_or(0, |live| live.starts_after),
            head: operator.expected.head.map_or(head, |counted| counted.min(head)),
        };
        let interrupted = known.iter().find(|track| track.role == TrackRole::Backfilling);
        let record = interrupted.and_then(|track| records.get(&track.id));
        let resumes = interrupted.map(|track| queries::number(&records, track));
        check_is_unfinished(operator, name, resumes)?;

        let mut plan = Self {
            version: handler.as_version(),
            resumes,
            parts: Vec::new(),
            head: log.head,
            consequences: Vec::new(),
        };
        match interrupted {
            Some(track) => plan.resume(conn, &log, (track, record.map(|record| &record.plan)), range).await?,
            None if range == BackfillRange::default() => plan.parts = log.gaps(conn).await?,
            None => plan.cover_range(conn, &log, range).await?,
        }
        Ok(plan)
    }

    pub(super) fn total(&self) -> u64 {
        self.parts.iter().map(|part| part.events).sum()
    }

    pub(super) fn preview(&self) -> Preview {
        record!(Preview {
            generation: None,
            backfill: self.resumes,
            count: Some(self.total()),
            head: Some(self.head),
            consequences: self.consequences.clone(),
        })
    }

    /// Plans the rest of an unfinished backfill. A backfill keeps the range that it began with, so another range is
    /// refused.
    async fn resume(
        &mut self,
        conn: &mut Conn<'_>,
        log: &ObserverLog<'_>,
        (track, stored): (&Track, Option<&TrackPlan>),
        range: BackfillRange,
    ) -> Result<()> {
        let (span, name) = (span_of(track), log.name);
        let has_no_range = stored.is_some_and(|stored| stored.range == BackfillRange::default());
        let is_the_same = range == BackfillRange::default()
            || stored.is_some_and(|stored| stored.range == range)
            || !has_no_range
                && stored.is_none_or(|stored| stored.range.times == range.times)
                && log.span(conn, range).await? == span;
        let which = match has_no_range {
            true => "all that it has never had".to_owned(),
            false => format!("positions {} to {}", span.0 + 1, span.1),
        };
        if !is_the_same {
            return Err(Error::Refused(format!(
                "`{name}` has an unfinished backfill of {which}; run it with no range to finish that first, or cancel it"
            )));
        }
        let begun = log.part(conn, span, stored.cloned().unwrap_or_default()).await?;
        self.parts.push(BackfillPart { interrupted: Some(track.id), ..begun });
        if has_no_range {
            self.parts.extend(log.gaps(conn).await?);
        } else if range == BackfillRange::default() {
            let text = format!("`{name}` has an unfinished backfill of {which}, and only that is run");
            self.consequences
                .extend(self.resumes.map(|number| side_effect(format!("resumes-{number}"), text)));
        }
        Ok(())
    }

    /// Plans a new backfill over a given range, and lists the risks of running those events.
    async fn cover_range(
        &mut self,
        conn: &mut Conn<'_>,
        log: &ObserverLog<'_>,
        range: BackfillRange,
    ) -> Result<()> {
        let (span @ (after, until), name) = (log.span(conn, range).await?, log.name);
        let wanted = Coverage { after, until, times: range.times };
        let queries::CoverageCounts { events, covered } =
            queries::count(conn, log.events, wanted, (&log.covered, &log.ended)).await?;
        if events == 0 {
            return Ok(());
        }
        self.parts.push(BackfillPart {
            span,
            plan: TrackPlan { range, ..TrackPlan::default() },
            events,
            interrupted: None,
        });
        let [edited, discarded] = queries::count_edited_and_discarded(conn, name, log.events, wanted).await?;
        let risks = [
            (
                "repeats",
                covered,
                format!(
                    "`{name}` has had, or will get, {covered} of these events; a backfill repeats their effects"
                ),
            ),
            (
                "edited",
                edited,
                format!(
                    "an operator has edited {edited} of them, and `{name}` would get their original data"
                ),
            ),
            (
                "discarded",
                discarded,
                format!("an operator has discarded {discarded} of them, which `{name}` would get after all"),
            ),
        ];
        let risks = risks.into_iter().filter(|(_, count, _)| *count > 0);
        self.consequences.extend(risks.map(|(code, count, text)| risk(format!("{code}:{count}"), text)));
        Ok(())
    }
}

impl ObserverLog<'_> {
    /// Returns the positions that hold the events of a range.
    async fn span(
        &self,
        conn: &mut Conn<'_>,
        BackfillRange { positions: (after, until), times }: BackfillRange,
    ) -> Result<PositionSpan> {
        let (mut after, mut end) = (after.unwrap_or(0), self.head);
        if times != (None, None) {
            let (first, last) =
                events::positions_between(conn, self.events.0, times.0, times.1).await?.unwrap_or((1, 0));
            (after, end) = (after.max(first - 1), end.min(last));
        } else if until.is_none() && after < self.first_started {
            end = end.min(self.first_started);
        }
        Ok((after, until.map_or(end, |until| until.min(end))))
    }

    /// Returns the parts that run the events which no track covers.
    ///
    /// A track with a range of times covers only some of the events between its ends. So its positions still count as a
    /// gap, and each part that overlaps it leaves out the events that it did cover.
    async fn gaps(&self, conn: &mut Conn<'_>) -> Result<Vec<BackfillPart>> {
        let (whole, partial): (Vec<&Coverage>, Vec<_>) =
            self.covered.iter().partition(|one| one.times == (None, None));
        let whole = merged(
            whole.iter().map(|one| (one.after, one.until)).filter(|(after, until)| after < until).collect(),
        );
        let mut parts = Vec::new();
        for span in Vec::from_iter(
            gaps(&whole)
                .map(|(after, until)| (after, until.min(self.head)))
                .filter(|(after, until)| after < until),
        ) {
            let except = partial
                .iter()
                .filter(|one| one.after < span.1 && span.0 < one.until)
                .map(|one| **one)
                .collect();
            parts.push(self.part(conn, span, TrackPlan { except, ..TrackPlan::default() }).await?);
        }
        parts.retain(|part| part.events > 0);
        Ok(parts)
    }

    async fn part(&self, conn: &mut Conn<'_>, span: PositionSpan, plan: TrackPlan) -> Result<BackfillPart> {
        let wanted = Coverage { after: span.0, until: span.1, times: plan.range.times };
        let ended = if plan.range == BackfillRange::default() { &self.ended[..] } else { &[] };
        let counts = queries::count(conn, self.events, wanted, (&plan.except, ended)).await?;
        Ok(BackfillPart { span, plan, events: counts.events - counts.covered, interrupted: None })
    }
}

/// Refuses the action if the operator expects a certain backfill, and that is not the unfinished one.
pub(super) fn check_is_unfinished(operator: &Operator, name: &str, unfinished: Option<u32>) -> Result<()> {
    match operator.expected.backfill.filter(|number| Some(*number) != unfinished) {
        Some(number) => Err(Error::Refused(format!(
            "nothing was done, since backfill {number} of `{name}` is not unfinished now; look again"
        ))),
        None => Ok(()),
    }
}

fn span_of(track: &Track) -> PositionSpan {
    (track.starts_after, track.ends_at.unwrap_or(i64::MAX))
}

/// Merges spans into ones that cover the same positions, are in order, and do not touch.
fn merged(mut spans: Vec<PositionSpan>) -> Vec<PositionSpan> {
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

/// Returns the gaps before and between merged spans.
fn gaps(covered: &[PositionSpan]) -> impl Iterator<Item = PositionSpan> {
    let ends = [0].into_iter().chain(covered.iter().map(|span| span.1));
    ends.zip(covered.iter().map(|span| span.0))
}
