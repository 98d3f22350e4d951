use std::{cell::Cell, collections::BTreeMap};

use ensue::{MongoSink, testing::check_sink};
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

    async fn documents(&self) -> Vec<Document> {
        self.database.collection("models").find(doc! {}).await.unwrap().try_collect().await.unwrap()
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
