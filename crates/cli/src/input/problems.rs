//! The rows of a file that cannot be used.

use std::fmt::Display;

use anyhow::bail;

use super::Reading;
use crate::output::counted;

const SHOWN: usize = 10;

pub(super) struct Problems {
    may_skip: bool,
    lines: Vec<String>,
    count: usize,
}

impl Problems {
    pub(super) fn new(reading: &Reading) -> Self {
        Self { may_skip: reading.skip_invalid, lines: Vec::new(), count: 0 }
    }

    pub(super) fn add(&mut self, problem: impl Display) {
        self.count += 1;
        if self.may_skip || self.lines.len() < SHOWN {
            self.lines.push(format!("\n  {problem}"));
        }
    }

    /// Fails unless there were none, or they may be skipped. Then it returns a note that lists them.
    pub(super) fn finish(self, good_rows: usize) -> anyhow::Result<Option<String>> {
        let Self { may_skip, mut lines, count } = self;
        if count > 0 && (good_rows == 0 || !may_skip) {
            lines.truncate(SHOWN);
            if count > lines.len() {
                lines.push(format!("\n  and {} more", count - lines.len()));
            }
            let remedy = if good_rows == 0 { "" } else { "\nMend them, or pass --skip-invalid." };
            bail!("nothing was sent, because of these rows:{}{remedy}", lines.concat());
        }
        Ok((count > 0)
            .then(|| format!("Skipped {}:{}", counted(count as u64, "row"), lines.concat())))
    }
}
