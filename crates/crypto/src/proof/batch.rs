//! Verifies many proofs with one multiscalar multiplication, and bisects when that fails.
//!
//! ```text
//! (1)  x*B + A = sum f_i*U_i + sum (L^(f) R^(f) - x O^(f))_g * V_g + z_B*Q
//! (2)  x^d * (c_0*K + sum c_j*C_j) + sum x^k * R_k
//!              = z_k*(c_0*P + sum c_j*H_j) + (sum c_j u_j^(f))*G + (sum c_j v_j^(f))*G2
//! ```
//!
//! Folded gates share one `V_g`, whose scalar is the sum of theirs under the weights `y_g`.
//! An [extension](super::extension) joins the sum under a third weight.

use std::iter;

use heli_group::{Point, PublicPoints, PublicScalar, Scalar, WideSum};
use rand_core::CryptoRngCore;

use super::Claim;
use crate::circuit::{Gate, ProofExtension};
use crate::group::{CircuitGenerators, P, Q};
use crate::{Circuit, InvalidProof, Round};

/// Answers for each claim, in order.
pub(crate) fn vartime_verify<'a>(
    round: &Round,
    circuit: &Circuit,
    claims: impl IntoIterator<Item = &'a Claim>,
    rng: &mut impl CryptoRngCore,
) -> Vec<Result<(), InvalidProof>> {
    let claims = Vec::from_iter(claims);
    let outputs = blinded_outputs(circuit, &claims);
    let weigh = |(claim, outputs)| Weighted::new(circuit, claim, outputs, rng);
    let weighted = Vec::from_iter(iter::zip(claims, outputs).map(weigh));
    let batch = Batch { generators: circuit.generators(), round };

    let mut verdicts = vec![Ok(()); weighted.len()];
    batch.bisect(&weighted, batch.error(&weighted), &mut verdicts);
    for (Weighted { claim, .. }, verdict) in iter::zip(&weighted, &mut verdicts) {
        if let (Some(ranges), Ok(())) = (&claim.ranges, *verdict) {
            *verdict = ranges.vartime_verify(&circuit.ranges, &claim.f, &claim.c, claim.x, rng);
        }
    }
    verdicts
}

/// For each claim, `sum c_j u_j^(f)` and `sum c_j v_j^(f)`, where `u^(f) = x^d * u(f/x)`.
fn blinded_outputs(circuit: &Circuit, claims: &[&Claim]) -> Vec<[PublicScalar; 2]> {
    if circuit.degree() == 1 {
        let fold = |Claim { c, x, f, .. }: &Claim| {
            c.fold_outputs(circuit, |output| output.form.blinded(x, f))
        };
        return claims.iter().copied().map(fold).collect();
    }
    // Each `x` is a hash, so none is zero.
    let mut inverses = Vec::from_iter(claims.iter().map(|claim| Scalar::from(claim.x)));
    Scalar::batch_invert(&mut inverses);
    let fold = |(Claim { c, x, f, .. }, inverse): (&Claim, Scalar)| {
        let inverse = PublicScalar::from(inverse);
        let value = circuit.evaluate(f.iter().map(|f| *f * inverse).collect());
        let x_to_the_d = (1..circuit.degree()).fold(*x, |power, _| power * *x);
        c.fold_outputs(circuit, value).map(|sum| x_to_the_d * sum)
    };
    iter::zip(claims.iter().copied(), inverses).map(fold).collect()
}

/// Where the generators on the right of both equations come from.
struct Batch<'a> {
    generators: &'a CircuitGenerators,
    round: &'a Round,
}

impl Batch<'_> {
    /// Errors add up, so each split evaluates one half and gets the other by subtraction.
    fn bisect(&self, claims: &[Weighted], error: Point, verdicts: &mut [Result<(), InvalidProof>]) {
        if error.is_identity() {
            return;
        }
        if let [verdict] = verdicts {
            *verdict = Err(InvalidProof);
            return;
        }
        let (left, right) = claims.split_at(claims.len() / 2);
        let (left_verdicts, right_verdicts) = verdicts.split_at_mut(left.len());
        let left_error = self.error(left);
        self.bisect(left, left_error, left_verdicts);
        self.bisect(right, error - left_error, right_verdicts);
    }

    /// The weighted left sides minus the weighted right sides: the identity if every proof holds.
    fn error(&self, claims: &[Weighted]) -> Point {
        let mut right = RightSides::new(self);
        let mut scalars = Vec::new();
        let mut points = Vec::new();
        let mut added = Vec::<(PublicScalar, Point)>::new();
        for weighted in claims {
            right.add(weighted);
            scalars.extend(&weighted.left);
            points.push(&weighted.claim.points);
            added.extend(&weighted.added);
        }
        scalars.extend(right.into_scalars().map(|scalar| -scalar));
        points.extend([self.generators.public(), self.round.public_bases()]);
        let mut error = PublicPoints::vartime_sum_of_products(&scalars, &points);
        if !added.is_empty() {
            let scalars = added.iter().map(|(scalar, _)| Scalar::from(*scalar));
            error += Point::vartime_sum_of_products(scalars, added.iter().map(|(_, point)| point));
        }
        error
    }
}

/// The scalar of each generator, summed over a batch and reduced once.
struct RightSides {
    /// Of each `U_i`.
    wires: Vec<WideSum<PublicScalar>>,
    /// Of each `V_g`.
    gates: Vec<WideSum<PublicScalar>>,
    q: WideSum<PublicScalar>,
    p: WideSum<PublicScalar>,
    /// Of each `H_j`.
    bases: Vec<WideSum<PublicScalar>>,
    /// Of `G` and `G2`.
    outputs: [WideSum<PublicScalar>; 2],
}

impl RightSides {
    fn new(Batch { generators, round }: &Batch) -> Self {
        let zero = WideSum::default();
        Self {
            wires: vec![zero; generators.wires.len()],
            gates: vec![zero; generators.gates.len()],
            q: zero,
            p: zero,
            bases: vec![zero; round.element_count()],
            outputs: [zero; 2],
        }
    }

    fn add(&mut self, weighted: &Weighted) {
        let Claim { f, z_b, z_k, c, .. } = weighted.claim;
        let [first, second] = weighted.weights;
        let on_wires = weighted.record_weight.map_or(first, |third| first + third);
        let on_bases = second * *z_k;
        add_each(&mut self.wires, on_wires, f);
        add_each(&mut self.gates, first, &weighted.gates);
        self.q.add_product(first, *z_b);
        self.p.add_product(on_bases, c.key);
        add_each(&mut self.bases, on_bases, &c.elements);
        add_each(&mut self.outputs, second, &weighted.outputs);
    }

    /// In the order of [`CircuitGenerators::public`], and then of [`Round::public_bases`].
    fn into_scalars(self) -> impl Iterator<Item = PublicScalar> {
        let of_circuit = self.wires.into_iter().chain(self.gates).chain([self.q, self.p]);
        of_circuit.chain(self.bases).chain(self.outputs).map(|sum| sum.reduce())
    }
}

/// Adds each term times `weight` to the sum at its place.
fn add_each(sums: &mut [WideSum<PublicScalar>], weight: PublicScalar, terms: &[PublicScalar]) {
    for (sum, term) in iter::zip(&mut sums[..terms.len()], terms) {
        sum.add_product(weight, *term);
    }
}

/// A claim whose two equations each have their own secret weight.
///
/// With one weight for both, an error in (1) could cancel an error in (2).
struct Weighted<'a> {
    claim: &'a Claim,
    weights: [PublicScalar; 2],
    /// The weighted scalars of the claim's points.
    left: Vec<PublicScalar>,
    /// The unweighted scalars of each `V_g`.
    gates: Vec<PublicScalar>,
    /// The unweighted scalars of `G` and `G2`.
    outputs: [PublicScalar; 2],
    /// The weight of (4), if the claim has it.
    record_weight: Option<PublicScalar>,
    /// Further terms on the left, of points that are not shared.
    added: Vec<(PublicScalar, Point)>,
}

impl<'a> Weighted<'a> {
    fn new(
        circuit: &Circuit,
        claim: &'a Claim,
        outputs: [PublicScalar; 2],
        rng: &mut impl CryptoRngCore,
    ) -> Self {
        let Claim { f, x, y, c, .. } = claim;
        let weights @ [first, second] = [(); 2].map(|()| PublicScalar::random_weight(rng));
        // The weight of (2) times `x^k` for each `R_k`, and last times `x^d`.
        let mut links = Vec::from_iter(
            iter::successors(Some(second), |last| Some(*last * *x)).take(circuit.degree() + 1),
        );
        let on_ciphertext = links.pop().expect("there are d + 1");
        let combiners = iter::once(&c.key).chain(&c.elements);
        let gates = circuit.fold_gates(y, |gate| match gate {
            Gate::Bit(i) => f[*i] * (f[*i] - *x),
            Gate::Product { left, right, out } => {
                left.blinded(x, f) * right.blinded(x, f) - *x * out.blinded(x, f)
            }
        });
        let (record_weight, added) = extension_terms(claim, second, rng);
        Self {
            record_weight,
            added,
            claim,
            weights,
            left: combiners
                .map(|c| on_ciphertext * *c)
                .chain([first * *x, first])
                .chain(links)
                .collect(),
            gates: gates.collect(),
            outputs,
        }
    }
}

/// Equation (4) without its `U_i`, and its weight. Or (5), and the `z*Y` of (2).
fn extension_terms(
    Claim { extension, c, x, .. }: &Claim,
    second: PublicScalar,
    rng: &mut impl CryptoRngCore,
) -> (Option<PublicScalar>, Vec<(PublicScalar, Point)>) {
    let Some(added) = extension else { return (None, Vec::new()) };
    let third = PublicScalar::random_weight(rng);
    let third_x = third * *x;
    let minus_z = -added.z;
    match added.extension {
        ProofExtension::Record => {
            (Some(third), vec![(third_x, added.points[0]), (third, added.t), (third * minus_z, *Q)])
        }
        ProofExtension::Reencryption(collector) => {
            let ephemerals = iter::zip(&c.elements, &added.points).map(|(c, e)| (third_x * *c, *e));
            let rest = [(third, added.t), (third * minus_z, *P), (second * minus_z, collector.0)];
            (None, ephemerals.chain(rest).collect())
        }
    }
}
