//! Workers in processes of their own, to kill and to suspend. Each is the test binary, started again.

use std::{env, path::PathBuf, process::Stdio};

use serde::{Deserialize, Serialize};
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
};

use super::*;

const DATABASE: &str = "ENSUE_TEST_WORKER_DATABASE";
const FOLDER: &str = "ENSUE_TEST_WORKER_FOLDER";

pub(crate) struct WorkerProcess {
    child: Child,
}

#[derive(Serialize, Deserialize)]
struct Echo;

impl Event for Echo {
    const TYPE: &str = "note.echoed";
}

/// Where a worker process leaves word for its test.
struct Folder(PathBuf);

impl WorkerProcess {
    /// The program that these processes run, for the test's own process to publish with. Its one handler records
    /// each note and publishes a `note.echoed`.
    pub(crate) fn program(pool: Pool<Db>) -> Builder<Db> {
        let handler = Handler::new("recorder").on(record_and_echo).lanes(3);
        Ensue::builder(pool)
            .lease(Duration::from_secs(1))
            .handler(handler.backoff(Backoff::fixed(Duration::from_millis(50))))
    }

    pub(crate) fn start(world: &World) -> Self {
        Self::start_on(world, &world.url)
    }

    pub(crate) fn start_on(world: &World, url: &str) -> Self {
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "--include-ignored", "--nocapture", world.name.split_once("::").unwrap().1])
            .env(DATABASE, url)
            .env(FOLDER, world.folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .kill_on_drop(true)
            .spawn();
        Self { child: child.unwrap() }
    }

    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    /// Waits for a clean stop, which closing its input asks for.
    pub(crate) async fn stop(mut self) {
        assert!(self.child.wait().await.unwrap().success());
    }

    pub(crate) fn has_died(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(crate) async fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    /// Suspends the process while it runs a note whose id starts with `suspend`.
    pub(crate) async fn suspend_in_its_run(&self, world: &World, ensue: &Ensue<Db>) {
        until(true, async || world.folder.path().join("reached").exists()).await;
        // On SQLite, a process that is suspended with the write lock stops everyone.
        let lock = ensue.begin().await.unwrap();
        self.signal("STOP").await;
        let pid = self.child.id().unwrap().to_string();
        let state =
            async || Command::new("ps").args(["-o", "state=", "-p", &pid]).output().await.unwrap().stdout;
        until(true, async || state().await.starts_with(b"T")).await;
        lock.commit().await.unwrap();
        std::fs::write(world.folder.path().join("go-on"), "").unwrap();
    }
}

pub(super) async fn become_worker_if_asked() {
    let (Ok(url), Some(folder)) = (env::var(DATABASE), env::var_os(FOLDER)) else { return };
    let program = WorkerProcess::program(Db::open(&url).await.unwrap()).state(Folder(folder.into()));
    program.build().await.unwrap().run_until(tokio::io::stdin().read_u8()).await;
    std::process::exit(0);
}

async fn record_and_echo(_: Note, mut cx: Context<'_, Db>) -> Result<(), Failure> {
    let (meta, how) = (cx.meta(), cx.mode().as_str());
    let folder = cx.state::<Folder>().ok();
    if meta.id().starts_with("poison") {
        std::process::exit(1);
    }
    await_suspension(folder, meta.id().starts_with("suspend-before")).await;
    write_effect(cx.db().await?, meta, how).await?;
    cx.publish(NewEvent::from(Echo).stream(format!("echo-{}", meta.id()))).await?;
    if await_suspension(folder, meta.id().starts_with("suspend-inside")).await
        && meta.id().contains("then-fail")
    {
        return Err(Failure::permanent("a verdict from a worker that has lost its lease"));
    }
    Ok(())
}

/// Only the first process to get here waits to be suspended, so that the next can finish the event.
async fn await_suspension(folder: Option<&Folder>, wanted: bool) -> bool {
    let is_first = |folder: &&Folder| wanted && std::fs::File::create_new(folder.0.join("reached")).is_ok();
    let Some(Folder(folder)) = folder.filter(is_first) else { return false };
    while !folder.join("go-on").exists() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    true
}
