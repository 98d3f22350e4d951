//! The `run` command, which starts the worker and the HTTP servers, and stops them on a signal.

use std::{
    io::{self, IsTerminal},
    mem,
    net::SocketAddr,
    time::Duration,
};

use clap::{Args, ValueEnum};
use ensue::Database;
use futures_util::{FutureExt, future::OptionFuture};
use serde_json::json;
use tokio::{net::TcpListener, time::timeout};

use crate::{
    Access, Credentials,
    cli::{
        Program, Result, Setup,
        generated_token::{self, GeneratedToken},
        reload::Reloader,
        stop,
    },
    config::{Config, address},
    inbound_router, router, serve,
    web::{health, under_prefix},
};

/// How long a stopping process waits to store its counts of refused inbound requests.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Args, Default)]
pub(in crate::cli) struct RunArgs {
    /// Run one half, in place of both
    #[arg(long, value_name = "HALF")]
    only: Option<RunPart>,
    /// Serve /healthz alone on this address too, as a worker with no dashboard needs
    #[arg(long, value_name = "ADDR", value_parser = address)]
    health: Option<SocketAddr>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum RunPart {
    Worker,
    Web,
}

impl RunArgs {
    pub(super) async fn perform<DB: Database>(
        self,
        mut setup: Setup,
        mut program: impl Program<DB>,
    ) -> Result {
        let has_worker = self.only != Some(RunPart::Web);
        if setup.config.credentials.is_none()
            && !setup.listen.ip().is_loopback()
            && self.only != Some(RunPart::Worker)
        {
            return Err(needs_credentials(setup.listen).into());
        }
        let reloader = Reloader::listen(&mut setup)?;
        let (access, token) = access(&mut setup.config)?;
        // The addresses are bound before the database is opened, so that a second copy that was started by mistake
        // fails without touching anything.
        let (listener, inbound_listener) = match (self.only, setup.config.inbound_listen) {
            (Some(RunPart::Worker), _) => (None, None),
            (_, None) => (Some(listen(setup.listen, "--listen").await?), None),
            (_, Some(own)) => {
                (Some(listen(setup.listen, "--listen").await?), Some(listen(own, "inbound_listen").await?))
            }
        };
        let health_listener =
            OptionFuture::from(self.health.map(|address| listen(address, "--health"))).await.transpose()?;
        if let Some(listener) = &listener {
            let (url, wiring) =
                (url_for_links(listener.local_addr()?, &setup.config.prefix), &mut setup.config.wiring);
            wiring.alerting = mem::take(&mut wiring.alerting).served_at(url);
        }
        let ensue = setup.build(&mut program).await?;
        let stop = stop::on_signal()?;

        let prefix = &setup.config.prefix;
        let (dashboard, inbound) = (url(listener.as_ref(), prefix)?, url(inbound_listener.as_ref(), "")?);
        let mut text =
            dashboard.as_ref().map_or("The worker is running.".to_owned(), |url| format!("Dashboard: {url}"));
        let token =
            token.zip(dashboard.clone()).map(|(token, dashboard)| GeneratedToken { dashboard, token });
        // The token is saved before the address is printed, so that whoever waits for that line finds the file.
        let token_file = token.as_ref().and_then(save);
        text.extend(token.and_then(|token| how_to_sign_in(&token, token_file.is_some())));
        text.extend(inbound.as_ref().map(|url| format!("\nInbound routes: {url}")));
        let health_url = url(health_listener.as_ref(), "/healthz")?;
        text.extend(health_url.as_ref().map(|url| format!("\nHealth: {url}")));
        let inbound = inbound.or(dashboard.clone());
        setup.output.report(
            json!({ "dashboard": dashboard, "inbound": inbound, "health": health_url, "worker": has_worker }),
            text,
        )?;

        let (dashboard, inbound) = (router(ensue.operator(), access.clone()), inbound_router(ensue.inbox()));
        let routers = match inbound_listener {
            Some(_) => vec![under_prefix(prefix, dashboard, ensue.operator()), inbound],
            None => vec![under_prefix(prefix, inbound.merge(dashboard), ensue.operator())],
        };
        let servers = listener.into_iter().chain(inbound_listener).zip(routers);
        for (listener, router) in servers.chain(health_listener.zip(Some(health(ensue.operator())))) {
            // A shutdown does not wait for the servers. An open page always has a response under way, an action can be
            // asked for again, and a sender that gets no answer sends again.
            tokio::spawn(serve(listener, router, stop.clone().cancelled_owned()));
        }
        let worker = has_worker.then(|| tokio::spawn(ensue.run_until(stop.clone().cancelled_owned())));
        let work = async {
            let _stop_if_it_panics = stop.drop_guard_ref();
            match worker {
                Some(worker) => worker.await,
                None => {
                    ensue.watch_until(stop.cancelled()).await;
                    ensue.operator().stop_backfills().map(Ok).await
                }
            }
        };
        let beside = async {
            let outcome = stop.run_until_cancelled(program.beside(&ensue)).await;
            outcome.transpose().inspect_err(|_| stop.cancel())
        };
        let reloads = async {
            stop.run_until_cancelled(reloader.run(&setup, &access, ensue.pool(), token_file)).await;
            stop.cancel();
        };
        let (worked, beside, ()) = tokio::join!(work, beside, reloads);
        if !matches!(timeout(FLUSH_TIMEOUT, ensue.inbox().flush()).await, Ok(Ok(()))) {
            tracing::warn!(
                "the latest refused requests could not be counted, since the database did not take the write"
            );
        }
        super::close(ensue.pool()).await;
        worked.map_err(|error| format!("the worker ended: {error}"))?;
        beside.map(drop)
    }
}

/// Returns the access that the config asks for, and the token if one had to be generated.
fn access(config: &mut Config) -> Result<(Access, Option<String>)> {
    let (credentials, token) = match config.credentials.take() {
        Some(credentials) => (credentials, None),
        None if config.open_loopback == Some(true) => return Ok((Access::loopback(), None)),
        None => {
            let (credentials, token) =
                Credentials::generate().map_err(|error| format!("cannot generate a token: {error}"))?;
            (credentials, Some(token))
        }
    };
    let credentials = config.session_lifetime.into_iter().fold(credentials, Credentials::session_lifetime);
    Ok((Access::credentials(credentials), token))
}

/// Saves the token for the `dashboard` command. A failure is only a warning, because a process with no home folder to
/// write in, as in many containers, must still run.
fn save(token: &GeneratedToken) -> Option<generated_token::TokenFile> {
    let warn = |cause: &String| {
        tracing::warn!(
            "the command `dashboard` will not find this server's token: {cause}; set XDG_STATE_HOME to a folder \
             that it may write in, or add a [users.NAME] or [tokens.NAME] section to the config"
        );
    };
    token.save().inspect_err(warn).ok()
}

/// Returns the line that says how to sign in. It has the token only on a terminal, since any other output may be a log,
/// such as systemd's journal.
fn how_to_sign_in(token: &GeneratedToken, is_saved: bool) -> Option<String> {
    if io::stdout().is_terminal() {
        return Some(format!("\nSign in: {}", token.sign_in_address()));
    }
    is_saved.then(|| "\nFor an address that signs in, run the command `dashboard` as this user.".to_owned())
}

pub(super) fn needs_credentials(address: SocketAddr) -> String {
    format!(
        "other machines can reach {address}, and the dashboard has no credentials; add a [users.NAME] or \
         [tokens.NAME] section to the config, or listen on loopback, like 127.0.0.1:7340"
    )
}

async fn listen(address: SocketAddr, setting: &str) -> Result<TcpListener, String> {
    let listener = TcpListener::bind(address).await;
    listener.map_err(|error| {
        format!("cannot listen on {address}: {error}; choose another address with {setting}")
    })
}

fn url(listener: Option<&TcpListener>, prefix: &str) -> Result<Option<String>> {
    Ok(listener.map(TcpListener::local_addr).transpose()?.map(|address| format!("http://{address}{prefix}")))
}

/// Returns the dashboard's URL for the links in alerts. An address like `0.0.0.0` leads nowhere, so this machine's name
/// takes its place.
fn url_for_links(address: SocketAddr, prefix: &str) -> String {
    match address.ip().is_unspecified() {
        true => format!("http://{}:{}{prefix}", gethostname::gethostname().display(), address.port()),
        false => format!("http://{address}{prefix}"),
    }
}
