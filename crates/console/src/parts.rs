//! Pieces that many pages have. `maud` escapes every text that goes into them.

use std::iter;

use heli_task::Time;
use maud::{Markup, html};

/// A table that scrolls by itself on a narrow screen. The columns in `numeric` are aligned to the right.
pub fn table(
    header: &[impl AsRef<str>],
    numeric: &[usize],
    rows: impl IntoIterator<Item = Vec<Markup>>,
) -> Markup {
    html! {
        // A keyboard can scroll only what it can focus.
        .scroll tabindex="0" {
            // On a phone, each row of a wide table becomes a list of its cells.
            table.wide[header.len() > 3] {
                thead { tr {
                    @for (place, name) in header.iter().enumerate() {
                        th.number[numeric.contains(&place)] scope="col" { (name.as_ref()) }
                    }
                } }
                tbody {
                    @for row in rows {
                        tr {
                            @for (place, (name, cell)) in iter::zip(header, row).enumerate() {
                                td.number[numeric.contains(&place)] data-label=(name.as_ref()) { (cell) }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Text that cannot reorder what is around it, whatever its direction.
pub fn text(text: impl std::fmt::Display) -> Markup {
    let text = text.to_string();
    html! { @if !text.is_empty() { bdi { (text) } } }
}

/// A moment, given in seconds since 1970, to the minute.
pub fn time(seconds: u64) -> Markup {
    let exact = Time(seconds).to_string();
    let minute = exact.rsplit_once(':').map_or("", |(minute, _)| minute);
    html! { time datetime=(exact) { (minute.replace('T', " ")) " UTC" } }
}

/// Links, each as its label and its path. The one to `current` is marked.
pub fn links(links: &[(&str, String)], current: &str) -> Markup {
    html! {
        @for (label, path) in links { a href=(path) aria-current=[(path == current).then_some("page")] { (label) } }
    }
}

/// Lines such as `floor: ...`, as a list of terms and their meanings.
pub fn facts(lines: &[String]) -> Markup {
    html! {
        dl.facts {
            @for line in lines {
                @let (term, meaning) = line.split_once(": ").unwrap_or(("", line));
                dt { (term) } dd { (meaning) }
            }
        }
    }
}

/// A large number with its label.
pub fn stat(label: &str, value: &str) -> Markup {
    html! { .stat { span { (label) } strong { (value) } } }
}

/// A button for what cannot be undone. It opens a warning, and a second press posts to `action`.
pub fn confirm(label: &str, warning: &str, action: &str) -> Markup {
    html! {
        details.confirm {
            summary { (label) "…" }
            form method="post" action=(action) { p { (warning) } button.danger { (label) } }
        }
    }
}

/// A secret that is shown this once.
pub fn secret(introduction: &str, secret: &str) -> Markup {
    html! {
        section.card.success role="status" {
            p { (introduction) " It cannot be shown again." }
            pre.secret tabindex="0" { (secret) }
        }
    }
}

/// What a list shows while it has nothing.
pub fn empty(message: &str) -> Markup {
    html! { p.empty { (message) } }
}
