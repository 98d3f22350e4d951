//! A PostgreSQL server of a test's own, which it may crash, or replace with a standby.

use std::{
    fs,
    net::TcpListener,
    os::unix::{fs::MetadataExt, process::CommandExt},
    process::Command,
};

use tempfile::TempDir;

/// PostgreSQL does not run as root.
const NOBODY: u32 = 65534;

pub(crate) struct Server {
    pub(crate) url: String,
    folder: TempDir,
    port: u16,
    is_root: bool,
}

impl Server {
    pub(crate) fn start(settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        if is_root {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let port = free_port();
        let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
        let server = Self { url, folder, port, is_root };

        server.run(
            "initdb --pgdata primary --username postgres --auth trust --encoding UTF8 --no-locale --no-sync",
        );
        let config = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = ''\nfsync = off\n{settings}"
        );
        fs::write(server.folder.path().join("primary/postgresql.conf"), config).unwrap();
        server.run("pg_ctl start --pgdata primary --log primary.log --wait");
        server
    }

    /// Makes a standby that has all that is committed now, and gets no more.
    pub(crate) fn make_standby(&self) {
        let source = format!("--host 127.0.0.1 --port {} --username postgres", self.port);
        self.run(&format!("pg_basebackup --pgdata standby --checkpoint fast --no-sync {source}"));
        fs::write(self.folder.path().join("standby/standby.signal"), "").unwrap();
    }

    /// Starts a standby that follows the primary, and returns its URL.
    pub(crate) fn start_standby(&self) -> String {
        self.make_standby();
        let (port, primary) = (free_port(), self.port);
        let config =
            format!("port = {port}\nprimary_conninfo = 'host=127.0.0.1 port={primary} user=postgres'");
        fs::write(self.folder.path().join("standby/postgresql.auto.conf"), config).unwrap();
        self.run("pg_ctl start --pgdata standby --log standby.log --wait");
        format!("postgres://postgres@127.0.0.1:{port}/postgres")
    }

    /// The standby takes the primary's address, and is then promoted.
    pub(crate) fn fail_over(&self) {
        self.run("pg_ctl stop --pgdata primary --mode immediate");
        self.run("pg_ctl start --pgdata standby --log standby.log --wait");
        self.run("pg_ctl promote --pgdata standby --wait");
    }

    fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(self.folder.path());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run(&self, line: &str) {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

/// Below the range that outgoing connections draw from, so that none takes it while the server is down.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..20_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

impl Drop for Server {
    fn drop(&mut self) {
        for data in ["primary", "standby"] {
            // Either may not be running.
            let _ = self.command(&format!("pg_ctl stop --pgdata {data} --mode immediate")).output();
        }
    }
}
