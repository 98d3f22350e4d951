//! The `dashboard` command, which finds the generated tokens of running servers.

use std::net::SocketAddr;

use clap::Args;
use serde_json::json;

use crate::cli::{Output, Result, generated_token::GeneratedToken};

#[derive(Args)]
pub(in crate::cli) struct DashboardArgs {
    /// Print the token alone, for `Authorization: Bearer`
    #[arg(long)]
    token: bool,
}

impl DashboardArgs {
    /// Prints the sign-in addresses or the token. It reads neither the config nor the database, since this shell may
    /// lack the environment variables that they need.
    pub(in crate::cli) fn perform(self, listen: Option<SocketAddr>, output: Output) -> Result {
        let mut running = GeneratedToken::of_running_servers()?;
        if let Some(address) = listen.filter(|address| address.port() != 0) {
            running.retain(|server| server.dashboard.split('/').nth(2) == Some(&address.to_string()));
        }
        let text = match (&running[..], self.token) {
            ([], _) => return Err(none_is_running(listen).into()),
            ([server], true) => server.token.clone(),
            (_, true) => {
                let addresses = Vec::from_iter(running.iter().map(|server| &*server.dashboard)).join(", ");
                return Err(format!("several are running: {addresses}; name one with --listen").into());
            }
            (_, false) => Vec::from_iter(running.iter().map(GeneratedToken::sign_in_address)).join("\n"),
        };
        let entry = |server: &GeneratedToken| json!({ "dashboard": server.dashboard, "sign_in": server.sign_in_address(), "token": server.token });
        output.report(json!({ "dashboards": Vec::from_iter(running.iter().map(entry)) }), text)
    }
}

fn none_is_running(listen: Option<SocketAddr>) -> String {
    let place = listen.map_or("on this machine".to_owned(), |address| format!("at {address}"));
    format!(
        "this user is running no dashboard with a generated token {place}; start `run`, or run this as the user \
         that it runs as. A config with a user, a token or `open_loopback` generates none"
    )
}
