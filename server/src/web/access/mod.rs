//! Who may use the dashboard, the API and the metrics.

mod attempts;
mod authenticator;
mod credentials;
pub(super) mod guard;
mod sessions;
pub(super) mod sign_in;
mod site;

use std::{fmt, sync::Arc};

use authenticator::Authenticator;
use axum::http::request::Parts;
pub use credentials::Credentials;
use parking_lot::RwLock;
use sha2::{Digest as _, Sha256};

/// Who may use the dashboard, the API and the metrics. It has no default, so that nobody opens one by accident.
///
/// Whichever you choose, a request that another site made is refused, unless it only follows a link.
#[derive(Clone)]
pub struct Access {
    mode: Arc<RwLock<AccessMode>>,
    /// The databases of the routers that this guards, which have its sessions.
    databases: Arc<RwLock<Vec<ensue::Operator>>>,
}

/// What the routes and the layers that deal with sessions need.
#[derive(Clone)]
pub(super) struct AccessState {
    access: Access,
    database: ensue::Operator,
}

impl AccessState {
    pub(super) fn new(access: Access, database: ensue::Operator) -> Self {
        access.databases.write().push(database.clone());
        Self { access, database }
    }
}

#[derive(Clone)]
enum AccessMode {
    Loopback,
    Credentials(Arc<Authenticator>),
    Host(Arc<IdentifyFn>),
}

type IdentifyFn = dyn Fn(&Parts) -> Option<Identity> + Send + Sync;

/// What someone may do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// Reads everything, event data included, and changes nothing.
    Viewer,
    /// Reads, publishes, and takes every action except an erasure.
    Operator,
    /// Publishes, and sets and cancels timers, through the API. It reads nothing.
    Publisher,
    /// Does all that an operator does, and also erases and exports a person's data.
    Eraser,
}

/// Whom a request is from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Identity {
    name: String,
    role: Role,
}

impl Access {
    /// Lets in anyone on this machine, as an operator, with no credentials. Listen on a loopback address.
    ///
    /// It refuses a peer on another machine, a `Host` that is not loopback, and a request that a proxy forwarded.
    /// But a proxy that adds no header looks like a local user, so never put one in front of it.
    ///
    /// It refuses every request unless it is told the peer's address. So serve the router with [`serve`](crate::serve),
    /// or with axum's `into_make_service_with_connect_info::<SocketAddr>()`.
    pub fn loopback() -> Self {
        Self::new(AccessMode::Loopback)
    }

    /// Lets in these users, who sign in, and the bearers of these tokens. Sessions are kept in this process.
    pub fn credentials(credentials: Credentials) -> Self {
        Self::new(AccessMode::Credentials(Arc::new(Authenticator::new(credentials))))
    }

    /// Lets your application say whom a request is from. If `identify` returns `None`, the request gets a 401.
    ///
    /// Do what has to be awaited in a middleware, and leave the result in the request's extensions.
    ///
    /// ```
    /// use ensue_server::{Access, Identity, Role};
    ///
    /// #[derive(Clone)]
    /// struct Staff {
    ///     email: String,
    ///     on_call: bool,
    /// }
    ///
    /// let access = Access::host(|request| {
    ///     let staff = request.extensions.get::<Staff>()?;
    ///     Some(Identity::new(&staff.email, if staff.on_call { Role::Operator } else { Role::Viewer }))
    /// });
    /// ```
    pub fn host(identify: impl Fn(&Parts) -> Option<Identity> + Send + Sync + 'static) -> Self {
        Self::new(AccessMode::Host(Arc::new(identify)))
    }

    /// From now on lets in only these users and tokens, through this access and all its clones. A user stays signed in
    /// only if their password and their role are the same as before.
    pub fn replace_credentials(&self, credentials: Credentials) {
        let mut mode = self.mode.write();
        *mode = AccessMode::Credentials(Arc::new(match &*mode {
            AccessMode::Credentials(before) => before.with_credentials(credentials, &self.databases.read()),
            AccessMode::Loopback | AccessMode::Host(_) => Authenticator::new(credentials),
        }));
    }

    fn new(mode: AccessMode) -> Self {
        Self { mode: Arc::new(RwLock::new(mode)), databases: Arc::default() }
    }

    fn mode(&self) -> AccessMode {
        self.mode.read().clone()
    }

    fn authenticator(&self) -> Option<Arc<Authenticator>> {
        match self.mode() {
            AccessMode::Credentials(authenticator) => Some(authenticator),
            AccessMode::Loopback | AccessMode::Host(_) => None,
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.mode() {
            AccessMode::Loopback => "Access::loopback()",
            AccessMode::Credentials(_) => "Access::credentials(..)",
            AccessMode::Host(_) => "Access::host(..)",
        })
    }
}

impl Identity {
    /// Returns an identity whose actions are recorded under this name.
    pub fn new(name: impl Into<String>, role: Role) -> Self {
        Self { name: name.into(), role }
    }
}

/// A SHA-256 hash. Secrets are stored and looked up by their digests, so the time that a look-up takes tells nothing
/// about them.
type Digest = [u8; 32];

fn digest(text: &str) -> Digest {
    Sha256::digest(text).into()
}

fn random_secret() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)?;
    Ok(hex(&bytes))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns a header's value. A value that is not text reads as empty, which no check accepts.
fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
