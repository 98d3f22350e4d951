//! A worker's one poll: it numbers committed events, and tells the lanes what is new.

use std::time::Duration;

use tokio::sync::watch;

use crate::{
    Result,
    engine::Engine,
    store::events::{self, Pulse},
};

/// After a hint or news the pause is short, since a commit that cannot be seen tends to follow. It then doubles.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(500);

/// Never ends.
pub(super) async fn keep(engine: &Engine, pulse: &watch::Sender<Pulse>) {
    let (mut wakes, mut pause) = (engine.wakes(), SHORTEST_PAUSE);
    loop {
        wakes.mark_unchanged();
        match take(engine).await {
            Ok(latest) => {
                let busy =
                    latest.staged | pulse.send_if_modified(|last| std::mem::replace(last, latest) != *last);
                pause = if busy { SHORTEST_PAUSE } else { (pause * 2).min(LONGEST_PAUSE) };
            }
            Err(error) => {
                engine.trouble.report("watching the log", &error);
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        if tokio::time::timeout(pause, wakes.changed()).await.is_ok() {
            pause = SHORTEST_PAUSE;
        }
    }
}

async fn take(engine: &Engine) -> Result<Pulse> {
    let conn = &mut engine.store.connect().await?;
    let pulse = events::pulse(conn).await?;
    if !pulse.staged {
        return Ok(pulse);
    }
    events::number_some(conn).await?;
    events::pulse(conn).await
}
