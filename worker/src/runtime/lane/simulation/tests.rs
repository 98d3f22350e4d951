//! The seeded scenarios. In all of them the simulation itself asserts that no event is lost, that each key's events take
//! effect once and in order, and that the lane never sleeps for ever while it has work that could run.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;

use super::{
    SimulatedLane,
    scenario::{
        Incident,
        ReceiverFault::{Answers, NeverAnswers, RefusesConnections},
        Scenario,
        SimulatedWork::{self, Destination, Handler, Reducer},
    },
};
use crate::{Backoff, backoff::RetryPolicy, key::Key, runtime::schedule::memory_tables::for_each_seed};

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn a_handler_finishes_every_good_event_after_any_faults() {
    for_each_seed(100, |random| finishes_after_faults(Handler, random));
}

#[test]
fn a_reducer_finishes_every_good_event_after_any_faults() {
    for_each_seed(50, |random| finishes_after_faults(Reducer, random));
}

#[test]
fn a_destination_finishes_every_good_event_after_any_faults() {
    for_each_seed(450, |random| finishes_after_faults(Destination, random));
}

#[test]
fn good_keys_do_not_wait_for_the_retries_of_bad_keys() {
    for_each_seed(160, |random| {
        let mut scenario = Scenario::new(pick(random, [Handler, Reducer, Destination, Destination]), random);
        // Three keys that answer 503 cannot be told from an outage.
        let (fault, most_bad) = pick(random, [(Answers(500), 2), (Answers(500), 5), (Answers(503), 2)]);
        let bad = random.u8(most_bad / 2..=most_bad);
        scenario.bad_keys = (0..bad).map(|number| (key(number), fault)).collect();
        scenario.retry = retry_for_ever(pick(random, [SECOND / 2, SECOND * 20, SECOND * 3000]));
        // The bad keys' events come first and can fill several windows. They also come last.
        let mut log = Vec::from_iter((0..random.u8(5..50)).map(|_| Some(key(random.u8(..bad)))));
        log.extend((0..pick(random, [0, 15, 15])).map(|_| Some(key(random.u8(..bad + 3)))));
        log.extend((0..3).map(|_| Some(key(0))));
        scenario.at(0, Incident::Publish(log));

        // One or two keys that answer 500 must not hold the cursor up either.
        let cursor_must_pass = scenario.work != Destination || fault == Answers(500) && bad <= 2;
        let mut lane = SimulatedLane::new(scenario, random);
        while lane.tables.log.is_empty()
            || lane.tables.effects.len() < good_events(&lane).len()
            || cursor_must_pass && lane.tables.cursor < lane.tables.end()
        {
            assert!(lane.elapsed() < SECOND * 120, "{bad} keys with {fault:?} hold up the lane");
            lane.step();
        }
        assert_eq!(BTreeSet::from_iter(lane.tables.effects.iter().copied()), good_events(&lane));
    });
}

#[test]
fn an_outage_costs_rows_only_for_the_messages_that_were_tried() {
    for_each_seed(100, |random| {
        let mut scenario = Scenario::new(Destination, random);
        let (within_window, beyond_window) = (scenario.window - 1, scenario.window * 3);
        // The other outages do cost rows, as `LaneState::should_unpark` explains.
        let (fault, fewest_keys, events) = pick(
            random,
            [
                (RefusesConnections, 1, beyond_window),
                (Answers(503), 1, within_window),
                (Answers(503), 3, beyond_window),
                (Answers(500), 3, within_window),
                (NeverAnswers, 4, within_window),
            ],
        );
        if fault == NeverAnswers {
            // A lane takes silence for an outage only if it keeps three or more runners, and all of them, waiting.
            (scenario.concurrency, scenario.batch) = (random.u32(3..=4), 1);
        }
        scenario.retry = retry_for_ever(pick(random, [SECOND / 2, SECOND * 20]));
        scenario.at(0, Incident::OutageBegins(fault));
        scenario.at(0, Incident::Publish(keys_in_turn(fewest_keys + random.u8(..3), events)));
        scenario.at(30_000, Incident::OutageEnds);

        let mut lane = SimulatedLane::new(scenario, random);
        while lane.step() {
            assert!(
                lane.outage.is_none() || untried_rows(&lane) == 0,
                "{fault:?} costs {:?}",
                lane.tables.rows
            );
        }
        assert_eq!(lane.tables.effects.len(), events);
    });
}

#[test]
fn failures_that_may_be_an_outage_cost_at_most_a_window_of_rows_for_each_probe() {
    for_each_seed(10, |random| {
        let mut scenario = Scenario::new(Destination, random);
        // The last page that the lane reads may overfill the window.
        let most_parked = scenario.window + scenario.page as usize;
        scenario.retry = retry_for_ever(SECOND / 2);
        scenario.at(0, Incident::OutageBegins(Answers(500)));
        scenario.at(0, Incident::Publish(keys_in_turn(random.u8(3..6), most_parked * 3)));
        scenario.at(10_000, Incident::OutageEnds);

        let mut lane = SimulatedLane::new(scenario, random);
        while lane.step() {
            let rows = untried_rows(&lane);
            assert!(
                lane.outage.is_none() || rows <= most_parked * lane.probes,
                "{rows} rows, {} probes",
                lane.probes
            );
        }
        assert_eq!(lane.tables.effects.len(), most_parked * 3);
    });
}

/// Mixes outages, bad keys, slow runs, pauses and crashes, and then lets the lane run until it sleeps for ever.
fn finishes_after_faults(work: SimulatedWork, random: &mut Rng) {
    let mut scenario = Scenario::new(work, random);
    let keys = random.u8(1..8);
    for number in 0..random.u8(..4) {
        scenario.bad_keys.push((key(number), pick(random, [Answers(400), Answers(500), Answers(503)])));
    }
    let first_wait = pick(random, [SECOND / 100, SECOND, SECOND * 5]);
    scenario.retry = RetryPolicy {
        retries: Some(random.u32(..4)),
        backoff: Backoff::exponential(first_wait, SECOND * 60),
    };
    scenario.slow_percent = pick(random, [0, 0, 10]);
    scenario.rate = pick(random, [None, None, None, Some(100)]);

    // Each fault comes soon after some events, so that it finds the lane at work.
    let mut millis = 0;
    for _ in 0..3 {
        let events = (0..random.u8(1..30)).map(|_| Some(random.u8(..=keys)).filter(|n| *n < keys).map(key));
        scenario.at(millis, Incident::Publish(events.collect()));
        let mut soon = || millis + pick(random, [30, 150, 2000]) * random.u64(..100) / 100;
        let (outage_at, pause_at, crash_at) = (soon(), soon(), soon());
        if random.bool() {
            let fault = pick(random, [RefusesConnections, Answers(503), Answers(500)]);
            scenario.at(outage_at, Incident::OutageBegins(fault));
            scenario.at(outage_at + random.u64(1..5000), Incident::OutageEnds);
        }
        if random.u8(..3) == 0 {
            scenario.at(pause_at, Incident::Pause);
            scenario.at(pause_at + random.u64(1..2000), Incident::Resume);
        }
        if random.u8(..3) == 0 {
            scenario.at(crash_at, Incident::Crash);
        }
        millis += random.u64(..3000);
    }

    let mut lane = SimulatedLane::new(scenario, random);
    while lane.step() {}
    // An outage may have used up the attempts of good events.
    lane.retry_journal();
    while lane.step() {}

    let (tables, good) = (&lane.tables, good_events(&lane));
    assert_eq!(BTreeSet::from_iter(tables.effects.iter().copied()), good);
    assert!(tables.rows.keys().copied().eq((1..=tables.end()).filter(|position| !good.contains(position))));
    assert_eq!((tables.cursor, tables.done, tables.receipts.len()), (tables.end(), good.len() as i64, 0));
}

fn good_events(lane: &SimulatedLane) -> BTreeSet<i64> {
    (1..=lane.tables.end())
        .filter(|position| lane.scenario.fault_of(lane.tables.key(*position)).is_none())
        .collect()
}

fn untried_rows(lane: &SimulatedLane) -> usize {
    lane.tables.rows.keys().filter(|position| !lane.tried.contains(position)).count()
}

fn retry_for_ever(wait: Duration) -> RetryPolicy {
    RetryPolicy { retries: Some(u32::MAX), backoff: Backoff::fixed(wait) }
}

fn key(number: u8) -> Key {
    number.to_string().into()
}

fn keys_in_turn(keys: u8, events: usize) -> Vec<Option<Key>> {
    (0..keys).cycle().take(events).map(|number| Some(key(number))).collect()
}

fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}
