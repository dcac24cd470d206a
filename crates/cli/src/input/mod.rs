//! The files that users give: task files, and rows of values.

mod cell;
mod decimal;
mod header;
mod json_lines;
mod rows;
mod table;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use heli_task::{Definition, MAX_FILE_BYTES};

pub(crate) use self::rows::{Reading, Row};

const MAX_ROWS_BYTES: usize = 256 << 20;

pub(crate) fn read_task(path: &Path) -> anyhow::Result<Definition> {
    Definition::from_toml(&read_text(path, MAX_FILE_BYTES)?)
        .with_context(|| path.display().to_string())
}

/// Checks every row of a file, or of standard input for `-`, and says what it changed or skipped.
pub(crate) fn read_rows(
    path: &Path,
    task: &Definition,
    reading: &Reading,
) -> anyhow::Result<Vec<Row>> {
    let (name, text) = match path.as_os_str() == "-" {
        true => {
            ("standard input".into(), decode("standard input", Ok(io::stdin()), MAX_ROWS_BYTES)?)
        }
        false => (path.display().to_string(), read_text(path, MAX_ROWS_BYTES)?),
    };
    let (rows, notes) = reading.parse(&text, task).context(name)?;
    notes.iter().for_each(|note| eprintln!("{note}"));
    Ok(rows)
}

pub(crate) fn read_text(path: &Path, limit: usize) -> anyhow::Result<String> {
    decode(&path.display().to_string(), File::open(path), limit)
}

fn decode(name: &str, source: io::Result<impl Read>, limit: usize) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read = source.and_then(|source| source.take(limit as u64 + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read {name}"))?;
    anyhow::ensure!(length <= limit, "{name} is larger than the limit of {limit} bytes");
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_damaged, "{name} is not UTF-8 text; save it as UTF-8");
    Ok(text.into_owned())
}
