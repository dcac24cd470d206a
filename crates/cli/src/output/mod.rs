//! Results go to standard output, and progress to standard error.

mod charts;
mod format;
mod html;
mod spreadsheet;
mod streams;
mod terminal;

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{CellAlignment, presets};
use heli_display::{Block, Table};
pub(crate) use heli_task::{count, counted};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) use self::format::Format;
pub(crate) use self::spreadsheet::comparison_csv;

/// Unlike `println!`, it does not panic when the reader has gone.
pub(crate) fn print(text: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Rows under a header, with the columns in `numeric` aligned to the right.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    numeric: &[usize],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    lay_out(Table::new(header, numeric, rows))
}

/// Prints paragraphs and tables, with an empty line between them.
pub(crate) fn print_blocks(blocks: Vec<Block>) -> anyhow::Result<()> {
    let as_text = |block| match block {
        Block::Text(text) => text,
        Block::Table(table) => lay_out(table),
    };
    print(Vec::from_iter(blocks.into_iter().map(as_text)).join("\n\n"))
}

fn lay_out(Table { header, numeric, rows }: Table) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if numeric.contains(&index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub(crate) fn progress_bar(label: &'static str, steps: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg:12} {bar:32} {human_pos}/{human_len}  {eta} left");
    let bar = ProgressBar::new(steps as u64).with_style(style.expect("a valid template"));
    bar.with_message(label).with_finish(ProgressFinish::AndClear)
}

pub(crate) fn spinner(label: &'static str) -> ProgressBar {
    let spinner =
        ProgressBar::new_spinner().with_message(label).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
