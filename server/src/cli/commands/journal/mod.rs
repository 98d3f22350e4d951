//! The commands on failed messages.

mod actions;
mod listing;

use clap::{Args, Subcommand};
use ensue::{
    Operator, Registration,
    model::{FailureClass, JournalFilter},
};
use ensue_model::record;

use crate::cli::{Output, Result};

#[derive(Subcommand)]
pub(in crate::cli) enum JournalCommand {
    /// List the failed messages, or their causes
    Failed(listing::FailedArgs),
    /// Run an observer's failed messages again
    Retry(actions::RetryArgs),
    /// Give up an observer's failed, retrying or held messages for good, which frees their keys
    Discard(actions::DiscardArgs),
    /// Retry one failed message with other data
    Edit(actions::EditArgs),
    /// Show how far the latest retries and discards have come
    Operations,
}

#[derive(Args)]
struct FilterArgs {
    /// Only the message with this id
    #[arg(long)]
    id: Option<i64>,
    /// Only this key, which by default is the stream
    #[arg(long)]
    key: Option<String>,
    /// Only this event type, or a pattern like `order.*`
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only this kind of failure: error, panic, timeout, decode, crash, network, refused, invalid or undeployed
    #[arg(long)]
    class: Option<FailureClass>,
    /// Only this cause, as `failed --causes` shows it
    #[arg(long, value_name = "TEXT")]
    cause: Option<String>,
}

impl JournalCommand {
    pub(super) fn registration(&self) -> Registration {
        match self {
            Self::Failed(_) | Self::Operations => Registration::ReadOnly,
            Self::Retry(actions::RetryArgs { selection, .. })
            | Self::Discard(actions::DiscardArgs { selection, .. }) => {
                Registration::Only(selection.name.clone())
            }
            Self::Edit(_) => Registration::Existing(None),
        }
    }

    pub(super) async fn perform(self, operator: &Operator, output: Output) -> Result {
        match self {
            Self::Failed(failed) => failed.perform(operator, output).await,
            Self::Retry(retry) => retry.perform(operator, output).await,
            Self::Discard(discard) => discard.perform(operator, output).await,
            Self::Edit(edit) => edit.perform(operator, output).await,
            Self::Operations => listing::operations(operator, output).await,
        }
    }
}

impl FilterArgs {
    fn into_filter(self, observer: Option<String>) -> JournalFilter {
        let Self { id, key, event_type, class, cause } = self;
        record!(JournalFilter {
            observer,
            id,
            key,
            event_type,
            class,
            cause,
            state: None,
            ids: None,
            failed_until: None
        })
    }
}
