//! Numbers as people read them.

use thousands::Separable;

/// Writes a number for people, such as `1,200`.
pub fn count(number: u64) -> String {
    number.separate_with_commas()
}

/// Writes a number with its noun, such as `1 report` or `1,200 reports`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}
