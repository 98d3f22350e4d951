//! Runs a worker until nothing is left that could be done now.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::sync::watch;

use ensue_model::Kind;

use crate::{
    Operator, Result,
    db::{Conn, Row, Rows, Sql},
    handler::guard,
    log::{
        events,
        guards::{self, GuardedType},
    },
    poller::Pollers,
    runtime::{
        Engine,
        queue::undeployed,
        registry::observers,
        signals::IdleReports,
        tracks::{self, Track, TrackRole},
        worker::{self, Scope},
    },
    schedule::Schedules,
    sink::Sinks,
};

pub(super) async fn drain(Operator { engine, .. }: Operator) -> Result<()> {
    let (report, mut reports) = watch::channel(IdleReports::default());
    let until_idle = async {
        loop {
            {
                let conn = &mut engine.store.connect().await?;
                let runnable = Runnable::find(&engine, conn).await?;
                let (all_polled, parked) = {
                    let reports = reports.borrow_and_update();
                    (
                        runnable.pollers.iter().all(|track| reports.finished_pass.contains(track)),
                        reports.parked.clone(),
                    )
                };
                // This check comes before `are_idle`, since a message that is resumed becomes one that is due.
                let resumes = resumes_any(&engine, conn, &runnable.observers).await?;
                let lacking = guards_lacked(&engine, conn).await?;
                let is_idle = all_polled && !resumes && are_idle(conn, runnable, &parked, &lacking).await?;
                // A lane withdraws its report before it does anything. So if no report has changed, the reports were
                // true all through the query.
                if is_idle && !reports.has_changed().unwrap_or(false) {
                    return Ok(());
                }
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    worker::run_during(&engine, Scope::Test(report), until_idle).await
}

/// Returns whether one of these tracks has an undeployed message that this program has the code for, and so will
/// resume.
async fn resumes_any(engine: &Engine, conn: &mut Conn<'_>, runnable: &[i64]) -> Result<bool> {
    let waiting = undeployed::by_track(conn).await?;
    if waiting.is_empty() {
        return Ok(false);
    }
    let (registered, mut tracks) = (observers::all(conn).await?, tracks::all(conn).await?);
    tracks.retain(|track| runnable.contains(&track.id) && track.role != TrackRole::Backfilled);
    Ok(tracks.iter().any(|track| {
        // Under another release's condition, a message that is resumed may only go back to the journal.
        let code = engine.program.code_for(track).filter(|code| {
            let in_force = registered.iter().find(|one| one.live_track == track.id);
            code.kind == Kind::Reducer
                || in_force.is_none_or(|one| {
                    one.declared.versions.iter().all(|version| version.definition == code.definition)
                })
        });
        let types = waiting.get(&track.id);
        code.zip(types).is_some_and(|(code, types)| types.iter().any(|(one, _)| code.filter.matches(one)))
    }))
}

/// Returns the guarded types that this program cannot run the guard on. Their timers wait for another program.
async fn guards_lacked(engine: &Engine, conn: &mut Conn<'_>) -> Result<Vec<GuardedType>> {
    let mut all = guards::all(conn).await?;
    all.retain(|one| {
        !guard::all(&engine.program).any(|own| own.name == one.guard && own.filter.matches(&one.pattern))
    });
    Ok(all)
}

/// The tracks that this program has the code for, and that are not paused.
#[derive(Default)]
struct Runnable {
    pollers: Vec<i64>,
    observers: Vec<i64>,
    schedules: Vec<i64>,
    /// Each sink's track, with the track of a generation that it is to mirror, and whether that is the hot generation.
    sinks: Vec<(i64, i64, bool)>,
}

impl Runnable {
    async fn find(engine: &Arc<Engine>, conn: &mut Conn<'_>) -> Result<Self> {
        let (registered, tracks) = (observers::all(conn).await?, tracks::all(conn).await?);
        let is_paused = |track: &Track| {
            track.paused || registered.iter().any(|one| one.declared.name == track.observer && one.paused)
        };
        let is_fed = |track: &&Track| {
            !matches!(track.role, TrackRole::Retired | TrackRole::Dropped | TrackRole::Backfilling)
        };
        let (program, mut found) = (&engine.program, Self::default());
        for track in tracks.iter().filter(is_fed).filter(|track| !is_paused(track)) {
            if program.code_for(track).is_some() {
                found.observers.push(track.id);
            } else if program.feature::<Pollers>().get(&track.observer).is_some() {
                found.pollers.push(track.id);
            } else if program.feature::<Schedules>().has(&track.observer) {
                found.schedules.push(track.id);
            } else if let Some(mirror) = program.feature::<Sinks>().get(&track.observer) {
                let sources = tracks.iter().filter(is_fed).filter(|source| source.observer == mirror.reducer);
                let sources = sources.map(|source| (track.id, source.id, source.role == TrackRole::Live));
                found.sinks.extend(sources.filter(|(.., is_hot)| *is_hot || mirror.switches));
            }
        }
        Ok(found)
    }
}

/// Returns whether these tracks have nothing left that they could do now, and no timer can fire.
///
/// The query is one statement, so that it sees one snapshot. A handler's follow-up events are committed before its
/// cursor moves, so a snapshot that has the moved cursor also has those events.
///
/// A replay of an empty log moves no cursor. But it must record that it has caught up before it can be swapped in, so
/// the query waits for that too.
///
/// A statement reads the clock before it takes its snapshot, so a message or a timer that has just been made due can
/// seem to lie in the future. The query therefore returns their times, to be compared with a later reading.
async fn are_idle(
    conn: &mut Conn<'_>,
    Runnable { observers, schedules, sinks, .. }: Runnable,
    parked: &HashMap<i64, i64>,
    lacked_guards: &[GuardedType],
) -> Result<bool> {
    let parked =
        Rows::default().ints("lane", parked.keys().copied()).ints("idle_until", parked.values().copied());
    let sinks = Rows::default()
        .ints("sink", sinks.iter().map(|(sink, ..)| *sink))
        .ints("source", sinks.iter().map(|(_, source, _)| *source))
        .ints("hot", sinks.iter().map(|(.., is_hot)| i64::from(*is_hot)));
    let query = Sql::new(
        "WITH wanted AS (
            SELECT track AS id FROM ensue._lanes WHERE track IN (SELECT id FROM {tracks} g) AND trouble IS NULL
        )
        SELECT {pg: NOT EXISTS (SELECT 1 FROM ensue._events WHERE position IS NULL) AND} NOT EXISTS (
            SELECT 1 FROM ensue._lanes l JOIN ensue._tracks t ON t.id = l.track
            JOIN ensue._observers o ON o.name = t.observer LEFT JOIN ensue._heads s ON s.name = o.sequence
            LEFT JOIN {parked} p ON p.lane = l.id
            WHERE t.id IN (SELECT id FROM wanted)
                AND (coalesce(p.idle_until, l.cursor) < coalesce(t.ends_at, s.head)
                    OR t.role = 'cold' AND NOT l.caught_up)
        ) AND NOT EXISTS (
            SELECT 1 FROM ensue._queue WHERE track IN (SELECT id FROM wanted) AND state = 'running'
        ) AND NOT EXISTS (
            SELECT 1 FROM ensue._schedules s JOIN ensue._lanes l ON l.track = s.track AND l.trouble IS NULL
            WHERE s.track IN (SELECT id FROM {schedules} g) AND s.next_tick <= {now}
         ) AND NOT EXISTS (
            SELECT 1 FROM {sinks} s JOIN ensue._lanes l ON l.track = s.sink AND l.trouble IS NULL
            LEFT JOIN ensue._copies c ON c.sink = s.sink AND c.source = s.source
            WHERE c.id IS NULL OR c.seeded_to IS NOT NULL OR s.hot = 1 AND NOT c.shown
                OR EXISTS (SELECT 1 FROM ensue._unsent u WHERE u.sink = c.sink AND u.copy = c.id AND u.refusal IS NULL)
        ) AS is_at_rest, {next_firing} AS next_firing,
        (SELECT min(due_at) FROM ensue._queue WHERE track IN (SELECT id FROM wanted)) AS next_run",
    )
    .rows("sinks", sinks)
    .rows("parked", parked)
    .rows("tracks", Rows::default().ints("id", observers))
    .rows("schedules", Rows::default().ints("id", schedules))
    .next_firing("SELECT id FROM wanted", lacked_guards);
    let read = |row: &mut Row| {
        let times: [Option<i64>; 2] = [row.maybe_named("next_firing")?, row.maybe_named("next_run")?];
        Ok((row.named("is_at_rest")?, times.into_iter().flatten().min()))
    };
    Ok(match query.one(conn, read).await? {
        (true, Some(due)) => due > events::now(conn).await?.timestamp_micros(),
        (is_at_rest, _) => is_at_rest,
    })
}
