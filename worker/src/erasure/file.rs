//! What the database itself keeps of rows that have been changed or deleted.
//!
//! SQLite leaves old bytes in free space, also from long before the erasure, such as each earlier version of a model. So
//! `secure_delete` would come too late, and only `VACUUM`, which rewrites the file, removes them.

use std::time::Duration;

use crate::{
    Result,
    db::{Conn, Dialect, Sql},
    erasing::{ErasureOutcome, Findings, Hold},
    runtime::{Engine, operator::confirmation::side_effect},
};

/// How long the emptying of the write-ahead log waits for readers. Writers wait for as long.
const READERS_WAIT: Duration = Duration::from_millis(250);

pub(super) async fn preview(engine: &Engine, findings: &mut Findings) -> Result<()> {
    findings
        .out_of_reach
        .push("Backups, exports, and your programs' logs and traces keep what they have.".to_owned());
    if engine.store.dialect() == Dialect::Postgres {
        let text = "PostgreSQL keeps old data in its write-ahead log, in dead rows until it vacuums them, and in its \
                    statistics until it next analyzes the tables. So do its replicas.";
        findings.out_of_reach.push(text.to_owned());
        return Ok(());
    }
    findings.out_of_reach.push(
        "Copies of SQLite's write-ahead log, and the disk's free blocks, may keep old data.".to_owned(),
    );
    let size = Sql::new("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
    let megabytes = size.value::<u64>(&mut engine.store.connect().await?).await?.div_ceil(1_000_000);
    let text = format!(
        "the database's file of {megabytes} MB is rewritten at the end, and other writers wait meanwhile"
    );
    findings.consequences.push(side_effect("rewrites-file", text));
    Ok(())
}

/// Rewrites a SQLite file, and empties its write-ahead log.
pub(super) async fn clean(hold: &mut Hold) -> Result<ErasureOutcome> {
    let engine = hold.engine.clone();
    let store = &engine.store;
    if store.dialect() == Dialect::Postgres {
        return Ok(ErasureOutcome::Done);
    }
    if !hold.progress.is_vacuumed {
        let turn = store.lend_turn_to_write().await?;
        Sql::script(&mut store.connect().await?, "VACUUM".to_owned()).await?;
        drop(turn);
        hold.progress.is_vacuumed = true;
        let conn = hold.begin().await?;
        hold.commit(conn).await?;
    }
    // A passive checkpoint copies most of the log, and keeps no writer waiting.
    Sql::new("PRAGMA wal_checkpoint(PASSIVE)").execute(&mut store.connect().await?).await?;
    let _turn = store.lend_turn_to_write().await?;
    // The task runs to its end even if this future is dropped, so that the connection gets its own time-out back.
    let emptied = tokio::spawn(empty_log(store.connect().await?)).await;
    Ok(match emptied.unwrap_or(Ok(false))? {
        true => ErasureOutcome::Done,
        false => ErasureOutcome::Waits(
            "another connection has a transaction open, which keeps the old data in the file".to_owned(),
        ),
    })
}

/// Returns whether the write-ahead log is now empty.
async fn empty_log(mut conn: Conn<'static>) -> Result<bool> {
    let usual: i64 = Sql::new("PRAGMA busy_timeout").value(&mut conn).await?;
    Sql::script(&mut conn, format!("PRAGMA busy_timeout = {}", READERS_WAIT.as_millis())).await?;
    let is_busy = Sql::new("PRAGMA wal_checkpoint(TRUNCATE)").value::<bool>(&mut conn).await;
    Sql::script(&mut conn, format!("PRAGMA busy_timeout = {usual}")).await?;
    Ok(!is_busy?)
}
