//! The command line as the child of an application in Python or Ruby, which starts it as `ensue --client IN OUT ARGS`.

pub(super) mod database;
#[cfg(unix)]
mod parent;

use std::{env, process::ExitCode};

use clap::Parser;

use super::CommandLine;

/// The whole of the `ensue` binary.
#[doc(hidden)]
pub async fn main() -> ExitCode {
    let mut arguments = Vec::from_iter(env::args_os());
    #[cfg(unix)]
    if arguments.len() >= 4 && arguments[1] == "--client" {
        let pipes = Vec::from_iter(arguments.drain(1..4).skip(1));
        return parent::serve((pipes[0].as_ref(), pipes[1].as_ref()), arguments).await;
    }
    CommandLine::parse_from(arguments).run_on_either(()).await
}
