//! From a table in another database to a topic and a receiver, by the config file alone.

use rdkafka::Message;

use crate::{kafka::Kafka, support::*};

const TABLE: &str = "CREATE TABLE products (id integer PRIMARY KEY, name text, updated_at timestamp);
    INSERT INTO products VALUES (1, 'mug', '2020-01-01 00:00:00'), (2, 'pot', '2020-01-01 00:00:00')";

on_both_databases![a_table_reaches_kafka_and_http];

async fn a_table_reaches_kafka_and_http(source: Project) {
    relay(&source.url, async |sql| source.sql(sql).await).await;
}

#[cfg(feature = "mysql")]
#[tokio::test]
#[ignore = "needs MariaDB: make test-servers"]
async fn a_table_in_mariadb_reaches_kafka_and_http() {
    use ensue::sqlx::{self, AssertSqlSafe, Connection, MySqlConnection};

    let server = std::env::var("ENSUE_TEST_MARIADB").expect("ENSUE_TEST_MARIADB names a throwaway server");
    let (name, mut link) =
        (format!("ensue_cli_{}", fastrand::u64(..)), MySqlConnection::connect(&server).await.unwrap());
    let mut run = async |sql: &str| _ = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut link).await.unwrap();
    run(&format!("CREATE DATABASE {name}; USE {name}")).await;
    relay(&format!("{server}/{name}"), run).await;
}

#[tokio::test]
async fn secrets_are_named_and_an_edit_of_the_filter_waits_for_consent() {
    let (project, source, receiver) = (Project::sqlite(), Project::sqlite(), Receiver::start().await);
    source.sql(&format!("{TABLE}; ALTER TABLE products ADD api_token text DEFAULT 'hush'")).await;
    let configure = |rest: &str| {
        let poller = format!("[pollers.products]\nsource = \"{}\"\n{rest}\n", source.url);
        project.configure(&(poller + &receiver.as_destination()));
    };
    configure("");
    let said = project.ensue("check").await.success();
    assert_has(&said, "it leaves out what looks like a secret: `api_token`");
    assert_has(&said, "CREATE TRIGGER");
    let mut worker = project.ensue("run").start();
    assert_eq!(receiver.events(2).await[0]["data"].get("api_token"), None);
    assert_has(&project.ensue("status").await.success(), "leaves out api_token");
    assert_has(&project.ensue("confirm-deletes products").await.error(), "has no deletes that wait");
    worker.terminate().await;
    worker.finish().await.success();

    configure("filter = \"name = 'pot'\"");
    let _worker = project.ensue("run").start();
    let waits = "would delete 1 of its rows, which waits for `confirm-deletes products`";
    until("the delete is withheld", async || project.ensue("status").await.success().contains(waits)).await;
    assert_eq!(receiver.events(2).await.len(), 2);
    project.ensue("confirm-deletes products").await.success();
    let delete = &receiver.events(3).await[2];
    assert_eq!((&delete["type"], &delete["subject"]), (&"products.deleted".into(), &"products-1".into()));
}

#[tokio::test]
async fn check_blames_the_key_at_fault_and_labels_its_sql() {
    let (project, source) = (Project::sqlite(), Project::sqlite());
    source.sql(TABLE).await;
    let poller = |name: &str, rest: &str| format!("[pollers.{name}]\nsource = \"{}\"\n{rest}\n", source.url);
    let pollers = [
        poller("a", "table = \"products\"\nfilter = \"source = 1\""),
        poller("b", "table = \"products\"\nwatch = [\"nome\"]"),
        poller("c", "outbox = true"),
    ];
    project.configure(&pollers.concat());
    let said = project.ensue("check").await.stdout;
    assert_has(&said, "ensue.toml:6: pollers.a.filter: its filter fails (no such column: source)");
    assert_has(&said, "ensue.toml:10: pollers.b.watch: `products` has no column `nome`");
    let note = said.split_once("\n\nerror: poller c: ").unwrap().1;
    assert_has(note, "make it in the application's database with:\nCREATE TABLE \"c\"");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: make test-servers"]
async fn check_prints_a_missing_grant_and_does_not_blame_the_source() {
    let (project, source) = (Project::sqlite(), Project::postgres().await);
    let user = format!("reader{}", fastrand::u32(..));
    source.sql(&format!("{TABLE}; CREATE USER {user}")).await;
    let url = format!("postgres://{user}@{}", source.url.split_once('@').unwrap().1);
    project.configure(&format!("[pollers.products]\nsource = \"{url}\""));
    let said = project.ensue("check").await.stdout;
    assert_has(&said, "ensue.toml:3: pollers.products: it may not read `products`");
    assert_has(&said, &format!("\nGRANT SELECT ON \"products\" TO \"{user}\";"));
}

async fn relay(source: &str, mut sql: impl AsyncFnMut(&str)) {
    let (project, kafka, receiver) =
        (Project::sqlite(), Kafka::with_partitions(1).await, Receiver::start().await);
    sql(TABLE).await;
    let poller =
        format!("[pollers.products]\nsource = \"{source}\"\ndeletes = \"sweep\"\nsweep = \"never\"\n");
    let topic =
        format!("[destinations.rows]\nevents = [\"products.*\"]\ntombstones = true\n{}", kafka.route());
    project.configure(&[poller, topic, receiver.as_destination()].concat());
    assert_has(&project.ensue("check").await.success(), "CREATE INDEX");

    let _worker = project.ensue("run").start();
    receiver.events(2).await;
    sql("DELETE FROM products WHERE id = 1").await;
    project.ensue("sweep products").await.success();
    assert_eq!(receiver.events(3).await[2]["type"], "products.deleted");
    let records = kafka.records(4).await;
    let first_row = records.iter().filter(|record| record.key() == Some(b"products-1"));
    assert_eq!(Vec::from_iter(first_row.map(|record| record.payload().is_some())), [true, true, false]);

    project.ensue("resend products").await.success();
    assert_eq!(receiver.events(4).await[3]["data"]["name"], "pot");
}
