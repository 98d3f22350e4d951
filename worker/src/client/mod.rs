//! The link to a client: an application in another language, whose handlers and reducers this process treats as its own.
//!
//! The client has started this process, and the two exchange lines of JSON. `docs/protocol.md` describes them. This
//! module only carries the messages. `handler/in_client` and `reducer/in_client` say what they mean.

mod link;
pub(crate) mod messages;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use ensue_model::Kind;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};

pub(crate) use self::link::ClientLink;
use crate::{Result, error::Mistake};

/// The version of the protocol, which covers the messages and the SQL that clients call.
const PROTOCOL: u64 = 1;
const MAX_THREADS: usize = 1000;

/// An application in another language, as it has announced itself.
pub struct Client {
    pub(crate) link: Arc<ClientLink>,
    pub(crate) hello: Hello,
}

/// The first message of a client.
#[derive(Deserialize)]
pub(crate) struct Hello {
    database: ClientDatabase,
    threads: usize,
    pub(crate) handlers: Vec<Value>,
    pub(crate) reducers: Vec<Value>,
}

/// The database that a client's own connections go to.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ClientDatabase {
    /// The path of a file.
    Sqlite(PathBuf),
    /// The connection's parameters, under the names that libpq has for them.
    Postgres(BTreeMap<String, String>),
}

/// Why no more work can be given to a client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClientEnd {
    /// The client has closed its pipe.
    Gone,
    /// The client is still there, and must be ended for this reason.
    Faulty(String),
}

impl Client {
    /// Exchanges the first messages, and goes on to carry the rest in the background.
    pub async fn connect(
        input: impl AsyncRead + Unpin + Send + 'static,
        mut output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Result<Self, String> {
        let version = env!("CARGO_PKG_VERSION");
        let greeting = json!({ "op": "hello", "protocol": PROTOCOL, "version": version }).to_string() + "\n";
        let unheard = |error| format!("the application has not announced itself: {error}");
        output.write_all(greeting.as_bytes()).await.map_err(unheard)?;
        let mut lines = BufReader::new(input).lines();
        let line = lines.next_line().await.map_err(unheard)?.ok_or("the application has ended")?;

        let unreadable = |error: String| format!("the application's first message cannot be read: {error}");
        let hello: Value = serde_json::from_str(&line).map_err(|error| unreadable(error.to_string()))?;
        if hello["protocol"] != PROTOCOL {
            return Err(format!(
                "the client speaks protocol {}, and this engine, Ensue {version}, speaks protocol {PROTOCOL}; install \
                 both from the same release",
                hello["protocol"]
            ));
        }
        let hello: Hello = read(&hello).map_err(unreadable)?;
        if !(1..=MAX_THREADS).contains(&hello.threads) {
            return Err(format!("the worker's threads must be 1 to {MAX_THREADS}, not {}", hello.threads));
        }
        Ok(Self { link: ClientLink::start(lines, output, hello.threads), hello })
    }

    /// The client's own database.
    pub fn database(&self) -> &ClientDatabase {
        &self.hello.database
    }

    /// Waits until the client has gone, or must be ended.
    pub async fn ended(&self) -> ClientEnd {
        self.link.ended().await
    }

    /// How many runs a handler has at once unless it says otherwise. One slow handler then leaves threads for the others.
    pub(crate) fn default_concurrency(&self) -> u32 {
        (if self.hello.handlers.len() > 1 { self.hello.threads.div_ceil(2) } else { self.hello.threads })
            as u32
    }
}

/// Reads what a client has declared of a handler or a reducer. The error names it, and the option at fault.
pub(crate) fn declaration<T: DeserializeOwned>(kind: Kind, declared: &Value) -> Result<T> {
    let name = declared["name"].as_str().unwrap_or_default();
    read(declared).map_err(|cause| Mistake::new(None, cause).into_error(kind, name))
}

fn read<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// A duration, which a client gives as a number of seconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seconds(pub(crate) Duration);

impl<'de> Deserialize<'de> for Seconds {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const A_CENTURY: f64 = 100.0 * 365.0 * 24.0 * 3600.0;
        match Value::deserialize(deserializer)?.as_f64() {
            Some(seconds @ 0.0..=A_CENTURY) => Ok(Self(Duration::from_secs_f64(seconds))),
            _ => Err(serde::de::Error::custom(
                "expected a duration or a number of seconds, from zero to a century",
            )),
        }
    }
}
