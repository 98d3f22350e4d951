//! The processes under test, each of which is started again whenever it ends.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use tokio::process::{Child, Command};

use crate::{program::RECEIVER_VARIABLE, release};

type Arguments = Box<dyn FnMut() -> Vec<String>>;

pub(super) struct Process {
    /// The program, if it is not this one.
    program: Option<&'static str>,
    arguments: Arguments,
    receiver: String,
    release: u32,
    log: PathBuf,
    child: Option<Child>,
}

impl Process {
    pub(super) fn new(
        log: PathBuf,
        receiver: &str,
        arguments: impl FnMut() -> Vec<String> + 'static,
    ) -> Self {
        Self {
            program: None,
            arguments: Box::new(arguments),
            receiver: receiver.to_owned(),
            release: release::FIRST,
            log,
            child: None,
        }
    }

    pub(super) fn of_program(self, program: &'static str) -> Self {
        Self { program: Some(program), ..self }
    }

    /// Starts the process if it is not running. It may have ended by itself only because it had no database to start
    /// on.
    pub(super) fn ensure_running(&mut self) -> Result<()> {
        if let Some(child) = &mut self.child {
            let Some(status) = child.try_wait()? else { return Ok(()) };
            self.check_exit(status)?;
        }
        let log = File::options().create(true).append(true).open(&self.log)?;
        let mut command =
            Command::new(self.program.map_or_else(std::env::current_exe, |name| Ok(name.into()))?);
        command.args((self.arguments)()).env(RECEIVER_VARIABLE, &self.receiver);
        command.env(release::VARIABLE, self.release.to_string());
        self.child = Some(command.stdout(Stdio::null()).stderr(log).kill_on_drop(true).spawn()?);
        Ok(())
    }

    pub(super) async fn end(&mut self, signal_name: &str) -> Result<()> {
        let Some(mut child) = self.child.take() else { return Ok(()) };
        signal(&child, signal_name).await?;
        let ended = tokio::time::timeout(Duration::from_secs(60), child.wait()).await;
        self.check_exit(
            ended.with_context(|| format!("{} does not end on SIG{signal_name}", self.log.display()))??,
        )
    }

    /// Stops the process gracefully, and starts another release in its place.
    pub(super) async fn replace(&mut self, release: u32) -> Result<()> {
        self.end("TERM").await?;
        self.release = release;
        self.ensure_running()
    }

    pub(super) fn has_built(&self) -> Result<bool> {
        let Some(id) = self.id() else { return Ok(false) };
        Ok(self.logged()?.contains(&release::built_line(id)))
    }

    pub(super) async fn suspend(&mut self, time: Duration) -> Result<()> {
        let Some(child) = &self.child else { return Ok(()) };
        signal(child, "STOP").await?;
        tokio::time::sleep(time).await;
        signal(child, "CONT").await
    }

    pub(super) fn id(&self) -> Option<u32> {
        self.child.as_ref()?.id()
    }

    pub(super) fn logged(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// Fails if the exit code is above 1, as it is after a panic. An end by a signal is accepted, and so is
    /// the code from 128 on by which a Python worker reports such an end of its engine.
    fn check_exit(&self, status: ExitStatus) -> Result<()> {
        ensure!(
            status.code().is_none_or(|code| !(2..128).contains(&code)),
            "{} ended with {status}",
            self.log.display()
        );
        Ok(())
    }
}

/// Sends a signal to a child. A child that has ended keeps its id until it is waited for, so no other process can get
/// the signal.
pub(super) async fn signal(child: &Child, name: &str) -> Result<()> {
    if let Some(id) = child.id() {
        Command::new("sh").args(["-c", &format!("kill -{name} {id}")]).status().await?;
    }
    Ok(())
}
