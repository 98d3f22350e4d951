//! Erases the chosen events in the log, a batch at a time.
//!
//! A batch's transaction also erases the events' messages, edits and attempts, and revokes each lane that may have one of
//! the events in memory. So from its commit on, no lane can record anything of their old data.

use std::collections::BTreeMap;

use ensue_model::ErasurePlace;

use super::{messages, revoking::Revoked};
use crate::{
    RecordedEvent, Result,
    db::{Conn, Rows, Sql},
    erasing::{Chosen, ErasureOutcome, Turn},
    log::events,
};

const EVENTS_PER_BATCH: usize = 500;

/// One chosen event, as it is stored and as it is to be.
pub(super) struct Rewrite {
    pub(super) before: RecordedEvent,
    pub(super) after: RecordedEvent,
    pub(super) chosen: Chosen,
}

/// Erases each chosen event that no round has erased yet, in a new round.
pub(super) async fn rewrite_pending(turn: &mut Turn<'_>) -> Result<ErasureOutcome> {
    turn.hold.progress.round += 1;
    let (round, mut by_sequence) = (turn.hold.progress.round, BTreeMap::<_, BTreeMap<_, _>>::new());
    for one in Vec::from_iter(turn.scope.chosen.iter().filter(|one| one.round.is_none()).cloned()) {
        match one.position {
            Some(position) => _ = by_sequence.entry(one.sequence.clone()).or_default().insert(position, one),
            // A timer is erased by its own feature, which follows in every round.
            None => turn.scope.chosen.set_round(&one, round),
        }
    }
    let (mut revoked, mut outcome) = (Revoked::default(), ErasureOutcome::Done);
    for (sequence, mut pending) in by_sequence {
        while !pending.is_empty() && outcome == ErasureOutcome::Done {
            outcome = rewrite_batch(turn, &sequence, &mut pending, &mut revoked).await?;
        }
    }
    turn.save().await?;
    revoked.wait_until_noticed(&turn.scope.engine).await.map(|()| outcome)
}

/// Erases the first of a sequence's pending events, and removes those from the list.
async fn rewrite_batch(
    turn: &mut Turn<'_>,
    sequence: &str,
    pending: &mut BTreeMap<i64, Chosen>,
    revoked: &mut Revoked,
) -> Result<ErasureOutcome> {
    let (mut conn, positions) =
        (turn.hold.begin().await?, Vec::from_iter(pending.keys().take(EVENTS_PER_BATCH).copied()));
    let mut rest = &positions[..];
    let stored = events::next_of(&mut conn, sequence, &mut rest).await?;
    let mut batch = Vec::new();
    for before in stored {
        let Some(chosen) = pending.get(&before.position()).cloned() else { continue };
        let after = turn.scope.erased_form(&before, chosen.place)?.event.unwrap_or_else(|| before.clone());
        batch.push(Rewrite { before, after, chosen });
    }

    let followers = messages::followers(&turn.scope.engine, &mut conn, sequence).await?;
    if let waits @ ErasureOutcome::Waits(_) =
        revoked.revoke(&turn.scope.engine, &mut conn, &followers, &batch).await?
    {
        return Ok(waits);
    }
    let changed = Vec::from_iter(batch.iter().filter(|one| one.after != one.before));
    store(&mut conn, (turn.hold.erasure, sequence), &changed).await?;
    changed.iter().for_each(|one| turn.count(one.chosen.place, Some(sequence), 1));
    messages::erase(turn, &mut conn, &followers, &batch).await?;

    if batch.iter().any(|one| one.chosen.place == ErasurePlace::Rejected) {
        turn.hold.progress.rejected_erased_at = Some(events::now(&mut conn).await?);
    }
    // A position with no event is one that a failover has taken back.
    for one in
        positions[..positions.len() - rest.len()].iter().filter_map(|position| pending.remove(position))
    {
        turn.scope.chosen.set_round(&one, turn.hold.progress.round);
    }
    turn.commit(conn).await?;
    turn.scope.engine.note_change();
    Ok(ErasureOutcome::Done)
}

async fn store(conn: &mut Conn<'_>, (erasure, sequence): (i64, &str), changed: &[&Rewrite]) -> Result<()> {
    let rows = Rows::default()
        .ints("wanted", changed.iter().map(|one| one.after.position()))
        .texts("new_data", changed.iter().map(|one| one.after.json()))
        .texts("new_attributes", changed.iter().map(|one| one.after.meta.attributes.as_deref()));
    let positions = Rows::default().ints("wanted", changed.iter().map(|one| one.after.position()));
    // The list of positions keeps either database from a plan that reads the whole sequence.
    Sql::new(
        "WITH g AS MATERIALIZED (SELECT wanted, new_data, new_attributes FROM {rows} r)
        UPDATE ensue._events AS e SET data = g.new_data, attributes = g.new_attributes FROM g
        WHERE e.sequence = {sequence} AND e.position = g.wanted
            AND e.position {pg: = ANY(ARRAY(SELECT wanted FROM {positions} p))} {sqlite: IN (SELECT wanted FROM {positions} p)}",
    )
    .bind("sequence", sequence)
    .rows("rows", rows)
    .rows("positions", positions)
    .execute(conn)
    .await?;
    let count = Sql::new("UPDATE ensue._erasures SET rewrites = rewrites + 1 WHERE id = {erasure}");
    count.bind("erasure", erasure).execute(conn).await.map(drop)
}
