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

/// It stays well under the number of local ports that a system has for outgoing connections.
const MOST_REQUESTS: usize = 10_000;
/// It is under the minute after which most servers close theirs, so that a request seldom meets that moment.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// A quarter of the descriptors may carry requests, and half as many again may be idle.
static REQUEST_LIMIT: LazyLock<usize> = LazyLock::new(|| (descriptor_limit() / 4).clamp(2, MOST_REQUESTS));
static REQUESTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*REQUEST_LIMIT));
static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());
/// How many of those are alive, for each request to read without the lock.
static POOL_COUNT: AtomicUsize = AtomicUsize::new(0);

/// All that must be alike for endpoints to share connections.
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
    /// It has half of the process's requests, so that one receiver that hangs leaves room for the others.
    requests: Semaphore,
}

struct Pool {
    settings: ClientSettings,
    /// A connection lives on the runtime that opened it, and a program's tests each have their own.
    runtime: Option<runtime::Id>,
    /// With the number of idle connections that it may keep. It is made on first use, since it loads the system's
    /// certificates, and most commands deliver nothing.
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

    /// A client bounds its idle connections only for each origin, so each pool gets an equal part of the process's.
    /// When further pools have made that part smaller, the client is replaced.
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
            // The client reads the same variables as `Proxy::of` has, and with the same code.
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
