//! The types of metric as a task file has them: what each reads, and how it is hashed.

use std::ops::Not;

use heli_crypto::Canonical;
use serde::{Deserialize, Serialize};

use crate::MAX_WIRES;
use crate::label::check_labels;
use crate::scale::{Number, Scale};
use crate::source::{Shape, Source};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
pub(crate) enum Metric {
    Count {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<String>,
        #[serde(default, skip_serializing_if = "Not::not")]
        optional: bool,
    },
    Flags {
        name: String,
        flags: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        max_set: Option<usize>,
        #[serde(default, skip_serializing_if = "Not::not")]
        optional: bool,
    },
    Histogram {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        categories: Option<Vec<String>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        edges: Option<Vec<Number>>,
        #[serde(default, skip_serializing_if = "Not::not")]
        optional: bool,
    },
    Number {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<String>,
        min: Number,
        max: Number,
        #[serde(skip_serializing_if = "Option::is_none")]
        decimals: Option<u8>,
        #[serde(default, skip_serializing_if = "Not::not")]
        variance: bool,
        #[serde(default, skip_serializing_if = "Not::not")]
        clamp: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        length: Option<usize>,
        #[serde(default, skip_serializing_if = "Not::not")]
        optional: bool,
    },
    Genotype {
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        column: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cases: Option<String>,
        #[serde(default, skip_serializing_if = "Not::not")]
        optional: bool,
    },
    Breakdown {
        name: String,
        of: String,
        by: String,
    },
    Regression {
        name: String,
        target: String,
        features: Vec<String>,
    },
}

impl Metric {
    pub(crate) fn name(&self) -> &str {
        let (Self::Count { name, .. }
        | Self::Flags { name, .. }
        | Self::Histogram { name, .. }
        | Self::Number { name, .. }
        | Self::Genotype { name, .. }
        | Self::Breakdown { name, .. }
        | Self::Regression { name, .. }) = self;
        name
    }

    /// What it reads from a client, unless it only combines other metrics.
    pub(crate) fn source(&self) -> Result<Option<Source>, String> {
        let (shape, is_optional) = match self {
            Self::Count { optional, .. } => (Shape::Count, *optional),
            Self::Flags { flags, max_set, optional, .. } => {
                (flags_shape(flags, *max_set)?, *optional)
            }
            Self::Histogram { categories, edges, optional, .. } => {
                (histogram_shape(categories.as_deref(), edges.as_deref())?, *optional)
            }
            Self::Number { min, max, decimals, clamp, length, optional, .. } => {
                if length.is_some_and(|length| !(1..=MAX_WIRES).contains(&length)) {
                    return Err(format!("`length` must be from 1 to {MAX_WIRES}"));
                }
                let scale = Scale::new(*min, *max, decimals.unwrap_or(0), *clamp)?;
                (Shape::Numbers { scale, length: *length }, *optional)
            }
            Self::Genotype { optional, .. } => (Shape::Genotype, *optional),
            Self::Breakdown { .. } | Self::Regression { .. } => return Ok(None),
        };
        let columns = self.columns();
        check_labels("column", columns.iter().map(String::as_str))?;
        Ok(Some(Source { columns, shape, is_optional }))
    }

    fn columns(&self) -> Vec<String> {
        match self {
            Self::Count { name, column, .. }
            | Self::Histogram { name, column, .. }
            | Self::Genotype { name, column, .. }
            | Self::Number { name, column, .. } => vec![column.as_ref().unwrap_or(name).clone()],
            Self::Flags { flags, .. } => flags.clone(),
            Self::Breakdown { .. } | Self::Regression { .. } => Vec::new(),
        }
    }

    /// A key that is left out encodes like its default.
    pub(crate) fn encode(&self, out: Canonical) -> Canonical {
        let text = |out: Canonical, text: &String| out.bytes(text);
        let number = |out: Canonical, number: &Number| out.number(number.0.to_bits());
        let out = out.bytes(self.name()).list(&self.columns(), text);
        match self {
            Self::Count { name: _, column: _, optional } => {
                out.bytes("count").number((*optional).into())
            }
            Self::Flags { name: _, flags, max_set, optional } => out
                .bytes("flags")
                .number(max_set.unwrap_or(flags.len()) as u64)
                .number((*optional).into()),
            Self::Histogram { name: _, column: _, categories, edges, optional } => out
                .bytes("histogram")
                .list(categories.as_deref().unwrap_or_default(), text)
                .list(edges.as_deref().unwrap_or_default(), number)
                .number((*optional).into()),
            Self::Number { min, max, decimals, variance, clamp, length, optional, .. } => out
                .bytes("number")
                .list(&[*min, *max], number)
                .number(decimals.unwrap_or(0).into())
                .number(length.unwrap_or(0) as u64)
                .bytes([*variance, *clamp, *optional].map(u8::from)),
            Self::Genotype { name: _, column: _, cases, optional } => {
                out.bytes("genotype").list(cases.as_slice(), text).number((*optional).into())
            }
            Self::Breakdown { name: _, of, by } => out.bytes("breakdown").bytes(of).bytes(by),
            Self::Regression { name: _, target, features } => {
                out.bytes("regression").bytes(target).list(features, text)
            }
        }
    }
}

fn flags_shape(flags: &[String], max_set: Option<usize>) -> Result<Shape, String> {
    match max_set.unwrap_or(flags.len()) {
        _ if flags.is_empty() => Err("`flags` is empty".into()),
        max_set if (1..=flags.len()).contains(&max_set) => Ok(Shape::Flags { max_set }),
        _ => Err(format!("`max_set` must be from 1 to the number of flags ({})", flags.len())),
    }
}

fn histogram_shape(
    categories: Option<&[String]>,
    edges: Option<&[Number]>,
) -> Result<Shape, String> {
    match (categories, edges) {
        (Some([] | [_]), None) => Err("a histogram needs at least 2 `categories`".into()),
        (Some(categories), None) => check_labels("category", categories.iter().map(String::as_str))
            .map(|()| Shape::Categories(categories.to_vec())),
        (None, Some(edges)) if edges.is_empty() || !edges.is_sorted_by(|a, b| a < b) => {
            Err("`edges` must be one or more numbers, each above the one before".into())
        }
        (None, Some(edges)) => Ok(Shape::Edges(edges.iter().map(|edge| edge.0).collect())),
        _ => Err("a histogram has either `categories` or `edges`".into()),
    }
}
