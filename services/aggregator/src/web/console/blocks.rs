//! The CLI's paragraphs and tables, as HTML.

use heli_console::parts::{table, text};
use heli_display::{Block, Table};
use heli_task::count;
use maud::{Markup, html};

/// A table may have tens of thousands of cells, which no one reads on a page.
const MOST_ROWS: usize = 200;

pub(super) fn blocks(blocks: &[Block]) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                // The text is written for a terminal, with commands between backticks.
                Block::Text(paragraph) => p {
                    @for (place, part) in paragraph.split('`').enumerate() {
                        @if place % 2 == 1 { code { (part) } } @else { (part) }
                    }
                },
                Block::Table(rows) => (short_table(rows)),
            }
        }
    }
}

/// The first rows of a table, and the number of any others.
pub(super) fn short_table(Table { header, numeric, rows }: &Table) -> Markup {
    let shown = rows.iter().take(MOST_ROWS).map(|row| row.iter().map(text).collect());
    html! {
        (table(header, numeric, shown))
        @if rows.len() > MOST_ROWS {
            p.note { "These are the first " (MOST_ROWS) " of " (count(rows.len() as u64)) " rows. The CLI shows them all." }
        }
    }
}
