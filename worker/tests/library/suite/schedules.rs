//! Schedules, which publish at the times of a cron expression.

use std::collections::BTreeMap;

use ensue::{
    Missed, Schedule,
    chrono::{DateTime, Datelike, DurationRound, TimeDelta, Timelike, Utc},
    model::{AuditAction, AuditFilter, ConcernCause, ScheduleStatus},
};

use super::support::*;

tests![
    three_workers_with_restarts_publish_each_tick_once_through_a_year,
    a_running_worker_publishes_each_tick_with_its_time_and_data,
    after_downtime_missed_decides,
    a_short_gap_misses_nothing,
    a_changed_expression_never_floods,
    an_event_over_the_size_limit_is_refused_at_the_start,
    an_operator_pauses_fires_and_forgets_a_schedule,
];

const DAY: Duration = Duration::from_secs(24 * 3600);

fn schedule(name: &str, cron: &str) -> Schedule {
    Schedule::new(name, cron, NewEvent::new(name))
}

/// Builds a program whose clock stands at half past an hour, and whose schedules have no tick that is due.
async fn at_half_past(world: &World, schedules: impl IntoIterator<Item = Schedule>) -> Ensue<Db> {
    let ensue = schedules.into_iter().fold(world.builder(), Builder::schedule).build().await.unwrap();
    let next_hour = ensue.now().duration_trunc(TimeDelta::hours(1)).unwrap() + HOUR;
    pass(&ensue, (next_hour + MINUTE * 30 - ensue.now()).to_std().unwrap()).await;
    ensue
}

/// The times of a schedule's events after a time.
async fn ticks(ensue: &Ensue<Db>, name: &str, after: DateTime<Utc>) -> Vec<DateTime<Utc>> {
    let own = ensue.read(..).await.unwrap().into_iter().filter(|event| event.meta.event_type() == name);
    own.map(|event| event.meta.time()).filter(|time| *time > after).collect()
}

async fn figures(ensue: &Ensue<Db>, name: &str) -> ScheduleStatus {
    ensue.operator().status().await.unwrap().schedules.into_iter().find(|one| one.name == name).unwrap()
}

async fn three_workers_with_restarts_publish_each_tick_once_through_a_year(world: World) {
    let program = async || {
        let berlin = |name, cron| schedule(name, cron).zone("Europe/Berlin").missed(Missed::All);
        let builder = world.builder().lease(Duration::from_millis(500));
        builder
            .schedule(berlin("nightly", "30 2 * * *"))
            .schedule(berlin("hourly", "0 * * * *"))
            .build()
            .await
            .unwrap()
    };
    let programs = [program().await, program().await, program().await];
    let (start, mut workers) = (programs[0].now(), Vec::from_iter(programs.iter().map(Worker::start)));
    for step in 0..37 {
        for program in &programs {
            program.advance(DAY * 10).await.unwrap();
        }
        let worker = std::mem::replace(&mut workers[step % 3], Worker::start(&programs[step % 3]));
        if step % 5 == 0 {
            worker.crash().await
        } else {
            worker.stop().await
        }
        for name in ["nightly", "hourly"] {
            until(true, async || figures(&programs[0], name).await.next_tick > Some(programs[0].now())).await;
        }
    }

    let hourly = ticks(&programs[0], "hourly", start).await;
    assert!(
        hourly.len() >= 370 * 24 && hourly.windows(2).all(|pair| pair[1] - pair[0] == TimeDelta::hours(1))
    );
    // In UTC, 02:30 is at 01:30 in winter and 00:30 in summer. On the night that lacks it, the tick is at the change.
    let nightly = ticks(&programs[0], "nightly", start).await;
    assert!(
        nightly.len() >= 369
            && nightly.windows(2).all(|pair| pair[0].date_naive().succ_opt() == Some(pair[1].date_naive()))
    );
    let mut times = BTreeMap::new();
    for tick in &nightly[..365] {
        let last_sunday = |month| {
            (25..=31).find_map(|day| {
                let date = tick.date_naive().with_day(1)?.with_month(month)?.with_day(day)?;
                (date.weekday().num_days_from_sunday() == 0).then_some(date)
            })
        };
        let (date, spring, autumn) = (tick.date_naive(), last_sunday(3).unwrap(), last_sunday(10).unwrap());
        let expected = match date {
            _ if date == spring => (1, 0),
            _ if spring < date && date <= autumn => (0, 30),
            _ => (1, 30),
        };
        assert_eq!((tick.hour(), tick.minute()), expected, "{tick}");
        *times.entry(expected).or_insert(0) += 1;
    }
    assert_eq!(times.len(), 3);
}

async fn a_running_worker_publishes_each_tick_with_its_time_and_data(world: World) {
    let every_second =
        Schedule::new("beat", "* * * * * *", Note { stream: "A".to_owned() }).sequence("beats");
    let ensue = world.builder().schedule(every_second).build().await.unwrap();
    let _worker = Worker::start(&ensue);
    until(true, async || figures(&ensue, "beat").await.published >= 3).await;
    let events = ensue.read_stream("A", ..).sequence("beats").await.unwrap();
    for (event, seconds) in events.iter().zip(0..) {
        let (meta, tick) = (&event.meta, events[0].meta.time() + TimeDelta::seconds(seconds));
        assert_eq!((meta.time(), meta.id()), (tick, &*format!("beat@{}", tick.format("%FT%TZ"))));
        assert!(meta.recorded_at() >= tick && event.json() == Some(r#"{"stream":"A"}"#));
    }
    assert!(events.len() >= 3);
}

async fn after_downtime_missed_decides(world: World) {
    let hourly = |name, missed| schedule(name, "@hourly").missed(missed);
    let graceful = hourly("graceful", Missed::Skip).grace(MINUTE * 45);
    let ensue = at_half_past(
        &world,
        [schedule("latest", "0 * * * *"), hourly("all", Missed::All), hourly("skip", Missed::Skip), graceful],
    )
    .await;
    let (start, before) = (ensue.now(), figures(&ensue, "skip").await.skipped);
    pass(&ensue, HOUR * 5).await;

    for (name, hours, skipped) in
        [("latest", &[4][..], 4), ("all", &[0, 1, 2, 3, 4], 0), ("skip", &[], 5), ("graceful", &[4], 4)]
    {
        let found = ticks(&ensue, name, start).await.into_iter().map(|tick| (tick - start).num_hours());
        assert_eq!(Vec::from_iter(found), hours, "{name}");
        let figures = figures(&ensue, name).await;
        assert_eq!(figures.last_skip.map_or(0, |skip| skip.count), skipped, "{name}");
        assert_eq!((figures.next_tick.unwrap() - start).num_hours(), 5);
    }
    assert_eq!(figures(&ensue, "skip").await.skipped - before, 5);
    let texts = concerns(&ensue, ConcernCause::SkippedTicks).await;
    assert_eq!(
        texts[2],
        "The schedule skip has skipped 5 ticks that came while it was paused or had no worker, from 4 h ago."
    );
    ensue.advance(HOUR * 2).await.unwrap();
    assert_eq!(concerns(&ensue, ConcernCause::SkippedTicks).await, [""; 0]);
    assert_eq!(
        concerns(&ensue, ConcernCause::Overdue).await[0],
        "The schedule all is overdue by 90 min: no worker is alive."
    );
}

async fn a_short_gap_misses_nothing(world: World) {
    let often = schedule("often", "*/5 * * * *").missed(Missed::Skip).grace(HOUR);
    let ensue = at_half_past(&world, [often]).await;
    let start = ensue.now();
    pass(&ensue, MINUTE * 21).await;
    assert_eq!(ticks(&ensue, "often", start).await.len(), 4);
}

async fn a_changed_expression_never_floods(world: World) {
    let all = |cron| schedule("report", cron).missed(Missed::All);
    let old = world.builder().schedule(all("0 0 29 2 *")).build().await.unwrap();
    // The schedule was registered long ago, and has missed every tick since the leap day of 2020.
    world.sql("UPDATE ensue._schedules SET next_tick = 1582934400000000").await;
    world.builder().schedule(all(" 0  0 29 feb * ").zone("utc")).build().await.unwrap();
    assert_eq!(
        figures(&old, "report").await.next_tick.unwrap().year(),
        2020,
        "another spelling is no change"
    );

    let start = old.now();
    let new = world.builder().schedule(all("* * * * *")).build().await.unwrap();
    pass(&new, MINUTE * 3).await;
    let ticks = ticks(&new, "report", Default::default()).await;
    assert!((4..10).contains(&ticks.len()) && ticks[1] > start, "{ticks:?}");
    assert!(
        ticks[0].year() >= 2024 && (ticks[0].month(), ticks[0].day()) == (2, 29),
        "the latest old tick is kept"
    );
    assert!(concerns(&new, ConcernCause::SkippedTicks).await[0].ends_with("since its times were changed."));
}

async fn an_operator_pauses_fires_and_forgets_a_schedule(world: World) {
    let ensue = at_half_past(&world, [schedule("report", "0 * * * *")]).await;
    let (start, ada) = (ensue.now(), ensue.operator().by("ada"));
    ada.pause("report").await.unwrap();
    pass(&ensue, HOUR * 3).await;
    assert_eq!(ticks(&ensue, "report", start).await, [start; 0]);
    assert_eq!(concerns(&ensue, ConcernCause::Paused).await, ["The schedule report is paused."]);
    assert_eq!(concerns(&ensue, ConcernCause::Overdue).await, [""; 0]);

    let before = figures(&ensue, "report").await;
    ada.fire_schedule("report").await.unwrap();
    let after = figures(&ensue, "report").await;
    assert_eq!(
        (after.published, after.last_tick, after.next_tick),
        (before.published + 1, before.last_tick, before.next_tick)
    );
    ada.resume("report").await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(ticks(&ensue, "report", start).await.len(), 2);

    ada.forget("report").await.unwrap();
    assert_eq!(world.number("SELECT count(*) FROM ensue._schedules").await, 0);
    let audit = ada.audit(&AuditFilter::default().name("report"), None, 10).await.unwrap();
    let expected =
        [AuditAction::Forgotten, AuditAction::Resumed, AuditAction::ScheduleFired, AuditAction::Paused];
    assert_eq!(Vec::from_iter(audit.iter().map(|entry| entry.action)), expected);
}

async fn an_event_over_the_size_limit_is_refused_at_the_start(world: World) {
    let large = Schedule::new("report", "@daily", NewEvent::new("a").data(&"x".repeat(2000)));
    let refusal = world.builder().max_event_size(1024).schedule(large).build().await.err().unwrap();
    assert!(
        refusal.to_string().starts_with("schedule `report`: data and attributes are 2002 bytes"),
        "{refusal}"
    );
}
