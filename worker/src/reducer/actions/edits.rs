//! Starts a replay when a release changes a reducer's definition, which is a projection's rules or the upcasts that
//! reach the reducer.
//!
//! Only a change from the declaration that was in force counts as an edit. So a restart undoes no rollback, and starts
//! no replay that an operator has cancelled.

use ensue_model::AuditAction;

use super::{Generations, mark_dropped, replay};
use crate::{
    Result,
    db::Conn,
    reducer::{declaring::ReducerDetails, queries::generations},
    runtime::{
        Engine,
        operator::audit,
        registry::observers::Declaration,
        tracks::{self, SwapOrder, Track, TrackRole},
    },
};

/// The actor that the audit records for what follows from an edit.
const EDIT: &str = "a new definition";

/// Brings a reducer's cold generation in line with a declaration, in the transaction that puts it in force.
pub(in crate::reducer) async fn follow(
    engine: &Engine,
    conn: &mut Conn<'_>,
    before: &Declaration,
    declared: &Declaration,
) -> Result<()> {
    let (all, name) = (Generations::among(declared, &tracks::all(conn).await?)?, &declared.name);
    let is_edited = |track: &Track| {
        declared.has_outdated(track)
            && before.version_for(track).map(|one| &one.definition)
                != declared.version_for(track).map(|one| &one.definition)
    };
    let (hot, mut cold) = (all.hot()?, all.in_role(TrackRole::Cold));
    // A version that comes with the edit is the one that was written for the new shape of the events.
    let newest =
        declared.versions.last().filter(|last| before.versions.iter().all(|old| old.number < last.number));
    let mut wanted = newest.or(declared.version_for(&hot)).filter(|_| is_edited(&hot));
    if let Some(outdated) = cold.take_if(|cold| is_edited(cold)) {
        mark_dropped(conn, &outdated).await?;
        audit::add(
            conn,
            EDIT,
            AuditAction::ReplayCancelled,
            Some(name),
            &format!("cancelled the replay of {name}"),
        )
        .await?;
        // An edit that is taken back needs no replay. A replay of another version than the hot one starts again.
        let version = newest.or(declared.version_for(&outdated));
        wanted =
            version.filter(|version| version.number != hot.version || version.definition != hot.definition);
    }

    // The option never swaps in another version of a reducer's code.
    let swaps = ReducerDetails::of(declared)?.auto_swap;
    let may_swap =
        |version: u32| swaps && declared.version_for(&hot).is_some_and(|own| own.number == version);
    let order = SwapOrder { by: EDIT.to_owned(), consent: false };
    match (cold, wanted) {
        (None, Some(version)) => {
            let (track, _) = replay::start(engine, conn, declared, version).await?;
            audit::add(conn, EDIT, AuditAction::ReplayStarted, Some(name), &replay::describe(name, version))
                .await?;
            generations::set_swap_order(conn, track, may_swap(version.number).then_some(&order)).await
        }
        // A replay that an edit has started follows a later change of the option.
        (Some(cold), _) if swaps != ReducerDetails::of(before)?.auto_swap || is_edited(&hot) => {
            let is_due =
                may_swap(cold.version) && declared.has_outdated(&hot) && !declared.has_outdated(&cold);
            match cold.swap_order.is_none_or(|order| order.by == EDIT) {
                true => generations::set_swap_order(conn, cold.id, is_due.then_some(&order)).await,
                false => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
