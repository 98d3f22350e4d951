//! Keeps a stream of readings open while the page is visible.

use std::time::Duration;

use leptos::prelude::*;
use wasm_bindgen::{JsCast, closure::Closure};
use web_sys::{Event, EventSource, MessageEvent};

use super::{Connection, Live, SIGNED_OUT, STREAM_LIFETIME};
use crate::{
    format, paths, queries,
    query::Query,
    visit::{OTHER_USER, Visit},
};

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// One connection to the server's stream of readings. Dropping it closes the connection.
struct StatusStream {
    source: EventSource,
    age: Duration,
    opened: bool,
    _listener: Closure<dyn FnMut(Event)>,
}

impl Drop for StatusStream {
    fn drop(&mut self) {
        self.source.close();
    }
}

/// Keeps the stream open, by reconnecting when it ends or stalls. `EventSource` reconnects by itself, but gives up for
/// good on a proxy's 502 and never notices a stall.
#[derive(Clone, Copy)]
struct Subscription {
    live: Live,
    stream: StoredValue<Option<StatusStream>, LocalStorage>,
    /// The user name that the page shows.
    user: StoredValue<Option<String>>,
}

pub(super) fn subscribe(live: Live) {
    let user = StoredValue::new(expect_context::<Visit>().user);
    let subscription = Subscription { live, stream: StoredValue::new_local(None), user };
    live.connection.set(Connection::Connecting);
    subscription.open();
    set_interval(move || subscription.check(), CHECK_EVERY);
}

impl Subscription {
    fn open(self) {
        // A hidden tab opens no stream, so it costs the server nothing, and leaves the browser's few connections to the
        // other tabs.
        if document().hidden() {
            return;
        }
        let address = Query::default().with_any("user", self.user.get_value()).href(paths::LIVE);
        let Ok(source) = EventSource::new(&address) else { return };
        let listener = Closure::<dyn FnMut(Event)>::new(move |event| self.handle(&event));
        let function = Some(listener.as_ref().unchecked_ref());
        source.set_onopen(function);
        source.set_onmessage(function);
        source.set_onerror(function);
        self.stream.set_value(Some(StatusStream {
            source,
            age: Duration::ZERO,
            opened: false,
            _listener: listener,
        }));
    }

    /// Handles a message, an `open` or an `error` of the stream. The server ends every stream after a while, which the
    /// browser reports as an error. So an error is a failure only if the stream never opened.
    fn handle(self, event: &Event) {
        if let Some(json) = event.dyn_ref::<MessageEvent>().and_then(|message| message.data().as_string()) {
            let outdated = |_| Err("this page is older than the server. Reload it".to_owned());
            self.live.accept(serde_json::from_str(&json).unwrap_or_else(outdated));
            self.live.connection.set(Connection::Live);
        } else if event.type_() == "open" {
            self.stream.write_value().iter_mut().for_each(|stream| stream.opened = true);
        } else if self.close().is_some_and(|ended| ended.opened) {
            self.open();
        } else {
            self.explain_failure();
        }
    }

    /// Finds out why the stream failed to open. `EventSource` gives no reason, so this calls a server function, which
    /// does.
    fn explain_failure(self) {
        let connection = self.live.connection;
        if matches!(connection.get_untracked(), Connection::Connecting | Connection::Live) {
            connection.set(Connection::Lost);
        }
        leptos::task::spawn_local(async move {
            let reason = queries::ping(self.user.get_value())
                .await
                .err()
                .map(|refusal| format::sentence(&refusal.reason));
            match reason.as_deref() {
                // A later stream has opened meanwhile.
                _ if connection.get_untracked() == Connection::Live => {}
                Some(SIGNED_OUT) => connection.set(Connection::SignedOut),
                Some(OTHER_USER) => connection.set(Connection::OtherUser),
                _ => {}
            }
        });
    }

    /// Opens a stream if there is none, and closes one that is so old that it must have stalled.
    fn check(self) {
        let age = self.stream.write_value().as_mut().map(|stream| {
            stream.age += CHECK_EVERY;
            stream.age
        });
        match age {
            None => self.open(),
            Some(age) if age > STREAM_LIFETIME * 2 => {
                self.close();
                self.live.connection.set(Connection::Lost);
            }
            Some(_) => {}
        }
    }

    fn close(self) -> Option<StatusStream> {
        self.stream.write_value().take()
    }
}
