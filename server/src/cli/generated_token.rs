//! The token that `run` generates when the config has no credentials, and the private file in which the command
//! `dashboard` finds it.
//!
//! Each running server has a file of its own, and holds a lock on it. So a file that nobody has locked was left by
//! a server that was killed.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use ensue_app::paths;
use serde::{Deserialize, Serialize};

/// The file that holds a running server's token. It is deleted when this is dropped.
pub(super) type TokenFile = tempfile::NamedTempFile;

#[derive(Serialize, Deserialize)]
pub(super) struct GeneratedToken {
    /// The address of the dashboard that the token opens, with the prefix.
    pub(super) dashboard: String,
    pub(super) token: String,
}

impl GeneratedToken {
    pub(super) fn sign_in_address(&self) -> String {
        format!("{}{}?token={}", self.dashboard, paths::SIGN_IN, self.token)
    }

    /// Writes the token to a file that only this user can read.
    pub(super) fn save(&self) -> Result<TokenFile, String> {
        let folder = folder()?;
        self.save_in(&folder).map_err(|error| format!("cannot write in {}: {error}", folder.display()))
    }

    /// Returns the tokens of this user's running servers, in the order of their addresses.
    pub(super) fn of_running_servers() -> Result<Vec<Self>, String> {
        let folder = folder()?;
        let saved =
            read_all(&folder).map_err(|error| format!("cannot read {}: {error}", folder.display()))?;
        let mut tokens: Vec<_> =
            saved.into_iter().filter(|(path, _)| is_locked(path)).map(|(_, token)| token).collect();
        tokens.sort_by(|a, b| a.dashboard.cmp(&b.dashboard));
        Ok(tokens)
    }

    fn save_in(&self, folder: &Path) -> io::Result<TokenFile> {
        let mut private = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut private, 0o700);
        private.recursive(true).create(folder)?;

        for (path, _) in read_all(folder)?.into_iter().filter(|(path, _)| !is_locked(path)) {
            // Another server that is starting may have removed it first.
            let _ = fs::remove_file(path);
        }
        // The file is locked before it has a token, so no other server takes it for a leftover.
        let file = tempfile::Builder::new().prefix("").suffix(".json").tempfile_in(folder)?;
        file.as_file().lock_shared()?;
        serde_json::to_writer(file.as_file(), self)?;
        Ok(file)
    }
}

/// Returns the folder of the token files. It is not under `XDG_RUNTIME_DIR`, because a service and a shell of the same
/// user do not agree on that variable.
fn folder() -> Result<PathBuf, String> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state.ok_or("this user has no home folder")?.join("ensue/dashboards"))
}

/// Reads every token file in the folder. A file that does not parse is still being written, and is left out.
fn read_all(folder: &Path) -> io::Result<Vec<(PathBuf, GeneratedToken)>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let read = |path: PathBuf| {
        let token = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
        Some((path, token))
    };
    Ok(entries.flatten().filter_map(|entry| read(entry.path())).collect())
}

fn is_locked(path: &Path) -> bool {
    // Over NFS, only a file that is open for writing can take an exclusive lock.
    let file = File::options().write(true).open(path);
    file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
