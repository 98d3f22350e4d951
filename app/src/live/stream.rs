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

struct Stream {
    source: EventSource,
    age: Duration,
    opened: bool,
    _listener: Closure<dyn FnMut(Event)>,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.source.close();
    }
}

/// `EventSource` reconnects by itself, but gives up for good on a proxy's 502 and never notices a stall.
#[derive(Clone, Copy)]
struct Follower {
    live: Live,
    stream: StoredValue<Option<Stream>, LocalStorage>,
    /// The name that the page shows.
    user: StoredValue<Option<String>>,
}

pub(super) fn follow(live: Live) {
    let user = StoredValue::new(expect_context::<Visit>().user);
    let follower = Follower { live, stream: StoredValue::new_local(None), user };
    live.connection.set(Connection::Connecting);
    follower.open();
    set_interval(move || follower.check(), CHECK_EVERY);
}

impl Follower {
    fn open(self) {
        // A hidden tab costs the server nothing, and leaves the browser's few connections to the others.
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
        self.stream.set_value(Some(Stream {
            source,
            age: Duration::ZERO,
            opened: false,
            _listener: listener,
        }));
    }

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

    /// `EventSource` does not say why it failed, but a server function does.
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

    fn close(self) -> Option<Stream> {
        self.stream.write_value().take()
    }
}
