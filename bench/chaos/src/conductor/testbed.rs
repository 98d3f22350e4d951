//! Sets up and holds everything that a run tests: the database, the processes and the receiver.

use std::{
    convert::Infallible,
    fs, iter,
    net::TcpListener,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use ensue::Ensue;
use fastrand::Rng;
use tokio::sync::Mutex;

use super::{network::Link, postgres::Postgres, process::Process, until, witnesses};
use crate::{
    program::{LEASE, TABLES},
    sql::Db,
};

const PUBLISHERS: u32 = 2;
const PYTHON_WORKERS: u32 = 2;

pub(super) struct Testbed<DB: Db> {
    pub(super) workers: Vec<Mutex<Process>>,
    /// These have a handler of their own, which is the same in every release.
    pub(super) python_workers: Vec<Mutex<Process>>,
    pub(super) publishers: Vec<Mutex<Process>>,
    dashboard: Mutex<Process>,
    dashboard_address: String,
    dashboard_token: String,
    pub(super) receiver: Mutex<Link>,
    /// The PostgreSQL server, or `None` on SQLite.
    pub(super) server: Option<Mutex<Server>>,
    /// The conductor's own `Ensue`. It has none of the program's code, so that all work is left to the workers.
    pub(super) ensue: Ensue<DB>,
    pub(super) database: String,
    pub(super) folder: PathBuf,
}

/// PostgreSQL, and the link through which the processes reach it.
pub(super) struct Server {
    pub(super) postgres: Postgres,
    pub(super) link: Link,
}

impl<DB: Db> Testbed<DB> {
    pub(super) async fn set_up(folder: &Path, rate: u32, rng: &mut Rng) -> Result<Self> {
        let (server, database) = match DB::IS_POSTGRES {
            true => {
                let postgres = Postgres::create(folder.join("postgres.log")).await?;
                let link = Link::to(postgres.socket())?;
                let url = format!("postgres://postgres@{}/postgres", link.address);
                (Some(Mutex::new(Server { postgres, link })), url)
            }
            false => (None, format!("sqlite://{}", folder.join("chaos.db").display())),
        };
        let pool = DB::open(&database).await?;
        DB::script(&pool, TABLES).await?;
        let receiver = witnesses::start_receiver(folder)?;
        let receiver_url = format!("http://{}/", receiver.address);
        let dashboard_address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let dashboard_token: String = iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        let config = folder.join("ensue.toml").display().to_string();
        fs::write(
            &config,
            format!("[tokens.conductor]\ntoken = \"{dashboard_token}\"\nrole = \"viewer\"\n"),
        )?;

        let program = |name: String, half: &str| {
            let arguments = [
                "program",
                "--config",
                &config,
                "--database",
                &database,
                "--listen",
                &dashboard_address,
                "run",
                "--only",
                half,
            ];
            let arguments = arguments.map(str::to_owned);
            Mutex::new(Process::new(folder.join(name), &receiver_url, move || arguments.to_vec()))
        };
        let publisher = |number| {
            let fixed =
                ["publish", &database, &folder.to_string_lossy(), &(rate / PUBLISHERS).max(1).to_string()];
            let (fixed, mut rng) = (fixed.map(str::to_owned), rng.fork());
            let arguments = move || fixed.iter().cloned().chain([rng.u64(..1 << 40).to_string()]).collect();
            Mutex::new(Process::new(folder.join(format!("publisher-{number}.log")), &receiver_url, arguments))
        };
        let python_config = folder.join("python.toml").display().to_string();
        fs::write(&python_config, format!("lease = \"{LEASE:?}\"\ndrain_timeout = \"{LEASE:?}\"\n"))?;
        let python_worker = |number| {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/worker.py");
            let arguments =
                [script, &database, "--config", &python_config, "run", "--only", "worker"].map(str::to_owned);
            let log = folder.join(format!("python-{number}.log"));
            Mutex::new(Process::new(log, &receiver_url, move || arguments.to_vec()).of_program("python"))
        };
        let workers = if DB::IS_POSTGRES { 3 } else { 2 };
        Ok(Self {
            workers: (0..workers).map(|number| program(format!("worker-{number}.log"), "worker")).collect(),
            python_workers: (0..PYTHON_WORKERS).map(python_worker).collect(),
            publishers: (0..PUBLISHERS).map(publisher).collect(),
            dashboard: program("dashboard.log".to_owned(), "web"),
            receiver: Mutex::new(receiver),
            ensue: Ensue::builder(pool).build().await?,
            folder: folder.to_owned(),
            dashboard_address,
            dashboard_token,
            server,
            database,
        })
    }

    /// Restarts each process that has ended, as a service manager would. It skips a process that a fault has locked.
    pub(super) async fn keep_running<'a>(
        processes: impl Iterator<Item = &'a Mutex<Process>> + Clone,
    ) -> Result<Infallible> {
        loop {
            processes
                .clone()
                .filter_map(|process| process.try_lock().ok())
                .try_for_each(|mut process| process.ensure_running())?;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }

    /// Returns the workers in Rust and the dashboard, which deploys replace.
    pub(super) fn services(&self) -> impl Iterator<Item = &Mutex<Process>> + Clone {
        self.workers.iter().chain([&self.dashboard])
    }

    pub(super) fn all_but_publishers(&self) -> impl Iterator<Item = &Mutex<Process>> + Clone {
        self.services().chain(&self.python_workers)
    }

    pub(super) async fn until_registered(&self) -> Result<()> {
        until("the programs are registered", async || {
            let status = self.ensue.operator().status().await?;
            Ok(status.workers > 0 && ["book", "copy"].iter().all(|name| status.observer(name).is_some()))
        })
        .await
    }

    /// Waits until the publishers have committed so many more transactions of their own.
    pub(super) async fn until_more_writes(&self, more: u64) -> Result<()> {
        let mut least = u64::MAX;
        until("the publishers have committed more", async || {
            let Ok(rows) = DB::rows(self.ensue.pool(), ["count(*)"], "writes").await else {
                return Ok(false);
            };
            let count: u64 = rows[0][0].parse()?;
            // The count falls when the database loses commits.
            least = least.min(count);
            Ok(count >= least + more)
        })
        .await
    }

    pub(super) fn server(&self) -> Result<&Mutex<Server>> {
        self.server.as_ref().context("this fault needs PostgreSQL")
    }

    pub(super) async fn front_page(&self) -> Result<reqwest::Response> {
        let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(60)).build()?;
        Ok(client
            .get(format!("http://{}/", self.dashboard_address))
            .bearer_auth(&self.dashboard_token)
            .send()
            .await?)
    }

    /// Ends the processes with a signal, and fails if any of them has logged a panic.
    pub(super) async fn end(
        &self,
        processes: impl Iterator<Item = &Mutex<Process>>,
        signal_name: &str,
    ) -> Result<()> {
        for process in processes {
            let mut process = process.lock().await;
            process.end(signal_name).await?;
            ensure!(
                !process.logged()?.contains("panicked"),
                "a process panicked; its log is in {}",
                self.folder.display()
            );
        }
        Ok(())
    }
}
