//! Finds the events that an erasure must choose besides those that a search has given: timers, late commits, follow-ups,
//! edited events, and the records that features keep as events.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    RecordedEvent, Result,
    db::{Rows, Sql},
    erasing::{ErasedForm, ErasureScope},
    filter::Filter,
    log::{events, numbering},
    names::check_name,
    runtime::Engine,
};

const EVENTS_PER_PAGE: u32 = 1000;

/// Chooses all that there is to choose by now. `searched` has the position up to which each sequence has been searched.
///
/// Timers are read before the end of the log, so that one which fires meanwhile is found in the one or the other.
pub(super) async fn discover(scope: &mut ErasureScope, searched: &mut BTreeMap<String, i64>) -> Result<()> {
    take_follow_ups(scope).await?;
    for eraser in scope.erasers.clone() {
        eraser.choose(scope).await?;
    }
    let engine = scope.engine.clone();
    if scope.cutoff.is_none() {
        scope.cutoff = Some(events::now(&mut engine.store.connect().await?).await?);
    }
    let heads = settled_heads(&engine).await?;
    for (sequence, head) in heads.iter().filter(|(sequence, _)| !is_private(sequence)) {
        let mut pages = SequencePages {
            engine: &engine,
            sequence,
            after: searched.get(sequence).copied().unwrap_or(0),
            head: *head,
        };
        while let Some(page) = pages.next().await? {
            scope.consider(&page)?;
        }
        searched.insert(sequence.clone(), *head);
    }
    take_edited(scope).await?;
    take_follow_ups(scope).await?;
    // These come last, since they are also searched for the values of all the rest.
    for (sequence, head) in &heads {
        let Some((keeper, place)) = scope.keeper_of(sequence) else { continue };
        let mut pages = SequencePages { engine: &engine, sequence, after: 0, head: *head };
        while let Some(page) = pages.next().await? {
            let mut concerned = Vec::new();
            for event in page
                .iter()
                .filter(|event| scope.chosen.get(&event.meta).is_none_or(|known| known.round.is_some()))
            {
                let form = keeper.erase_kept(scope, event)?;
                let is_new =
                    |form: &ErasedForm| form.event.is_some() || scope.chosen.get(&event.meta).is_none();
                concerned.extend(form.filter(is_new).map(|_| (event, place)));
            }
            scope.choose(&concerned)?;
        }
    }
    Ok(())
}

/// Returns where each sequence ends, once every committed event has a position.
pub(super) async fn settled_heads(engine: &Engine) -> Result<BTreeMap<String, i64>> {
    let conn = &mut engine.store.connect().await?;
    numbering::number_all(conn).await?;
    Ok(numbering::heads(conn).await?.into_iter().collect())
}

/// Passes `visit` the events that those with these ids may have caused, a page at a time.
pub(super) async fn effects(
    engine: &Engine,
    ids: &[String],
    mut visit: impl FnMut(Vec<RecordedEvent>) -> Result<()>,
) -> Result<()> {
    for ids in ids.chunks(EVENTS_PER_PAGE as usize) {
        let found = Sql::new(
            "SELECT e.sequence, e.position FROM ensue._events e
            WHERE e.causation_id {pg: = ANY(ARRAY({wanted}))} {sqlite: IN ({wanted})} AND e.position + 0 > 0",
        );
        let found = found.nested("wanted", "SELECT id FROM {ids} g");
        let found = found.rows("ids", Rows::default().texts("id", ids.iter().map(String::as_str)));
        let mut by_sequence = BTreeMap::<String, BTreeSet<i64>>::new();
        for (sequence, position) in
            found.all(&mut engine.store.connect().await?, |row| Ok((row.get()?, row.get()?))).await?
        {
            by_sequence.entry(sequence).or_default().insert(position);
        }
        for (sequence, positions) in by_sequence.into_iter().filter(|(sequence, _)| !is_private(sequence)) {
            let positions = Vec::from_iter(positions);
            let mut rest = &positions[..];
            while !rest.is_empty() {
                visit(events::next_of(&mut engine.store.connect().await?, &sequence, &mut rest).await?)?;
            }
        }
    }
    Ok(())
}

/// Considers what the chosen events have caused, and what that has caused in turn if it is chosen.
async fn take_follow_ups(scope: &mut ErasureScope) -> Result<()> {
    let (engine, mut followed) = (scope.engine.clone(), BTreeSet::new());
    loop {
        let causes = scope.chosen.iter().filter(|one| one.has_follow_ups());
        let ids = Vec::from_iter(causes.map(|one| one.id.clone()).filter(|id| followed.insert(id.clone())));
        if ids.is_empty() {
            return Ok(());
        }
        effects(&engine, &ids, |page| scope.consider(&page)).await?;
    }
}

/// Chooses the events that have an edit with something to erase, even if the events themselves have nothing.
async fn take_edited(scope: &mut ErasureScope) -> Result<()> {
    let engine = scope.engine.clone();
    let conn = &mut engine.store.connect().await?;
    let edits = Sql::new(
        "SELECT o.sequence, d.position, d.data FROM ensue._edits d
        JOIN ensue._tracks t ON t.id = d.track JOIN ensue._observers o ON o.name = t.observer",
    );
    let edits: Vec<(String, i64, String)> =
        edits.all(conn, |row| Ok((row.get()?, row.get()?, row.get()?))).await?;
    for (sequence, position, data) in edits {
        let Some(stored) = events::at(conn, &sequence, vec![position]).await?.events.pop() else { continue };
        if scope.chosen.get(&stored.meta).is_some_and(|known| known.round.is_some_and(|_| known.is_erased()))
        {
            continue;
        }
        let mut edited = stored.clone();
        edited.replace_data(data);
        let kept = scope.keeper_of(&sequence).filter(|_| is_private(&sequence)).map(|(_, place)| place);
        if let Some(place) = kept.or_else(|| scope.place_of(&edited))
            && let form = scope.erased_form(&edited, place)?
            && form.event.is_some()
        {
            scope.choose_for_edit(&stored, place, form)?;
        }
    }
    Ok(())
}

/// Whether a sequence belongs to a feature, and so has a name that no user can give.
fn is_private(sequence: &str) -> bool {
    check_name(sequence).is_err()
}

/// The pages of a sequence with `after < position <= head`.
struct SequencePages<'a> {
    engine: &'a Engine,
    sequence: &'a str,
    after: i64,
    head: i64,
}

impl SequencePages<'_> {
    async fn next(&mut self) -> Result<Option<Vec<RecordedEvent>>> {
        if self.after >= self.head {
            return Ok(None);
        }
        let conn = &mut self.engine.store.connect().await?;
        let page =
            events::range(conn, self.sequence, (self.after, self.head), &Filter::all(), EVENTS_PER_PAGE)
                .await?;
        self.after = page.events.last().filter(|_| page.cut).map_or(self.head, RecordedEvent::position);
        Ok(Some(page.events))
    }
}
