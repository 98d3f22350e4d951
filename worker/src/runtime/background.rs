//! Lets a stopping worker end the tasks that operators have started in its process.

use std::time::Duration;

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Background(watch::Sender<()>);

impl Background {
    /// A task holds this receiver until it has ended, and stops when the value changes.
    pub(crate) fn stop_signal(&self) -> watch::Receiver<()> {
        self.0.subscribe()
    }

    /// Returns when every task has ended.
    pub(crate) async fn stop(&self) {
        // Another task may start meanwhile, so the signal is sent again and again.
        while self.0.send(()).is_ok() {
            let _ = tokio::time::timeout(Duration::from_millis(100), self.0.closed()).await;
        }
    }
}
