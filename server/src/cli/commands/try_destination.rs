//! The `try` command, which prints the request that an event would make.

use clap::Args;
use ensue::{Operator, model::RequestPreview};

use crate::cli::{
    Output, Result,
    output::{note, printable},
};

#[derive(Args)]
pub(in crate::cli) struct TryArgs {
    /// The destination, or the receiver of alerts
    pub(super) name: String,
    /// The event's position, in place of the newest event that it takes
    position: Option<i64>,
}

impl TryArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let preview = operator.try_destination(&self.name, self.position).await?;
        output.report(&preview, text(&preview))?;
        if !output.json {
            let RequestPreview { event_type, position, sequence, .. } = &preview;
            note(format_args!(
                "\nThis is for the {} event at position {position} of {sequence}. Nothing was sent.",
                printable(event_type)
            ));
        }
        Ok(())
    }
}

fn text(RequestPreview { method, url, headers, body, .. }: &RequestPreview) -> String {
    let mut lines = Vec::from_iter(method.iter().zip(url).map(|(method, url)| format!("{method} {url}")));
    lines.extend(headers.iter().map(|(name, value)| format!("{name}: {value}")));
    if !body.is_empty() {
        lines.extend([""].into_iter().chain(body.lines()).map(str::to_owned));
    }
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}
