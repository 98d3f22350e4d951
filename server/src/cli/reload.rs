//! Reads the config again on SIGHUP, and puts its users and tokens in force.

use std::{
    io::{self, IsTerminal},
    mem,
};

use ensue::{Database, Ensue, Registration, sqlx::Pool};

use super::{Setup, generated_token::TokenFile, output::counted};
use crate::{
    Access, Credentials,
    config::{Config, Outline},
};

pub(super) struct Reloader {
    #[cfg(unix)]
    hangups: tokio::signal::unix::Signal,
    had_terminal: bool,
    /// The file as it was at the start, which all but the credentials still go by.
    started_with: Outline,
    /// Whether users and tokens from the file are in force.
    has_credentials: bool,
}

impl Reloader {
    /// Starts to listen, so that from now on SIGHUP does not end the process.
    pub(super) fn listen(setup: &mut Setup) -> io::Result<Self> {
        Ok(Self {
            #[cfg(unix)]
            hangups: tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
            had_terminal: io::stderr().is_terminal(),
            started_with: mem::take(&mut setup.config.outline),
            has_credentials: setup.config.credentials.is_some(),
        })
    }

    /// Reloads at each signal, and returns when the log's terminal has closed, which sends the same signal. `token_file` is
    /// that of a generated token, which ends with the token.
    pub(super) async fn run<DB: Database>(
        mut self,
        setup: &Setup,
        access: &Access,
        pool: &Pool<DB>,
        mut token_file: Option<TokenFile>,
    ) {
        loop {
            self.next_signal().await;
            if self.had_terminal && !io::stderr().is_terminal() {
                return;
            }
            match self.read(setup, pool) {
                Ok(config) => self.apply(setup, config, access),
                Err(cause) => {
                    tracing::error!("the config was not reloaded, and nothing has changed: {cause}")
                }
            }
            token_file.take_if(|_| self.has_credentials);
        }
    }

    async fn next_signal(&mut self) {
        #[cfg(unix)]
        if self.hangups.recv().await.is_some() {
            return;
        }
        std::future::pending().await
    }

    /// Reads and checks the whole file, since a mistake anywhere in it would keep the next start from working.
    fn read<DB: Database>(&self, setup: &Setup, pool: &Pool<DB>) -> Result<Config, String> {
        let path = setup.config_path.display();
        let config = Config::read(&setup.config_path, setup.reads_database, &Registration::Run);
        let config = config
            .map_err(|cause| if cause.ends_with("; set it") { cause + ", and restart" } else { cause })?;
        let mut config = config.ok_or_else(|| format!("there is no config file {path}"))?;
        // An editor or a deploy may be halfway through writing the file, and an empty one would lock everyone out.
        if config.outline.is_empty() && self.has_credentials {
            return Err(format!("{path} is empty"));
        }
        config.places.number_upcasts(0);
        match mem::take(&mut config.wiring)
            .add_to(Ensue::builder(pool.clone()))
            .first_mistake(!setup.has_own_code)
        {
            Some(mistake) => Err(config.places.locate_error(mistake).to_string()),
            None => Ok(config),
        }
    }

    fn apply(&mut self, setup: &Setup, config: Config, access: &Access) {
        // A file from which the last token was removed must end that token, and must not open the server instead.
        let credentials = config.credentials.or_else(|| self.has_credentials.then(Credentials::new));
        let (users, tokens) = credentials.as_ref().map(Credentials::counts).unwrap_or_default();
        if let Some(credentials) = credentials {
            access.replace_credentials(
                config.session_lifetime.into_iter().fold(credentials, Credentials::session_lifetime),
            );
            self.has_credentials = true;
        }
        tracing::info!(
            "reloaded {}, with {} and {}",
            setup.config_path.display(),
            counted(users as u64, "user"),
            counted(tokens as u64, "token")
        );
        if self.has_credentials && users + tokens == 0 {
            tracing::warn!("nobody can use the dashboard or the API now; add a user or a token, and reload");
        }

        let is_reloaded = |name: &&str| {
            name.starts_with("users.")
                || name.starts_with("tokens.")
                || self.has_credentials && matches!(*name, "session_lifetime" | "open_loopback")
        };
        let others = Vec::from_iter(
            self.started_with.differences(&config.outline).into_iter().filter(|name| !is_reloaded(name)),
        );
        if !others.is_empty() {
            tracing::warn!("these changes need a restart: {}", others.join(", "));
        }
    }
}
