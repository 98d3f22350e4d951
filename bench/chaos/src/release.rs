//! The releases of the application. Each wants more types of event than the one before.

use anyhow::{Context, Result, ensure};
use sqlx::Pool;

use crate::{events, sql::Db};

pub(crate) const FIRST: u32 = 1;
pub(crate) const VARIABLE: &str = "ENSUE_CHAOS_RELEASE";

/// An SQL expression whose value changes whenever PostgreSQL restarts or is replaced.
const SERVER_START: &str = "extract(epoch FROM pg_postmaster_start_time())";

/// A process that is about to build.
pub(crate) struct Startup {
    pub(crate) release: u32,
    server_start: Option<String>,
}

impl Startup {
    pub(crate) async fn begin<DB: Db>(pool: &Pool<DB>) -> Result<Self> {
        let release = std::env::var(VARIABLE).context(VARIABLE)?.parse()?;
        let server_start = match DB::IS_POSTGRES {
            true => DB::rows(pool, [SERVER_START], "(SELECT 1) one").await?.into_flattened().pop(),
            false => None,
        };
        Ok(Self { release, server_start })
    }

    /// Publishes an event which says that the process has built. Every event at a later position was committed after
    /// the build, so the checker requires from there on that the release's types are handled.
    ///
    /// That event is published only on the server that took the build. A failover that loses the build therefore
    /// loses the event too.
    pub(crate) async fn announce<DB: Db>(&self, pool: &Pool<DB>) -> Result<()> {
        let (db, release) = (&mut *pool.acquire().await?, self.release.to_string());
        if let Some(server_start) = &self.server_start {
            let publish =
                format!("SELECT ensue.publish($1, NULL, $2) WHERE CAST({SERVER_START} AS text) = $3");
            let published = DB::execute(db, &publish, &[events::BUILT, &release, server_start]).await?;
            ensure!(published == 1, "the database restarted while this process was building");
        } else {
            let publish = "INSERT INTO ensue_publish (type, data) VALUES ($1, $2)";
            DB::execute(db, publish, &[events::BUILT, &release]).await?;
        }
        eprintln!("{}", built_line(std::process::id()));
        Ok(())
    }
}

/// The line in a process's log that the conductor waits for.
pub(crate) fn built_line(process: u32) -> String {
    format!("process {process} has built")
}

/// The types that a release's handlers and its destination want.
pub(crate) fn wanted_types(release: u32) -> Vec<String> {
    (FIRST..=release).map(events::noted_type).chain([events::CHANGED.to_owned()]).collect()
}

/// Whether a release publishes and folds [`events::ADJUSTED`].
pub(crate) fn has_adjustments(release: u32) -> bool {
    release > FIRST
}
