//! The process's outgoing connections: shared by all endpoints with the same origin, and bounded over all origins.
//!
//! The bounds follow from the limit on open files, so that deliveries can never use up the descriptors that the
//! database and the listeners need.

use std::{
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder, redirect};
use tokio::{
    runtime::{self, Handle},
    sync::{Semaphore, SemaphorePermit},
};

use super::proxy::Proxy;
use crate::Failure;

/// The most requests in progress, however high the limit on open files is. It is well under the number of local ports
/// that a system has for outgoing connections.
const MAX_REQUESTS: usize = 10_000;
/// How long an idle connection is kept. Most servers close theirs after a minute, so with less than that a request
/// seldom goes out on a connection that is just being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// The most requests that the process has in progress, which may take a quarter of its file descriptors. Idle
/// connections may take half as many again.
static REQUEST_LIMIT: LazyLock<usize> = LazyLock::new(|| (descriptor_limit() / 4).clamp(2, MAX_REQUESTS));
static REQUESTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*REQUEST_LIMIT));
static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());
/// The number of live pools in [`POOLS`], which each request reads without taking the lock.
static POOL_COUNT: AtomicUsize = AtomicUsize::new(0);

/// The settings that must be equal for endpoints to share connections.
#[derive(PartialEq)]
pub(super) struct ClientSettings {
    pub(super) origin: String,
    pub(super) proxy: Option<Proxy>,
    /// A private certificate authority's PEM text.
    pub(super) ca: Option<String>,
    pub(super) connect_timeout: Duration,
}

/// One endpoint's use of a pool.
pub(super) struct Connections {
    pool: Arc<Pool>,
    /// The endpoint's own limit on requests in progress. It is half of the process's limit, so that one receiver that
    /// hangs leaves room for the others.
    requests: Semaphore,
}

struct Pool {
    settings: ClientSettings,
    /// The runtime that the pool was made on. A connection lives on the runtime that opened it, and each of a program's
    /// tests has its own runtime, so pools are not shared between runtimes.
    runtime: Option<runtime::Id>,
    /// The client, with the number of idle connections that it may keep. It is made on first use, since it loads the
    /// system's certificates, and most commands deliver nothing.
    client: Mutex<Option<(Client, usize)>>,
}

impl Connections {
    pub(super) fn new(settings: ClientSettings) -> Self {
        Self { pool: Pool::shared(settings), requests: Semaphore::new(*REQUEST_LIMIT / 2) }
    }

    pub(super) fn settings(&self) -> &ClientSettings {
        &self.pool.settings
    }

    /// Waits until another request may be under way. Keep the permits until its answer has been read.
    pub(super) async fn reserve(&self) -> Result<[SemaphorePermit<'_>; 2], Failure> {
        Ok([self.requests.acquire().await?, REQUESTS.acquire().await?])
    }

    /// Returns the pool's client. A client can limit its idle connections only for each origin, so each pool gets an
    /// equal part of the process's limit. When further pools have made that part smaller, the client is replaced.
    pub(super) fn client(&self) -> reqwest::Result<Client> {
        let part = *REQUEST_LIMIT / 2 / POOL_COUNT.load(Ordering::Relaxed).max(1);
        let mut current = self.pool.client.lock();
        if let Some((client, _)) = current.as_ref().filter(|(_, idle)| *idle <= part) {
            return Ok(client.clone());
        }
        let builder = self.pool.settings.builder()?;
        let client = builder.pool_max_idle_per_host(part).pool_idle_timeout(IDLE_TIMEOUT).build()?;
        *current = Some((client.clone(), part));
        Ok(client)
    }
}

impl ClientSettings {
    pub(super) fn builder(&self) -> reqwest::Result<ClientBuilder> {
        let roots = Certificate::from_pem_bundle(self.ca.as_deref().unwrap_or_default().as_bytes())?;
        let builder = Client::builder()
            .user_agent(concat!("ensue/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(self.connect_timeout)
            .redirect(redirect::Policy::none());
        Ok(match self.proxy {
            // Plain HTTP has no use for the system's certificates, which are slow to load.
            None if self.origin.starts_with("http:") => builder.no_proxy().tls_certs_only([]),
            None => builder.no_proxy().tls_certs_merge(roots),
            // The client finds the proxy by itself. It reads the same variables as `Proxy::of`, with the same code.
            Some(_) => builder.tls_certs_merge(roots),
        })
    }
}

impl Pool {
    fn shared(settings: ClientSettings) -> Arc<Self> {
        let runtime = Handle::try_current().ok().map(|handle| handle.id());
        let mut pools = POOLS.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        let is_alike = |pool: &Arc<Self>| pool.settings == settings && pool.runtime == runtime;
        if let Some(pool) = pools.iter().filter_map(Weak::upgrade).find(is_alike) {
            return pool;
        }
        let pool = Arc::new(Self { settings, runtime, client: Mutex::default() });
        pools.push(Arc::downgrade(&pool));
        POOL_COUNT.fetch_add(1, Ordering::Relaxed);
        pool
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        POOL_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}

fn descriptor_limit() -> usize {
    #[cfg(unix)]
    if let Ok((soft, _)) = rlimit::Resource::NOFILE.get() {
        return soft.try_into().unwrap_or(usize::MAX);
    }
    usize::MAX
}
