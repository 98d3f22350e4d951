//! What an operator sees of timers, and does with them.

use ensue::{
    TimerRule,
    model::{AuditAction, AuditFilter, ConcernCause, TimerFilter},
};

use super::support::*;

tests![
    timers_are_listed_by_due_time_with_filters_and_pages,
    a_search_by_type_goes_on_in_bounded_steps,
    an_operator_fires_and_cancels_and_is_audited,
    a_waiting_timer_is_no_concern_and_an_overdue_one_says_why,
];

async fn timers_are_listed_by_due_time_with_filters_and_pages(world: World) {
    let rule = TimerRule::new("idle", MINUTE * 150, "note.idle").events(["touched"]);
    let ensue = world.builder().timer(rule).build().await.unwrap();
    let start = ensue.now();
    for (name, hours) in [("A3", 3), ("B1", 1), ("A2", 2), ("B2", 2), ("C4", 4)] {
        ensue.publish(note(name)).at(start + HOUR * hours).timer(name).await.unwrap();
    }
    let long = format!(r#""{}""#, "é".repeat(400));
    publish_json(&ensue, &[("touched", "A", &long)]).await;
    ensue.drain().await.unwrap();

    let listed = async |filter: TimerFilter| {
        let (mut names, mut after) = (Vec::new(), None::<String>);
        loop {
            let page = ensue.operator().timers(&filter, after.as_deref(), 2).await.unwrap();
            names.extend(page.timers.into_iter().map(|timer| timer.name.or(timer.rule).unwrap()));
            after = page.next;
            if after.is_none() {
                return names;
            }
        }
    };
    let all = TimerFilter::default;
    assert_eq!(listed(all()).await, ["B1", "A2", "B2", "idle", "A3", "C4"]);
    assert_eq!(listed(all().stream("A")).await, ["A2", "idle", "A3"]);
    assert_eq!(listed(all().rule("idle")).await, ["idle"]);
    assert_eq!(listed(all().event_type("note.i*")).await, ["idle"]);
    assert_eq!(listed(all().name("B2")).await, ["B2"]);
    assert_eq!(listed(all().name("A")).await, [""; 0]);
    assert_eq!(listed(all().name("B2").stream("A")).await, [""; 0]);
    assert_eq!(listed(all().since(start + HOUR * 2).until(start + HOUR * 3)).await, ["A2", "B2", "idle"]);

    let cut = timers(&ensue).await.remove(3);
    assert_eq!((cut.data.unwrap().chars().count(), cut.data_cut), (300, true));
    assert_eq!(ensue.operator().timer(cut.id).await.unwrap().data, Some(long));
    for (filter, after, cause) in [
        (all().rule("idel"), None, "did you mean `idle`?"),
        (all().stream("\0"), None, "NUL"),
        (all().event_type("a*b"), None, "is not a pattern"),
        (all(), Some("7"), "is not the `next` of a page"),
    ] {
        assert!(ensue.operator().timers(&filter, after, 1).await.unwrap_err().to_string().contains(cause));
    }
}

async fn a_search_by_type_goes_on_in_bounded_steps(world: World) {
    let ensue = world.bare().await;
    world
        .sql(
            "INSERT INTO ensue._timers (rule, due_at, set_at, sequence, source, id, type)
             WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 100100)
             SELECT 0, 5000000000000000 + n / 1000, 0, 'main', 'ensue', CAST(n AS text), CASE n WHEN 60000 THEN 'rare' ELSE 'a' END
             FROM numbers",
        )
        .await;
    let (filter, mut after, mut found) =
        (TimerFilter::default().event_type("rare"), None::<String>, Vec::new());
    for _ in 0..3 {
        let page = ensue.operator().timers(&filter, after.as_deref(), 10).await.unwrap();
        found.push(page.timers.len());
        after = page.next;
    }
    assert_eq!((found, after), (vec![0, 1, 0], None));

    let (quick, exact) =
        (ensue.operator().status().await.unwrap(), ensue.operator().exact_status().await.unwrap());
    assert_eq!((quick.timers.pending, quick.timers.pending_cut), (100_000, true));
    assert_eq!((exact.timers.pending, exact.timers.pending_cut), (100_100, false));
}

async fn an_operator_fires_and_cancels_and_is_audited(world: World) {
    let ensue = world.bare().await;
    ensue.publish(note("A1")).after(HOUR).timer("first").await.unwrap();
    ensue.publish(note("A2").causation_id("cause")).after(HOUR * 2).await.unwrap();
    let ([first, second], ada) =
        (<[_; 2]>::try_from(timers(&ensue).await).unwrap(), ensue.operator().by("ada"));

    assert_eq!(ada.fire_timer(second.id).await.unwrap().id, "A2");
    let meta = ensue.read(..).await.unwrap().remove(0).meta;
    assert!(meta.time() <= meta.recorded_at() && meta.causation_id() == Some("cause"));
    ada.cancel_timer(first.id).await.unwrap();
    assert!(matches!(ada.cancel_timer(second.id).await, Err(Error::NotFound(_))));
    assert!(matches!(ada.fire_timer(first.id).await, Err(Error::NotFound(_))));
    pass(&ensue, HOUR * 3).await;
    assert_eq!(ids(&ensue).await, ["A2"]);

    let audit = ada.audit(&AuditFilter::default().by("ada"), None, 10).await.unwrap();
    assert_eq!(
        Vec::from_iter(audit.iter().map(|entry| entry.action)),
        [AuditAction::TimerCancelled, AuditAction::TimerFired]
    );
    assert!(audit[0].what.starts_with("cancelled the timer first for note.made on A, which was due at"));
}

async fn a_waiting_timer_is_no_concern_and_an_overdue_one_says_why(world: World) {
    let ensue = world.with(recorder()).await;
    let due_at = ensue.publish(note("A1")).after(HOUR).await.unwrap().due_at;
    let worker = Worker::start(&ensue);
    until(vec![], async || ensue.operator().status().await.unwrap().concerns()).await;
    let figures = ensue.operator().status().await.unwrap().timers;
    assert_eq!(
        (figures.pending, figures.next_due_at, queue(&ensue, "recorder").await),
        (1, Some(due_at), [0; 5])
    );
    worker.stop().await;

    ensue.publish(note("B1")).at(Default::default()).await.unwrap();
    ensue.advance(HOUR * 3).await.unwrap();
    assert_eq!(
        concerns(&ensue, ConcernCause::Overdue).await,
        ["2 timers are overdue, the first by 3 h: no worker is alive."]
    );
    assert!(timers(&ensue).await.iter().all(|timer| timer.overdue));

    let (refuse, allow) = match ON_POSTGRES {
        true => (
            "CREATE FUNCTION public.refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
             CREATE TRIGGER refuse BEFORE INSERT ON ensue._events EXECUTE FUNCTION public.refuse()",
            "DROP TRIGGER refuse ON ensue._events",
        ),
        false => ("CREATE TRIGGER refuse BEFORE INSERT ON ensue._events BEGIN SELECT RAISE(ABORT, 'not today'); END", "DROP TRIGGER refuse"),
    };
    world.sql(refuse).await;
    let _worker = Worker::start(&ensue);
    until_overdue(&ensue, "its worker cannot fire timers: error returned from database: not today.").await;
    assert_eq!(status(&ensue, "recorder").await.trouble, None);
    world.sql(allow).await;
    until(2, async || world.effect_count().await).await;
    assert_eq!(concerns(&ensue, ConcernCause::Overdue).await, [""; 0]);
}
