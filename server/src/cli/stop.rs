//! Stops a command on Ctrl-C or SIGTERM.

use std::{
    io::{self, IsTerminal},
    process,
};

use tokio::signal;
pub(super) use tokio_util::sync::CancellationToken as Stop;

use super::output::note;

/// The exit code that a shell reports for a program that Ctrl-C has ended.
const INTERRUPTED: i32 = 130;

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
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if asked.is_cancelled() {
                process::exit(INTERRUPTED);
            }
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
