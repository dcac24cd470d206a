//! JSON Lines: one object for each client.

use std::collections::{HashMap, HashSet};
use std::fmt;

use anyhow::{bail, ensure};
use heli_task::{Column, folded};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::cell::Cell;
use super::rows::Line;

pub(super) struct JsonLines<'a> {
    text: &'a str,
    /// The index of each of the task's columns, by its folded name.
    columns: HashMap<String, usize>,
}

impl<'a> JsonLines<'a> {
    pub(super) fn is_json(text: &str) -> bool {
        text.trim_start().trim_start_matches('[').trim_start().starts_with('{')
    }

    pub(super) fn open(text: &'a str, columns: &[Column]) -> anyhow::Result<Self> {
        ensure!(
            !text.trim_start().starts_with('['),
            "it is a JSON array; put one object on each line, as `jq -c '.[]'` does"
        );
        let objects = text.lines().filter_map(|line| serde_json::from_str(line).ok());
        let keys: HashSet<_> =
            objects.flat_map(|Object(entries)| entries).map(|(key, _)| key).collect();
        ensure!(!keys.is_empty(), "no line is a whole JSON object; put one object on each line");
        // A key that is left out is a missing value, which must not hide a misspelt one.
        if let Some(column) = columns.iter().find(|column| !keys.contains(&folded(&column.name))) {
            bail!("no line has the key {:?}, which the task reads", column.name);
        }
        Ok(Self {
            text,
            columns: columns.iter().map(|column| folded(&column.name)).zip(0..).collect(),
        })
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = Line> {
        let lines = self.text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        lines.map(|(line, number)| Line { number, cells: self.cells(line) })
    }

    fn cells(&self, line: &str) -> Result<Vec<Cell>, String> {
        // The parser's own message can quote a value.
        let Object(entries) = serde_json::from_str(line).map_err(|error| {
            format!("it is not one JSON object, from character {} on", error.column().max(1))
        })?;
        let mut values = vec![None; self.columns.len()];
        for (key, value) in entries {
            if self.columns.get(&key).and_then(|index| values[*index].replace(value)).is_some() {
                return Err(format!("it has the key {key:?} more than once"));
            }
        }
        Ok(values.into_iter().map(|value| Cell::Json(value.unwrap_or_default())).collect())
    }
}

/// With its keys trimmed and folded. A map would silently keep the last of two equal ones.
struct Object(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, _>()? {
            self.0.push((folded(key.trim()), value));
        }
        Ok(self)
    }
}
