//! Workers' heartbeats. One row keeps all of a worker's leases alive.

use std::time::Duration;

use ensue_model::{WorkerStatus, record};
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    db::{Conn, Sql, migrations},
    filter::Filter,
    runtime::tracks::{Track, TrackRole},
};

/// How long a worker's row is kept and listed after its heartbeat has lapsed.
const DEAD_WORKERS_KEPT: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone)]
pub(crate) struct Worker {
    pub(crate) id: String,
    pub(crate) abilities: Vec<Ability>,
    pub(crate) filters: Vec<WorkerFilter>,
    pub(crate) stalls: Vec<Stall>,
}

/// Which events a worker has the code for, in one version of an observer.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WorkerFilter {
    pub(crate) name: String,
    pub(crate) version: u32,
    pub(crate) events: Filter,
    pub(crate) keying: String,
    /// The hash of the version's definition.
    #[serde(default)]
    pub(crate) fingerprint: i64,
}

/// Why a worker cannot go on with one track, or with any.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Stall {
    pub(crate) track: Option<i64>,
    pub(crate) cause: String,
}

/// Something that a worker can run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ability {
    /// The worker can run any track of this name and version, except an unfinished backfill. It can also run the
    /// name's generations that are projections, since their rules are stored.
    Code(String, u32),
    /// The worker runs this one track, for a caller who waits for it.
    Track(i64),
    /// The worker cannot run this track after all, as when it lacks an upcast function that the track was built with.
    Lacks(i64),
    /// The worker has an ability that only a later release knows.
    #[serde(untagged)]
    Unknown(serde_json::Value),
}

impl Worker {
    /// Whether the worker has any version of the code with this name.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.abilities.iter().any(|ability| matches!(ability, Ability::Code(own, _) if own == name))
    }

    /// Whether the worker runs just one backfill or replay, for the command or the dashboard that asked for that.
    pub(crate) fn is_in_the_foreground(&self) -> bool {
        matches!(self.abilities[..], [Ability::Track(_), ..])
    }

    pub(crate) fn can_run(&self, track: &Track) -> bool {
        self.has_version_of(track) && !self.abilities.contains(&Ability::Lacks(track.id))
    }

    pub(super) fn has_version_of(&self, track: &Track) -> bool {
        self.abilities.iter().any(|ability| match ability {
            Ability::Code(name, version) => {
                *name == track.observer
                    && (*version == track.version || track.is_projection())
                    && track.role != TrackRole::Backfilling
            }
            Ability::Track(id) => *id == track.id,
            Ability::Lacks(_) | Ability::Unknown(_) => false,
        })
    }

    /// Returns the worker's filter for a track's version. A poller and a sink have no filter.
    pub(crate) fn filter_for(&self, track: &Track) -> Option<&WorkerFilter> {
        self.filters.iter().find(|own| own.name == track.observer && own.version == track.version)
    }
}

/// Returns the live workers, oldest first.
pub(crate) async fn alive(conn: &mut Conn<'_>) -> Result<Vec<Worker>> {
    Sql::new(
        "SELECT id, abilities, filters, stalls FROM ensue._workers WHERE expires_at > {real_now} ORDER BY started_at, id",
    )
    .all(conn, |row| {
        Ok(Worker {
            id: row.named("id")?,
            abilities: row.json_named("abilities")?,
            filters: row.json_named("filters")?,
            stalls: row.json_named("stalls")?,
        })
    })
    .await
}

/// Whether any worker is alive. The query reads only columns that every release has, so it works before a migration.
pub(crate) async fn any_alive(conn: &mut Conn<'_>) -> Result<bool> {
    Sql::new("SELECT EXISTS (SELECT 1 FROM ensue._workers WHERE expires_at > {real_now})").value(conn).await
}

/// Returns the live workers and then those that fell silent in the last day, newest first, without their lanes.
pub(crate) async fn listed(conn: &mut Conn<'_>) -> Result<Vec<WorkerStatus>> {
    Sql::new(
        "SELECT id, host, process, started_at, beat_at, expires_at > {real_now} AS alive FROM ensue._workers
        WHERE expires_at >= {real_now} - {long_ago} ORDER BY 6 DESC, started_at DESC, id",
    )
    .bind("long_ago", DEAD_WORKERS_KEPT)
    .all(conn, |row| {
        Ok(record!(WorkerStatus {
            id: row.named("id")?,
            host: row.named("host")?,
            process: row.named("process")?,
            started_at: row.named("started_at")?,
            beat_at: row.named("beat_at")?,
            alive: row.named("alive")?,
            lanes: Vec::new(),
        }))
    })
    .await
}

pub(crate) async fn beat(conn: &mut Conn<'_>, worker: &Worker, lease: Duration) -> Result<()> {
    let abilities = serde_json::json!(worker.abilities).to_string();
    Sql::new(
        "INSERT INTO ensue._workers (
            id, abilities, filters, stalls, started_at, beat_at, expires_at, process, host, migrations
        ) VALUES (
            {id}, {abilities}, {filters}, {stalls}, {real_now}, {real_now}, {real_now} + {lease}, {process}, {host},
            {migrations}
        ) ON CONFLICT (id) DO UPDATE SET abilities = excluded.abilities, stalls = excluded.stalls,
            beat_at = excluded.beat_at, expires_at = excluded.expires_at",
    )
    .bind("filters", &serde_json::json!(worker.filters).to_string())
    .bind("stalls", &serde_json::json!(worker.stalls).to_string())
    .bind("migrations", migrations::known(conn.dialect()) as i64)
    .bind("process", std::process::id())
    .bind("host", &*gethostname::gethostname().to_string_lossy())
    .bind("id", &worker.id)
    .bind("abilities", &abilities)
    .bind("lease", lease)
    .execute(conn)
    .await
    .map(drop)
}

pub(crate) async fn retire(conn: &mut Conn<'_>, id: &str) -> Result<()> {
    Sql::new("DELETE FROM ensue._workers WHERE id = {id}").bind("id", id).execute(conn).await.map(drop)
}

/// Removes the rows of workers that died more than a day ago.
pub(crate) async fn prune(conn: &mut Conn<'_>) -> Result<()> {
    let sql = Sql::new("DELETE FROM ensue._workers WHERE expires_at < {real_now} - {long_ago}");
    sql.bind("long_ago", DEAD_WORKERS_KEPT).execute(conn).await.map(drop)
}
