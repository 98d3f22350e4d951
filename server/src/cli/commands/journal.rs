//! Acts on failed messages.

use clap::Args;
use ensue::{
    Operator,
    model::{FailureClass, JournalFilter},
};
use serde_json::json;

use crate::cli::{Output, Result, output::counted};

#[derive(Args)]
pub(in crate::cli) struct Selection {
    /// The handler, reducer, destination or sink
    name: String,
    /// Only the message with this id
    #[arg(long)]
    id: Option<i64>,
    /// Only this key, which by default is the stream
    #[arg(long)]
    key: Option<String>,
    /// Only this event type, or a pattern like `order.*`
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// Only this kind of failure: error, panic, timeout, decode, crash, network or refused
    #[arg(long)]
    class: Option<FailureClass>,
}

impl Selection {
    pub(super) async fn retry(self, operator: &Operator, output: Output) -> Result {
        let count = operator.retry(&self.filter()).await?;
        output.report(json!({ "retried": count }), format!("Retrying {}.", counted(count, "failed message")))
    }

    pub(super) async fn discard(self, operator: &Operator, output: Output) -> Result {
        let count = operator.discard(&self.filter()).await?;
        output
            .report(json!({ "discarded": count }), format!("Discarded {}.", counted(count, "failed message")))
    }

    fn filter(self) -> JournalFilter {
        let Self { name, id, key, event_type, class } = self;
        JournalFilter { observer: Some(name), id, key, event_type, class }
    }
}
