//! A proof's fields, in the order in which they are made and sent.

use heli_group::{ENCODED_BYTES, Point, Scalar, decode_scalar};

use super::projection::LINKS;
use super::relations::{SUBSET_SUM_BYTES, SUBSET_SUMS, WIRES};

const POINTS: usize = 2 + LINKS + 2 + 2;
const SCALARS: usize = WIRES + 2 + 1;
pub(super) const PROOF_LEN: usize =
    (POINTS + SCALARS) * ENCODED_BYTES + SUBSET_SUMS * SUBSET_SUM_BYTES;

pub(super) struct Proof {
    /// The two commitments to the wires.
    pub(super) wires: [Point; 2],
    /// The sum of the decryptors' commitments to their terms, for each link.
    pub(super) hidden_terms: [Point; LINKS],
    pub(super) subset_sums: [[u8; SUBSET_SUM_BYTES]; SUBSET_SUMS],
    /// The two commitments to the wires' nonces.
    pub(super) nonces: [Point; 2],
    /// Commitments to the coefficients of `1` and of `e`, when the equations are taken at the responses.
    pub(super) coefficients: [Point; 2],
    /// `e * wire + nonce`, for each wire.
    pub(super) responses: Vec<Scalar>,
    /// The same for the blindings of the two commitments.
    pub(super) blinding_responses: [Scalar; 2],
    /// The blinding that is left in the equations' check.
    pub(super) equation_blinding: Scalar,
}

impl Proof {
    pub(super) fn encode(&self) -> Vec<u8> {
        let points = |points: &[Point]| Vec::from_iter(points.iter().flat_map(Point::encode));
        let scalars =
            |scalars: &[Scalar]| Vec::from_iter(scalars.iter().flat_map(Scalar::to_bytes));
        let fields = [
            points(&self.wires),
            points(&self.hidden_terms),
            self.subset_sums.concat(),
            points(&self.nonces),
            points(&self.coefficients),
            scalars(&self.responses),
            scalars(&self.blinding_responses),
            scalars(&[self.equation_blinding]),
        ];
        fields.concat()
    }

    /// Reads a proof, or gives `None` unless `bytes` are its one canonical encoding.
    pub(super) fn decode(mut bytes: &[u8]) -> Option<Self> {
        let rest = &mut bytes;
        let proof = Self {
            wires: take(rest, Point::decode)?,
            hidden_terms: take(rest, Point::decode)?,
            subset_sums: take(rest, |sum| Some(*sum))?,
            nonces: take(rest, Point::decode)?,
            coefficients: take(rest, Point::decode)?,
            responses: take::<_, WIRES, _>(rest, decode_scalar)?.into(),
            blinding_responses: take(rest, decode_scalar)?,
            equation_blinding: take::<_, 1, _>(rest, decode_scalar)?[0],
        };
        bytes.is_empty().then_some(proof)
    }
}

/// Reads `COUNT` items of `SIZE` bytes each from the front of `bytes`.
pub(super) fn take<T, const COUNT: usize, const SIZE: usize>(
    bytes: &mut &[u8],
    decode: impl Fn(&[u8; SIZE]) -> Option<T>,
) -> Option<[T; COUNT]> {
    let items = bytes.split_off(..COUNT * SIZE)?.as_chunks().0;
    items.iter().map(decode).collect::<Option<Vec<T>>>()?.try_into().ok()
}
