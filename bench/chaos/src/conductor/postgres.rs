//! A PostgreSQL of the run's own, which it may crash. It listens only on a socket in its folder.

use std::{
    fs::{self, File},
    net::SocketAddr,
    os::unix::fs::{MetadataExt, chown},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use sqlx::{PgPool, postgres::PgConnectOptions};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{process::signal, until};

/// The id of the user `nobody`. If the conductor is root, PostgreSQL runs as this user, because it refuses to run as
/// root.
const NOBODY: u32 = 65534;

pub(super) struct Postgres {
    // This field comes first, so that the server is killed before its folder is deleted.
    server: Option<Child>,
    folder: TempDir,
    user: Option<u32>,
    log: PathBuf,
}

impl Postgres {
    pub(super) async fn create(log: PathBuf) -> Result<Self> {
        let mut postgres = Self::without_data(log)?;
        postgres.start_afresh().await?;
        Ok(postgres)
    }

    /// Starts a copy that streams from this server through `link`, and waits until it has caught up.
    pub(super) async fn start_standby(&self, link: SocketAddr) -> Result<Self> {
        let mut standby = Self::without_data(self.log.clone())?;
        let host = format!("--host={}", self.folder.path().display());
        // The slot keeps the write-ahead log that the copy needs. It is not copied, so its name is always free.
        let options = [
            &*host,
            "--pgdata=data",
            "--checkpoint=fast",
            "--no-sync",
            "--no-manifest",
            "--create-slot",
            "--slot=standby",
        ];
        standby.run("pg_basebackup", &options).await?;
        let data = standby.folder.path().join("data");
        let source = format!("host={} port={} user=postgres", link.ip(), link.port());
        fs::write(
            data.join("postgresql.auto.conf"),
            format!("primary_conninfo = '{source}'\nprimary_slot_name = 'standby'\n"),
        )?;
        fs::write(data.join("standby.signal"), "")?;
        chown(data.join("standby.signal"), self.user, self.user)?;
        standby.start().await?;

        let (primary, copy) = (self.connect().await?, standby.connect().await?);
        let end: String =
            sqlx::query_scalar("SELECT pg_current_wal_flush_lsn()::text").fetch_one(&primary).await?;
        until("the standby streams, and has caught up", async || {
            let query = "SELECT pg_last_wal_replay_lsn() >= $1::pg_lsn
                AND EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')";
            Ok(sqlx::query_scalar(query).bind(&end).fetch_one(&copy).await?)
        })
        .await?;
        Ok(standby)
    }

    pub(super) async fn promote(&mut self) -> Result<()> {
        self.run("pg_ctl", &["promote", "--wait", "--timeout=600"]).await
    }

    /// Connects by the socket, so it works while the processes' link is down.
    pub(super) async fn connect(&self) -> Result<PgPool> {
        let options = PgConnectOptions::new_without_pgpass().socket(self.folder.path()).port(5432);
        Ok(PgPool::connect_with(options.username("postgres").database("postgres")).await?)
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.path().join(".s.PGSQL.5432")
    }

    /// Stops the server with a signal, and starts it again. SIGINT shuts it down cleanly. After SIGQUIT it must
    /// recover, as from a crash.
    pub(super) async fn restart(&mut self, signal_name: &str) -> Result<()> {
        self.stop(signal_name).await?;
        self.start().await
    }

    /// Dumps the database, and restores it into a server that is made anew. No client may reach it meanwhile.
    pub(super) async fn move_to_fresh_server(&mut self) -> Result<()> {
        self.restart("INT").await?;
        self.run("pg_dump", &["--format=custom", "--compress=0", "--file=backup"]).await?;
        self.stop("QUIT").await?;
        fs::remove_dir_all(self.folder.path().join("data"))?;
        self.start_afresh().await?;
        self.run("pg_restore", &["--dbname=postgres", "--exit-on-error", "backup"]).await
    }

    pub(super) async fn stop(&mut self, signal_name: &str) -> Result<()> {
        if let Some(mut server) = self.server.take() {
            signal(&server, signal_name).await?;
            tokio::time::timeout(Duration::from_secs(120), server.wait()).await??;
        }
        Ok(())
    }

    fn without_data(log: PathBuf) -> Result<Self> {
        let folder = TempDir::with_prefix("ensue-chaos-postgres.")?;
        let user = (fs::metadata(&folder)?.uid() == 0).then_some(NOBODY);
        chown(&folder, user, user)?;
        Ok(Self { server: None, folder, user, log })
    }

    async fn start_afresh(&mut self) -> Result<()> {
        self.run(
            "initdb",
            &["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"],
        )
        .await?;
        self.start().await
    }

    async fn start(&mut self) -> Result<()> {
        // Only processes crash, never the machine, so what is written need not be flushed. Frequent checkpoints
        // keep recoveries short.
        let settings = ["listen_addresses=", "fsync=off", "max_connections=200", "max_wal_size=128MB"];
        let mut command = self.command("postgres")?;
        command.arg("-k").arg(self.folder.path()).args(settings.iter().flat_map(|setting| ["-c", setting]));
        self.server = Some(command.kill_on_drop(true).spawn()?);
        until("PostgreSQL starts", async || Ok(self.command("pg_isready")?.status().await?.success())).await
    }

    async fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let status = self.command(program)?.args(arguments).status().await;
        let status = status.with_context(|| format!("cannot run {program}; use `make chaos`"))?;
        ensure!(status.success(), "{program} failed; see {}", self.log.display());
        Ok(())
    }

    fn command(&self, program: &str) -> Result<Command> {
        let (mut command, folder): (_, &Path) = (Command::new(program), self.folder.path());
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.env("PGDATA", folder.join("data")).env("PGHOST", folder).env("PGUSER", "postgres");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        let log = File::options().create(true).append(true).open(&self.log)?;
        command.current_dir(folder).stdout(Stdio::null()).stderr(log);
        Ok(command)
    }
}
