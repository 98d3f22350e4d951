use std::{cell::Cell, collections::BTreeMap};

use ensue::{MongoSink, Sink, testing::check_sink};
use futures_util::TryStreamExt;
use mongodb::{
    Client,
    bson::{Bson, Document, doc},
};
use serde_json::{Value, json};

use super::{
    crashes::{Fuse, SEEDS, fold_through_crashes},
    promises::letters,
    support::*,
};

declare_tests![
    ignore = "needs MongoDB: make test-servers";
    the_mongodb_sink_conforms,
    mongodb_ends_equal_to_a_plain_fold,
    models_are_native_documents_with_their_indexes,
    mongodb_readers_see_one_whole_generation_through_swaps,
    a_collection_in_the_way_is_named_and_left_alone,
    a_mongodb_that_is_down_shows_its_lag_and_no_password,
    a_model_that_breaks_an_index_or_the_validator_is_refused_alone,
    deletes_and_moved_values_pass_a_unique_index_and_a_validator,
    an_exchange_that_fails_keeps_the_last_documents,
    a_new_copy_gets_the_users_indexes_and_validator,
    an_srv_url_is_looked_up_by_the_worker_and_its_failure_shows_no_password,
    promise_11_erased_is_gone_from_mongodb,
    a_document_that_is_refused_in_its_erased_form_is_deleted,
];

/// A new database, where the application reads `models`.
struct Mongo {
    url: String,
    database: mongodb::Database,
}

impl Mongo {
    async fn new() -> Self {
        let server =
            std::env::var("ENSUE_TEST_MONGODB").expect("ENSUE_TEST_MONGODB names a throwaway server");
        let url = format!("{server}/ensue_test_{}", fastrand::u64(..));
        Self { database: Client::with_uri_str(&url).await.unwrap().default_database().unwrap(), url }
    }

    fn sink(&self) -> MongoSink {
        MongoSink::new(&self.url, "models").unwrap()
    }

    /// The collection behind the view.
    async fn shown(&self) -> String {
        let mut views = self.database.list_collections().filter(doc! { "name": "models" }).await.unwrap();
        views.try_next().await.unwrap().unwrap().options.view_on.unwrap()
    }

    async fn add_index(&self, index: Document) {
        self.database
            .run_command(doc! { "createIndexes": self.shown().await, "indexes": [index] })
            .await
            .unwrap();
    }

    /// Each document must have an `email`, and no two the same.
    async fn add_rules(&self) {
        self.add_index(doc! { "key": { "email": 1 }, "name": "email_1", "unique": true }).await;
        let validator = doc! { "email": { "$type": "string" } };
        self.database
            .run_command(doc! { "collMod": self.shown().await, "validator": validator })
            .await
            .unwrap();
    }

    async fn documents(&self) -> Vec<Document> {
        self.database.collection("models").find(doc! {}).await.unwrap().try_collect().await.unwrap()
    }

    /// Whether any collection has the marker, in a document or in what is left of a deleted one.
    async fn has_marker(&self) -> bool {
        for name in self.database.list_collection_names().await.unwrap() {
            let all: Vec<Document> =
                self.database.collection(&name).find(doc! {}).await.unwrap().try_collect().await.unwrap();
            if format!("{all:?}").contains(MARKER) {
                return true;
            }
        }
        false
    }

    async fn models(&self) -> BTreeMap<String, Value> {
        let model = |mut document: Document| {
            let key = document.remove("_id").unwrap().as_str().unwrap().to_owned();
            document.remove("_position").unwrap();
            (key, plain(document.into()))
        };
        self.documents().await.into_iter().map(model).collect()
    }
}

fn plain(value: Bson) -> Value {
    match value {
        Bson::Document(fields) => fields.into_iter().map(|(name, value)| (name, plain(value))).collect(),
        Bson::Array(items) => items.into_iter().map(plain).collect(),
        Bson::String(text) => text.into(),
        Bson::Int32(number) => number.into(),
        Bson::Int64(number) => number.into(),
        Bson::Double(number) => number.into(),
        Bson::Boolean(flag) => flag.into(),
        Bson::Null => Value::Null,
        other => panic!("no test stores {other:?}"),
    }
}

async fn the_mongodb_sink_conforms(world: World) {
    let mongo = Mongo::new().await;
    check_sink(world.pool.clone(), mongo.sink(), async |_| mongo.models().await).await.unwrap();
}

async fn mongodb_ends_equal_to_a_plain_fold(world: World) {
    for seed in SEEDS {
        let (world, mongo) = (world.another().await, Mongo::new().await);
        let add_sink = |builder: Builder<Db>, fuse: &Fuse| builder.sink("mixes", fuse.around(mongo.sink()));
        let (_, expected) = fold_through_crashes(&world, seed, add_sink).await;
        assert_eq!(mongo.models().await, expected, "with seed {seed}");
    }
}

async fn models_are_native_documents_with_their_indexes(world: World) {
    let mongo = Mongo::new().await;
    let program = world.builder().reducer(latest().index("at.city"));
    let ensue = program.sink("latest", mongo.sink()).build().await.unwrap();
    let events =
        [set("A", json!({ "at": { "city": "York" } })), set("B", json!(7)), set("C", json!({ "_id": 1 }))];
    ensue.publish_all(events).await.unwrap();
    ensue.drain().await.unwrap();

    let expected = [
        doc! { "_id": "A", "at": { "city": "York" }, "_position": 1_i64 },
        doc! { "_id": "B", "value": 7, "_position": 2_i64 },
    ];
    assert_eq!(mongo.documents().await, expected);
    assert!(
        sink_of(&ensue, "latest").await.trouble.unwrap().contains("the sink needs the field `_id` itself")
    );
    let explain = doc! { "explain": { "find": "models", "filter": { "at.city": "York" } } };
    let plan = mongo.database.run_command(explain).await.unwrap().to_string();
    assert!(plan.contains("at.city_1"), "{plan}");
}

async fn mongodb_readers_see_one_whole_generation_through_swaps(world: World) {
    let mongo = Mongo::new().await;
    let program = world.builder().reducer(counter().hot_at_first()).reducer(doubler().batch_size(7));
    let ensue = program.sink("counts", mongo.sink()).build().await.unwrap();
    ensue.publish_all((0..50).map(|n| Note { stream: letters(n) })).await.unwrap();
    ensue.drain().await.unwrap();

    let (operator, worker, seen) = (ensue.operator(), Worker::start(&ensue), Cell::new(1));
    let operations = async {
        for _ in 0..3 {
            operator.replay("counts").await.unwrap();
            operator.finish_replay("counts").then_swap().await.unwrap();
            until(2, async || seen.get()).await;
            operator.rollback("counts").await.unwrap();
            until(1, async || seen.get()).await;
        }
    };
    let reader = async {
        loop {
            let counts: Vec<_> =
                mongo.documents().await.iter().map(|one| one.get_i32("value").unwrap()).collect();
            assert!(counts == [1; 50] || counts == [2; 50], "{counts:?}");
            seen.set(counts[0]);
        }
    };
    tokio::select! { () = operations => {}, _ = reader => {} }
    worker.stop().await;

    ensue.drain().await.unwrap();
    let names = mongo.database.list_collection_names().await.unwrap();
    assert_eq!(names.iter().filter(|name| name.starts_with("models.ensue.")).count(), 2, "{names:?}");
}

async fn a_collection_in_the_way_is_named_and_left_alone(world: World) {
    let mongo = Mongo::new().await;
    mongo.database.collection("models").insert_one(doc! { "_id": "mine" }).await.unwrap();
    let ensue = world.builder().reducer(counter()).sink("counts", mongo.sink()).build().await.unwrap();
    let worker = Worker::start(&ensue);
    until(true, async || sink_of(&ensue, "counts").await.trouble.is_some()).await;
    assert!(sink_of(&ensue, "counts").await.trouble.unwrap().contains("if it is a collection, rename that"));
    assert_eq!(mongo.documents().await, [doc! { "_id": "mine" }]);
    worker.stop().await;
}

async fn a_mongodb_that_is_down_shows_its_lag_and_no_password(world: World) {
    let mongo = Mongo::new().await;
    // It accepts connections, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, name) = (silent.local_addr().unwrap(), mongo.database.name());
    let url = format!("mongodb://me:hunter2@{address}/{name}?serverSelectionTimeoutMS=100");
    let program = async |sink| world.builder().reducer(counter()).sink("counts", sink).build().await.unwrap();

    let ensue = program(MongoSink::new(url, "models").unwrap()).await;
    let worker = Worker::start(&ensue);
    publish(&ensue, &["A1", "B1"]).await;
    until((2, Some("no MongoDB server answers at its URL".to_owned())), async || {
        let lag = sink_of(&ensue, "counts").await;
        (lag.waiting, lag.trouble)
    })
    .await;
    worker.stop().await;

    program(mongo.sink()).await.drain().await.unwrap();
    assert_eq!(json!(mongo.models().await), json!({ "A": { "value": 1 }, "B": { "value": 1 } }));
}

/// A program whose sink has made its view.
async fn mirrored(world: &World, mongo: &Mongo) -> Ensue<Db> {
    let ensue = world.builder().reducer(latest()).sink("latest", mongo.sink()).build().await.unwrap();
    change(&ensue, json!({ "first": { "email": "first" } })).await;
    ensue
}

/// Sets each key's model in one batch, and waits for the sink. Returns how many models it has refused.
async fn change(ensue: &Ensue<Db>, models: Value) -> u64 {
    ensue
        .publish_all(models.as_object().unwrap().iter().map(|(key, model)| set(key, model.clone())))
        .await
        .unwrap();
    ensue.drain().await.unwrap();
    sink_of(ensue, "latest").await.failed
}

async fn a_model_that_breaks_an_index_or_the_validator_is_refused_alone(world: World) {
    let mongo = Mongo::new().await;
    let ensue = mirrored(&world, &mongo).await;
    mongo.add_rules().await;
    mongo.add_index(doc! { "key": { "at": "2dsphere" }, "name": "geo" }).await;
    mongo.add_index(doc! { "key": { "a": 1, "b": 1 }, "name": "pair" }).await;
    mongo.add_index(doc! { "key": { "note": "text" }, "name": "words" }).await;
    let models = json!({
        "a": { "email": "a" },
        "duplicate": { "email": "first" },
        "geo": { "email": "geo", "at": [500, 500] },
        "invalid": { "name": "no email" },
        "language": { "email": "language", "note": "x", "language": "none of them" },
        "parallel": { "email": "parallel", "a": [1], "b": [2] },
        "z": { "email": "z" },
    });
    assert_eq!(change(&ensue, models).await, 5);
    assert_eq!(Vec::from_iter(mongo.models().await.into_keys()), ["a", "first", "z"]);
    let trouble = sink_of(&ensue, "latest").await.trouble.unwrap();
    assert!(trouble.contains("it refused `duplicate`") && trouble.contains("index: email_1"), "{trouble}");

    change(&ensue, json!({ "first": { "email": "moved" } })).await;
    ensue.operator().retry(&JournalFilter::observer(mongo.sink().target())).await.unwrap();
    assert_eq!(change(&ensue, json!({ "invalid": { "email": "fixed" } })).await, 3);
    assert_eq!(mongo.models().await["duplicate"], json!({ "email": "first" }));
}

async fn deletes_and_moved_values_pass_a_unique_index_and_a_validator(world: World) {
    let mongo = Mongo::new().await;
    let ensue = mirrored(&world, &mongo).await;
    mongo.add_rules().await;
    let emails = |emails: &[(&str, &str)]| {
        Value::from_iter(emails.iter().map(|(key, email)| (*key, json!({ "email": email }))))
    };
    change(&ensue, emails(&[("a", "1"), ("b", "2"), ("c", "3"), ("d", "4"), ("e", "5"), ("f", "6")])).await;

    // Two exchange their values, one takes a value that a later one gives up, and one that of a deleted model.
    let after = emails(&[("a", "2"), ("b", "1"), ("c", "4"), ("d", "5")]);
    let mut changes = after.clone();
    for key in ["e", "f", "first"] {
        changes[key] = Value::Null;
    }
    assert_eq!(change(&ensue, changes).await, 0);
    assert_eq!(json!(mongo.models().await), after);
}

async fn an_exchange_that_fails_keeps_the_last_documents(world: World) {
    let mongo = Mongo::new().await;
    let ensue = mirrored(&world, &mongo).await;
    mongo.add_rules().await;
    mongo.add_index(doc! { "key": { "nick": 1 }, "name": "nick_1", "unique": true, "sparse": true }).await;
    let mut expected = Value::from_iter("abcdefghi".chars().map(|key| (key, json!({ "email": key }))));
    expected["first"] = json!({ "email": "first", "nick": "taken" });
    assert_eq!(change(&ensue, expected.clone()).await, 0);

    // Only the last pair can be written. The others end at a model that stays, at the validator, and at a second index.
    let changes = json!({
        "a": { "email": "b" }, "b": { "email": "c" },
        "d": { "email": "e" }, "e": { "name": "no email" },
        "f": { "email": "g" }, "g": { "email": "f", "nick": "taken" },
        "h": { "email": "i" }, "i": { "email": "h" },
        "unfit": { "email": "unfit", "_id": 1 },
    });
    assert_eq!(change(&ensue, changes.clone()).await, 7);
    (expected["h"], expected["i"]) = (changes["h"].clone(), changes["i"].clone());
    assert_eq!(json!(mongo.models().await), expected);
}

async fn a_new_copy_gets_the_users_indexes_and_validator(world: World) {
    let mongo = Mongo::new().await;
    mirrored(&world, &mongo).await;
    mongo.add_rules().await;
    let before = mongo.shown().await;

    // The declared index has the name of the user's, and other options.
    let program = world
        .builder()
        .reducer(latest().index("email").hot_at_first())
        .reducer(latest().version(2).index("email"));
    let ensue = program.sink("latest", mongo.sink()).build().await.unwrap();
    ensue.operator().replay("latest").await.unwrap();
    let worker = Worker::start(&ensue);
    ensue.operator().finish_replay("latest").then_swap().await.unwrap();
    until(true, async || mongo.shown().await != before).await;
    worker.stop().await;
    assert_eq!(
        change(&ensue, json!({ "duplicate": { "email": "first" }, "invalid": { "name": "x" } })).await,
        2
    );
}

/// The driver takes no resolver of a test's own, so this name is one that is refused before any query is sent.
async fn an_srv_url_is_looked_up_by_the_worker_and_its_failure_shows_no_password(world: World) {
    let url = format!("mongodb+srv://me:hunter2@{}.ensue.invalid/shop", "x".repeat(64));
    let sink = MongoSink::new(url, "models").unwrap();
    assert_eq!(sink.target(), "mongodb:shop.models");
    let ensue = world.builder().reducer(counter()).sink("counts", sink).build().await.unwrap();
    let worker = Worker::start(&ensue);
    until(true, async || sink_of(&ensue, "counts").await.trouble.is_some()).await;
    let trouble = sink_of(&ensue, "counts").await.trouble.unwrap();
    assert!(
        trouble.starts_with("cannot look up MongoDB's servers") && !trouble.contains("hunter2"),
        "{trouble}"
    );
    worker.stop().await;
}

async fn promise_11_erased_is_gone_from_mongodb(world: World) {
    let (mongo, receiver) = (Mongo::new().await, Receiver::start().await);
    let shop = super::erasures::shop(&world, &receiver).await.sink("customers", mongo.sink());
    let ensue = shop.sink("by-email", MongoSink::new(&mongo.url, "emails").unwrap()).build().await.unwrap();
    super::erasures::plant_and_erase(&world, &ensue, &receiver, async || assert!(!mongo.has_marker().await))
        .await;
    assert_eq!(mongo.models().await["7"], json!({ "cents": 54120, "email": null }));
}

async fn a_document_that_is_refused_in_its_erased_form_is_deleted(world: World) {
    let mongo = Mongo::new().await;
    let ensue = world.builder().reducer(latest()).sink("latest", mongo.sink()).build().await.unwrap();
    ensue
        .publish_all([set("a", json!({ "email": MARKER })), set("b", json!({ "email": "b" }))])
        .await
        .unwrap();
    ensue.drain().await.unwrap();
    mongo.add_rules().await;
    assert!(mongo.has_marker().await);

    erase(&ensue, where_("data.key == 'a'").field("model.email")).await;
    assert!(!mongo.has_marker().await);
    assert_eq!(
        (Vec::from_iter(mongo.models().await.into_keys()), sink_of(&ensue, "latest").await.failed),
        (vec!["b".to_owned()], 1)
    );
}
