//! The `completions` command.

use std::io::{self, Write};

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::cli::{CommandLine, Result, output::unless_closed};

#[derive(Args)]
pub(in crate::cli) struct CompletionsArgs {
    /// The shell that the script is for
    shell: Shell,
}

impl CompletionsArgs {
    /// Prints the script, which completes this program's own file name, whatever that is.
    pub(in crate::cli) fn perform(self) -> Result {
        let program = std::env::current_exe()?;
        let name = program.file_stem().unwrap_or_default().to_string_lossy();
        // The script goes into a buffer first, since clap panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut CommandLine::command(), &*name, &mut script);
        // In the script for bash, clap spells a hyphen of the name in two ways, which then never match each other.
        let script =
            String::from_utf8(script)?.replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
        io::stdout().write_all(script.as_bytes()).or_else(unless_closed)
    }
}
