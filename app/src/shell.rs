//! The HTML document around the dashboard: its head, and the script that loads the browser's code.

use leptos::{nonce::use_nonce, prelude::*};
use leptos_meta::MetaTags;

use crate::{Visit, frame::Dashboard, paths};

/// The names of the files that the server offers under [`paths::ASSETS`].
#[derive(Debug, Clone, Copy)]
pub struct AssetNames {
    /// The style sheet.
    pub style: &'static str,
    /// The icon.
    pub icon: &'static str,
    /// The browser's code, which is absent from a build that had no wasm target.
    pub code: Option<BrowserCode>,
}

/// The two files that hydrate the pages.
#[derive(Debug, Clone, Copy)]
pub struct BrowserCode {
    /// The JavaScript module that loads the wasm.
    pub script: &'static str,
    /// The wasm file, which is this crate built with `hydrate`.
    pub wasm: &'static str,
}

/// Renders the whole document. The context must hold an [`ensue::Operator`], a [`Reading`](crate::Reading) and a
/// [`Visit`].
pub fn shell(assets: AssetNames) -> impl IntoView {
    view! {
        <!DOCTYPE html>
        <html lang="en">
            <head>
                <meta charset="utf-8" />
                {base(&expect_context::<Visit>().base)}
                <meta name="viewport" content="width=device-width, initial-scale=1" />
                <link rel="icon" href=asset(assets.icon) />
                <link rel="stylesheet" href=asset(assets.style) />
                {assets.code.map(loader)}
                {reload_for_cargo_leptos()}
                <MetaTags />
            </head>
            <body>
                <Dashboard />
                {assets.code.is_none().then(built_without_wasm)}
            </body>
        </html>
    }
}

pub(crate) fn base(base: &str) -> impl IntoView + use<> {
    leptos::html::base().href(format!("{base}/"))
}

pub(crate) fn asset(name: &str) -> String {
    paths::href(&format!("{}/{name}", paths::ASSETS))
}

fn loader(code: BrowserCode) -> impl IntoView {
    let (script, wasm) = (asset(code.script), asset(code.wasm));
    let source = format!(
        "import init, {{ hydrate }} from {script:?}; await init({{ module_or_path: {wasm:?} }}); hydrate();"
    );
    view! { <script type="module" nonce=use_nonce() inner_html=source></script> }
}

/// Renders the script that reloads the page after a rebuild, but only in a build by `cargo leptos`, which sets
/// `LEPTOS_OUTPUT_NAME`.
fn reload_for_cargo_leptos() -> Option<impl IntoView> {
    option_env!("LEPTOS_OUTPUT_NAME")?;
    let options = get_configuration(None).ok()?.leptos_options;
    Some(view! { <AutoReload options /> })
}

fn built_without_wasm() -> impl IntoView {
    view! {
        <footer class="page quiet">
            "Live updates are off because this program was built without Rust's wasm target. Run "
            <code>"rustup target add wasm32-unknown-unknown"</code> " and build it again."
        </footer>
    }
}
