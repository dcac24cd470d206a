//! ristretto255: the fixed generators, and checked decoding.

use std::sync::{LazyLock, OnceLock};

use heli_group::{Point, PublicPoints, PublicScalar, Scalar};

use crate::{Canonical, DecodeError};

/// The encoded size of a point, and of a scalar.
pub(crate) const WORD: usize = heli_group::ENCODED_BYTES;

/// Carries an element's first output.
pub(crate) static G: LazyLock<Point> = LazyLock::new(|| generator("G", 0));
/// Carries an element's second output.
pub(crate) static G2: LazyLock<Point> = LazyLock::new(|| generator("G2", 0));
/// Commits to keys.
pub(crate) static P: LazyLock<Point> = LazyLock::new(|| generator("P", 0));
/// Blinds a proof's commitments.
pub(crate) static Q: LazyLock<Point> = LazyLock::new(|| generator("Q", 0));

/// The inverse of 2. Points are encoded far faster from their halves.
pub(crate) static HALF: LazyLock<Scalar> = LazyLock::new(|| Scalar::from(2u8).invert());
/// `G / 2` and `G2 / 2`.
pub(crate) static HALF_GS: LazyLock<[Point; 2]> = LazyLock::new(|| [*HALF * *G, *HALF * *G2]);

/// One generator `U_i` for each wire of a circuit, and one `V_g` for each gate. Folded gates share the last.
pub(crate) struct CircuitGenerators {
    pub(crate) wires: Vec<Point>,
    pub(crate) gates: Vec<Point>,
    public: OnceLock<PublicPoints>,
}

impl CircuitGenerators {
    pub(crate) fn new(wires: usize, gates: usize) -> Self {
        Self {
            wires: (0..wires).map(|i| generator("U", i)).collect(),
            gates: (0..gates).map(|g| generator("V", g)).collect(),
            public: OnceLock::new(),
        }
    }

    /// Each `U_i`, each `V_g`, `Q` and `P`, for a verifier.
    pub(crate) fn public(&self) -> &PublicPoints {
        self.public.get_or_init(|| self.wires.iter().chain(&self.gates).chain([&*Q, &*P]).collect())
    }
}

fn generator(name: &str, index: usize) -> Point {
    Canonical::new("generator").bytes(name).number(index as u64).to_point()
}

pub(crate) fn decode_point(bytes: &[u8; WORD]) -> Result<Point, DecodeError> {
    Point::decode(bytes).ok_or(DecodeError::Point)
}

pub(crate) fn decode_points(words: &[[u8; WORD]]) -> Result<Vec<Point>, DecodeError> {
    Point::decode_batch(words).ok_or(DecodeError::Point)
}

pub(crate) fn decode_public(words: &[[u8; WORD]]) -> Result<PublicPoints, DecodeError> {
    PublicPoints::decode(words).ok_or(DecodeError::Point)
}

pub(crate) fn decode_scalar(bytes: &[u8; WORD]) -> Result<Scalar, DecodeError> {
    heli_group::decode_scalar(bytes).ok_or(DecodeError::Scalar)
}

pub(crate) fn decode_public_scalar(bytes: &[u8; WORD]) -> Result<PublicScalar, DecodeError> {
    PublicScalar::decode(bytes).ok_or(DecodeError::Scalar)
}

pub(crate) fn encode_points<'a>(points: impl IntoIterator<Item = &'a Point>) -> Vec<u8> {
    points.into_iter().flat_map(|point| point.encode()).collect()
}
