//! The types of metric: what each reads, how it is checked, and how it is hashed.

use std::collections::HashSet;

use heli_crypto::{Canonical, MAX_TOTAL};
use serde::{Deserialize, Serialize};

use crate::{Column, Domain};

const MAX_LABEL_CHARS: usize = 128;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Metric {
    Count {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<String>,
    },
    Flags {
        name: String,
        flags: Vec<String>,
    },
    Histogram {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<String>,
        categories: Vec<String>,
    },
    Number {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<String>,
        min: i64,
        max: i64,
    },
}

impl Metric {
    pub(crate) fn name(&self) -> &str {
        let (Self::Count { name, .. }
        | Self::Flags { name, .. }
        | Self::Histogram { name, .. }
        | Self::Number { name, .. }) = self;
        name
    }

    pub(crate) fn columns(&self) -> Vec<Column> {
        let single = |column: &Option<String>, domain| {
            vec![Column { name: column.as_deref().unwrap_or(self.name()).to_owned(), domain }]
        };
        match self {
            Self::Count { column, .. } => single(column, Domain::Flag),
            Self::Flags { flags, .. } => flags
                .iter()
                .map(|flag| Column { name: flag.clone(), domain: Domain::Flag })
                .collect(),
            Self::Histogram { column, categories, .. } => {
                single(column, Domain::Category(categories.clone()))
            }
            Self::Number { column, min, max, .. } => {
                single(column, Domain::Integer { min: *min, max: *max })
            }
        }
    }

    pub(crate) fn check(&self, max_clients: u64) -> Result<(), String> {
        match self {
            Self::Flags { flags, .. } if flags.is_empty() => Err("`flags` is empty".into()),
            Self::Histogram { categories, .. } if categories.len() < 2 => {
                Err("a histogram needs at least 2 `categories`".into())
            }
            Self::Histogram { categories, .. } => {
                check_labels("category", categories.iter().map(String::as_str))
            }
            Self::Number { min, max, .. } if min >= max => {
                Err(format!("`min` ({min}) must be below `max` ({max})"))
            }
            Self::Number { min, max, .. } if max.abs_diff(*min) > MAX_TOTAL / max_clients => {
                Err(format!(
                    "its total could span more than 2^52; with max_clients = {max_clients}, \
                     `max` can be at most {} above `min`",
                    MAX_TOTAL / max_clients
                ))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn encode(&self, out: Canonical) -> Canonical {
        let out =
            out.bytes(self.name()).list(&self.columns(), |out, column| out.bytes(&column.name));
        match self {
            Self::Count { .. } => out.bytes("count"),
            Self::Flags { .. } => out.bytes("flags"),
            Self::Histogram { categories, .. } => {
                out.bytes("histogram").list(categories, |out, category| out.bytes(category))
            }
            Self::Number { min, max, .. } => {
                out.bytes("number").bytes(min.to_le_bytes()).bytes(max.to_le_bytes())
            }
        }
    }
}

/// Labels are shown in terminals, and matched to a spreadsheet's cells whatever their case or
/// surrounding spaces, so they must be printable and differ by more than that.
pub(crate) fn check_labels<'a>(
    kind: &str,
    labels: impl Iterator<Item = &'a str>,
) -> Result<(), String> {
    let mut seen = HashSet::new();
    for label in labels {
        if label.is_empty() || label.chars().count() > MAX_LABEL_CHARS {
            return Err(format!("a {kind} must have 1 to {MAX_LABEL_CHARS} characters"));
        }
        if label.trim() != label || label.contains(char::is_control) {
            return Err(format!("{kind} {label:?} has a control character or a space at one end"));
        }
        if !seen.insert(label.to_lowercase()) {
            return Err(format!("{kind} {label:?} appears twice"));
        }
    }
    Ok(())
}
