//! Stores each registered name: its declaration, and what operators have set on it.

use std::{collections::BTreeMap, sync::LazyLock, time::Duration};

use ensue_model::{Definition, Kind, Mode, Switch, record};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Result,
    db::{Conn, Sql, row::corrupt},
    filter::Filter,
    runtime::tracks::Track,
};

/// What a program says of one name.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) sequence: String,
    /// The name's versions, lowest first. Only a reducer has more than one.
    pub(crate) versions: Vec<Version>,
    pub(crate) lanes: u32,
    pub(crate) mode: Option<Mode>,
    pub(crate) sync_obstacle: Option<String>,
    pub(crate) details: Details,
}

/// The part of a declaration that is stored as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Details {
    /// The name that this one is built on, and is forgotten with.
    #[serde(rename = "mirrors")]
    pub(crate) parent: Option<String>,
    /// The sequence that the name writes to, if the sequence that it follows is private to it.
    pub(crate) appends_to: Option<String>,
    /// How long an observer wants a type that no live process declares.
    pub(crate) unwanted_after: Option<Duration>,
    /// Whether the name is a guard, which the publishers of its events must run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) guard: Option<GuardDetails>,
    /// The fields that only the name's feature understands.
    #[serde(flatten)]
    own: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct GuardDetails {
    /// Whether an event that the guard cannot run on is stored all the same.
    pub(crate) allows_unguarded: bool,
}

impl Declaration {
    /// Whether `other` declares a guard that this declaration lacks, makes less strict, or gives fewer types.
    pub(super) fn weakens(&self, other: &Self) -> bool {
        let Some(their_guard) = other.details.guard else { return false };
        self.details.guard.is_none_or(|own| own.allows_unguarded && !their_guard.allows_unguarded)
            || self
                .versions
                .iter()
                .zip(&other.versions)
                .any(|(own, their)| !own.events.includes(&their.events))
    }
}

impl Details {
    /// Reads the feature's own fields.
    pub(crate) fn get<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(serde_json::json!(self.own)).map_err(corrupt)
    }

    /// Stores the fields of the feature's own struct.
    pub(crate) fn set(&mut self, own: &impl Serialize) {
        if let serde_json::Value::Object(fields) = serde_json::json!(own) {
            self.own.extend(fields);
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub(crate) number: u32,
    /// The stored types that the version reads.
    pub(crate) events: Filter,
    /// Whether a reducer's keys are streams.
    pub(crate) by_stream: bool,
    /// The types that the version follows, if upcasts make it read more than those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) own_types: Option<Filter>,
    #[serde(default, skip_serializing_if = "Definition::is_empty")]
    pub(crate) definition: Definition,
}

impl Version {
    /// Returns the types that the version follows, as they are after upcasts.
    pub(crate) fn types(&self) -> &Filter {
        self.own_types.as_ref().unwrap_or(&self.events)
    }
}

impl Declaration {
    /// Returns the version that a replay of a generation would be built with: the one with the same number, or else a
    /// projection, which takes the place of every version.
    pub(crate) fn version_for(&self, track: &Track) -> Option<&Version> {
        let mut versions = self.versions.iter();
        versions.find(|version| version.number == track.version || version.definition.projection.is_some())
    }

    /// Whether a generation was built under another definition than a replay of it would be.
    pub(crate) fn has_outdated(&self, track: &Track) -> bool {
        self.version_for(track).is_some_and(|version| version.definition != track.definition)
    }
}

/// A name as the database has it: the declaration in force, and what operators have set.
#[derive(Debug, Clone)]
pub(crate) struct Registered {
    pub(crate) declared: Declaration,
    pub(crate) paused: bool,
    pub(crate) switch: Option<Switch>,
    pub(crate) live_track: i64,
    /// The revision that this was read at.
    pub(crate) revision: i64,
}

/// The kinds that this release knows, as an SQL list. Any other kind is left to the later release that registered it.
pub(crate) static KINDS: LazyLock<String> = LazyLock::new(|| {
    format!("('{}')", Vec::from_iter(Kind::VARIANTS.iter().map(|kind| kind.as_str())).join("', '"))
});

pub(crate) async fn all(conn: &mut Conn<'_>) -> Result<Vec<Registered>> {
    Sql::new(
        "SELECT o.name, o.kind, o.sequence, o.versions, o.lanes, o.declared_mode, o.sync_obstacle, o.details,
            o.paused, t.id AS live_track, (SELECT revision FROM ensue._revision) AS revision,
            o.switch_mode, o.switch_by, o.switch_at
        FROM ensue._observers o JOIN ensue._tracks t ON t.observer = o.name AND t.role = 'live'
        WHERE o.kind IN {kinds} ORDER BY o.name",
    )
    .verbatim("kinds", &KINDS)
    .all(conn, |row| {
        Ok(Registered {
            declared: Declaration {
                name: row.named("name")?,
                kind: row.named("kind")?,
                sequence: row.named("sequence")?,
                versions: row.json_named("versions")?,
                lanes: row.named("lanes")?,
                mode: row.maybe_named("declared_mode")?,
                sync_obstacle: row.maybe_named("sync_obstacle")?,
                details: row.json_named("details")?,
            },
            paused: row.named("paused")?,
            live_track: row.named("live_track")?,
            revision: row.named("revision")?,
            switch: match row.maybe_named("switch_mode")? {
                Some(mode) => {
                    Some(record!(Switch { mode, by: row.named("switch_by")?, at: row.named("switch_at")? }))
                }
                None => None,
            },
        })
    })
    .await
}

/// Returns the kind that a name has, even if this release does not know that kind.
pub(crate) async fn kind_of(conn: &mut Conn<'_>, name: &str) -> Result<Option<String>> {
    let sql = Sql::new("SELECT kind FROM ensue._observers WHERE name = {name}");
    sql.bind("name", name).first(conn, |row| row.get()).await
}

pub(crate) async fn declare(conn: &mut Conn<'_>, declared: &Declaration) -> Result<()> {
    let versions = serde_json::json!(declared.versions).to_string();
    Sql::new(
        "INSERT INTO ensue._observers (name, kind, sequence, versions, lanes, declared_mode, sync_obstacle, details)
        VALUES ({name}, {kind}, {sequence}, {versions}, {lanes}, {mode}, {obstacle}, {details})
        ON CONFLICT (name) DO UPDATE SET versions = excluded.versions, lanes = excluded.lanes,
            declared_mode = excluded.declared_mode, sync_obstacle = excluded.sync_obstacle, details = excluded.details",
    )
    .bind("name", &declared.name)
    .bind("kind", declared.kind.as_str())
    .bind("sequence", &declared.sequence)
    .bind("versions", &versions)
    .bind("details", &serde_json::json!(declared.details).to_string())
    .bind("lanes", declared.lanes)
    .bind("mode", declared.mode.map(Mode::as_str))
    .bind("obstacle", declared.sync_obstacle.as_deref())
    .execute(conn)
    .await
    .map(drop)
}

/// Returns the position after which publishers first had the code for a name that is only now being registered, if any
/// had. It deletes their records.
pub(super) async fn take_early_start(conn: &mut Conn<'_>, declared: &Declaration) -> Result<Option<i64>> {
    let sql = Sql::new(
        "DELETE FROM ensue._early_starts WHERE name = {name} AND sequence = {sequence} RETURNING starts_after",
    );
    let sql = sql.bind("name", &declared.name).bind("sequence", &declared.sequence);
    Ok(sql.all(conn, |row| row.get::<i64>()).await?.into_iter().min())
}

pub(crate) async fn set_paused(conn: &mut Conn<'_>, name: &str, paused: bool) -> Result<()> {
    let sql = Sql::new("UPDATE ensue._observers SET paused = {paused} WHERE name = {name}");
    sql.bind("name", name).bind("paused", paused).execute(conn).await.map(drop)
}

pub(crate) async fn set_switch(conn: &mut Conn<'_>, name: &str, mode: Option<Mode>, by: &str) -> Result<()> {
    Sql::new(
        "UPDATE ensue._observers SET switch_mode = {mode}, switch_by = {by}, switch_at = {now} WHERE name = {name}",
    )
    .bind("name", name)
    .bind("mode", mode.map(Mode::as_str))
    .bind("by", by)
    .execute(conn)
    .await
    .map(drop)
}

pub(crate) async fn delete(conn: &mut Conn<'_>, name: &str) -> Result<()> {
    for sql in [
        "DELETE FROM ensue._observers WHERE name = {name}",
        "DELETE FROM ensue._version_wants WHERE reducer = {name}",
        "DELETE FROM ensue._early_starts WHERE name = {name}",
    ] {
        Sql::new(sql).bind("name", name).execute(conn).await?;
    }
    Ok(())
}

/// Raises the revision, which tells every process that something has changed.
///
/// The revision's row stays locked until the transaction ends, which keeps other changes out. So a change that checks
/// something before it writes calls this first.
pub(crate) async fn raise_revision(conn: &mut Conn<'_>) -> Result<()> {
    Sql::new("UPDATE ensue._revision SET revision = revision + 1").execute(conn).await.map(drop)
}

/// Whether the connection sees what is committed now, and not a snapshot from when its transaction began.
pub(crate) async fn sees_latest_commits(conn: &mut Conn<'_>) -> Result<bool> {
    let sql =
        Sql::new("SELECT {pg: current_setting('transaction_isolation') = 'read committed'} {sqlite: TRUE}");
    sql.value(conn).await
}
