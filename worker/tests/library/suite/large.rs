//! Large events and models are read a bounded page at a time, and once.

use std::sync::Arc;

use ensue::{SequenceSink, model::EventFilter};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::support::*;

tests![each_reader_of_large_events_takes_bounded_pages, each_reader_of_large_models_takes_bounded_pages];

const MIB: usize = 1024 * 1024;
const LARGE: usize = 24;

/// On PostgreSQL, stands between a pool and the server, and counts what the server sends.
#[derive(Clone, Default)]
struct Meter(Arc<Mutex<Reading>>);

#[derive(Debug, Default)]
struct Reading {
    total: usize,
    largest_answer: usize,
}

impl Meter {
    async fn program(&self, world: &World) -> Builder<Db> {
        let Some((server, _)) = world.url.split_once('@').and_then(|(_, rest)| rest.split_once('/')) else {
            return world.builder();
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = world.url.replace(server, &listener.local_addr().unwrap().to_string());
        let (meter, server) = (self.clone(), server.to_owned());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(meter.clone().relay(client, TcpStream::connect(&server).await.unwrap()));
            }
        });
        Ensue::builder(Db::open(&url).await.unwrap()).state(world.script.clone())
    }

    async fn relay(self, mut client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut up, mut down, mut answer) = (vec![0; 1 << 16], vec![0; 1 << 16], 0);
        loop {
            tokio::select! {
                read = client.read(&mut up) => {
                    let length @ 1.. = read? else { return Ok(()) };
                    server.write_all(&up[..length]).await?;
                    answer = 0;
                }
                read = server.read(&mut down) => {
                    let length @ 1.. = read? else { return Ok(()) };
                    answer += length;
                    self.count(length, answer);
                    client.write_all(&down[..length]).await?;
                }
            }
        }
    }

    fn count(&self, length: usize, answer: usize) {
        let reading = &mut *self.0.lock();
        (reading.total, reading.largest_answer) =
            (reading.total + length, reading.largest_answer.max(answer));
    }

    /// Of all that was sent since the last call.
    #[track_caller]
    fn assert_at_most(&self, mebibytes: usize) {
        let reading = std::mem::take(&mut *self.0.lock());
        assert!(reading.total <= mebibytes * MIB && reading.largest_answer <= 10 * MIB, "{reading:?}");
        assert_eq!(reading.total > 0, ON_POSTGRES);
    }
}

/// Every other one is just under 1 MiB.
fn padding(number: usize) -> String {
    number.to_string() + &"x".repeat(if number.is_multiple_of(2) { MIB - 100 } else { 10 })
}

async fn each_reader_of_large_events_takes_bounded_pages(world: World) {
    let meter = Meter::default();
    let program = meter.program(&world).await.handler(recorder().ordered(false)).reducer(counter());
    let ensue = program.build().await.unwrap();
    let data = |number| format!(r#"{{"stream":"A","padding":"{}"}}"#, padding(number));
    let data: Vec<_> = (0..2 * LARGE).map(data).collect();
    let events = data.iter().zip(0..).map(|(data, number)| note(&format!("A{number}")).json(data));
    ensue.publish_all(events).await.unwrap();
    let operator = ensue.operator();

    for read in [ensue.read(..), ensue.read_stream("A", ..)] {
        assert!(read.await.unwrap().iter().map(|event| event.json().unwrap()).eq(&data));
        meter.assert_at_most(LARGE + 1);
    }
    assert_eq!(ensue.read(..).export(tokio::io::sink()).await.unwrap(), data.len() as u64);
    meter.assert_at_most(LARGE + 1);

    (0..data.len()).for_each(|number| world.script.fail(&format!("A{number}")));
    ensue.drain().await.unwrap();
    meter.assert_at_most(2 * LARGE + 4);
    assert_eq!(ensue.model("counts", "A").await.unwrap(), Some(data.len()));

    let failed = operator.failed(&JournalFilter::default(), None, 100).await.unwrap();
    assert_eq!((failed.len(), failed.iter().filter(|message| message.data_cut).count()), (2 * LARGE, LARGE));
    assert_eq!(operator.events(&EventFilter::default(), None, 100).await.unwrap().events.len(), data.len());
    meter.assert_at_most(1);

    (0..data.len()).for_each(|number| world.script.fix(&format!("A{number}")));
    operator.retry(&JournalFilter::default()).await.unwrap();
    ensue.drain().await.unwrap();
    meter.assert_at_most(LARGE + 4);
    assert_eq!(world.effect_count().await, data.len() as i64);

    let history = operator.history("counts", None, "A", 41, 100).await.unwrap();
    assert_eq!(history.steps.last().unwrap().model.as_deref(), Some("48"));
    meter.assert_at_most(LARGE + 1);
}

async fn each_reader_of_large_models_takes_bounded_pages(world: World) {
    /// Small events make large models, which have the version and how often their key was set.
    fn grown(version: u32) -> Reducer<Value> {
        let grow = move |set: Set, _: &Metadata, before: Option<Value>| {
            let times = before.map_or(0, |model| model[1].as_u64().unwrap()) + 1;
            json!([version, times, padding(set.key.parse().unwrap())])
        };
        Reducer::new("grown").version(version).on_key(|set: &Set| set.key.clone(), grow)
    }
    let meter = Meter::default();
    let program = meter.program(&world).await.reducer(grown(1).hot_at_first()).reducer(grown(2));
    let (ensue, keys) = (program.build().await.unwrap(), 2 * LARGE);
    let operator = ensue.operator();
    for _ in 0..2 {
        ensue.publish_all((0..keys).map(|key| set(key, json!(0)))).await.unwrap();
        ensue.drain().await.unwrap();
    }
    meter.assert_at_most(LARGE + 4);

    let (mut from, mut models) = (String::new(), Vec::new());
    while let page @ [.., last] = &operator.models("grown", None, Some(&from), 1000).await.unwrap()[..] {
        assert!(page.len() < keys);
        from = format!("{}!", last.key);
        models.extend(page.iter().map(|model| model.json.starts_with("[1,2,")));
    }
    assert_eq!(models, vec![true; keys]);
    meter.assert_at_most(LARGE + 1);

    let mirrored = meter.program(&world).await.reducer(grown(1).hot_at_first()).reducer(grown(2));
    let mirrored = mirrored.sink("grown", SequenceSink::new("changes")).build().await.unwrap();
    mirrored.drain().await.unwrap();
    meter.assert_at_most(LARGE + 4);
    assert_eq!(
        world.number("SELECT count(*) FROM ensue._events WHERE sequence = 'changes'").await,
        keys as i64
    );

    operator.replay("grown").await.unwrap();
    ensue.drain().await.unwrap();
    let diff = operator.diff("grown", None, 1000).await.unwrap();
    let mut sorted: Vec<_> = (0..keys).map(|key| key.to_string()).collect();
    sorted.sort();
    assert!(diff.changed == keys as u64 && diff.keys.len() < keys, "{} keys", diff.keys.len());
    let listed: Vec<_> = diff.keys.into_iter().map(|key| key.key).chain(diff.next).collect();
    assert_eq!(listed, sorted[..listed.len()]);

    ensue.publish_all((0..12).map(|_| set(0, json!(0)))).await.unwrap();
    ensue.drain().await.unwrap();
    let history = operator.history("grown", None, "0", 0, 100).await.unwrap();
    assert!(history.steps.len() < 12 && history.next.is_some(), "{} steps", history.steps.len());
}
