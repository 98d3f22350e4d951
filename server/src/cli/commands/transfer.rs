//! The `import` and `export` commands, which move events in and out as JSON Lines.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

use clap::Args;
use ensue::{Database, Ensue, Error, Imported, Operator};
use indicatif::{HumanCount, ProgressDrawTarget};
use tokio::{
    fs::File,
    io::{self, AsyncRead, BufReader},
};

use super::erase::SelectionArgs;
use crate::cli::{
    Output, Result,
    output::{counted, note, progress, unless_closed},
    stop,
};

const BUFFER_BYTES: usize = 1 << 18;

#[derive(Args)]
pub(in crate::cli) struct ImportArgs {
    /// A file of JSON Lines, or - for standard input
    file: PathBuf,
    /// The sequence to store the events in
    #[arg(long, default_value = "main", value_name = "NAME")]
    sequence: String,
}

#[derive(Args)]
pub(in crate::cli) struct ExportArgs {
    /// The sequence to print. The default is main, or with --stream, --id or --where, every sequence
    #[arg(long, value_name = "NAME")]
    sequence: Option<String>,
    #[command(flatten)]
    pub(super) selection: SelectionArgs,
}

impl ImportArgs {
    pub(super) async fn perform<DB: Database>(self, ensue: &Ensue<DB>, output: Output) -> Result {
        let (name, input, bar): (_, Box<dyn AsyncRead + Send + Unpin>, _) = if self.file == Path::new("-") {
            ("standard input".to_owned(), Box::new(io::stdin()), progress("{spinner} {bytes}  {msg}")?)
        } else {
            let name = self.file.display().to_string();
            let file =
                File::open(&self.file).await.map_err(|error| format!("cannot read {name}: {error}"))?;
            let metadata = file.metadata().await?;
            if metadata.is_dir() {
                return Err(format!("{name} is a folder; name a file of JSON Lines").into());
            }
            let bar = progress("{bar:30} {percent}%, {eta} left  {msg}")?;
            bar.set_length(metadata.len());
            (name, Box::new(file), bar)
        };
        let lines = BufReader::with_capacity(BUFFER_BYTES, bar.wrap_async_read(input));
        let import = ensue.import(lines).sequence(self.sequence);
        let import = import.on_progress(move |so_far| bar.set_message(summary(so_far)));
        let imported = tokio::select! {
            imported = import.into_future() => imported,
            _ = tokio::signal::ctrl_c() => {
                stop::exit_at_once("The import was interrupted. Run it again: nothing is stored twice.")
            }
        };
        let imported = imported.map_err(|error| match error {
            Error::Import { .. } => {
                format!("{name}, {error}. Fix it and import again: nothing is stored twice")
            }
            other => other.to_string(),
        })?;
        output.report(imported, summary(imported))
    }
}

impl ExportArgs {
    pub(super) async fn perform<DB: Database>(self, ensue: &Ensue<DB>, operator: &Operator) -> Result {
        let bar = progress("{spinner} {bytes} written")?;
        // When the events go to the terminal they show the progress themselves, so the bar is hidden.
        if std::io::stdout().is_terminal() {
            bar.set_draw_target(ProgressDrawTarget::hidden());
        }
        let (sequence, lines) =
            (self.sequence.as_deref().unwrap_or("main"), bar.wrap_async_write(io::stdout()));
        let exported = match self.selection.is_given() {
            true => operator.export_selection(self.selection.within(self.sequence.clone()), lines).await,
            false => ensue.read(..).sequence(sequence).export(lines).await,
        };
        match exported {
            Ok(0) => {
                note(format_args!("The sequence `{sequence}` has no events."));
                Ok(())
            }
            Ok(_) => Ok(()),
            Err(Error::Io(error)) => unless_closed(error),
            Err(other) => Err(other.into()),
        }
    }
}

fn summary(imported: Imported) -> String {
    format!("Stored {}; duplicates: {}.", counted(imported.stored, "event"), HumanCount(imported.duplicates))
}
