use std::fmt;
use std::str::FromStr;

use heli_task::MAX_DECRYPTORS;

/// A key holder's part in a population.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Aggregator,
    /// The first decryptor, which assigns slots.
    Decryptor,
    /// By its index among the further decryptors.
    Further(usize),
}

impl Role {
    /// The first `count`, in order.
    pub fn decryptors(count: usize) -> impl Iterator<Item = Self> + Clone {
        (0..count).map(|index| index.checked_sub(1).map_or(Self::Decryptor, Self::Further))
    }

    /// The aggregator, and then so many decryptors.
    pub fn all(decryptors: usize) -> impl Iterator<Item = Self> + Clone {
        [Self::Aggregator].into_iter().chain(Self::decryptors(decryptors))
    }

    /// The program that plays it.
    pub fn service(self) -> &'static str {
        match self {
            Self::Aggregator => "aggregator",
            Self::Decryptor | Self::Further(_) => "decryptor",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Further(index) => write!(f, "decryptor-{}", index + 2),
            _ => self.service().fmt(f),
        }
    }
}

impl FromStr for Role {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::all(MAX_DECRYPTORS).find(|role| role.to_string() == text).ok_or_else(|| {
            format!("expected aggregator, decryptor, or decryptor-2 to decryptor-{MAX_DECRYPTORS}")
        })
    }
}
