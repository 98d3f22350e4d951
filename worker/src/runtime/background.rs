//! Lets a stopping worker end the tasks that operators have started in its process.

use std::time::Duration;

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Background(watch::Sender<()>);

impl Background {
    /// Returns a receiver for a task to hold until it has ended. The task must stop when the value changes.
    pub(crate) fn stop_signal(&self) -> watch::Receiver<()> {
        self.0.subscribe()
    }

    /// Tells every task to stop, and returns when all have ended.
    pub(crate) async fn stop(&self) {
        // Another task may start meanwhile, so the signal is sent again and again.
        while self.0.send(()).is_ok() {
            let _ = tokio::time::timeout(Duration::from_millis(100), self.0.closed()).await;
        }
    }
}
