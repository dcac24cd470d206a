use indexmap::IndexMap;

use crate::folded;
use crate::source::Source;

/// One named value that a client gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub domain: Domain,
    pub is_optional: bool,
    /// What the first metric that reads it accepts, in words.
    pub allowed: String,
}

/// The type of a column's values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Domain {
    Flag,
    Category(Vec<String>),
    Number,
    /// A list of this many numbers.
    Vector(usize),
}

/// Each column once, by its folded name.
#[derive(Debug, Default)]
pub(crate) struct Columns(IndexMap<String, Column>);

impl Columns {
    /// Metrics may read one column if one value can suit them all.
    pub(crate) fn add(&mut self, source: &Source) -> Result<(), String> {
        for column in source.described_columns() {
            let first = self.0.entry(folded(&column.name)).or_insert_with(|| column.clone());
            let Column { name, domain, is_optional, .. } = column;
            if first.name != name {
                return Err(format!("column {name:?} is also spelt {:?}", first.name));
            }
            if first.domain != domain || first.is_optional != is_optional {
                return Err(format!(
                    "another metric reads column {name:?}, and differs in its type of value \
                     or in `optional`"
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.0.get(&folded(name)).is_some_and(|column| column.name == name)
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Column> {
        self.0.values()
    }
}
