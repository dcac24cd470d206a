use std::path::PathBuf;
use std::{fs, slice};

use anyhow::Context;
use heli_admin::StreamResult;
use heli_display::{figures, outline};
use heli_stats::RoundResult;

use super::{html, print, spreadsheet, streams, terminal};

#[derive(clap::Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Output")]
pub(crate) struct Format {
    /// Print JSON in place of a table
    #[arg(long)]
    json: bool,
    /// Print CSV, with a row for each figure
    #[arg(long)]
    csv: bool,
    /// Write one self-contained page, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Format {
    pub(crate) fn show(&self, result: &RoundResult) -> anyhow::Result<()> {
        match self {
            Self { json: true, .. } => print(serde_json::to_string_pretty(result)?),
            Self { csv: false, html: None, .. } => print(terminal::round(&outline(result))),
            _ => self.show_history(slice::from_ref(result)),
        }
    }

    /// `results` are of one task, oldest first.
    pub(crate) fn show_history(&self, results: &[RoundResult]) -> anyhow::Result<()> {
        let outlines = Vec::from_iter(results.iter().map(outline));
        let newest =
            outlines.last().context("no round of the task has been closed and published")?;
        match self {
            Self { json: true, .. } => print(serde_json::to_string_pretty(results)?),
            Self { csv: true, .. } => {
                figures::notes(results).iter().for_each(|note| eprintln!("{note}"));
                print(spreadsheet::csv(results)?.trim_end_matches('\n'))
            }
            Self { html: Some(path), .. } => {
                fs::write(path, html::page(newest, &outlines))
                    .with_context(|| format!("cannot write {}", path.display()))?;
                eprintln!("Wrote {}", path.display());
                Ok(())
            }
            _ => print(terminal::history(newest, &outlines)),
        }
    }

    pub(crate) fn show_streams(&self, result: &StreamResult) -> anyhow::Result<()> {
        match self {
            Self { json: true, .. } => print(serde_json::to_string_pretty(result)?),
            Self { csv: true, .. } => print(streams::csv(result)?.trim_end_matches('\n')),
            _ => print(streams::text(result)),
        }
    }

    pub(crate) fn check_streams(&self) -> anyhow::Result<()> {
        anyhow::ensure!(!self.is_page(), "streams have no page; use --json or --csv");
        Ok(())
    }

    pub(crate) fn is_default(&self) -> bool {
        matches!(self, Self { json: false, csv: false, html: None })
    }

    pub(crate) fn is_page(&self) -> bool {
        self.html.is_some()
    }

    /// For a run whose result is gone if it cannot be written.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        let Some(path) = &self.html else { return Ok(()) };
        let has_folder = std::path::absolute(path)?.parent().is_some_and(|folder| folder.is_dir());
        anyhow::ensure!(
            has_folder && !path.is_dir(),
            "cannot write {}: it is not a file in an existing folder",
            path.display()
        );
        Ok(())
    }
}
