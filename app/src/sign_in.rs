//! The only page that is shown before signing in. It has no script, and reads nothing from the database.

use leptos::prelude::*;

use crate::{
    AssetNames, paths,
    query::Query,
    shell::{asset, base},
};

/// The sign-in page.
#[derive(Debug, Clone, Default)]
pub struct SignIn {
    /// The prefix that the browser puts before every path, as in [`Visit`](crate::Visit).
    pub base: String,
    /// The page to go to after signing in, without the base.
    pub next: String,
    /// The user name from the last attempt to sign in, so that it need not be typed again.
    pub name: String,
    /// Whether the server has a generated token, in place of users.
    pub asks_for_token: bool,
    /// Why the last attempt to sign in failed, or why no attempt can succeed.
    pub refusal: Option<String>,
}

impl SignIn {
    /// Returns the address of the sign-in page, for someone who asked for the page `next`.
    pub fn address(base: &str, next: &str) -> String {
        let query = Query::default().with_any("next", Some(next).filter(|next| *next != "/"));
        format!("{base}{}{}", paths::SIGN_IN, query.suffix())
    }

    /// Renders the whole document.
    pub fn render(self, assets: AssetNames) -> String {
        view! {
            <!DOCTYPE html>
            <html lang="en">
                <head>
                    <meta charset="utf-8" />
                    {base(&self.base)}
                    <meta name="viewport" content="width=device-width, initial-scale=1" />
                    <title>"Sign in · Ensue"</title>
                    <link rel="icon" href=asset(assets.icon) />
                    <link rel="stylesheet" href=asset(assets.style) />
                </head>
                <body>
                    <main class="sign-in">{self.form(assets).into_any()}</main>
                </body>
            </html>
        }
        .to_html()
    }

    fn form(self, assets: AssetNames) -> impl IntoView {
        let (purpose, fields) = match self.asks_for_token {
            true => ("This dashboard needs its token.", token_field().into_any()),
            false => ("This dashboard is for named users.", user_fields(self.name).into_any()),
        };
        view! {
            <form method="post" action=paths::href(paths::SIGN_IN)>
                <header>
                    <img src=asset(assets.icon) alt="" width="32" height="32" />
                    <h1>"Ensue"</h1>
                    <p class="quiet">{purpose}</p>
                </header>
                {self.refusal.map(|text| view! { <p class="refusal" role="alert">{text}</p> })}
                <input type="hidden" name="next" value=self.next />
                {fields}
                <button class="button primary">"Sign in"</button>
            </form>
        }
    }
}

fn token_field() -> impl IntoView {
    view! {
        <label for="token">"Token"</label>
        <input id="token" name="token" type="password" autocomplete="off" aria-describedby="token-help" required autofocus />
        <p id="token-help" class="quiet">
            "Run this on the server, as the same user: " <code>"ensue dashboard --token"</code>
            " Your own program has that command too."
        </p>
    }
}

fn user_fields(name: String) -> impl IntoView {
    let has_name = !name.is_empty();
    view! {
        <label for="name">"Name"</label>
        <input
            id="name"
            name="name"
            value=name
            autocomplete="username"
            autocapitalize="none"
            spellcheck="false"
            required
            autofocus=!has_name
        />
        <label for="password">"Password"</label>
        <input
            id="password"
            name="password"
            type="password"
            autocomplete="current-password"
            required
            autofocus=has_name
        />
    }
}
