//! Ensue for applications in any language: all that it runs comes from `ensue.toml`, or from a client in Python or Ruby.

use std::process::ExitCode;

/// Events are allocated on one thread and freed on another, which is slow with the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    ensue_server::main().await
}
