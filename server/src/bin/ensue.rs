//! Ensue for applications in any language: all that it runs comes from `ensue.toml`.

use std::process::ExitCode;

use clap::Parser;
use ensue_server::CommandLine;

/// Events are allocated on one thread and freed on another, which is slow with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    CommandLine::parse().run_on_either(()).await
}
