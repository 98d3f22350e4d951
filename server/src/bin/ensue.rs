//! Ensue for applications in any language: all that it runs comes from `ensue.toml`.

use std::process::ExitCode;

use clap::Parser;
use ensue_server::CommandLine;

#[tokio::main]
async fn main() -> ExitCode {
    CommandLine::parse().run_on_either(()).await
}
