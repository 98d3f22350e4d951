//! The `wait` command.

use std::{io, time::Duration};

use clap::Args;
use ensue::{Operator, PublishToken};
use serde_json::json;

use crate::{
    cli::{Output, Result},
    delay::{self, AMBIGUOUS_UNIT, DelayError},
};

#[derive(Args)]
pub(in crate::cli) struct WaitArgs {
    /// The handler, reducer, destination or timer rule
    observer: String,
    /// The token that the publish gave, or - for standard input
    token: String,
    /// How long to wait, like 500ms or 2min. With 0s it looks once
    #[arg(long, default_value = "30s", value_name = "DELAY", value_parser = parse_timeout)]
    timeout: Duration,
}

impl WaitArgs {
    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        let Self { observer, mut token, timeout } = self;
        // A token that names many duplicates can be longer than the system lets an argument be.
        if token == "-" {
            token = io::read_to_string(io::stdin())
                .map_err(|error| format!("cannot read standard input: {error}"))?;
        }
        operator.wait_for(&observer, &token.parse::<PublishToken>()?, timeout).await?;
        output.report(
            json!({ "name": observer, "finished": true }),
            format!("{observer} has finished the events."),
        )
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    delay::parse(text).map_err(|error| match error {
        DelayError::AmbiguousUnit => AMBIGUOUS_UNIT.to_owned(),
        DelayError::Unreadable(cause) => format!("{cause}; write it like 500ms, 30s or 2min"),
    })
}
