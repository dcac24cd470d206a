use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use heli_admin::write_private;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// Progress in a JSON file, which is replaced in one step.
pub(crate) struct Checkpoint<T> {
    path: PathBuf,
    pub(crate) state: T,
    pub(crate) is_resumed: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    state: T,
}

impl<T: Serialize + DeserializeOwned> Checkpoint<T> {
    pub(crate) fn open(path: &Path, fresh: T) -> anyhow::Result<Self> {
        let is_resumed = path.exists();
        let saved = is_resumed.then(|| Self::read(path)).transpose();
        let saved = saved.with_context(|| format!("cannot resume from {}", path.display()))?;
        Ok(Self { path: path.into(), state: saved.unwrap_or(fresh), is_resumed })
    }

    pub(crate) fn save(&self) -> anyhow::Result<()> {
        let saved = Versioned { version: VERSION, state: &self.state };
        write_private(&self.path, &serde_json::to_string(&saved)?)
    }

    fn read(path: &Path) -> anyhow::Result<T> {
        let Versioned { version, state } = serde_json::from_slice(&fs::read(path)?)?;
        ensure!(version == VERSION, "it has version {version}, and this release reads {VERSION}");
        Ok(serde_json::from_value(state)?)
    }
}
