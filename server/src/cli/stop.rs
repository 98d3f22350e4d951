//! Stops a command on Ctrl-C or SIGTERM.

use std::{
    io::{self, IsTerminal},
    process,
    sync::OnceLock,
    time::{Duration, Instant},
};

use tokio::signal;
pub(super) use tokio_util::sync::CancellationToken as Stop;

use super::output::note;

/// The exit code that a shell reports for a program that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

/// For how long after the first signal another counts as the same one.
static ECHO_TIME: OnceLock<Duration> = OnceLock::new();

/// Says that the parent passes its signals on. A terminal and systemd signal both processes, so one request to stop then
/// arrives twice.
#[cfg(unix)]
pub(super) fn expect_each_signal_twice() {
    ECHO_TIME.get_or_init(|| Duration::from_secs(2));
}

/// Starts to listen for signals. The first cancels the returned token, and a second ends the process at once.
pub(super) fn on_signal() -> io::Result<Stop> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = (signal::windows::ctrl_c()?, signal::windows::ctrl_break()?);

    let stop = Stop::new();
    let asked = stop.clone();
    tokio::spawn(async move {
        let mut first = None;
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if first.is_some_and(|first: Instant| ECHO_TIME.get().is_some_and(|echo| first.elapsed() < *echo))
            {
                continue;
            }
            if asked.is_cancelled() {
                process::exit(INTERRUPTED);
            }
            first = Some(Instant::now());
            say("Stopping. Interrupt again to exit at once.");
            asked.cancel();
        }
    });
    Ok(stop)
}

/// Prints a message and ends the process. It is for a command that may be blocked on standard input, which the runtime
/// would wait for.
pub(super) fn exit_at_once(message: &str) -> ! {
    say(message);
    process::exit(INTERRUPTED)
}

fn say(text: &str) {
    // On a terminal the cursor may be after a bar or a question, so the message starts a new line.
    note(format_args!("{}{text}", if io::stderr().is_terminal() { "\n" } else { "" }));
}
