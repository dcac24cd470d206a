//! The encoding of Ed25519's points, from section 5.1.3 of RFC 8032, for checking signatures.
//!
//! It reaches the whole curve, which has eight times as many points as the group of signatures.

use crate::edwards::{Point, Points};
use crate::field::{Element, Field};
use crate::limbs::{self, D, LANES, Mask, ONE};

/// Reads points, or gives `None` if any is not on the curve.
///
/// Unlike the RFC, it refuses the two points with `x = 0`, and it reduces a `y` that is past `p`.
pub(crate) fn decode<F: Field>(encodings: &[[u8; 32]]) -> Option<Vec<Point>> {
    let mut points = vec![Point::IDENTITY; encodings.len()];
    F::enter(
        #[inline(always)]
        || {
            for (encodings, points) in encodings.chunks(LANES).zip(points.chunks_mut(LANES)) {
                // Spare lanes get `y = 0`, which is on the curve.
                let mut rows = [[0; LANES]; 5];
                let mut has_odd_x = 0;
                for (lane, bytes) in encodings.iter().enumerate() {
                    has_odd_x |= (bytes[31] >> 7) << lane;
                    for (row, limb) in rows.iter_mut().zip(limbs::from_bytes(bytes)) {
                        row[lane] = limb;
                    }
                }
                let (decoded, is_valid) = point_of(Element::<F>::from_rows(rows), has_odd_x);
                if is_valid != Mask::MAX {
                    return None;
                }
                decoded.store(points);
            }
            Some(())
        },
    )?;
    Some(points)
}

/// The point with each `y`, and the lanes in which there is one. `x^2 = u / v`, so `x = u / sqrt(u*v)`.
#[inline(always)]
fn point_of<F: Field>(y: Element<F>, has_odd_x: Mask) -> (Points<F>, Mask) {
    let one = Element::splat(ONE);
    let yy = y.squared();
    let u = (yy - one).carry();
    let v = (Element::splat(D) * yy + one.loose()).carry();
    let (invsqrt, was_square) = u.times(v).inverse_sqrt();
    let x = u.times(invsqrt).absolute().negated_if(has_odd_x);
    let t = x.times(y);
    (Points { y_plus_x: (y + x).carry(), y_minus_x: (y - x).carry(), z: one, t }, was_square)
}

/// Whether eight times `point` is the identity.
pub(crate) fn has_small_order<F: Field>(point: &Point) -> bool {
    F::enter(
        #[inline(always)]
        || {
            let mut multiple = Points::<F>::splat(point);
            for _ in 0..3 {
                multiple = multiple.plus(&multiple);
            }
            // The only other point with `x = 0` has order 2, so it is not eight times any point.
            (multiple.y_plus_x - multiple.y_minus_x).carry().is_zero() == Mask::MAX
        },
    )
}
