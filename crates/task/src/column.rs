use std::fmt;

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};

use crate::values::Kind;
use crate::{Value, ValueError};

/// One named value that a client gives, which is one input of the circuit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    pub name: String,
    pub domain: Domain,
}

impl Column {
    /// The circuit's input for `value`. Branches only on whether the value is allowed.
    pub(crate) fn input(&self, value: &Value) -> Result<u64, ValueError> {
        let input = match (&self.domain, &value.0) {
            (Domain::Flag, Kind::Bool(flag)) => Some(u64::from(*flag)),
            (Domain::Integer { min, max }, Kind::Integer(integer)) => {
                let offset = u64::try_from(integer - i128::from(*min)).ok();
                offset.filter(|offset| *offset <= max.abs_diff(*min))
            }
            (Domain::Category(categories), Kind::Text(text)) => position(categories, text),
            _ => None,
        };
        input.ok_or_else(|| ValueError::NotAllowed {
            column: self.name.clone(),
            allowed: self.domain.to_string(),
        })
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

/// The values that a column allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Domain {
    Flag,
    Integer { min: i64, max: i64 },
    Category(Vec<String>),
}

impl fmt::Display for Domain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 12;
        match self {
            Self::Flag => f.write_str("true or false"),
            Self::Integer { min, max } => write!(f, "a whole number from {min} to {max}"),
            Self::Category(all) if all.len() <= SHOWN => write!(f, "one of {}", all.join(", ")),
            Self::Category(all) => {
                write!(f, "one of {} and {} more", all[..SHOWN].join(", "), all.len() - SHOWN)
            }
        }
    }
}
