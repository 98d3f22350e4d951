//! What a release has stored opens whole in every later one. `docs/development.md` says how a database is saved.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use ensue::{
    Destination, Poller, SequenceSink,
    model::{AuditFilter, Handling},
};
use serde_json::json;

use super::support::*;

tests![
    the_database_of_each_release_opens_whole,
    so_does_one_that_is_made_now,
    a_worker_of_the_first_release_stops_at_the_upgrade,
    what_the_first_release_registered_stays_wanted,
    a_start_that_is_refused_does_not_migrate,
    an_upgrade_needs_no_new_grant,
    what_an_application_has_built_on_publish_outlasts_an_upgrade,
];

const RELEASES: [&str; 1] = ["0.1.0"];
const EXACT: &str = r#"{"z":1.10,"a":[9007199254740993,"é\u0000"]}"#;
const EDIT: &str = r#"{"stream":"edited"}"#;

async fn the_database_of_each_release_opens_whole(mut world: World) {
    program(&world, &Receiver::start().await).await;
    let fresh = schema(&world).await;
    for release in RELEASES {
        restore(&mut world, &saved(release)).await;
        assert_whole(&world).await;
        assert_eq!(schema(&world).await, fresh, "migrated from {release}, it differs from a new database");
    }
}

async fn so_does_one_that_is_made_now(mut world: World) {
    fill(&world).await;
    let release = std::env::var("ENSUE_TEST_SAVE_AS");
    let file = release.map_or_else(|_| world.folder.path().join("saved"), |release| saved(&release));
    save(&world, &file).await;
    restore(&mut world, &file).await;
    assert_whole(&world).await;
}

async fn a_worker_of_the_first_release_stops_at_the_upgrade(mut world: World) {
    // These are the columns that its heartbeat writes.
    let beat = "INSERT INTO ensue._workers (id, abilities, started_at, beat_at, expires_at, process, host)
        VALUES ('old', '[]', 0, 0, 9000000000000000, 1, 'host') ON CONFLICT (id) DO UPDATE SET beat_at = 1";
    restore(&mut world, &saved("0.1.0")).await;
    world.sql(&format!("{beat}; UPDATE ensue._lanes SET worker = 'old', lease = 7")).await;
    let ensue = world.bare().await;

    assert_eq!(world.number("SELECT count(*) FROM ensue._lanes WHERE lease = 7 OR worker = 'old'").await, 0);
    assert_eq!(ensue.operator().status().await.unwrap().workers, 0);
    let refusal = sqlx::raw_sql(AssertSqlSafe(own_names(beat))).execute(&world.pool).await.unwrap_err();
    assert!(refusal.to_string().contains("this worker takes no lanes; upgrade it"), "{refusal}");
    assert_whole(&world).await;
}

async fn what_the_first_release_registered_stays_wanted(mut world: World) {
    restore(&mut world, &saved("0.1.0")).await;
    world.bare().await;
    let wants =
        "SELECT reducer || ' ' || version || ' ' || pattern FROM ensue._version_wants ORDER BY version";
    assert_eq!(world.texts(wants).await, ["counts 1 note.made", "counts 2 note.made"]);
}

async fn a_start_that_is_refused_does_not_migrate(mut world: World) {
    #[derive(serde::Serialize, serde::Deserialize)]
    struct PriceSet {}

    impl Event for PriceSet {
        const TYPE: &str = "price.set";
    }

    restore(&mut world, &saved("0.1.0")).await;
    let gains = || world.builder().reducer(doubler().on(|_: PriceSet, _: &Metadata, count: i64| count));
    for refusal in [gains().migration_sql().await.unwrap_err(), gains().build().await.err().unwrap()] {
        assert!(refusal.to_string().contains("already passed events of the type `price.set`"), "{refusal}");
    }
    assert_eq!(world.number("SELECT count(*) FROM ensue._migrations").await, 1);
}

/// The roles are those of `docs/clients.md`, and the one of `docs/workers.md` that runs Ensue and owns nothing.
async fn an_upgrade_needs_no_new_grant(world: World) {
    if !ON_POSTGRES {
        return assert_eq!(world.builder().migration_sql().await.unwrap().find("GRANT"), None);
    }
    let first = include_str!("../../../migrations/postgres/0001_ensue.sql");
    for migrator in ["owner", "administrator"] {
        let (world, suffix) = (world.another().await, fastrand::u64(..));
        let [owner, runner, shop] = ["owner", "runner", "shop"].map(|role| format!("{role}_{suffix}"));
        world
            .sql(&format!(
                "CREATE ROLE {owner} LOGIN; CREATE ROLE {runner} LOGIN; CREATE ROLE {shop} LOGIN;
                CREATE SCHEMA ensue AUTHORIZATION {owner}; GRANT ALL ON effects, effects_n_seq TO PUBLIC;
                SET LOCAL ROLE {owner}; SET LOCAL statement_timeout = 0; SET LOCAL search_path = pg_catalog;
                CREATE TABLE ensue._migrations (version bigint PRIMARY KEY); INSERT INTO ensue._migrations VALUES (1);
                {first};
                GRANT USAGE ON SCHEMA ensue TO {runner}, {shop};
                GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ensue TO {runner};
                GRANT EXECUTE ON FUNCTION ensue.publish TO {shop}"
            ))
            .await;
        let sign_in = async |role: &str| Db::open(&format!("{}?user={role}", world.url)).await.unwrap();
        let pool = if migrator == "owner" { sign_in(&owner).await } else { world.pool.clone() };
        Ensue::builder(pool).build().await.unwrap();

        let shop = sign_in(&shop).await;
        for (role, id) in [(&owner, "A1"), (&runner, "A2")] {
            let ensue = Ensue::builder(sign_in(role).await).state(world.script.clone()).handler(recorder());
            let ensue = ensue.migrate(false).build().await.unwrap();
            let worker = Worker::start(&ensue);
            let sql = r#"SELECT ensue.publish('note.made', 'A', '{"stream": "A"}', id => $1)"#;
            sqlx::query(sql).bind(id).execute(&shop).await.unwrap();
            until(Some(id.to_owned()), async || world.effects().await.pop()).await;
            worker.stop().await;
        }
        let timer = "SELECT ensue.schedule('a', after => '1 hour', timer => 'a'), ensue.cancel('a')";
        sqlx::query(timer).execute(&shop).await.unwrap();
        let may_publish = format!(
            "SELECT rolname::text FROM pg_roles WHERE rolname LIKE '%{suffix}'
                AND has_function_privilege(oid, 'ensue.publish'::regproc::oid, 'EXECUTE') ORDER BY 1"
        );
        assert_eq!(world.texts(&may_publish).await, [owner.clone(), format!("shop_{suffix}")]);
        assert!(sqlx::query("SELECT * FROM ensue._wants").execute(&shop).await.is_err());
        let unlike = format!(
            "SELECT relname::text FROM pg_class WHERE relnamespace = 'ensue'::regnamespace AND relkind IN ('r', 'v')
                AND (relowner <> '{owner}'::regrole OR NOT has_table_privilege('{runner}', oid, 'DELETE'))
            UNION ALL SELECT proname::text FROM pg_proc
            WHERE pronamespace = 'ensue'::regnamespace AND proowner <> '{owner}'::regrole"
        );
        assert_eq!(world.texts(&unlike).await, [""; 0], "migrated by the {migrator}");
    }
}

async fn what_an_application_has_built_on_publish_outlasts_an_upgrade(mut world: World) {
    restore(&mut world, &saved("0.1.0")).await;
    let on_insert = match ON_POSTGRES {
        true => {
            "CREATE RULE placed AS ON INSERT TO orders DO ALSO SELECT ensue.publish('placed', id => NEW.id)"
        }
        false => {
            "CREATE TRIGGER placed AFTER INSERT ON orders BEGIN
            INSERT INTO ensue_publish (type, id) VALUES ('placed', NEW.id);
        END"
        }
    };
    let statements = AssertSqlSafe(format!("CREATE TABLE orders (id text); {on_insert}"));
    sqlx::raw_sql(statements).execute(&world.pool).await.unwrap();
    let ensue = world.bare().await;
    world.sql("INSERT INTO orders VALUES ('after')").await;
    assert_eq!(ids(&ensue).await.pop().unwrap(), "after");
}

async fn program(world: &World, receiver: &Receiver) -> Ensue<Db> {
    let builder = world.builder().handler(recorder()).reducer(counter().hot_at_first()).reducer(doubler());
    let builder = builder.sink("counts", SequenceSink::new("count-changes"));
    let billing = Destination::new("billing", &receiver.url).events(["note.*"]).lanes(2);
    builder.destination(billing).poller(Poller::new("products").sequence("catalogue")).build().await.unwrap()
}

/// Leaves work of every kind unfinished.
async fn fill(world: &World) {
    world.sql("CREATE TABLE products (id bigint PRIMARY KEY, name text, updated_at timestamp)").await;
    world.sql("INSERT INTO products VALUES (1, 'mug', '2020-01-01'), (2, 'pot', '2020-01-01')").await;
    let receiver = Receiver::start().await;
    receiver.judge(|body| if body.contains(r#""subject":"B""#) { 400 } else { 200 });
    ["A2", "C1"].into_iter().for_each(|id| world.script.fail(id));
    let ensue = program(world, &receiver).await;
    let operator = ensue.operator().by("the test");

    publish(&ensue, &["A1", "A2", "A3", "B1", "C1"]).await;
    let exact = NewEvent::new("price.set").id("exact").causation_id("A1").attribute("till", 7).json(EXACT);
    ensue.publish(exact).await.unwrap();
    ensue.drain().await.unwrap();
    operator.discard(&JournalFilter::observer("recorder").key("C")).await.unwrap();
    let refused = operator.failed(&JournalFilter::observer("billing"), None, 1).await.unwrap()[0].id;
    operator.edit_and_retry(refused, 0, EDIT).await.unwrap();
    operator.replay("counts").await.unwrap();
    operator.finish_replay("counts").then_swap().await.unwrap();
    ensue.drain().await.unwrap();
    operator.pause("billing").await.unwrap();
    operator.switch_mode("recorder", Some(Mode::Sync)).await.unwrap();

    // The first leaves a receipt. On PostgreSQL neither has a position yet.
    assert_eq!(ensue.publish(note("D1")).mode(Mode::Sync).await.unwrap().ran.len(), 1);
    let last = [("type", "'note.made'"), ("stream", "'E'"), ("data", r#"'{"stream":"E"}'"#), ("id", "'E1'")];
    sqlx::query(publish_by_sql(&last)).execute(&world.pool).await.unwrap();
}

async fn assert_whole(world: &World) {
    let receiver = Receiver::start().await;
    let ensue = program(world, &receiver).await;
    assert_it_reads_as_it_was_left(world, &ensue).await;

    let operator = ensue.operator();
    world.script.fix("A2");
    operator.resume("billing").await.unwrap();
    operator.sweep("products").await.unwrap();
    assert_eq!(operator.retry(&JournalFilter::default()).await.unwrap().total, 2);
    ensue.drain().await.unwrap();
    let mut delivered = receiver.ids();
    delivered.sort();
    assert_eq!(delivered, ["B1", "D1", "E1"]);
    assert!(receiver.requests().iter().any(|(_, body)| body.contains(EDIT)));
    assert_eq!(world.texts("SELECT id FROM effects ORDER BY id").await, ["A1", "A2", "A3", "B1", "D1", "E1"]);

    let published = ensue.publish_all([note("A1"), note("A4")]).await.unwrap().events;
    assert_eq!((published[0].duplicate, published[1].version), (true, Some(4)));
    world.sql("UPDATE products SET name = 'pan', updated_at = CURRENT_TIMESTAMP WHERE id = 2").await;
    operator.rollback("counts").await.unwrap();
    ensue.drain().await.unwrap();
    let rows = ensue.read(..).sequence("catalogue").await.unwrap();
    let streams: Vec<_> = rows.iter().map(|row| row.meta.stream().unwrap()).collect();
    assert_eq!(streams, ["products-1", "products-2", "products-2"]);
    assert_eq!(
        json!(followed(&ensue, "count-changes").await),
        json!({"A": 4, "B": 1, "C": 1, "D": 1, "E": 1})
    );
}

async fn assert_it_reads_as_it_was_left(world: &World, ensue: &Ensue<Db>) {
    let operator = ensue.operator();
    assert_eq!(ids(ensue).await, ["A1", "A2", "A3", "B1", "C1", "exact", "D1", "E1"]);
    let exact = ensue.read(6..=6).await.unwrap().remove(0);
    assert_eq!(exact.json(), Some(EXACT));
    assert_eq!((exact.meta.causation_id(), exact.meta.attribute("till")), (Some("A1"), Some(7)));
    assert_eq!(view(world, "counts").await, ["A=6@3", "B=2@4", "C=2@5"]);

    assert_eq!(queue(ensue, "recorder").await[3..], [1, 1]);
    assert_eq!(journal(ensue).await, ["A: A2 is told to fail", "B: the receiver answered 400 Bad Request"]);
    let outcomes = operator.event("main", 5).await.unwrap().outcomes;
    assert!(outcomes.iter().any(|one| one.observer == "recorder" && one.handling == Handling::Discarded));
    assert_eq!(status(ensue, "recorder").await.handler.unwrap().switch.unwrap().by, "the test");
    assert!(status(ensue, "billing").await.paused);
    assert_eq!(operator.operations(10).await.unwrap().len(), 2);
    assert_eq!(operator.audit(&AuditFilter::default().swaps(true), None, 10).await.unwrap().len(), 1);
    let audit = operator.audit(&AuditFilter::default(), None, 10).await.unwrap();
    assert_eq!(
        Vec::from_iter(audit.iter().rev().map(|entry| entry.action.as_str())),
        [
            "messages_discarded",
            "message_edited",
            "messages_retried",
            "replay_started",
            "swapped",
            "paused",
            "mode_switched"
        ]
    );
}

async fn schema(world: &World) -> Vec<String> {
    let on_postgres = "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'ensue'::regnamespace
        UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'ensue'
        UNION ALL SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default)
        FROM information_schema.columns WHERE table_schema = 'ensue' ORDER BY 1";
    let on_sqlite = "SELECT sql FROM sqlite_master WHERE name LIKE 'ensue%' ORDER BY 1";
    world.texts(if ON_POSTGRES { on_postgres } else { on_sqlite }).await
}

fn saved(release: &str) -> PathBuf {
    let ending = if ON_POSTGRES { "postgres.sql" } else { "sqlite" };
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/releases/{release}.{ending}"))
}

pub(crate) async fn save(world: &World, file: &Path) {
    if !ON_POSTGRES {
        return world.sql(&format!("VACUUM INTO '{}'", file.display())).await;
    }
    let dump = output(Command::new("pg_dump").args(["--no-owner", &world.url]));
    // Only the latest builds of psql know these two commands.
    let is_known = |line: &&str| !line.starts_with(r"\restrict") && !line.starts_with(r"\unrestrict");
    std::fs::write(file, dump.split_inclusive('\n').filter(is_known).collect::<String>()).unwrap();
}

pub(crate) async fn restore(world: &mut World, file: &Path) {
    world.url = new_database(&world.folder).await;
    if ON_POSTGRES {
        output(Command::new("psql").args(["--set", "ON_ERROR_STOP=1", "--file"]).arg(file).arg(&world.url));
    } else {
        std::fs::copy(file, world.url.trim_start_matches("sqlite://")).unwrap();
    }
    world.pool = Db::open(&world.url).await.unwrap();
}

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
