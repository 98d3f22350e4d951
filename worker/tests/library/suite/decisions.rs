//! Decisions, and the snapshots that they load from.

use std::sync::mpsc;

use ensue::{DecisionError, Retention, testing::given_aggregate};
use futures_util::{FutureExt, future::join_all};

use super::support::*;

tests![
    a_decision_gives_the_new_state_or_the_users_own_error,
    a_decision_that_loses_a_race_decides_again_on_the_new_state,
    racing_decisions_all_go_through,
    a_decision_in_a_transaction_sees_it_and_is_undone_with_it,
    a_decision_in_a_handler_commits_with_the_run_in_both_modes,
    a_decision_with_an_id_is_made_once,
    one_id_serves_decisions_on_several_streams,
    a_decision_whose_id_is_taken_stores_nothing,
    a_decision_stores_no_event_that_would_spoil_its_stream,
    a_decision_whose_event_an_upcast_fails_on_leaves_nothing_in_the_transaction,
    crossing_transfers_that_lock_both_streams_never_deadlock,
    a_decision_names_what_is_wrong_with_its_stream,
    a_snapshot_leaves_only_the_tail_to_fold,
    a_snapshot_of_other_code_or_upcasts_is_passed_over,
    a_generation_that_a_rollback_left_is_a_snapshot_only_if_an_aggregate_built_it,
    a_snapshot_that_lacks_a_discarded_event_is_passed_over,
    a_pruned_stream_loads_only_from_a_snapshot_that_has_all_of_it,
    given_when_then_checks_a_decision,
];

fn balances() -> Reducer<Balance> {
    Reducer::aggregate("balances")
}

/// Returns a stream's balance, and how many events were read to find it.
async fn loaded(ensue: &Ensue<Db>, stream: &str) -> (i64, u32) {
    let Balance { cents, folded } = ensue.load(stream).await.unwrap().state;
    (cents, folded)
}

async fn a_decision_gives_the_new_state_or_the_users_own_error(world: World) {
    let ensue = world.bare().await;
    ensue.publish_all([paid_in("A", 100), note("A1"), paid_in("B", 5)]).await.unwrap();
    let decided = ensue.decide("A", pay_out(70)).await.unwrap();
    assert_eq!((decided.state.cents, decided.version, decided.published.events[0].version), (30, 3, Some(3)));
    assert_eq!(refusal(ensue.decide("A", pay_out(70)).await), Short(40));
    assert_eq!(refusal(ensue.decide("A", pay_out(1)).sequence("other").await), Short(1));
    ensue.decide("A", pay_in(9)).sequence("other").await.unwrap();
    assert_eq!(ensue.load::<Balance>("A").sequence("other").await.unwrap().state.cents, 9);

    let nothing = ensue.decide("A", |_: &Balance| Ok::<_, Short>(None)).await.unwrap();
    assert_eq!((nothing.version, nothing.published.events.len()), (3, 0));
    let last = ensue.read_stream("A", 3..).await.unwrap();
    assert_eq!(Vec::from_iter(last.iter().map(RecordedEvent::json)), [Some(r#"{"cents":70}"#)]);
    assert_eq!(last[0].decode_event::<Payment>().unwrap(), Payment::Out { cents: 70 });
}

async fn a_decision_that_loses_a_race_decides_again_on_the_new_state(world: World) {
    let ensue = world.bare().await;
    for (stream, rival, outcome) in [("A", 10, Ok(20)), ("B", 50, Err(Short(20)))] {
        ensue.publish(paid_in(stream, 100)).await.unwrap();
        let mut seen = Vec::new();
        let decide = |balance: &Balance| {
            if seen.is_empty() {
                // The rival needs a runtime of its own, since this function blocks the test's.
                let ((done, is_done), url) = (mpsc::channel(), world.url.clone());
                std::thread::spawn(move || {
                    tokio::runtime::Runtime::new().unwrap().block_on(async {
                        let other = Ensue::builder(Db::open(&url).await.unwrap()).build().await.unwrap();
                        done.send(other.publish(paid_out(stream, rival)).await.unwrap()).unwrap();
                    })
                });
                is_done.recv().unwrap();
            }
            seen.push(balance.cents);
            pay_out(70)(balance)
        };
        let found = match ensue.decide(stream, decide).await {
            Ok(decided) => Ok(decided.state.cents),
            refused => Err(refusal(refused)),
        };
        assert_eq!((found, seen), (outcome, vec![100, 100 - rival]));
    }
}

async fn racing_decisions_all_go_through(world: World) {
    let ensue = world.bare().await;
    let two = |_: &Balance| Ok::<_, Short>([Payment::In { cents: 1 }, Payment::In { cents: 2 }]);
    let all = join_all((0..60).map(|_| ensue.decide("A", two).into_future())).await;
    let mut after = Vec::from_iter(all.into_iter().map(|decided| decided.unwrap().state.cents));
    after.sort_unstable();
    assert_eq!(after, Vec::from_iter((1..=60).map(|n| n * 3)));
}

async fn a_decision_in_a_transaction_sees_it_and_is_undone_with_it(world: World) {
    let ensue = world.bare().await;
    for (commits, left) in [(false, 0), (true, 30)] {
        let mut transaction = ensue.begin().await.unwrap();
        ensue.publish(paid_in("A", 100)).within(&mut transaction).await.unwrap();
        ensue.decide("A", pay_out(70)).within(&mut transaction).await.unwrap();
        assert_eq!(refusal(ensue.decide("A", pay_out(70)).within(&mut transaction).await), Short(40));
        assert_eq!(ensue.load::<Balance>("A").within(&mut transaction).await.unwrap().version, 2);
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
        assert_eq!(balance(&ensue, "A").await, left);
    }
}

async fn a_decision_in_a_handler_commits_with_the_run_in_both_modes(world: World) {
    async fn charge(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
        cx.decide("account", pay_out(40)).await?;
        cx.state::<Script>()?.verdict(cx.meta().id())
    }
    let ensue = world.with(Handler::new("charge").on(charge).retries(0)).await;
    ensue.publish(paid_in("account", 100)).await.unwrap();
    world.script.fail("B1");
    publish(&ensue, &["A1", "B1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!((balance(&ensue, "account").await, journal(&ensue).await.len()), (60, 1));

    ensue.publish(note("C1")).mode(Mode::Sync).await.unwrap();
    assert_short(ensue.publish(note("D1")).mode(Mode::Sync).await, 20);
    let charges = ensue.read_stream("account", 2..).await.unwrap();
    assert_eq!(Vec::from_iter(charges.iter().map(|one| one.meta.causation_id().unwrap())), ["A1", "C1"]);
}

async fn a_decision_with_an_id_is_made_once(world: World) {
    let ensue = world.bare().await;
    ensue.publish(paid_in("A", 100)).await.unwrap();
    let with_fee = |balance: &Balance| pay_out(99)(balance).map(|[out]| [out, Payment::Out { cents: 1 }]);
    let all = join_all((0..8).map(|_| ensue.decide("A", with_fee).id("request").into_future())).await;
    let mut stored = 0;
    for decided in all.into_iter().map(Result::unwrap) {
        let events = Vec::from_iter(decided.published.events.iter().map(|one| (&*one.id, one.version)));
        assert_eq!(
            (decided.state.cents, events),
            (0, vec![("request@A#1", Some(2)), ("request@A#2", Some(3))])
        );
        stored += decided.published.events.iter().filter(|one| !one.duplicate).count();
    }
    assert_eq!(stored, 2);
}

fn pay_in(cents: i64) -> impl Fn(&Balance) -> Result<[Payment; 1], Short> + Send {
    move |_| Ok([Payment::In { cents }])
}

async fn one_id_serves_decisions_on_several_streams(world: World) {
    let ensue = world.bare().await;
    ensue.publish(paid_in("A", 100).id("request")).await.unwrap();
    for _ in 0..2 {
        let mut transaction = ensue.begin().await.unwrap();
        ensue.decide("A", pay_out(30)).id("request").within(&mut transaction).await.unwrap();
        ensue.decide("B", pay_in(30)).id("request").within(&mut transaction).await.unwrap();
        transaction.commit().await.unwrap();
        assert_eq!((balance(&ensue, "A").await, balance(&ensue, "B").await), (70, 30));
    }
}

async fn a_decision_whose_id_is_taken_stores_nothing(world: World) {
    let ensue = world.bare().await;
    ensue.publish_all([paid_in("B", 1).id("first@A#1"), paid_in("B", 1).id("second@A#2")]).await.unwrap();
    let two = |_: &Balance| Ok::<_, Short>([Payment::In { cents: 1 }, Payment::In { cents: 2 }]);
    for id in ["first", "second"] {
        let error = ensue.decide("A", two).id(id).await.unwrap_err().to_string();
        assert!(error.contains("needs an id that another event has"), "{error}");
    }
    assert_eq!(ids(&ensue).await.len(), 2);
}

async fn a_decision_stores_no_event_that_would_spoil_its_stream(world: World) {
    #[derive(serde::Serialize, serde::Deserialize, Event)]
    #[event(type = "weighed")]
    struct Weighed(f64);
    #[derive(Debug, Default)]
    struct Scale;
    impl ensue::Aggregate for Scale {
        type Event = Weighed;
        fn apply(&mut self, Weighed(grams): Weighed, _: &Metadata) {
            assert!(grams >= 0.0);
        }
    }

    let ensue = world.bare().await;
    let weigh = |grams| ensue.decide("A", move |_: &Scale| Ok::<_, Short>([Weighed(grams)])).into_future();
    let error = weigh(f64::NAN).await.unwrap_err().to_string();
    assert!(error.contains("the stream could not be loaded again"), "{error}");
    assert!(std::panic::AssertUnwindSafe(weigh(-1.0)).catch_unwind().await.is_err());
    assert_eq!(weigh(1.0).await.unwrap().version, 1);
}

async fn a_decision_whose_event_an_upcast_fails_on_leaves_nothing_in_the_transaction(world: World) {
    let from_euros = Upcast::new(["paid.in"]).set("cents", "data.euros * 100");
    let ensue = world.builder().upcast(from_euros).build().await.unwrap();
    let mut transaction = ensue.begin().await.unwrap();
    let error = ensue.decide("A", pay_in(1)).within(&mut transaction).await.unwrap_err().to_string();
    transaction.commit().await.unwrap();
    assert_eq!(world.number("SELECT count(*) FROM ensue._events").await, 0);
    assert!(error.contains("the stream could not be loaded again") && error.contains("euros"), "{error}");
}

async fn crossing_transfers_that_lock_both_streams_never_deadlock(world: World) {
    let ensue = world.bare().await;
    ensue.publish_all([paid_in("A", 100), paid_in("B", 100)]).await.unwrap();
    let transfer = async |(from, to): (&str, &str)| {
        let mut transaction = begin_read_committed(&ensue).await;
        ensue.decide(from, pay_out(1)).lock_with([to]).within(&mut transaction).await.unwrap();
        ensue.decide(to, pay_in(1)).within(&mut transaction).await.unwrap();
        transaction.commit().await.unwrap();
    };
    join_all([("A", "B"), ("B", "A"), ("A", "B")].repeat(10).into_iter().map(transfer)).await;
    assert_eq!((balance(&ensue, "A").await, balance(&ensue, "B").await), (90, 110));
}

async fn a_decision_names_what_is_wrong_with_its_stream(world: World) {
    #[derive(Default)]
    struct Notes;
    impl ensue::Aggregate for Notes {
        type Event = Note;
        fn apply(&mut self, _: Note, _: &Metadata) {}
    }

    let ensue = world.bare().await;
    ensue.publish_all([paid_in("A", 1), paid_in("A", 1).json(r#"{"cents": "many"}"#)]).await.unwrap();
    for (stream, cause) in
        [("A", "version 2 of the stream `A`: the data of `paid.in`"), ("a\0", "the stream")]
    {
        let Err(DecisionError::Failed(error)) = ensue.decide(stream, pay_out(0)).await else { panic!() };
        assert!(error.to_string().starts_with(cause), "{error}");
    }
    let elsewhere = ensue.decide("B", |_: &Notes| Ok::<_, Short>([Note { stream: "C".to_owned() }])).await;
    let error = elsewhere.err().unwrap().to_string();
    assert!(error.ends_with("on the stream `B` returned `note.made` for the stream `C`"), "{error}");
    assert_eq!(ids(&ensue).await.len(), 2);

    let keyed = world.builder().reducer(balances().key_fields(["cents"])).build().await.err().unwrap();
    assert!(keyed.to_string().contains("takes no other key or function"), "{keyed}");
}

async fn a_snapshot_leaves_only_the_tail_to_fold(world: World) {
    let ensue = world.builder().reducer(balances()).build().await.unwrap();
    ensue.publish_all((0..2500).map(|_| paid_in("A", 1)).chain([note("A1")])).await.unwrap();
    assert_eq!(loaded(&ensue, "A").await, (2500, 2500));
    ensue.drain().await.unwrap();
    assert_eq!(loaded(&ensue, "A").await, (2500, 0));

    ensue.publish(paid_in("A", 500)).await.unwrap();
    let decided = ensue.decide("A", pay_out(3000)).await.unwrap();
    assert_eq!((decided.state, decided.version), (Balance { cents: 0, folded: 2 }, 2503));
    ensue.drain().await.unwrap();
    assert_eq!(ensue.model("balances", "A").await.unwrap(), Some(Balance::default()));

    // A handler that runs late must not be given a snapshot that is ahead of its event.
    let late = world
        .builder()
        .reducer(balances())
        .handler(solvent().start(Start::Beginning).when("type == 'paid.out'"));
    let late = late.build().await.unwrap();
    late.drain().await.unwrap();
    assert_eq!((status(&late, "solvent").await.done, journal(&late).await.len()), (1, 0));
}

async fn a_snapshot_of_other_code_or_upcasts_is_passed_over(world: World) {
    let wrong = || {
        Reducer::new("balances").on(|_: Payment, _: &Metadata, old: Balance| Balance { cents: 999, ..old })
    };
    let old = world.builder().reducer(wrong()).build().await.unwrap();
    old.publish_all([paid_in("A", 1), paid_in("A", 2)]).await.unwrap();
    old.drain().await.unwrap();
    assert_eq!(loaded(&old, "A").await, (3, 2));

    let same_version = world.builder().reducer(balances()).build().await.err().unwrap().to_string();
    assert!(same_version.contains("version 1 was not an aggregate"), "{same_version}");

    let program = || world.builder().reducer(wrong()).reducer(balances().version(2));
    let new = program().build().await.unwrap();
    assert_eq!(loaded(&new, "A").await, (3, 2));
    new.operator().replay("balances").version(2).await.unwrap();
    new.drain().await.unwrap();
    assert_eq!(loaded(&new, "A").await, (3, 0));
    new.operator().swap("balances", true).await.unwrap();
    assert_eq!(loaded(&new, "A").await, (3, 0));

    let upcast =
        program().upcast(Upcast::new(["paid.in"]).set("cents", "data.cents * 100")).build().await.unwrap();
    assert_eq!(loaded(&upcast, "A").await, (300, 2));
}

async fn a_generation_that_a_rollback_left_is_a_snapshot_only_if_an_aggregate_built_it(world: World) {
    let plain = || Reducer::new("balances").on(|_: Payment, _: &Metadata, old: Balance| old);
    let release = || world.builder().reducer(plain().hot_at_first());
    let replay_and_roll_back = async |second: Reducer<Balance>, version| {
        let ensue = release().reducer(second.version(version)).build().await.unwrap();
        ensue.operator().replay("balances").version(version).await.unwrap();
        ensue.drain().await.unwrap();
        release().build().await.unwrap();
    };
    let changed = |version| release().reducer(balances().version(version).keep_retired(7)).build();

    replay_and_roll_back(balances(), 2).await;
    changed(2).await.unwrap().operator().swap("balances", true).await.unwrap();
    replay_and_roll_back(plain(), 3).await;
    let refusal = changed(3).await.err().unwrap().to_string();
    assert!(refusal.contains("version 3 was not an aggregate"), "{refusal}");
}

async fn a_snapshot_that_lacks_a_discarded_event_is_passed_over(world: World) {
    let ensue = world.builder().reducer(balances()).build().await.unwrap();
    let unreadable = paid_out("A", 0).json(r#"{"cents": "90"}"#);
    ensue.publish_all([paid_in("A", 100), unreadable, paid_in("A", 1), paid_in("B", 7)]).await.unwrap();
    ensue.drain().await.unwrap();
    ensue.operator().discard(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(ensue.model::<Balance>("balances", "A").await.unwrap().unwrap().cents, 101);
    assert!(matches!(ensue.decide("A", pay_out(101)).await, Err(DecisionError::Failed(Error::Decode(_)))));
    assert_eq!(loaded(&ensue, "B").await, (7, 0));
}

async fn a_pruned_stream_loads_only_from_a_snapshot_that_has_all_of_it(world: World) {
    let retention = Retention::new("main", HOUR).despite_reducers(true);
    let ensue = world.builder().reducer(balances()).retention(retention).build().await.unwrap();
    ensue.publish_all([paid_in("A", 100), note("A1"), paid_in("B", 5)]).await.unwrap();
    ensue.drain().await.unwrap();
    ensue.advance(HOUR * 2).await.unwrap();
    ensue.publish_all([paid_in("A", 1).id("kept"), paid_in("C", 2).id("new")]).await.unwrap();
    let worker = Worker::start(&ensue);
    until(["kept", "new"], async || ids(&ensue).await).await;
    worker.stop().await;
    assert_eq!(balance(&ensue, "A").await, 101);
    let decided = ensue.decide("B", pay_out(5)).await.unwrap();
    assert_eq!((decided.state.cents, decided.version), (0, 2));

    let late = world.builder().reducer(Reducer::<Balance>::aggregate("late")).build().await.unwrap();
    late.drain().await.unwrap();
    assert_eq!(loaded(&late, "C").await, (2, 0));
    for program in [late, world.bare().await] {
        let error = program.load::<Balance>("A").await.unwrap_err().to_string();
        assert!(error.contains("2 of its events have been pruned"), "{error}");
    }
}

async fn given_when_then_checks_a_decision(_: World) {
    let given = || given_aggregate::<Balance>([Payment::In { cents: 100 }]);
    let after = given()
        .when(pay_out(70))
        .then([Payment::Out { cents: 70 }])
        .when(pay_out(70))
        .then_refused(Short(40));
    assert_eq!(after.state().cents, 30);

    let checks: [(&dyn Fn() -> _, _); 5] = [
        (
            &|| given().when(pay_out(70)).then([Payment::In { cents: 70 }]),
            r#"paid.out on no stream: {"cents":70}"#,
        ),
        (&|| given().when(pay_out(70)).then([]), "was expected to give: nothing"),
        (&|| given().when(pay_out(101)).then([]), "was refused with Short(1)"),
        (&|| given().when(pay_out(101)).then_refused(Short(2)), "and not with Short(2)"),
        (&|| given().when(pay_out(1)).then_refused(Short(2)), "was not refused with Short(2)"),
    ];
    for (check, message) in checks {
        let panic = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check)).err().unwrap();
        let text = panic.downcast::<String>().unwrap();
        assert!(text.contains(message), "{text}");
    }
}
