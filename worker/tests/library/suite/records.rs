use ensue::model::{AuditFilter, Period};

use super::support::*;

tests![
    work_and_failures_are_counted_and_charted,
    the_audit_says_who_did_what_to_which,
    workers_are_listed_with_their_lanes,
];

async fn charted(ensue: &Ensue<Db>, observer: Option<&str>, period: Period) -> (usize, u64, u64) {
    let chart = ensue.operator().activity(observer, period).await.unwrap();
    (chart.len(), chart.iter().map(|one| one.done).sum(), chart.iter().map(|one| one.failures).sum())
}

async fn work_and_failures_are_counted_and_charted(world: World) {
    let second = Handler::new("second").on(async |_: Note, _: Context<'_, Db>| Ok::<_, Failure>(()));
    let ensue = world.builder().handler(recorder()).handler(second).build().await.unwrap();
    world.script.fail("B1");
    publish(&ensue, &["A1", "A2", "B1"]).await;
    ensue.drain().await.unwrap();

    let figures = status(&ensue, "recorder").await;
    assert_eq!((figures.runs, figures.failures, figures.recent.done.iter().sum::<u64>()), (3, 1, 2));
    assert_eq!(figures.recent.mean_run_micros, Some(figures.run_micros / 3));
    assert!(figures.run_micros > 0);
    assert_eq!(charted(&ensue, Some("recorder"), Period::Hour).await, (60, 2, 1));
    assert_eq!(charted(&ensue, None, Period::Hour).await, (60, 5, 1));

    ensue.advance(2 * HOUR).await.unwrap();
    assert_eq!(charted(&ensue, None, Period::Hour).await, (60, 0, 0));
    assert_eq!(charted(&ensue, None, Period::Day).await, (72, 5, 1));
    ensue.advance(24 * HOUR).await.unwrap();
    let worker = Worker::start(&ensue);
    until(0, async || world.number("SELECT count(*) FROM ensue._activity").await).await;
    worker.stop().await;
}

async fn the_audit_says_who_did_what_to_which(world: World) {
    let count = |_: Note, _: &Metadata, count: Option<u32>| count.unwrap_or(0) + 1;
    let builder = world.builder().handler(recorder()).reducer(Reducer::<u32>::new("counts").on(count));
    let ensue = builder.build().await.unwrap();
    let operator = ensue.operator().by("the night shift");
    world.script.fail("A1");
    publish(&ensue, &["A1"]).await;
    operator.replay("counts").await.unwrap();
    ensue.drain().await.unwrap();
    operator.swap("counts", false).await.unwrap();
    // It names no observer, and is in the audit of the one that it touched. The next finds nothing, and leaves no entry.
    operator.discard(&JournalFilter::default().key("A")).await.unwrap();
    operator.discard(&JournalFilter::observer("recorder")).await.unwrap();
    operator.pause("recorder").await.unwrap();

    let entries = operator.audit(&AuditFilter::default(), None, 10).await.unwrap();
    assert_eq!(
        Vec::from_iter(entries.iter().map(|entry| entry.action.as_str())),
        ["paused", "messages_discarded", "swapped", "replay_started"]
    );

    let listed = async |filter: AuditFilter, before| {
        let entries = operator.audit(&filter, before, 10).await.unwrap();
        assert!(entries.iter().all(|entry| entry.by == "the night shift"));
        Vec::from_iter(entries.into_iter().map(|entry| entry.what))
    };
    assert_eq!(
        listed(AuditFilter::default().action(ensue::model::AuditAction::Paused), None).await,
        ["paused recorder"]
    );
    assert_eq!(
        listed(AuditFilter::default().name("recorder"), None).await,
        ["paused recorder", "discarded 1 message of recorder with the key A"]
    );
    assert_eq!(listed(AuditFilter::default().swaps(true), None).await, ["swapped in generation 2 of counts"]);
    assert_eq!(listed(AuditFilter::default(), Some(2)).await, ["started a replay of counts, version 1"]);
}

async fn workers_are_listed_with_their_lanes(world: World) {
    let ensue = world.with(recorder().lanes(2)).await;
    let (operator, worker) = (ensue.operator(), Worker::start(&ensue));
    let lanes = async || {
        let lanes = operator.workers().await.unwrap().into_iter().flat_map(|worker| worker.lanes);
        Vec::from_iter(
            lanes.map(|lane| format!("{} {}/{} {:?}", lane.name, lane.number, lane.out_of, lane.behind)),
        )
    };
    until(["recorder 0/2 Some(0)", "recorder 1/2 Some(0)"], lanes).await;
    let listed = operator.workers().await.unwrap().remove(0);
    assert_eq!((listed.alive, listed.process, listed.host.is_empty()), (true, std::process::id(), false));

    worker.stop().await;
    assert_eq!(operator.workers().await.unwrap(), []);
}
