//! `heli doctor`: checks a deployment, and says how to mend each fault.

use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use anyhow::{Context, ensure};
use heli_admin::{Finding, Verdict};
use heli_api::ClientConfig;
use heli_input::read_text;

use crate::output::{counted, print};
use crate::settings::Settings;

const MAX_CONFIG_BYTES: usize = 16 << 20;

#[derive(clap::Args)]
pub(crate) struct Doctor {
    /// Also check the client config that an app ships
    #[arg(long, value_name = "FILE")]
    client_config: Option<PathBuf>,
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,
}

impl Doctor {
    pub(crate) async fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let read = |file: PathBuf| {
            let config = ClientConfig::from_json(&read_text(&file, MAX_CONFIG_BYTES)?);
            config.with_context(|| format!("no app can load {}", file.display()))
        };
        let app = self.client_config.map(read).transpose()?;
        let findings = settings
            .admin()?
            .examine(|| UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(), app.as_ref())
            .await;
        if self.json {
            print(serde_json::to_string_pretty(&findings)?)?;
        } else {
            findings.iter().try_for_each(show)?;
        }
        let failures =
            findings.iter().filter(|finding| finding.verdict == Verdict::Failure).count();
        ensure!(failures == 0, "{} failed", counted(failures as u64, "check"));
        Ok(())
    }
}

fn show(Finding { subject, verdict, text, remedy }: &Finding) -> anyhow::Result<()> {
    let mark = match verdict {
        Verdict::Ok => "ok",
        Verdict::Warning => "WARN",
        Verdict::Failure => "FAIL",
    };
    // The text may quote another party's server.
    print(format_args!("{mark:5} {subject}: {}", text.replace(char::is_control, " ")))?;
    if remedy.is_empty() { Ok(()) } else { print(format_args!("      Remedy: {remedy}")) }
}
