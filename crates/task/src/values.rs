use std::collections::BTreeMap;
use std::fmt;

use zeroize::{Zeroize, ZeroizeOnDrop};

/// One client's private values for one round, by column name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Values(pub(crate) BTreeMap<String, Value>);

impl Values {
    /// No values yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a `bool` for a count or a flag, a string for a histogram, or an integer for a number.
    #[must_use]
    pub fn set(mut self, column: impl Into<String>, value: impl Into<Value>) -> Self {
        self.0.insert(column.into(), value.into());
        self
    }
}

impl<C: Into<String>, V: Into<Value>> FromIterator<(C, V)> for Values {
    fn from_iter<I: IntoIterator<Item = (C, V)>>(values: I) -> Self {
        values.into_iter().fold(Self::new(), |all, (column, value)| all.set(column, value))
    }
}

/// One private value, made from a `bool`, an integer or a string.
#[derive(Clone, PartialEq, Eq, Zeroize, ZeroizeOnDrop)]
pub struct Value(pub(crate) Kind);

#[derive(Clone, PartialEq, Eq, Zeroize)]
pub(crate) enum Kind {
    Bool(bool),
    Integer(i128),
    Text(String),
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

macro_rules! value_from {
    ($kind:ident: $($source:ty),+) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self(Kind::$kind(value.into()))
            }
        }
    )+};
}

value_from!(Bool: bool);
value_from!(Integer: i8, i16, i32, i64, u8, u16, u32, u64);
value_from!(Text: &str, String);

impl From<usize> for Value {
    fn from(value: usize) -> Self {
        Self::from(value as u64)
    }
}
