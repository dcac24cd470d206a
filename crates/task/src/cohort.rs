//! What a `[vector]` says about the cohorts in which its clients protect one another.

use heli_core::{Column, Edition, Policy, Span};
use heli_crypto::Canonical;
use heli_vector::{Encoding, MemberEncoding};

use crate::error::{TaskError, VectorProblem};
use crate::file::{Modulus, Scheme, TaskFile, VectorTable};
use crate::floor::{BelowFloor, Floor};
use crate::plan::{Described, KindFacts, KindPlan};

const DEFAULT_STAGE_TIMEOUT: Span = Span(120);
const DEFAULT_DEGREE: u32 = 256;
/// A provider's work for a row is the square of this.
const MAX_DEGREE: u32 = 1024;
/// Every member sends every other a share.
const MAX_MASKS_MEMBERS: u64 = 1024;
const MAX_JOYE_LIBERT_MEMBERS: u64 = 256;
/// That many values take a client minutes.
const MAX_JOYE_LIBERT_LENGTH: usize = 1 << 17;

/// The parameters of a vector that a cohort's members hide for one another.
#[derive(Clone, Debug)]
pub struct CohortPlan {
    /// How a client's values become words.
    pub encoding: Encoding,
    /// How the words are hidden.
    pub scheme: CohortScheme,
    /// How many of a cohort's members may side with the aggregator.
    pub colluders: usize,
    /// The fewest members of a cohort.
    pub min_members: usize,
    /// The most members of a cohort.
    pub max_members: usize,
    /// How long the aggregator waits for the answers of one stage.
    pub stage_timeout: Span,
    /// Whether members check their shares, so that whoever sends a wrong one is barred.
    ///
    /// A stored task of edition 1 has no checks, because its shares may have been dealt already.
    pub has_checks: bool,
    /// Whether certificates expire, and state the population's size. Those of edition 1 do neither.
    pub has_dated_certificates: bool,
    /// Whether a device signs its own exchange key. In edition 1 only the decryptors do.
    pub has_signed_keys: bool,
    policy: Policy,
}

/// The protocol by which a cohort hides its vectors.
#[derive(Clone, Debug)]
pub enum CohortScheme {
    /// Pairwise masks that cancel in the sum.
    Masks {
        /// The degree of the providers' polynomials.
        degree: usize,
    },
    /// Threshold Joye-Libert encryption.
    JoyeLibert {
        /// The modulus. Whoever knows its factors can read a member's uploads.
        modulus: Modulus,
    },
}

impl CohortPlan {
    pub(crate) fn new(table: &VectorTable, file: &TaskFile) -> Result<Self, TaskError> {
        let encoding = table.encoding(file)?;
        let plan = Self::of_table(encoding, table, file).map_err(TaskError::Vector)?;
        VectorTable::check_max_clients(file)?;
        Ok(plan)
    }

    fn of_table(
        encoding: Encoding,
        table: &VectorTable,
        file: &TaskFile,
    ) -> Result<Self, VectorProblem> {
        let min_members = file.privacy.min_participants;
        let colluders = table.colluders.unwrap_or(match file.edition {
            Edition::V1 => (min_members - 1) / 3,
            // The other members hide a victim only while the owner has too few accounts among them.
            Edition::V2 => min_members - 2,
        });
        let (scheme, most) = match table.scheme {
            Scheme::JoyeLibert => (
                CohortScheme::JoyeLibert { modulus: modulus(table, file.edition)? },
                MAX_JOYE_LIBERT_MEMBERS,
            ),
            _ => {
                let degree = table.lifetime_colluders.unwrap_or(DEFAULT_DEGREE.max(colluders));
                (CohortScheme::Masks { degree: degree as usize }, MAX_MASKS_MEMBERS)
            }
        };
        if table.has_norm() && (file.privacy.epsilon.is_none() || !file.trust_clients) {
            return Err(VectorProblem::CohortNorm);
        }
        let stage_timeout = table.stage_timeout.unwrap_or(DEFAULT_STAGE_TIMEOUT);
        if u64::from(min_members) > most {
            return Err(VectorProblem::TooManyMembers { most });
        }
        if colluders > min_members - 2 {
            return Err(VectorProblem::Colluders);
        }
        if table
            .lifetime_colluders
            .is_some_and(|degree| !(colluders.max(1)..=MAX_DEGREE).contains(&degree))
        {
            return Err(VectorProblem::LifetimeColluders {
                least: colluders.max(1),
                most: MAX_DEGREE,
            });
        }
        if stage_timeout.0 == 0 {
            return Err(VectorProblem::StageTimeout);
        }
        if table.scheme == Scheme::JoyeLibert && encoding.length() > MAX_JOYE_LIBERT_LENGTH {
            return Err(VectorProblem::TooLong { most: MAX_JOYE_LIBERT_LENGTH });
        }
        Ok(Self {
            encoding,
            scheme,
            colluders: colluders as usize,
            min_members: min_members as usize,
            max_members: file.max_clients.min(most) as usize,
            stage_timeout,
            has_checks: !file.edition.is_v1(),
            has_dated_certificates: !file.edition.is_v1(),
            has_signed_keys: !file.edition.is_v1(),
            policy: file.privacy,
        })
    }

    /// The fewest members of a cohort, in a population of so many identities.
    pub fn least_members(&self, population: u64) -> usize {
        let population = if self.has_dated_certificates { population } else { 0 };
        usize::try_from(self.policy.required(population)).unwrap_or(usize::MAX)
    }

    /// How many of a cohort's `members` must stay to the end. Any two such groups share an honest
    /// member, so the aggregator cannot finish a round in two ways.
    ///
    /// It is also as many as a round of any other kind would need in this `population`.
    pub fn threshold(&self, members: usize, population: u64) -> usize {
        let too_few = match self.scheme {
            CohortScheme::Masks { .. } => 0,
            CohortScheme::JoyeLibert { .. } => 2 * members / 3,
        };
        let too_few = too_few.max((members + self.colluders) / 2);
        (self.policy.required(members as u64) as usize)
            .max(too_few + 1)
            .max(self.least_members(population))
    }

    /// The noise and the range of each member's words, in a cohort of so many `members`.
    ///
    /// A sum covers at least the threshold, whoever drops out, and the colluders among those may add
    /// no noise. A population can only raise the threshold, so it is left out here.
    pub fn member_encoding(&self, members: usize) -> MemberEncoding {
        MemberEncoding::new(self.encoding, self.threshold(members, 0) - self.colluders)
    }

    /// Whether its scheme is `masks`, in which a cohort serves for one round only.
    pub fn has_masks(&self) -> bool {
        matches!(self.scheme, CohortScheme::Masks { .. })
    }
}

impl Described for CohortPlan {
    const FACTS: &KindFacts = &KindFacts {
        label: "vector",
        takes: "a cohort's vectors",
        allows_further_decryptors: true,
    };
}

impl KindPlan for CohortPlan {
    fn facts(&self) -> &'static KindFacts {
        Self::FACTS
    }

    fn has_proofs(&self) -> bool {
        false
    }

    fn named_columns(&self) -> Vec<Column> {
        Vec::new()
    }

    fn vector_encoding(&self) -> Option<Encoding> {
        Some(self.encoding)
    }

    fn wires(&self) -> Option<usize> {
        None
    }

    fn check_floor(&self, floor: &Floor, edition: Edition) -> Result<(), BelowFloor> {
        // With `colluders + 1` accounts an owner reads a member's vector. This makes that as hard
        // as filling all but one place of the smallest round.
        let least_colluders = floor.min_participants.saturating_sub(2) as usize;
        if self.colluders < least_colluders && !edition.is_v1() {
            return Err(BelowFloor::Colluders(least_colluders));
        }
        Ok(())
    }

    fn encode(&self, out: Canonical) -> Canonical {
        let out = match &self.scheme {
            CohortScheme::Masks { degree } => out.bytes("masks").number(*degree as u64),
            CohortScheme::JoyeLibert { modulus } => {
                out.bytes("joye-libert").bytes(modulus.as_bytes())
            }
        };
        self.encoding.describe(out.number(self.colluders as u64).number(self.stage_timeout.0))
    }
}

/// A task's author runs the aggregator, and so must not be the one who picks the modulus.
fn modulus(table: &VectorTable, edition: Edition) -> Result<Modulus, VectorProblem> {
    match (edition, &table.modulus) {
        (Edition::V2, None) => Ok(Modulus::rsa_2048()),
        (Edition::V2, Some(_)) => Err(VectorProblem::ChosenModulus),
        (Edition::V1, Some(modulus)) => Ok(modulus.clone()),
        (Edition::V1, None) => Err(VectorProblem::NoModulus),
    }
}
