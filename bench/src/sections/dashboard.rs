//! Measures the dashboard of the `ensue` binary, over the large log and a journal of 250,000 failures.

use std::{
    convert::Infallible,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, header};
use serde_json::{Value, json};
use tokio::{
    process::{Child, Command},
    sync::watch,
    task::JoinSet,
};

use super::{
    KINDS, LARGE_LOG, Table,
    table::Target::{AtLeast, AtMost},
};
use crate::{
    databases::{Database, Kind},
    session::{Contender::Ours, Session},
    spread::{Spread, percentile},
    trials::Work,
};

const LOADS_PER_PAGE: usize = 20;

pub(super) struct Dashboard {
    url: String,
    client: Client,
    _process: Child,
}

#[derive(Default)]
struct Figures {
    slowest_page: Spread,
    typical_page: Spread,
    diff: Spread,
    rate_with_tabs: Spread,
    brotli_kilobytes: Spread,
    gzip_kilobytes: Spread,
}

pub(super) async fn run(session: &mut Session, table: &mut Table) -> Result<()> {
    let all = [measure(session, KINDS[0]).await?, measure(session, KINDS[1]).await?];
    let of_both = |figure: fn(&Figures) -> &Spread| all.each_ref().map(|figures| figure(figures).clone());
    let slowest = of_both(|figures| &figures.slowest_page);
    table.limit("Dashboard: the slowest page's 95th percentile", &slowest, " ms", Some(AtMost(100.0)));
    table.limit("The median page's", &of_both(|figures| &figures.typical_page), " ms", None);
    let diff = of_both(|figures| &figures.diff);
    table.limit(
        "The page that compares all models of two generations, one load a round",
        &diff,
        " ms",
        Some(AtMost(100.0)),
    );
    let kept = of_both(|figures| &figures.rate_with_tabs);
    table.limit("The drain rate that is kept with five tabs open", &kept, "%", Some(AtLeast(95.0)));
    for (what, size) in [
        ("The wasm, with Brotli; browsers keep it for a year", &all[0].brotli_kilobytes),
        ("The same with gzip, which browsers take over plain HTTP", &all[0].gzip_kilobytes),
    ] {
        table.limit(what, std::slice::from_ref(size), " kB", Some(AtMost(600.0)));
    }
    Ok(())
}

async fn measure(session: &mut Session, kind: Kind) -> Result<Figures> {
    let log = session.log(kind, LARGE_LOG).await?;
    let database = session.databases.make(kind, "trial", Some(&log.database)).await?;
    // This first drain warms the caches for the drains that are compared below.
    for work in [Work::Fail, Work::TwoGenerations, Work::Drain] {
        session.trial(Ours(work), &database, &log.event_file).await?;
    }
    session.databases.run_maintenance(&database).await?;
    let dashboard = Dashboard::start(session, &database).await?;
    let mut figures = Figures::default();
    figures.brotli_kilobytes.0.push(dashboard.wasm_kilobytes("br").await?);
    figures.gzip_kilobytes.0.push(dashboard.wasm_kilobytes("gzip").await?);

    for round in 0..session.options.rounds {
        let mut pages = Vec::new();
        for (path, text) in pages_of(session, log.event_file.events) {
            pages.push(dashboard.time(&path, &text, Dashboard::loads_per_page(session)).await?);
        }
        figures.slowest_page.0.push(percentile(&pages, 100));
        figures.typical_page.0.push(percentile(&pages, 50));
        figures.diff.0.push(
            dashboard
                .time("/reducers?reducer=invoices&generation=2&view=diff", "A swap would change no model", 1)
                .await?,
        );

        let alone = session.trial(Ours(Work::Drain), &database, &log.event_file);
        let watched = dashboard.with_tabs(session.trial(Ours(Work::Drain), &database, &log.event_file));
        let (alone, watched) = if round % 2 == 0 {
            (alone.await?, watched.await?)
        } else {
            let watched = watched.await?;
            (alone.await?, watched)
        };
        figures.rate_with_tabs.0.push(watched.rate() / alone.rate() * 100.0);
    }
    Ok(figures)
}

/// Returns the path of each page and filter, with a text that it must show. Where it can, a filter looks for the oldest
/// events.
fn pages_of(session: &Session, events: u64) -> Vec<(String, String)> {
    let (first, failed) = (session.series.event(0), session.series.event(19));
    let day = (first.time + chrono::TimeDelta::days(1)).format("%Y-%m-%dT%H:%M");
    let (stream, middle) = (&first.subject, events / 2);
    let pages = [
        ("/".to_owned(), "ship"),
        ("/?period=day".to_owned(), "ship"),
        ("/?period=month".to_owned(), "ship"),
        ("/map".to_owned(), "shop.line_ordered"),
        ("/map?node=name:ship".to_owned(), "Upstream"),
        ("/queues".to_owned(), "ship"),
        ("/queues/ship".to_owned(), "ship"),
        ("/queues/ship?state=retrying".to_owned(), "ship"),
        ("/queues/ship?state=failed".to_owned(), "no carrier"),
        ("/queues/refund?state=held".to_owned(), "shop.line_cancelled"),
        ("/queues/late".to_owned(), stream),
        ("/queues/refund?state=held&key=till".to_owned(), "shop.line_cancelled"),
        (format!("/queues/late?after={middle}"), "shop.line"),
        ("/queues/ship?state=failed&key=line-20".to_owned(), "out of stock"),
        ("/failed".to_owned(), "no carrier"),
        ("/failed?observer=ship".to_owned(), "no carrier"),
        ("/failed?class=error".to_owned(), "no carrier"),
        ("/failed?type=shop.*".to_owned(), "no carrier"),
        ("/failed?view=messages".to_owned(), "cannot ship"),
        ("/failed?view=messages&before=2".to_owned(), "line-20"),
        ("/failed?view=messages&key=line-20".to_owned(), &failed.data.invoice),
        (format!("/failed?view=messages&type={}", failed.event_type), "cannot ship"),
        ("/failed?view=messages&type=none".to_owned(), "No failed messages"),
        ("/failed?view=messages&cause=none".to_owned(), "No failed messages"),
        ("/failed?view=messages&message=1".to_owned(), "line-20"),
        ("/failed?where=data.quantity<-9999999".to_owned(), "Found 0 among"),
        ("/reducers".to_owned(), "invoices"),
        ("/reducers?reducer=invoices&generation=2".to_owned(), "quantity"),
        (format!("/reducers?reducer=invoices&key={stream}"), "quantity"),
        ("/reducers?reducer=invoices&view=swaps".to_owned(), "Swaps and rollbacks"),
        ("/events".to_owned(), "shop.line"),
        (format!("/events?before={middle}"), "shop.line"),
        ("/events?type=shop.line_cancelled".to_owned(), "shop.line_cancelled"),
        ("/events?type=none".to_owned(), "No events"),
        (format!("/events?stream={stream}"), &first.data.product),
        ("/events?id=1".to_owned(), stream),
        ("/events?correlation=1".to_owned(), stream),
        (format!("/events?until={day}"), "shop.line"),
        (format!("/events?type={}&until={day}", first.event_type), "shop.line"),
        (format!("/events?type={}&stream={stream}", first.event_type), &first.data.product),
        ("/events?since=2100-01-01T00:00".to_owned(), "No events"),
        (format!("/events/main/{middle}"), "ship"),
        ("/events?where=data.quantity<-9999999".to_owned(), "Found 0 among"),
        (format!("/events?stream={stream}&where=data.quantity!=0"), &first.data.product),
        ("/events/types".to_owned(), "shop.line_ordered"),
        ("/events/types?type=shop.line_cancelled".to_owned(), "data.quantity"),
        (format!("/events/stream?stream={stream}"), "quantity"),
        ("/events/publish".to_owned(), "shop.line_ordered"),
        (format!("/find?q={stream}"), "stream in main"),
        ("/find?q=nothing-has-this".to_owned(), "Nothing found"),
        ("/sources".to_owned(), "Sources"),
        ("/workers".to_owned(), "Workers"),
        ("/audit".to_owned(), "started a replay"),
        ("/audit?name=invoices".to_owned(), "started a replay"),
    ];
    pages.map(|(path, text)| (path, text.to_owned())).into()
}

impl Dashboard {
    pub(super) fn loads_per_page(session: &Session) -> usize {
        if session.options.tiny { 1 } else { LOADS_PER_PAGE }
    }

    pub(super) async fn start(session: &Session, database: &Database) -> Result<Self> {
        let address = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let binary = std::env::current_exe()?.with_file_name("ensue");
        std::fs::write(session.folder.path().join("ensue.toml"), "open_loopback = true")?;
        let process = Command::new(&binary)
            .args(["--database", &database.url, "--listen", &address, "run", "--only", "web"])
            .current_dir(session.folder.path())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {}", binary.display()))?;
        let client = Client::builder().no_proxy().build()?;
        let dashboard = Self { url: format!("http://{address}"), client, _process: process };
        for _ in 0..600 {
            if dashboard.get("/healthz").await.is_ok() {
                return Ok(dashboard);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::bail!("the dashboard did not start")
    }

    async fn get(&self, path: &str) -> Result<String> {
        Ok(self.client.get(format!("{}{path}", self.url)).send().await?.error_for_status()?.text().await?)
    }

    /// Loads a whole page, lists included, so many times. Returns the 95th percentile of the times, in milliseconds.
    pub(super) async fn time(&self, path: &str, text: &str, loads: usize) -> Result<f64> {
        let mut millis = Vec::new();
        for _ in 0..loads {
            let began = Instant::now();
            let page = self.get(path).await?;
            millis.push(began.elapsed().as_secs_f64() * 1000.0);
            ensure!(page.contains(text), "{path} does not show `{text}`");
            ensure!(!page.contains("class=\"refusal\""), "{path} shows an error");
        }
        eprintln!("{path}: {:.0} ms", percentile(&millis, 95));
        Ok(percentile(&millis, 95))
    }

    async fn wasm_kilobytes(&self, encoding: &str) -> Result<f64> {
        let page = self.get("/").await?;
        let name = page
            .split(['"', '\'', '/'])
            .find(|part| part.ends_with(".wasm"))
            .context("the page has no wasm")?;
        let request =
            self.client.get(format!("{}/assets/{name}", self.url)).header(header::ACCEPT_ENCODING, encoding);
        let answer = request.send().await?.error_for_status()?;
        let caching =
            answer.headers().get(header::CACHE_CONTROL).context("the wasm is not cached")?.to_str()?;
        ensure!(caching.contains("max-age=31536000"), "the wasm is cached with `{caching}`");
        Ok(answer.bytes().await?.len() as f64 / 1000.0)
    }

    /// Runs the work while making the requests that five open tabs would make. No browser runs, because it would be on
    /// another machine.
    async fn with_tabs<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        // Each tab has a server function, its input, and the number of pushes from one call to the next. A list whose
        // counts are changing is read at every push.
        let tabs = [
            ("activity", json!({"period": "hour"}), 6),
            ("queued", json!({"observer": "late", "state": "waiting"}), 1),
            ("triage", json!({"filter": {}}), 6),
            ("models", json!({"reducer": "invoices", "generation": 2}), 6),
            ("events", json!({"filter": {}}), 1),
        ];
        let (calls, mut called) = watch::channel(0);
        let open = tabs.map(|(function, input, every)| {
            tab(self.client.clone(), self.url.clone(), (function, input), every, calls.clone())
        });
        let mut open = JoinSet::from_iter(open);
        let work = async {
            tokio::time::timeout(Duration::from_secs(60), called.wait_for(|calls| *calls >= 5)).await??;
            work.await
        };
        tokio::select! {
            outcome = work => outcome,
            Some(ended) = open.join_next() => match ended?? {},
        }
    }
}

async fn tab(
    client: Client,
    url: String,
    (function, input): (&str, Value),
    every: u32,
    calls: watch::Sender<u32>,
) -> Result<Infallible> {
    let mut pushes = 0;
    loop {
        let mut stream = client.get(format!("{url}/live")).send().await?.error_for_status()?;
        while stream.chunk().await?.is_some() {
            if pushes % every == 0 {
                let call = client
                    .post(format!("{url}/functions/{function}"))
                    .header(header::CONTENT_TYPE, "application/json");
                call.body(input.to_string()).send().await?.error_for_status()?.bytes().await?;
                calls.send_modify(|calls| *calls += 1);
            }
            pushes += 1;
        }
    }
}
