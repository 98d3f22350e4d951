//! Waiting for a publish by its token.

use ensue::{PublishToken, Schedule};

use super::{promises::letters, support::*};

tests![
    another_program_waits_by_a_tokens_text,
    a_long_publish_has_a_short_token_that_covers_all_of_it,
    a_bad_token_is_refused
];

async fn look(ensue: &Ensue<Db>, text: &str) -> ensue::Result<()> {
    ensue.wait_for("recorder", text.parse::<PublishToken>()?, Duration::ZERO).await
}

async fn another_program_waits_by_a_tokens_text(world: World) {
    let (ensue, other) = (world.with(recorder()).await, world.bare().await);
    let mut transaction = ensue.begin().await.unwrap();
    let event = note("A1").id("a/ü \"1\"").source("shop?");
    let token = ensue.publish(event).within(&mut transaction).await.unwrap().token();
    let text = token.to_string();
    assert!(text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)), "{text}");
    assert_eq!(serde_json::json!(token), text);
    assert_eq!(serde_json::from_value::<PublishToken>(text.clone().into()).unwrap(), token);

    assert!(matches!(look(&other, &text).await, Err(Error::NotCommitted)));
    transaction.commit().await.unwrap();
    assert!(matches!(look(&other, &text).await, Err(Error::NotYetHandled { .. })));
    let _worker = Worker::start(&ensue);
    other.wait_for("recorder", &token, PATIENCE).await.unwrap();
    assert_eq!(world.effect_count().await, 1);
    look(&other, &ensue.publish_all(Vec::<NewEvent>::new()).await.unwrap().token().to_string())
        .await
        .unwrap();
}

async fn a_long_publish_has_a_short_token_that_covers_all_of_it(world: World) {
    let ensue = world.with(recorder()).await;
    let notes = |round: u32| (0..40).map(move |n| note(&format!("{}{round}", letters(n))));
    let middle = |round: u32| format!("{}{round}", letters(20));
    world.script.fail(&middle(1));
    let failing = ensue.publish_all(notes(1)).await.unwrap().token().to_string();
    ensue.drain().await.unwrap();
    assert!(failing.len() < 100, "{failing}");
    assert!(matches!(look(&ensue, &failing).await, Err(Error::InJournal { .. })));

    // All but one of these run inline, and have no positions yet on PostgreSQL.
    let deferred = ensue.publish_all(notes(2)).mode(Mode::Sync).await.unwrap().token().to_string();
    assert!(matches!(look(&ensue, &deferred).await, Err(Error::NotYetHandled { .. })));
    let fresh = (100..120).map(|n| note(&letters(n)));
    let with_duplicate =
        ensue.publish_all(fresh.chain([note(&middle(1))])).await.unwrap().token().to_string();
    ensue.drain().await.unwrap();
    assert!(matches!(look(&ensue, &with_duplicate).await, Err(Error::InJournal { .. })));

    world.script.fix(&middle(1));
    ensue.operator().retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    for token in [failing, deferred, with_duplicate] {
        look(&ensue, &token).await.unwrap();
    }
}

async fn a_bad_token_is_refused(world: World) {
    let ensue = world.with(recorder()).await;
    let published = ensue.publish(note("A1")).await.unwrap();
    world
        .builder()
        .schedule(Schedule::new("nightly", "0 3 * * *", NewEvent::new("due")))
        .build()
        .await
        .unwrap();
    let error = ensue.wait_for("nightly", &published, PATIENCE).await.unwrap_err().to_string();
    assert!(error.ends_with("cannot be waited for"), "{error}");

    let text = published.token().to_string();
    // The last two are well-formed, but one has a NUL in an id, and the other is a range with no ends.
    for bad in [
        "",
        "é",
        &text[..text.len() - 4],
        "WyJtYWluIixbWyJhIiwiXHUwMDAwIl1dLGZhbHNlXQ",
        "WyJtYWluIixbXSx0cnVlXQ",
    ] {
        let error = look(&ensue, bad).await.unwrap_err().to_string();
        assert!(error.ends_with("is not the token of a publish, or is cut short"), "{error}");
    }
}
