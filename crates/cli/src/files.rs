//! Writes the files that a command makes for its user.

use std::fs;
use std::path::Path;

use anyhow::Context;
use heli_admin::write_private;

/// Writes a file that only its owner can read. One with other contents is kept beside it, as `NAME.1`, `NAME.2`...
pub(crate) fn write_keeping_old(path: &Path, text: &str) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    if path.exists() {
        let mut names = (1..u32::MAX).map(|number| path.with_added_extension(number.to_string()));
        let kept = names.find(|name| !name.exists()).context("no name is free")?;
        fs::rename(path, &kept).with_context(|| format!("cannot write {}", kept.display()))?;
        eprintln!("The earlier {} is now {}.", path.display(), kept.display());
    }
    write_private(path, text)
}
