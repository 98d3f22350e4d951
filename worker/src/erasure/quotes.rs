//! Takes the erased values out of all free text, since one event's error may quote another, as in a batch.

use std::collections::HashSet;

use ensue_model::ErasurePlace;

use crate::{
    Result,
    erasing::{ErasureScope, Places, QuotingColumn, Turn},
    runtime::queue::counts,
};

const TEXTS_PER_TRANSACTION: usize = 200;

/// The kernel's columns of free text. The counts come after the queue, whose triggers copy causes to them.
const KERNEL_COLUMNS: &[QuotingColumn] = &[
    QuotingColumn::new("attempts", "message"),
    QuotingColumn::new("attempts", "answer"),
    QuotingColumn::new("attempts", "backtrace"),
    QuotingColumn::new("queue", "cause"),
    QuotingColumn::new("counts", "cause"),
    QuotingColumn::new("lanes", "trouble"),
    QuotingColumn::new("workers", "stalls").in_json(&["cause"]),
    QuotingColumn::new("operations", "filter").in_json(&["key", "cause"]),
    QuotingColumn::new("erasures", "waits_for"),
    // Only these entries can have a key, a cause or a timer's name. One of release 0.1.0 has no action.
    QuotingColumn::new("audit", "what").only_where(
        "(action LIKE 'message%' OR action LIKE 'timer%' OR action IN ('key_replayed', 'other'))",
    ),
];

/// Counts the texts that quote a value, besides those that are erased with their own events.
pub(super) async fn preview(scope: &ErasureScope, own: &HashSet<String>, places: &mut Places) -> Result<()> {
    for column in columns(scope) {
        let found = column.find(&mut scope.engine.store.connect().await?, &scope.values).await?;
        places.add(
            ErasurePlace::Quotes,
            None,
            found.keys().filter(|text| !own.contains(*text)).count() as u64,
        );
    }
    Ok(())
}

pub(super) async fn erase(turn: &mut Turn<'_>) -> Result<()> {
    // On PostgreSQL the counts keep the cause of a message that has left them, until they are merged.
    counts::merge(&mut turn.scope.engine.store.connect().await?).await?;
    for column in columns(&turn.scope) {
        let found = column.find(&mut turn.scope.engine.store.connect().await?, &turn.scope.values).await?;
        for texts in Vec::from_iter(found).chunks(TEXTS_PER_TRANSACTION) {
            let mut conn = turn.hold.begin().await?;
            column.replace(&mut conn, texts).await?;
            turn.count(ErasurePlace::Quotes, None, texts.len() as u64);
            turn.commit(conn).await?;
        }
    }
    Ok(())
}

fn columns(scope: &ErasureScope) -> Vec<&'static QuotingColumn> {
    KERNEL_COLUMNS.iter().chain(scope.erasers.iter().flat_map(|eraser| eraser.quoting_columns())).collect()
}
