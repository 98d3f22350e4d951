//! For every type of key, paging compares as it sorts, and a stored key finds its row again.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

on_each_source![every_type_of_key_survives_the_round_trip];

const SEED: u64 = 14;
const ROWS: usize = 20;

/// A column's type, and how to make the SQL of a value of it.
type KeyType = (&'static str, fn(&mut Rng) -> String);

fn one_of(random: &mut Rng, values: &str) -> String {
    random.choice(Vec::from_iter(values.split('|'))).unwrap().to_owned()
}

fn word(random: &mut Rng, letters: &str) -> String {
    String::from_iter((0..random.usize(1..4)).map(|_| one_of(random, letters)))
}

fn text(random: &mut Rng) -> String {
    format!("'{}'", word(random, "a|A|b|B|é|É|ß|ss| |_|%|''|\"|,|:|1|한|😀"))
}

fn latin(random: &mut Rng) -> String {
    format!("'{}'", word(random, "a|A|z|Z|é|É|ä|ß| |?"))
}

fn hex(random: &mut Rng) -> String {
    word(random, "00|01|20|41|61|7f|80|e9|ff")
}

fn signed(random: &mut Rng) -> String {
    let near = [i64::MIN + 9, -(1 << 53), 0, 1 << 53, i64::MAX - 9];
    (random.choice(near).unwrap() + random.i64(-9..=9)).to_string()
}

fn unsigned(random: &mut Rng) -> String {
    (random.choice([9, 1 << 53, 1 << 63, u64::MAX - 9]).unwrap() - 9 + random.u64(..=18)).to_string()
}

/// Neighbours differ in the last bit.
fn double(random: &mut Rng) -> String {
    let near = random.choice([0.1_f64, -1.0 / 3.0, 1e-300, 1e300, 12_345.678, -7e-45, 9e15]).unwrap();
    format!("{:e}", f64::from_bits(near.to_bits() + random.u64(..4)))
}

fn float(random: &mut Rng) -> String {
    let near = random.choice([0.1_f32, -1.0 / 3.0, 1e-30, 1e30, 16_777_216.0]).unwrap();
    format!("{:e}", f64::from(f32::from_bits(near.to_bits() + random.u32(..4))))
}

fn date(random: &mut Rng) -> String {
    one_of(random, "1000-01-01|1969-12-31|2024-02-29|2024-03-01|2026-10-25|9999-12-31")
}

fn time(random: &mut Rng) -> String {
    format!("{}.{:06}", one_of(random, "00:00:00|02:30:00|23:59:59"), random.u8(..3))
}

fn moment(random: &mut Rng) -> String {
    format!("'{} {}'", date(random), time(random))
}

fn uuid(random: &mut Rng) -> String {
    format!("'{:08x}-{:04x}-1000-8000-{:012x}'", random.u32(..), random.u16(..), random.u32(..))
}

fn choice(random: &mut Rng) -> String {
    one_of(random, "'z'|'a'|'2'|'1'|'m:n'")
}

const SQLITE: &[KeyType] = &[
    ("integer", signed),
    ("real", double),
    ("numeric", |random| one_of(random, "1|2.5|'abc'|'007'|'1e2'|x'01'|-3|9e999|-9e999")),
    ("text", text),
    ("text COLLATE NOCASE", text),
    ("text COLLATE RTRIM", text),
    ("blob", |random| format!("x'{}'", hex(random))),
    ("boolean", |random| one_of(random, "0|1|2|'t'")),
    ("json", |random| one_of(random, r#"'[1]'|'[1, 2]'|'{"a":1}'|'"x"'|'null '|7"#)),
    ("", |random| [signed, double, latin][random.usize(..3)](random)),
];

const POSTGRES_SETUP: &str = "CREATE SCHEMA ext;
    CREATE EXTENSION citext SCHEMA ext; CREATE EXTENSION ltree SCHEMA ext; CREATE EXTENSION hstore SCHEMA ext;
    CREATE DOMAIN email AS ext.citext; CREATE TYPE ext.mood AS ENUM ('z', 'a', '2', '1', 'm:n');
    CREATE DOMAIN temper AS ext.mood; CREATE TYPE pair AS (a integer, b text);
    CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)";

const POSTGRES: &[KeyType] = &[
    ("bigint", signed),
    ("numeric", |random| format!("'{}'", one_of(random, "1.0|1.00|2|-0.5|1e-40|1e40|NaN|Infinity|10|9"))),
    ("double precision", double),
    ("real", float),
    ("money", |random| format!("'{}.5'", random.i32(-2000..2000))),
    ("boolean", |random| random.bool().to_string()),
    ("text", text),
    ("text COLLATE any_case", text),
    (r#"varchar(9) COLLATE "und-x-icu""#, text),
    ("char(7)", text),
    ("ext.citext", text),
    ("email", text),
    ("ext.citext[]", |random| format!("ARRAY[{}]::ext.citext[]", text(random))),
    ("ext.ltree", |random| format!("'{}.{}'", word(random, "a|B|_"), word(random, "a|B|1"))),
    ("ext.hstore", |random| format!("'{}=>{}'", word(random, "a|B"), word(random, "a|1"))),
    ("ext.mood", choice),
    ("temper", choice),
    ("pair", |random| {
        format!("ROW({}, {})", one_of(random, "1|10|9|NULL"), one_of(random, "'a'|'B,'|''|NULL"))
    }),
    ("bytea", |random| format!("decode('{}', 'hex')", hex(random))),
    ("uuid", uuid),
    ("date", |random| {
        format!("'{}'", one_of(random, "0044-03-15 BC|infinity|-infinity|2024-02-29|12345-01-01"))
    }),
    ("timestamp", moment),
    ("timestamptz", moment),
    ("timetz", |random| format!("'{}{}'", time(random), one_of(random, "+00|-05:30"))),
    ("interval", |random| {
        format!("'{} {}'", random.i8(-3..30), one_of(random, "days|hours|months|microseconds"))
    }),
    ("inet", |random| format!("'{}'", one_of(random, "10.0.0.9|10.0.0.10|10.0.0.0/8|::1|9.9.9.9/24"))),
    ("varbit", |random| format!("B'{}'", word(random, "0|1|11"))),
    ("integer[]", |random| format!("ARRAY[{}]::integer[]", one_of(random, "|1|10|9|1, NULL|1, 2"))),
    ("int4range", |random| format!("int4range({}, {})", random.u8(..12), one_of(random, "12|100|NULL"))),
    ("jsonb", |random| format!("'{}'", one_of(random, r#"1|10|9.50|"a"|[1]|{"b": 1}|true"#))),
];

const MYSQL: &[KeyType] = &[
    ("bigint", signed),
    ("bigint unsigned", unsigned),
    ("int(9) zerofill", |random| random.u32(..).to_string()),
    ("tinyint(1)", |random| random.i8(-2..4).to_string()),
    ("decimal(65, 0)", |random| format!("{}{}", "9".repeat(random.usize(60..63)), random.u8(..))),
    ("decimal(40, 30) unsigned", |random| format!("1.{}{}", "0".repeat(27), random.u8(..))),
    ("double", double),
    ("float", float),
    ("float(9, 2)", |random| format!("1234.{}", random.u8(..100))),
    ("double(20, 4)", |random| format!("0.{}", random.u16(..10_000))),
    ("bit(64)", unsigned),
    ("year", |random| one_of(random, "0|1901|1999|2000|2155")),
    ("date", |random| {
        format!("'{}'", one_of(random, "0000-00-00|2024-00-00|2024-02-29|1000-01-01|9999-12-31"))
    }),
    ("datetime(6)", |random| if random.u8(..9) == 0 { "'0000-00-00'".to_owned() } else { moment(random) }),
    ("timestamp(6)", |random| format!("'2026-11-01 {}'", time(random))),
    ("datetime", |random| format!("'{} 09:00:0{}'", date(random), random.u8(..3))),
    ("timestamp(3)", |random| format!("'2026-11-01 09:00:00.00{}'", random.u8(..9))),
    ("time", |random| format!("'{}9:00:0{}'", one_of(random, "|-|1"), random.u8(..3))),
    ("time(3)", |random| format!("'{}9:00:00.00{}'", one_of(random, "|-|1"), random.u8(..3))),
    ("time(6)", |random| format!("'{}{}'", one_of(random, "|-|1|-8"), time(random))),
    ("varchar(9)", text),
    ("varchar(9) COLLATE utf8mb4_bin", text),
    ("varchar(9) COLLATE utf8mb4_unicode_ci", text),
    ("char(9) COLLATE utf16_general_ci", text),
    ("varchar(9) COLLATE latin1_swedish_ci", latin),
    ("varchar(9) COLLATE latin1_german2_ci", latin),
    ("varchar(9) COLLATE cp1250_general_ci", latin),
    ("varchar(9) COLLATE cp932_japanese_ci", |random| {
        format!("_cp932 x'{}'", word(random, "41|61|82a0|8790|ee40"))
    }),
    ("binary(4)", |random| format!("x'{}'", hex(random))),
    ("varbinary(4)", |random| format!("x'{}'", hex(random))),
    ("enum('z', 'a', '2', '1', 'm:n')", choice),
    ("set('z', 'a', '1')", |random| one_of(random, "''|'z'|'a'|'1'|'z,a'|'a,1'")),
];

const MARIADB: &[KeyType] = &[
    ("uuid", uuid),
    ("inet6", |random| format!("'{}::{:x}'", one_of(random, "|1|fe80"), random.u16(..300))),
];

/// The seed says whether the poller reads the table itself, or a view that has no index.
async fn make_table(
    source: &mut Source,
    name: &str,
    (kind, value): KeyType,
    key: &str,
    random: &mut Rng,
) -> Poller {
    source.sql(&format!("CREATE TABLE {name} (n integer, g integer, k {kind}, v integer, updated_at STAMP, PRIMARY KEY ({key}))")).await;
    let rows =
        (0..ROWS).map(|n| format!("({n}, {}, {}, 0, '2020-01-01 00:00:00')", random.u8(..2), value(random)));
    let (verb, end) =
        source.pick([("INSERT OR IGNORE", ""), ("INSERT", "ON CONFLICT DO NOTHING"), ("INSERT IGNORE", "")]);
    source.sql(&format!("{verb} INTO {name} VALUES {} {end}", Vec::from_iter(rows).join(", "))).await;
    let poller = source.poller(name).sequence(name).batch_size(random.u32(1..4)).overlap(HOUR).every(HOUR);
    if random.u8(..3) > 0 {
        return poller;
    }
    source.sql(&format!("CREATE VIEW {name}_view AS SELECT * FROM {name}")).await;
    poller.table(format!("{name}_view")).key(key.split(", "))
}

async fn every_type_of_key_survives_the_round_trip(world: World, mut source: Source) {
    let seed = std::env::var("ENSUE_TEST_SEED").map_or(SEED, |seed| seed.parse().unwrap());
    let mut types = source.pick([SQLITE, POSTGRES, MYSQL]).to_vec();
    if source.pick([false, true, false]) {
        source.sql(POSTGRES_SETUP).await;
    } else if source.is_mariadb().await {
        types.extend(MARIADB);
    }
    let mut random = Rng::with_seed(seed);
    // A key of one column is looked up in another way than one of two, so each type is tried alone.
    let mut cases = Vec::from_iter(types.iter().map(|kind| (*kind, "k".to_owned())));
    random.shuffle(&mut types);
    cases.extend(types.iter().step_by(3).map(|kind| (*kind, one_of(&mut random, "g, k|k, g"))));
    // Each poller has a connection, and the server is shared with other tests.
    for (part, cases) in cases.chunks(8).enumerate() {
        let (world, mut tables) = (world.another().await, Vec::new());
        let mut builder = world.builder();
        for (index, (kind, key)) in cases.iter().enumerate() {
            let name = format!("t{part}_{index}");
            builder = builder.poller(make_table(&mut source, &name, *kind, key, &mut random).await);
            tables.push(Followed {
                name,
                label: format!("{} as {key}, seed {seed}", kind.0),
                ..Followed::default()
            });
        }
        let ensue = builder.build().await.unwrap();
        let steps = [
            ("UPDATE TABLE SET v = v", true),
            ("UPDATE TABLE SET v = 1, updated_at = NOW", false),
            ("UPDATE TABLE SET v = v", true),
            ("DELETE FROM TABLE WHERE n % 3 = 0", true),
        ];
        for (change, sweeps) in steps {
            for Followed { name, .. } in &tables {
                source.sql(&change.replace("TABLE", name)).await;
                if sweeps {
                    ensue.operator().sweep(name).await.unwrap();
                }
            }
            ensue.drain().await.unwrap();
            for table in &mut tables {
                table.check(&ensue, &mut source, change).await;
            }
        }
    }
}

/// A table, and what its events have said of it.
#[derive(Default)]
struct Followed {
    name: String,
    label: String,
    /// The `n` and `v` of each stream.
    rows: BTreeMap<String, String>,
    read: usize,
}

impl Followed {
    /// Each new event must be a change, and together they must give the table.
    async fn check(&mut self, ensue: &Ensue<Db>, source: &mut Source, step: &str) {
        let label = format!("{}, after {step}", self.label);
        let pollers = ensue.operator().status().await.unwrap().pollers;
        let status = pollers.into_iter().find(|poller| poller.name == self.name).unwrap();
        assert_eq!((status.trouble, status.warnings), (None, Vec::new()), "{label}");
        for event in ensue.read(..).sequence(&self.name).await.unwrap().split_off(self.read) {
            let stream = event.meta.stream().unwrap().to_owned();
            if event.meta.event_type().ends_with(".deleted") {
                assert!(self.rows.remove(&stream).is_some(), "{label}: {stream} is deleted twice");
            } else {
                // The key may be a number that a `Value` cannot hold.
                #[derive(serde::Deserialize)]
                struct Row {
                    n: u32,
                    v: u32,
                }
                let Row { n, v } = event.decode().unwrap();
                let row = format!("{n} {v}");
                assert_ne!(
                    self.rows.insert(stream.clone(), row.clone()),
                    Some(row),
                    "{label}: {stream} is repeated"
                );
            }
            self.read += 1;
        }
        let table =
            BTreeSet::from_iter(source.sql(&format!("SELECT concat(n, ' ', v) FROM {}", self.name)).await);
        assert!(step.starts_with("DELETE") || table.len() > 1, "{label}");
        assert_eq!(BTreeSet::from_iter(self.rows.values().cloned()), table, "{label}");
    }
}
