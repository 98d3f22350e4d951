//! Does a command with the parent's handlers and reducers, and sees to it that neither process outlives the other.

use std::{
    ffi::OsString,
    path::Path,
    process::{self, ExitCode},
    sync::Arc,
    time::Duration,
};

use clap::Parser;
use ensue::{Builder, Client, ClientEnd, Database, Ensue, sqlx::Pool};
use rustix::process::{Pid, Signal, getppid, kill_process};
use tokio::net::unix::pipe::OpenOptions;

use crate::cli::{BoxError, CommandLine, Program, Result, output::note_error, stop};

const PARENT_CHECK_INTERVAL: Duration = Duration::from_millis(250);

struct ClientProgram<'a>(&'a Client);

impl<DB: Database> Program<DB> for ClientProgram<'_> {
    async fn builder(&mut self, pool: Pool<DB>) -> Result<Builder<DB>, BoxError> {
        Ok(Ensue::builder(pool).client(self.0))
    }
}

pub(super) async fn serve((input, output): (&Path, &Path), arguments: Vec<OsString>) -> ExitCode {
    let parent = getppid();
    // The greeting comes before the arguments are parsed, so that the client can tell a mistake in those from an engine
    // that is too old.
    let connect = async {
        let unopened = |error| format!("cannot open the pipes to the application: {error}");
        let input = OpenOptions::new().open_receiver(input).map_err(unopened)?;
        Client::connect(input, OpenOptions::new().open_sender(output).map_err(unopened)?).await
    };
    let client = connect.await.unwrap_or_else(|error| exit(&error));
    stop::expect_each_signal_twice();
    let command_line =
        CommandLine { client: Some(client.database().clone()), ..CommandLine::parse_from(arguments) };

    let client = Arc::new(client);
    // This has a task of its own, since a command may block the main one while it asks a question.
    tokio::spawn(exit_with_parent(client.clone(), parent));
    command_line.run_on_either(ClientProgram(&client)).await
}

/// Ends this process when the parent has ended, and ends both when the parent no longer works.
///
/// The lanes are not handed over. They must count a crash, by which they find an event that kills the application.
async fn exit_with_parent(client: Arc<Client>, parent: Option<Pid>) {
    // A process that the parent has forked may keep the pipes open, so their end is not the only sign.
    let orphaned = async {
        while getppid() == parent {
            tokio::time::sleep(PARENT_CHECK_INTERVAL).await;
        }
        ClientEnd::Gone
    };
    match tokio::select! { end = client.ended() => end, end = orphaned => end } {
        ClientEnd::Gone => exit("the application has ended, so its engine ends too"),
        ClientEnd::Faulty(cause) => {
            note_error(format_args!("{cause}; the worker exits"));
            if let Some(parent) = parent.filter(|_| getppid() == parent) {
                _ = kill_process(parent, Signal::KILL);
            }
            process::exit(1)
        }
    }
}

fn exit(error: &str) -> ! {
    note_error(error);
    process::exit(1)
}
