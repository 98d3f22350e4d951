use super::support::*;

tests![
    events_that_succeed_promptly_get_no_rows,
    retries_follow_the_backoff_and_end_in_the_journal,
    each_way_of_failing_is_recorded_as_what_it_is,
    asking_for_later_uses_no_attempt,
    a_discard_frees_the_key,
    a_slow_retry_with_many_behind_it_delays_no_other_retry,
    the_journal_is_filtered_and_paged,
    unordered_and_keyless_events_hold_nothing_up,
    a_key_of_ones_own_orders_across_streams_and_types,
    a_key_that_cannot_be_found_goes_to_the_journal,
    an_exact_type_wins_over_a_pattern,
    an_event_that_kills_the_process_is_found_and_the_rest_go_on,
    a_run_that_finds_its_receipt_writes_nothing,
];

async fn journal(ensue: &Ensue<Db>, filter: JournalFilter) -> Vec<String> {
    let failed = ensue.operator().failed(&filter, None, 100).await.unwrap();
    failed.into_iter().map(|message| message.event_id).collect()
}

async fn events_that_succeed_promptly_get_no_rows(world: World) {
    async fn nothing(_: Note, _: Context<'_, Db>) -> Result<(), Failure> {
        Ok(())
    }
    let ensue = world.with(Handler::new("quick").on(nothing)).await;
    ensue.publish_all((0..5000).map(|n| Note { stream: (n % 100).to_string() })).await.unwrap();
    assert_eq!(queue(&ensue, "quick").await, [5000, 0, 0, 0, 0]);
    ensue.drain().await.unwrap();

    assert_eq!(status(&ensue, "quick").await.done, 5000);
    let ever_queued = if ON_POSTGRES {
        "SELECT count(*) FROM ensue._queue_id_seq WHERE is_called"
    } else {
        "SELECT count(*) FROM sqlite_sequence WHERE name = 'ensue__queue'"
    };
    assert_eq!(world.number(ever_queued).await, 0);
}

async fn retries_follow_the_backoff_and_end_in_the_journal(world: World) {
    let ensue =
        world.with(Handler::new("recorder").on(record).backoff(Backoff::list([HOUR, HOUR * 5]))).await;
    world.script.fail("A1");
    publish(&ensue, &["A1", "A2"]).await;

    for (hours, attempts, states) in
        [(0, 1, [0, 0, 1, 1, 0]), (1, 2, [0, 0, 1, 1, 0]), (4, 2, [0, 0, 1, 1, 0]), (1, 3, [0, 0, 0, 1, 1])]
    {
        ensue.advance(HOUR * hours).await.unwrap();
        ensue.drain().await.unwrap();
        assert_eq!((world.script.times_begun("A1"), queue(&ensue, "recorder").await), (attempts, states));
    }
    let failed = ensue.operator().failed(&JournalFilter::default(), None, 10).await.unwrap().remove(0);
    assert_eq!(
        (&*failed.observer, failed.key.as_deref(), failed.held, failed.position),
        ("recorder", Some("A"), 1, 1)
    );
    assert_eq!(
        failed.attempts.iter().map(|attempt| &attempt.message).collect::<Vec<_>>(),
        ["A1 is told to fail"; 3]
    );
    assert_eq!((failed.attempts[2].at - failed.attempts[0].at).num_hours(), 6);

    // An operator's retry brings all the retries back, and keeps the history.
    ensue.operator().retry(&JournalFilter::message(failed.id)).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(queue(&ensue, "recorder").await, [0, 0, 1, 1, 0]);
    assert_eq!(
        (world.effect_count().await, world.number("SELECT count(*) FROM ensue._attempts").await),
        (0, 4)
    );
}

async fn each_way_of_failing_is_recorded_as_what_it_is(world: World) {
    async fn misbehave(note: Note, cx: Context<'_, Db>) -> Result<(), Failure> {
        match &*note.stream {
            "error" => Err(format!("no\0{}", "é".repeat(5000)).into()),
            "permanent" => Err(Failure::permanent("never")),
            "panic" => panic!("at the disco"),
            "timeout" => std::future::pending().await,
            "state" => cx.state::<u8>().map(drop).map_err(Failure::from),
            _ => record(note, cx).await,
        }
    }
    let handler = Handler::new("bad").on(misbehave).retries(1).backoff(Backoff::fixed(Duration::ZERO));
    let ensue = world.with(handler.timeout(Duration::from_secs(1))).await;
    ensue.publish(NewEvent::new(Note::TYPE).id("decode1").json(r#"{"stream": 7}"#)).await.unwrap();
    publish(&ensue, &["error1", "permanent1", "panic1", "timeout1", "state1", "fine1"]).await;
    ensue.drain().await.unwrap();

    let failed = ensue.operator().failed(&JournalFilter::default(), None, 10).await.unwrap();
    for (id, attempts, class, text) in [
        ("decode1", 1, FailureClass::Decode, "invalid type: integer `7`, expected a string"),
        ("error1", 2, FailureClass::Error, "éé…"),
        ("permanent1", 1, FailureClass::Error, "never"),
        ("panic1", 2, FailureClass::Panic, "panicked: at the disco"),
        ("timeout1", 2, FailureClass::Timeout, "still running after 1s"),
        ("state1", 2, FailureClass::Error, "there is no state of type u8"),
    ] {
        let found = &failed.iter().find(|message| message.event_id == id).unwrap().attempts;
        assert_eq!((found.len(), found[0].class), (attempts, class), "{id}");
        assert!(found[0].message.contains(text), "{}", found[0].message);
    }
    assert_eq!(world.effects().await, ["fine1"]);
}

async fn asking_for_later_uses_no_attempt(world: World) {
    async fn patient(note: Note, cx: Context<'_, Db>) -> Result<(), Failure> {
        assert_eq!(cx.attempt(), 1);
        record(note, cx).await.map_err(|_| Failure::later(HOUR))
    }
    let ensue = world.with(Handler::new("patient").on(patient).retries(0)).await;
    world.script.fail("A1");
    publish(&ensue, &["A1", "A2"]).await;
    for _ in 0..3 {
        ensue.drain().await.unwrap();
        assert_eq!(queue(&ensue, "patient").await, [0, 0, 1, 1, 0]);
        ensue.advance(HOUR).await.unwrap();
    }
    world.script.fix("A1");
    ensue.drain().await.unwrap();
    assert_eq!(
        (world.effects().await, world.script.times_begun("A1")),
        (vec!["A1".to_owned(), "A2".to_owned()], 4)
    );
}

async fn a_discard_frees_the_key(world: World) {
    let ensue = world.with(recorder()).await;
    world.script.fail("A1");
    world.script.fail("A3");
    publish(&ensue, &["A1", "A2", "A3", "A4"]).await;
    for effects in [&["A2"][..], &["A2", "A4"]] {
        ensue.drain().await.unwrap();
        assert_eq!(ensue.operator().discard(&JournalFilter::observer("recorder")).await.unwrap().total, 1);
        ensue.drain().await.unwrap();
        assert_eq!(world.effects().await, effects);
    }
    assert_eq!((queue(&ensue, "recorder").await, status(&ensue, "recorder").await.done), ([0; 5], 2));
}

async fn a_slow_retry_with_many_behind_it_delays_no_other_retry(world: World) {
    let ensue = world.with(recorder()).await;
    ["A0", "B1"].into_iter().for_each(|id| world.script.fail(id));
    ensue.publish_all((0..4000).map(|n| note(&format!("A{n}"))).chain([note("B1")])).await.unwrap();
    ensue.drain().await.unwrap();

    let worker = Worker::start(&ensue);
    let retry = |key: &str| JournalFilter::default().key(key);
    world.script.stall("A0");
    ensue.operator().retry(&retry("A")).await.unwrap();
    until(2, async || world.script.times_begun("A0")).await;
    world.script.fix("B1");
    ensue.operator().retry(&retry("B")).await.unwrap();
    until(["B1"], async || world.effects().await).await;
    worker.crash().await;
}

async fn the_journal_is_filtered_and_paged(world: World) {
    let ensue = world.with(recorder().concurrency(1)).await;
    ["A1", "B1", "C1"].into_iter().for_each(|id| world.script.fail(id));
    publish(&ensue, &["A1", "B1", "C1"]).await;
    ensue.publish(NewEvent::new(Note::TYPE).id("D1")).await.unwrap();
    ensue.drain().await.unwrap();

    let (operator, all) = (ensue.operator(), JournalFilter::default);
    let first = operator.failed(&all(), None, 3).await.unwrap();
    assert_eq!(first.iter().map(|message| &message.event_id).collect::<Vec<_>>(), ["D1", "C1", "B1"]);
    assert_eq!(operator.failed(&all(), Some(first[2].id), 3).await.unwrap()[0].event_id, "A1");

    assert_eq!(journal(&ensue, all().key("B")).await, ["B1"]);
    assert_eq!(journal(&ensue, all().class(FailureClass::Decode)).await, ["D1"]);
    assert_eq!(journal(&ensue, all().event_type("note.*")).await.len(), 4);
    assert_eq!(journal(&ensue, all().event_type("note_made")).await.len(), 0);
    assert!(matches!(
        operator.retry(&JournalFilter::observer("recoder")).await,
        Err(Error::UnknownName { .. })
    ));

    assert_eq!(operator.retry(&JournalFilter::message(first[1].id)).await.unwrap().total, 1);
    assert_eq!(operator.discard(&JournalFilter::message(first[1].id)).await.unwrap().total, 0);
    assert_eq!(journal(&ensue, all()).await, ["D1", "B1", "A1"]);
}

async fn unordered_and_keyless_events_hold_nothing_up(world: World) {
    let keyless = Handler::new("keyless").on_key(|_: &Note| None::<u8>, record).retries(0);
    let ensue = world.builder().handler(recorder().ordered(false)).handler(keyless).build().await.unwrap();
    world.script.fail("A1");
    publish(&ensue, &["A1", "A2"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A2", "A2"]);

    world.script.fix("A1");
    assert_eq!(ensue.operator().retry(&JournalFilter::default()).await.unwrap().total, 2);
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["A2", "A2", "A1", "A1"]);
}

async fn record_any(event: RecordedEvent, cx: Context<'_, Db>) -> Result<(), Failure> {
    record(Note { stream: event.meta.event_type().into() }, cx).await
}

async fn a_key_of_ones_own_orders_across_streams_and_types(world: World) {
    let handler = Handler::new("keyed")
        .on_key(|note: &Note| (note.stream.len(), "eu"), record)
        .on_any(["other.*"], record_any)
        .key(|event| (event.meta.attribute::<u8>("size"), "eu"));
    let ensue = world.with(handler.retries(0)).await;
    world.script.fail("A1");
    publish(&ensue, &["A1", "B1", "CC1"]).await;
    ensue.publish(NewEvent::new("other.kind").id("O").attribute("size", 1)).await.unwrap();
    ensue.drain().await.unwrap();

    assert_eq!(world.effects().await, ["CC1"]);
    world.script.fix("A1");
    ensue.operator().retry(&JournalFilter::default().key(r#"[1,"eu"]"#)).await.unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(world.effects().await, ["CC1", "A1", "B1", "O"]);
}

async fn a_key_that_cannot_be_found_goes_to_the_journal(world: World) {
    let key = |note: &Note| match &*note.stream {
        "panic" => panic!("no key"),
        "long" => "x".repeat(5000),
        other => other.to_owned(),
    };
    let ensue = world.with(Handler::new("keyed").on_key(key, record).retries(0)).await;
    publish(&ensue, &["panic1", "long1", "A1"]).await;
    ensue.drain().await.unwrap();
    assert_eq!(
        (world.effects().await, queue(&ensue, "keyed").await),
        (vec!["A1".to_owned()], [0, 0, 0, 0, 2])
    );
}

async fn an_exact_type_wins_over_a_pattern(world: World) {
    async fn by_pattern(_: RecordedEvent, _: Context<'_, Db>) -> Result<(), Failure> {
        Err(Failure::permanent("by pattern"))
    }
    let ensue = world.with(Handler::new("both").on_any(["note.*"], by_pattern).on(record)).await;
    ensue
        .publish_all([note("A1"), NewEvent::new("note.torn").id("T"), NewEvent::new("Note.torn")])
        .await
        .unwrap();
    ensue.drain().await.unwrap();
    assert_eq!(
        (world.effects().await, journal(&ensue, Default::default()).await),
        (vec!["A1".to_owned()], vec!["T".to_owned()])
    );
}

async fn an_event_that_kills_the_process_is_found_and_the_rest_go_on(world: World) {
    let ensue = WorkerProcess::program(world.pool.clone()).build().await.unwrap();
    let innocents =
        |from: usize| (from..from + 20).map(|n| note(&format!("{}{n}", super::promises::letters(n % 7))));
    ensue.publish_all(innocents(0).chain([note("poison1")]).chain(innocents(20))).await.unwrap();

    let (mut worker, mut deaths) = (WorkerProcess::start(&world), 0);
    until([0, 0, 0, 0, 1], async || {
        if worker.has_died() {
            (worker, deaths) = (WorkerProcess::start(&world), deaths + 1);
        }
        queue(&ensue, "recorder").await
    })
    .await;
    worker.stop().await;

    let failed = ensue.operator().failed(&JournalFilter::default(), None, 10).await.unwrap();
    assert_eq!((&*failed[0].event_id, failed[0].attempts[0].class), ("poison1", FailureClass::Crash));
    assert_eq!((deaths, world.effect_count().await), (4, 40));
}

/// As happens when a commit goes through, and its answer is lost.
async fn a_run_that_finds_its_receipt_writes_nothing(world: World) {
    let ensue = world.with(recorder()).await;
    world.script.stall("A1");
    publish(&ensue, &["A1", "A2"]).await;
    let worker = Worker::start(&ensue);
    until(1, async || world.script.times_begun("A1")).await;

    let receipt = "INSERT INTO ensue._receipts SELECT t.id, serial, FALSE FROM ensue._tracks t, ensue._events e WHERE e.id = 'A1'";
    world.sql(receipt).await;
    world.script.release("A1");
    until(2, async || status(&ensue, "recorder").await.done).await;
    worker.stop().await;
    assert_eq!(world.effects().await, ["A2"]);
    assert_eq!(world.number("SELECT count(*) FROM ensue._receipts").await, 0);
}
