//! From a client's values to the inputs of a source.

use std::{iter, slice};

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use crate::source::{Shape, Source};
use crate::values::Kind;
use crate::{Change, ValueError, Values};

impl Source {
    /// Branches on whether a value is there and is allowed, and not on what it is.
    pub(crate) fn read(&self, values: &Values, inputs: &mut Vec<u64>) -> Result<(), ValueError> {
        let is_missing =
            self.is_optional && self.columns.iter().all(|column| values.get(column).is_none());
        let first = inputs.len();
        match (is_missing, self.is_choice()) {
            (true, true) => inputs.push(self.len() as u64),
            (true, false) => inputs.extend(iter::repeat_n(0, self.len())),
            (false, _) => {
                for column in &self.columns {
                    let value = values.get(column).ok_or_else(|| self.missing(column))?;
                    self.read_column(value, inputs).ok_or_else(|| ValueError::NotAllowed {
                        column: column.clone(),
                        allowed: self.allowed(),
                    })?;
                }
            }
        }
        if let Shape::Flags { max_set } = self.shape
            && inputs[first..].iter().sum::<u64>() > max_set as u64
        {
            return Err(ValueError::TooManyFlags { first: self.columns[0].clone(), max_set });
        }
        if self.is_optional && !self.is_choice() {
            inputs.push(is_missing.into());
        }
        Ok(())
    }

    fn read_column(&self, value: &Kind, inputs: &mut Vec<u64>) -> Option<()> {
        match (&self.shape, value) {
            (Shape::Count | Shape::Flags { .. }, Kind::Bool(flag)) => inputs.push((*flag).into()),
            (Shape::Categories(all), Kind::Text(text)) => inputs.push(position(all, text)?),
            (Shape::Edges(edges), Kind::Number(number)) if number.is_finite() => {
                inputs.push(edges.iter().map(|edge| u64::from(number >= edge)).sum());
            }
            (Shape::Genotype, Kind::Number(copies)) => {
                let whole = *copies as u8;
                inputs
                    .push(((f64::from(whole) == *copies) & (whole <= 2)).then_some(whole.into())?);
            }
            (Shape::Numbers { scale, length: None }, Kind::Number(number)) => {
                inputs.push(scale.input(*number)?);
            }
            (Shape::Numbers { scale, length }, Kind::List(all)) if *length == Some(all.len()) => {
                for number in all {
                    inputs.push(scale.input(*number)?);
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn missing(&self, column: &str) -> ValueError {
        match self.is_optional {
            true => ValueError::NotAllowed {
                column: column.into(),
                allowed: "true or false, unless every flag of its metric is missing".into(),
            },
            false => ValueError::Missing(column.into()),
        }
    }

    /// What [`Self::read`] does to each number that does not fit as it is.
    pub(crate) fn changes(&self, values: &Values) -> Vec<Change> {
        let Shape::Numbers { scale, .. } = self.shape else { return Vec::new() };
        let numbers = match values.get(&self.columns[0]) {
            Some(Kind::Number(number)) => slice::from_ref(number),
            Some(Kind::List(all)) => all,
            _ => &[],
        };
        numbers.iter().filter_map(|number| scale.change(*number)).collect()
    }
}

/// Compares with every category, so that the time does not show which one matched.
fn position(categories: &[String], text: &str) -> Option<u64> {
    let (mut position, mut found) = (0, Choice::from(0));
    for (index, category) in (0u64..).zip(categories) {
        let mut is_equal = category.len().ct_eq(&text.len());
        for (i, byte) in category.bytes().enumerate() {
            // A shorter text repeats its last byte, where stopping would show its length.
            is_equal &= byte.ct_eq(text.as_bytes().get(i.min(text.len().checked_sub(1)?))?);
        }
        position.conditional_assign(&index, is_equal);
        found |= is_equal;
    }
    bool::from(found).then_some(position)
}
