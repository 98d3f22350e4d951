use std::{
    fs,
    io::{Seek, Write},
    path::Path,
    process::{Command as Shell, Stdio},
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::{
    process::{Child, Command},
    time::timeout,
};

use super::{PATIENCE, until};

/// A command line. Await it to run it to its end.
#[must_use]
pub(crate) struct Invocation(Command);

/// It is killed when it is dropped.
pub(crate) struct Process {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
#[must_use]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Invocation {
    /// With none of the developer's variables, which may name a real database, and with the folder as its home.
    pub(super) fn new(binary: &str, folder: &Path, arguments: &str) -> Self {
        let mut command = Command::new(binary);
        command.args(arguments.split_whitespace()).current_dir(folder);
        command.env_clear().env("HOME", folder).stdin(Stdio::null()).kill_on_drop(true);
        Self(command)
    }

    /// Adds one argument, which is not split at its spaces.
    pub(crate) fn arg(mut self, argument: &str) -> Self {
        self.0.arg(argument);
        self
    }

    /// A program on the developer's `PATH`, or of this workspace, which it runs in.
    pub(crate) fn tool(program: &str, arguments: &str) -> Self {
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let mut tool = Self::new(program, &workspace, arguments).env("PATH", &std::env::var("PATH").unwrap());
        tool.0.env_remove("HOME");
        tool
    }

    /// With these arguments to the shell's `ulimit`.
    pub(crate) fn limited(self, limit: &str) -> Self {
        self.wrapped("/bin/sh", |line| ["-c".to_owned(), format!("ulimit {limit} && exec {line}")])
    }

    /// With a terminal for all of its output, which then arrives as standard output.
    #[cfg(target_os = "linux")]
    pub(crate) fn on_terminal(self) -> Self {
        self.wrapped("script", |line| ["-qfc".to_owned(), format!("exec {line}"), "/dev/null".to_owned()])
    }

    fn wrapped<const N: usize>(self, program: &str, arguments: impl FnOnce(String) -> [String; N]) -> Self {
        let inner = self.0.as_std();
        let words = [inner.get_program()].into_iter().chain(inner.get_args());
        let line = Vec::from_iter(words.map(|word| format!("'{}'", word.display()))).join(" ");
        let mut outer = Self::new(program, inner.get_current_dir().unwrap(), "");
        outer.0.args(arguments(line)).envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        outer
    }

    pub(crate) fn env(mut self, name: &str, value: &str) -> Self {
        self.0.env(name, value);
        self
    }

    pub(crate) fn stdin(mut self, text: &str) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    pub(crate) fn start(mut self) -> Process {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = self.0.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Process { child, stdout, stderr }
    }
}

impl IntoFuture for Invocation {
    type Output = Outcome;
    type IntoFuture = LocalBoxFuture<'static, Outcome>;

    fn into_future(self) -> Self::IntoFuture {
        self.start().finish().boxed_local()
    }
}

impl Process {
    /// Waits for a whole line that begins with this, on either output, and returns the rest of it.
    pub(crate) async fn line_after(&mut self, start: &str) -> String {
        let mut found = None;
        until(&format!("the process prints {start:?}"), async || {
            let Outcome { code, stdout, stderr } = self.so_far();
            let mut lines = stdout.split_inclusive('\n').chain(stderr.split_inclusive('\n'));
            found = lines.find_map(|line| Some(line.strip_prefix(start)?.strip_suffix('\n')?.to_owned()));
            assert!(found.is_some() || code.is_none(), "it ended without printing {start:?}:\n{stderr}");
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    /// Sends SIGTERM, and waits until the process has noticed.
    pub(crate) async fn terminate(&mut self) {
        self.signal("TERM");
        self.line_after("Stopping").await;
    }

    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Shell::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// What the process has logged so far.
    pub(crate) fn log(&mut self) -> String {
        self.so_far().stderr
    }

    /// With no warning, as a crash does.
    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    pub(crate) async fn finish(mut self) -> Outcome {
        let ended = timeout(PATIENCE, self.child.wait()).await.is_ok();
        let outcome = self.so_far();
        assert!(ended, "the process does not end: {outcome:#?}");
        outcome
    }

    fn so_far(&mut self) -> Outcome {
        let code = self.child.try_wait().unwrap().and_then(|status| status.code());
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Outcome { code, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Outcome {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub(crate) fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    /// The cause that a command gave, which must have failed with that one line and no other.
    #[track_caller]
    pub(crate) fn error(self) -> String {
        assert_eq!((self.code, self.stderr.lines().count()), (Some(1), 1), "{self:#?}");
        self.stderr.strip_prefix("error: ").unwrap().trim_end().to_owned()
    }
}
