//! What a `[vector]` says about the cohorts in which its clients protect one another.

use std::fmt;

use heli_crypto::Canonical;
use heli_vector::Encoding;
use serde::{Deserialize, Serialize};

use crate::file::TaskFile;
use crate::vector::{Scheme, VectorTable};
use crate::{Policy, Span};

const DEFAULT_STAGE_TIMEOUT: Span = Span(120);
const DEFAULT_DEGREE: u32 = 256;
/// A provider's work for a row is the square of this.
const MAX_DEGREE: u32 = 1024;
/// Every member sends every other a share.
const MAX_MASKS_MEMBERS: u64 = 1024;
const MAX_JOYE_LIBERT_MEMBERS: u64 = 256;
/// That many values take a client minutes.
const MAX_JOYE_LIBERT_LENGTH: usize = 1 << 17;

#[derive(Clone, Debug)]
pub struct CohortPlan {
    pub encoding: Encoding,
    pub scheme: CohortScheme,
    /// How many of a cohort's members may side with the aggregator.
    pub colluders: usize,
    pub min_members: usize,
    pub max_members: usize,
    pub stage_timeout: Span,
    policy: Policy,
}

#[derive(Clone, Debug)]
pub enum CohortScheme {
    /// `degree` is that of the providers' polynomials.
    Masks { degree: usize },
    /// No population takes a task without a modulus. It can be checked and tried out all the same.
    JoyeLibert { modulus: Option<Modulus> },
}

impl CohortPlan {
    pub(crate) fn new(
        encoding: Encoding,
        table: &VectorTable,
        file: &TaskFile,
    ) -> Result<Self, String> {
        let min_members = file.privacy.min_participants;
        let colluders = table.colluders.unwrap_or((min_members - 1) / 3);
        let (scheme, most) = match table.scheme {
            Scheme::JoyeLibert => (
                CohortScheme::JoyeLibert { modulus: table.modulus.clone() },
                MAX_JOYE_LIBERT_MEMBERS,
            ),
            _ => {
                let degree = table.lifetime_colluders.unwrap_or(DEFAULT_DEGREE.max(colluders));
                (CohortScheme::Masks { degree: degree as usize }, MAX_MASKS_MEMBERS)
            }
        };
        let stage_timeout = table.stage_timeout.unwrap_or(DEFAULT_STAGE_TIMEOUT);
        if u64::from(min_members) > most {
            return Err(format!(
                "this scheme's cohorts have at most {most} members; lower min_participants"
            ));
        }
        if colluders > min_members - 2 {
            return Err("colluders must be at most min_participants - 2, to leave two honest clients in a sum".into());
        }
        if table
            .lifetime_colluders
            .is_some_and(|degree| !(colluders.max(1)..=MAX_DEGREE).contains(&degree))
        {
            return Err(format!(
                "lifetime_colluders must be from {} to {MAX_DEGREE}",
                colluders.max(1)
            ));
        }
        if stage_timeout.0 == 0 {
            return Err("stage_timeout must be at least 1s".into());
        }
        if table.scheme == Scheme::JoyeLibert && encoding.length() > MAX_JOYE_LIBERT_LENGTH {
            return Err(format!("joye-libert takes a length of at most {MAX_JOYE_LIBERT_LENGTH}"));
        }
        Ok(Self {
            encoding,
            scheme,
            colluders: colluders as usize,
            min_members: min_members as usize,
            max_members: file.max_clients.min(most) as usize,
            stage_timeout,
            policy: file.privacy,
        })
    }

    /// How many of a cohort's `members` must stay to the end. Any two such groups share an honest
    /// member, so the aggregator cannot finish a round in two ways.
    pub fn threshold(&self, members: usize) -> usize {
        let too_few = match self.scheme {
            CohortScheme::Masks { .. } => 0,
            CohortScheme::JoyeLibert { .. } => 2 * members / 3,
        };
        let too_few = too_few.max((members + self.colluders) / 2);
        (self.policy.required(members as u64) as usize).max(too_few + 1)
    }

    /// Whether a cohort serves for one round only.
    pub fn has_masks(&self) -> bool {
        matches!(self.scheme, CohortScheme::Masks { .. })
    }

    pub(crate) fn encode(&self, out: Canonical) -> Canonical {
        let out = match &self.scheme {
            CohortScheme::Masks { degree } => out.bytes("masks").number(*degree as u64),
            CohortScheme::JoyeLibert { modulus } => {
                out.bytes("joye-libert").bytes(modulus.as_ref().map_or(&[][..], Modulus::as_bytes))
            }
        };
        out.number(self.colluders as u64).number(self.stage_timeout.0)
    }
}

/// A product of two primes that no one knows. Only its size, and that it has no small factor, can be checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Modulus(Vec<u8>);

impl Modulus {
    pub const BITS: [u32; 3] = [2048, 3072, 4096];
    /// It also makes every number up to a cohort's size invertible.
    const LEAST_FACTOR: u32 = 1000;

    pub fn new(big_endian: Vec<u8>) -> Result<Self, &'static str> {
        let is_full = big_endian.first().is_some_and(|first| first >> 7 == 1);
        if !is_full || !Self::BITS.contains(&(big_endian.len() as u32 * 8)) {
            return Err("a modulus has 2048, 3072 or 4096 bits, as `heli dealer` prints it");
        }
        let rest = |by| big_endian.iter().fold(0, |rest, byte| (rest << 8 | u32::from(*byte)) % by);
        match (2..Self::LEAST_FACTOR).any(|by| rest(by) == 0) {
            true => Err("the modulus has a small factor, so it is not as `heli dealer` printed it"),
            false => Ok(Self(big_endian)),
        }
    }

    /// Big-endian.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl TryFrom<String> for Modulus {
    type Error = &'static str;

    /// A line that long is often wrapped.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = hex::decode(String::from_iter(text.split_whitespace()));
        Self::new(bytes.map_err(|_| "expected a modulus in hex, as `heli dealer` prints it")?)
    }
}

impl From<Modulus> for String {
    fn from(modulus: Modulus) -> Self {
        modulus.to_string()
    }
}

impl fmt::Display for Modulus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        hex::encode(&self.0).fmt(f)
    }
}
