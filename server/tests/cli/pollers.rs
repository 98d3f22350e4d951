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
