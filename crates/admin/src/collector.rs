//! The one party that can read the results of a task with a `collector`.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, ensure};
use heli_crypto::{CollectorKey, CollectorSecret, Key};
use heli_stats::{RoundResult, round_result, unseal};
use heli_task::{Definition, Outcome};
use hex::FromHex;
use rand::rngs::OsRng;

/// It gives the file a version, and keeps the secret from passing for a public key in a task.
const PREFIX: &str = "heli-collector-secret-1:";

/// The secret key that alone can read the results of a task with a `collector`.
#[derive(Clone)]
pub struct Collector(CollectorSecret);

impl Collector {
    /// Makes a new secret.
    pub fn generate() -> Self {
        Self(CollectorSecret::generate(&mut OsRng))
    }

    /// Reads the text of a file that [`Self::save`] wrote.
    pub fn from_text(text: &str) -> anyhow::Result<Self> {
        let bytes =
            text.trim().strip_prefix(PREFIX).and_then(|digits| FromHex::from_hex(digits).ok());
        let key = bytes.and_then(|bytes| Key::decode(&bytes).ok());
        Ok(Self(CollectorSecret(
            key.context("it is not a file that `heli collector create` wrote")?,
        )))
    }

    /// Writes the secret to a new file.
    ///
    /// It never replaces a file, which may be the only way to some results.
    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        let write = || {
            let mut file = heli_files::private_file().create_new(true).open(path)?;
            writeln!(file, "{PREFIX}{}", hex::encode(self.0.0.encode()))?;
            file.sync_all()
        };
        write().with_context(|| format!("cannot create {}", path.display()))
    }

    /// The public key, which goes into a task file.
    pub fn public(&self) -> CollectorKey {
        self.0.public()
    }
}

/// The statistics of `outcome`, which is opened first if its task has a collector.
pub fn read_result(
    task: &Definition,
    mut outcome: Outcome,
    collector: Option<&Collector>,
) -> anyhow::Result<RoundResult> {
    open(task, &mut outcome, collector)?;
    Ok(round_result(task, &outcome)?)
}

/// Fills in the totals of `outcome`, if its task has a collector.
pub(crate) fn open(
    task: &Definition,
    outcome: &mut Outcome,
    collector: Option<&Collector>,
) -> anyhow::Result<()> {
    if let Some(key) = task.collector() {
        let name = task.name();
        let collector = collector.with_context(|| {
            format!("only its collector can read a result of {name}; pass --collector-key")
        })?;
        ensure!(
            collector.public() == key,
            "that is not the key of the collector of {name}, whose public key is {key}"
        );
        unseal(task.metrics()?, outcome, &collector.0)?;
    }
    Ok(())
}
