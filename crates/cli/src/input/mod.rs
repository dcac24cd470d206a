//! The files that users give: task files, and tables of values.

mod table;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::Context;
use heli_task::{Definition, MAX_FILE_BYTES, Values};

pub(crate) use self::table::parse as parse_rows;

const MAX_TABLE_BYTES: usize = 256 << 20;

pub(crate) fn read_task(path: &Path) -> anyhow::Result<Definition> {
    Definition::from_toml(&read_text(path, MAX_FILE_BYTES)?)
        .with_context(|| path.display().to_string())
}

/// One client's values for each row. Every row is checked before any is returned.
pub(crate) fn read_rows(path: &Path, task: &Definition) -> anyhow::Result<Vec<Values>> {
    parse_rows(&read_text(path, MAX_TABLE_BYTES)?, task).with_context(|| path.display().to_string())
}

pub(crate) fn read_text(path: &Path, limit: usize) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(
        length <= limit,
        "{} is larger than the limit of {limit} bytes",
        path.display()
    );
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    anyhow::ensure!(!is_damaged, "{} is not UTF-8 text; save it as UTF-8", path.display());
    Ok(text.into_owned())
}
