//! A task's `[vector]`, as its author wrote it, and the checks that all its schemes share.

use heli_core::{Policy, Span};
use heli_vector::{Encoding, LevelEncoding, NormEncoding};
use serde::{Deserialize, Serialize};

use super::{Modulus, OptionalKey, TaskFile};
use crate::error::{TaskError, VectorProblem};

/// A key holder derives 32 kB of shares for each participant, within one call.
const MAX_CLIENTS: u64 = 1_000_000;

/// The keys of a `[vector]`. `docs/vectors.md` and `docs/cohorts.md` describe each.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct VectorTable {
    length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    norm: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    clip: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bits: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_weight: Option<u32>,
    #[serde(default)]
    pub(crate) scheme: Scheme,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) colluders: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lifetime_colluders: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stage_timeout: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) modulus: Option<Modulus>,
}

/// The value of `scheme`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Scheme {
    #[default]
    Lattice,
    Masks,
    JoyeLibert,
}

impl VectorTable {
    /// Checks the table against the rest of its file, and gives the encoding of its vectors.
    pub(crate) fn encoding(&self, file: &TaskFile) -> Result<Encoding, TaskError> {
        if let Some(what) = file.optional_keys().find_map(objection) {
            return Err(TaskError::CannotHave { table: "vector", what });
        }
        self.check_keys_of_scheme().map_err(TaskError::Vector)?;
        let encoding = match self.norm {
            Some(norm) => self.norm_encoding(norm, &file.privacy).map(Encoding::Norm),
            None => self.level_encoding(&file.privacy).map(Encoding::Levels),
        };
        encoding.map_err(TaskError::Vector)
    }

    pub(crate) fn has_norm(&self) -> bool {
        self.norm.is_some()
    }

    fn norm_encoding(&self, norm: f64, privacy: &Policy) -> Result<NormEncoding, VectorProblem> {
        if self.clip.is_some() || self.bits.is_some() {
            return Err(VectorProblem::NormWithBits);
        }
        if privacy.epsilon.is_some() && privacy.rounds.is_none() {
            return Err(VectorProblem::NoiseWithoutRounds);
        }
        Ok(NormEncoding::new(self.length, norm, self.max_weight, privacy.rho())?)
    }

    fn level_encoding(&self, privacy: &Policy) -> Result<LevelEncoding, VectorProblem> {
        if privacy.epsilon.is_some() {
            return Err(VectorProblem::NoiseWithoutNorm);
        }
        let bits = self.bits.ok_or(VectorProblem::NoRange)?;
        Ok(LevelEncoding::new(self.length, bits, self.clip, self.max_weight)?)
    }

    /// Refuses a key that belongs to another scheme.
    fn check_keys_of_scheme(&self) -> Result<(), VectorProblem> {
        let only_for = |key, schemes| Err(VectorProblem::OnlyFor { key, schemes });
        let is_lattice = self.scheme == Scheme::Lattice;
        if self.colluders.is_some() && is_lattice {
            return only_for("colluders", "masks and joye-libert");
        }
        if self.stage_timeout.is_some() && is_lattice {
            return only_for("stage_timeout", "masks and joye-libert");
        }
        if self.lifetime_colluders.is_some() && self.scheme != Scheme::Masks {
            return only_for("lifetime_colluders", "masks");
        }
        if self.modulus.is_some() && self.scheme != Scheme::JoyeLibert {
            return only_for("modulus", "joye-libert");
        }
        Ok(())
    }

    /// Refuses more clients than any scheme for vectors takes.
    pub(crate) fn check_max_clients(file: &TaskFile) -> Result<(), TaskError> {
        if file.max_clients > MAX_CLIENTS {
            return Err(TaskError::TooManyVectors { most: MAX_CLIENTS });
        }
        Ok(())
    }
}

/// Why a task with a `[vector]` cannot have `key`, to complete "cannot have".
fn objection(key: OptionalKey) -> Option<&'static str> {
    match key {
        OptionalKey::Period | OptionalKey::NotBefore | OptionalKey::Epsilon => None,
        OptionalKey::MaxWeight => Some("weights from credentials; put max_weight under [vector]"),
        OptionalKey::Audit => Some("`audit`, because no single upload is kept"),
        OptionalKey::Once => Some("`once`"),
        OptionalKey::Version => Some("a `version`; give the new task another name"),
        OptionalKey::Collector => Some("a `collector`"),
        OptionalKey::Rules | OptionalKey::Proof => Some("`rules` or a `proof`"),
    }
}
