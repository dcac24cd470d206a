use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use heli_admin::{Admin, read_result};
use heli_api::ClientConfig;
use heli_audit::{Reader, Verified};
use heli_task::Name;

use crate::input::read_text;
use crate::output::{Format, count, counted, spinner};
use crate::settings::Settings;

const MAX_CONFIG_BYTES: usize = 64 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the transcript of a published round of an audited task
    Export {
        /// The task's name
        task: Name,
        /// The round's name
        round: Name,
        /// Where to write it
        file: PathBuf,
    },
    /// Check a transcript, offline, and print its result
    Verify {
        /// The output of `export`
        file: PathBuf,
        /// The config that the app ships. It is all that the check trusts
        #[arg(long, value_name = "FILE")]
        client_config: PathBuf,
        /// Another transcript of the population, whose log must be of the same history
        #[arg(long, value_name = "FILE")]
        compare: Option<PathBuf>,
        #[command(flatten)]
        format: Format,
    },
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        match self {
            Self::Export { task, round, file } => {
                export(&settings.admin()?, &task, &round, &file).await?;
                eprintln!("Wrote {}", file.display());
                Ok(())
            }
            Self::Verify { file, client_config, compare, format } => {
                let config = ClientConfig::from_json(&read_text(&client_config, MAX_CONFIG_BYTES)?)
                    .with_context(|| {
                        format!("{} is not a client config", client_config.display())
                    })?;
                let collector = settings.collector()?;
                if let Some(other) = compare {
                    let failure =
                        || format!("{} and {} do not agree", file.display(), other.display());
                    heli_audit::compare([open(&file)?, open(&other)?], &config)
                        .with_context(failure)?;
                    eprintln!("The two logs are one history.");
                }
                let Verified { task, outcome, .. } = verify(&file, &config)?;
                if task.definition().collector().is_some()
                    && collector.is_none()
                    && format.is_default()
                {
                    eprintln!("Only its collector can read the result, with --collector-key.");
                    return Ok(());
                }
                format.show(&read_result(task.definition(), outcome, collector.as_ref())?)
            }
        }
    }
}

/// The file appears only when it is whole.
pub(super) async fn export(
    admin: &Admin,
    task: &Name,
    round: &Name,
    file: &Path,
) -> anyhow::Result<()> {
    let (_spinner, cannot_write) =
        (spinner("Exporting"), || format!("cannot write {}", file.display()));
    if let Ok(found) = file.symlink_metadata() {
        let is_transcript = found.is_file() && Reader::open(open(file)?).is_ok();
        ensure!(
            is_transcript,
            "{} exists, and is not a transcript; pick another name",
            file.display()
        );
    }
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(file.parent().unwrap_or(file))
        .with_context(cannot_write)?;
    admin.export_transcript(task, round, &mut draft).await?;
    draft.into_temp_path().persist(file).map_err(|error| error.error).with_context(cannot_write)
}

fn open(file: &Path) -> anyhow::Result<File> {
    ensure!(!file.is_dir(), "{} is a folder, and not a transcript", file.display());
    File::open(file).with_context(|| format!("cannot read {}", file.display()))
}

pub(super) fn verify(file: &Path, config: &ClientConfig) -> anyhow::Result<Verified> {
    let transcript = open(file)?;
    let verifying = spinner("Verifying");
    let verified = heli_audit::verify(transcript, config)
        .with_context(|| format!("{} fails the audit", file.display()))?;
    drop(verifying);
    let Verified { task, outcome, log } = &verified;
    eprintln!(
        "Verified round {} of {}: {} and {} releases.\nEvery key holder has signed its log, of {} entries and root {}.\n",
        outcome.round,
        task.name(),
        counted(outcome.participants, "report"),
        outcome.decryptors + 1,
        count(log.size),
        log.root
    );
    Ok(verified)
}
