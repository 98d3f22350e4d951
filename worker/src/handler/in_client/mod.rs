//! Handlers whose code is in a client. The client runs them sync by itself, so this process runs them only async.

mod revocation;
mod turn;
mod work;

use std::sync::Arc;

use ensue_model::{Kind, Mode};
use serde::Deserialize;
use serde_json::Value;

pub(super) use self::work::ClientHandler;
use super::code::OWN_KEY;
use crate::{
    Backoff, Client, Result, Start,
    backoff::LONGEST_WAIT,
    client::{self, Seconds},
    error::Mistake,
    filter::Filter,
    key,
    runtime::{Observer, Options, ProgramCode},
};

/// A handler's options, as a client announces them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DeclaredHandler {
    name: String,
    #[serde(default)]
    events: Filter,
    mode: Option<Mode>,
    sequence: Option<String>,
    start: Option<Start>,
    #[serde(default)]
    key: Vec<String>,
    ordered: Option<bool>,
    upcasts: Option<bool>,
    lanes: Option<u32>,
    concurrency: Option<u32>,
    timeout: Option<Seconds>,
    retries: Option<u32>,
    backoff: Option<DeclaredBackoff>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected the first wait, or a list of waits, each a duration or a number of seconds"
)]
enum DeclaredBackoff {
    First(Seconds),
    List(Vec<Seconds>),
}

pub(crate) fn add(program: &mut ProgramCode, client: &Client, declared: &Value) -> Result<()> {
    let declared: DeclaredHandler = client::declaration(Kind::Handler, declared)?;
    let (name, usual) = (declared.name, Options::default());
    let mut options = Options {
        sequence: declared.sequence.unwrap_or(usual.sequence),
        start: declared.start.unwrap_or(usual.start),
        ordered: declared.ordered.unwrap_or(usual.ordered),
        upcasts: declared.upcasts.unwrap_or(usual.upcasts),
        lanes: declared.lanes.unwrap_or(usual.lanes),
        concurrency: declared.concurrency.unwrap_or(client.default_concurrency()),
        timeout: declared.timeout.map_or(usual.timeout, |timeout| timeout.0),
        ..usual
    };
    options.retry.retries = declared.retries;
    options.retry.backoff = match declared.backoff {
        Some(DeclaredBackoff::First(Seconds(first))) => Backoff::exponential(first, LONGEST_WAIT.max(first)),
        Some(DeclaredBackoff::List(waits)) => Backoff::list(waits.iter().map(|wait| wait.0)),
        None => Backoff::default(),
    };
    if !declared.key.is_empty() {
        options.keyed_by = serde_json::json!(declared.key).to_string();
    }
    let work = Arc::new(ClientHandler {
        name: name.clone(),
        mode: declared.mode.unwrap_or(Mode::Async),
        link: client.link.clone(),
        key: key::from_fields(declared.key).filter(|_| options.ordered),
        timeout: options.timeout,
    });
    let to_error = |mistake: Mistake| mistake.into_error(Kind::Handler, &name);
    declared.events.require_events("list them in `events`").map_err(to_error)?;
    program
        .add_observer(Observer::new(Kind::Handler, &name, declared.events, options, work).map_err(to_error)?);
    Ok(())
}

impl ClientHandler {
    /// Returns the reason why the handler cannot be sync, if there is one. The clients' SQL tells the two apart by
    /// their words.
    pub(super) fn sync_obstacle(&self, observer: &Observer) -> Option<&'static str> {
        if self.key.is_some() {
            return Some(OWN_KEY);
        }
        (!observer.definition.upcasts.is_empty()).then_some(
            "upcasts reach its events, and only a worker can apply those; give it the option `upcasts` as false, \
             so that it reads events as they are stored",
        )
    }
}
