//! The bar at the top of every page: the navigation, the search box, the state of the connection, and the signed-in user.

use leptos::prelude::*;

use super::{keyboard::Keyboard, navigation};
use crate::{
    live::{Connection, Live},
    local_time, paths,
    visit::Visit,
};

#[component]
pub fn Header() -> impl IntoView {
    let live = Live::expect();
    let Visit { user, may_act, .. } = expect_context();
    Effect::new(local_time::restore);
    let connection = move || {
        let label = match live.connection() {
            Connection::Live if live.problem().is_some() => return ("stale", "Not live"),
            Connection::Off => "Live updates are off",
            Connection::Connecting => "Connecting",
            Connection::Live => "Live",
            Connection::Lost => "Reconnecting",
            Connection::SignedOut => "Signed out",
            Connection::OtherUser => "Another user",
        };
        (live.connection().as_str(), label)
    };
    let sign_out = |name: String| {
        view! {
            <form class="line" method="post" action=paths::href(paths::SIGN_OUT)>
                <span hidden=move || live.connection() == Connection::OtherUser>{name}</span>
                <button class="button link">"Sign out"</button>
            </form>
        }
    };
    view! {
        <header class="top">
            <div class="top-inner">
                <a class="brand" href=paths::href(paths::OVERVIEW)>"Ensue"</a>
                {navigation::groups()}
                <div class="top-end">
                    // This is always a plain form, since the server answers it by sending the browser to the right page.
                    <form class="find" role="search" aria-label="Everything" action=paths::href(paths::FIND)>
                        <input type="search" name="q" aria-label="Find an id, a stream, a key or a name" placeholder="Find…" autocomplete="off" required />
                    </form>
                    <span class="connection" data-connection=move || connection().0>{move || connection().1}</span>
                    {(!may_act).then(|| view! { <span class="badge">"View only"</span> })}
                    {user.map(sign_out)}
                    <button
                        class="button keys zone"
                        title="Show times in your own zone, or in UTC"
                        hidden=move || live.connection() == Connection::Off
                        on:click=|_| local_time::toggle()
                    >
                        <span class="unseen">"Times: "</span>
                        {|| if local_time::is_on() { "Local" } else { "UTC" }}
                    </button>
                    <Keyboard />
                </div>
            </div>
        </header>
    }
    .into_any()
}
