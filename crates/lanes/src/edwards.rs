//! Points of the curve `-x^2 + y^2 = 1 + d x^2 y^2`, and their addition.
//!
//! The formulas are those of Hisil, Wong, Carter and Dawson for extended coordinates. On this curve
//! they hold for every pair of points, so the identity and doubling need no case of their own.

use crate::field::{Element, Field, Loose};
use crate::limbs::{LANES, Limbs, Mask, ONE, Row, TWICE_D};

/// A public point of the curve. Nearly always it stands for an element of ristretto255.
///
/// It holds the limbs of `Y + X`, `Y - X`, `Z` and `T`, which is the form that an addition multiplies.
/// Padding makes that three rows, so that eight points become lanes by three transpositions.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub struct Point([Row; 3]);

impl Point {
    /// The group's identity: `Y + X`, `Y - X` and `Z` are 1, and `T` is 0.
    pub const IDENTITY: Self =
        Self([[1, 0, 0, 0, 0, 1, 0, 0], [0, 0, 1, 0, 0, 0, 0, 0], [0; LANES]]);

    #[inline(always)]
    fn coordinate(&self, index: usize) -> Limbs {
        self.0.as_flattened().as_chunks().0[index]
    }
}

/// Eight points.
#[derive(Clone, Copy)]
pub(crate) struct Points<F> {
    pub(crate) y_plus_x: Element<F>,
    pub(crate) y_minus_x: Element<F>,
    pub(crate) z: Element<F>,
    pub(crate) t: Element<F>,
}

/// Eight points that are ready to be added many times.
#[derive(Clone, Copy)]
pub(crate) struct Addends<F> {
    y_plus_x: Element<F>,
    y_minus_x: Element<F>,
    /// `None` stands for 1, as in a point that was just decoded. That saves a multiplication.
    z: Option<Element<F>>,
    t_times_2d: Element<F>,
}

/// One lane of [`Addends`] in memory. It has `2dT` in the place of `T`.
#[derive(Clone, Copy)]
pub(crate) struct Addend(Point);

impl<F: Field> Points<F> {
    /// The same point in every lane.
    #[inline(always)]
    pub(crate) fn splat(point: &Point) -> Self {
        Self {
            y_plus_x: Element::splat(point.coordinate(0)),
            y_minus_x: Element::splat(point.coordinate(1)),
            z: Element::splat(point.coordinate(2)),
            t: Element::splat(point.coordinate(3)),
        }
    }

    /// Loads the points at eight places.
    #[inline(always)]
    pub(crate) fn gather(points: &[Point], places: &[usize; LANES]) -> Self {
        let mut blocks = [[[0; LANES]; LANES]; 3];
        for block in 0..3 {
            for lane in 0..LANES {
                blocks[block][lane] = points[places[lane]].0[block];
            }
        }
        let blocks = [F::transpose(blocks[0]), F::transpose(blocks[1]), F::transpose(blocks[2])];
        let (coordinates, _) = blocks.as_flattened().as_chunks();
        Self {
            y_plus_x: Element::from_rows(coordinates[0]),
            y_minus_x: Element::from_rows(coordinates[1]),
            z: Element::from_rows(coordinates[2]),
            t: Element::from_rows(coordinates[3]),
        }
    }

    /// Stores each lane at its place.
    #[inline(always)]
    pub(crate) fn scatter(self, points: &mut [Point], places: &[usize; LANES]) {
        let mut blocks = [[[0; LANES]; LANES]; 3];
        let (coordinates, _) = blocks.as_flattened_mut().as_chunks_mut();
        coordinates[0] = self.y_plus_x.to_rows();
        coordinates[1] = self.y_minus_x.to_rows();
        coordinates[2] = self.z.to_rows();
        coordinates[3] = self.t.to_rows();
        let blocks = [F::transpose(blocks[0]), F::transpose(blocks[1]), F::transpose(blocks[2])];
        for lane in 0..LANES {
            points[places[lane]] = Point([blocks[0][lane], blocks[1][lane], blocks[2][lane]]);
        }
    }

    /// Loads from one to eight points. Spare lanes repeat the last.
    #[inline(always)]
    pub(crate) fn load(points: &[Point]) -> Self {
        Self::gather(points, &first_places(points.len()))
    }

    /// Stores the first lanes in up to eight points.
    #[inline(always)]
    pub(crate) fn store(self, points: &mut [Point]) {
        let mut all = [Point::IDENTITY; LANES];
        self.scatter(&mut all, &first_places(LANES));
        points.copy_from_slice(&all[..points.len()]);
    }

    #[inline(always)]
    pub(crate) fn select(mask: Mask, if_set: Self, otherwise: Self) -> Self {
        Self {
            y_plus_x: Element::select(mask, if_set.y_plus_x, otherwise.y_plus_x),
            y_minus_x: Element::select(mask, if_set.y_minus_x, otherwise.y_minus_x),
            z: Element::select(mask, if_set.z, otherwise.z),
            t: Element::select(mask, if_set.t, otherwise.t),
        }
    }

    #[inline(always)]
    pub(crate) fn to_addends(self) -> Addends<F> {
        Addends {
            y_plus_x: self.y_plus_x,
            y_minus_x: self.y_minus_x,
            z: Some(self.z),
            t_times_2d: self.t.times(Element::splat(TWICE_D)),
        }
    }

    /// Adds `other`, in a function of its own. That keeps the code small where it is not the inner loop.
    #[inline(always)]
    pub(crate) fn plus(&self, other: &Self) -> Self {
        F::enter(
            #[inline(always)]
            || self.plus_addends(other.to_addends()),
        )
    }

    /// The letters are those of the paper.
    #[inline(always)]
    pub(crate) fn plus_addends(self, other: Addends<F>) -> Self {
        let a = self.y_minus_x * other.y_minus_x;
        let b = self.y_plus_x * other.y_plus_x;
        let c = self.t * other.t_times_2d;
        let half_d: Loose<F> = match other.z {
            Some(z) => self.z * z,
            None => self.z.loose(),
        };
        let d = half_d + half_d;
        let e = (b - a).carry();
        let f = (d - c).carry();
        let g = (d + c).carry();
        let h = (b + a).carry();
        let x = e * f;
        let y = g * h;
        Self { y_plus_x: (y + x).carry(), y_minus_x: (y - x).carry(), z: f.times(g), t: e.times(h) }
    }
}

impl Addend {
    /// Appends the addend of each of `points`.
    #[inline(always)]
    pub(crate) fn prepare<F: Field>(points: &[Point], addends: &mut Vec<Self>) {
        for points in points.chunks(LANES) {
            let loaded = Points::<F>::load(points);
            let mut prepared = [Point::IDENTITY; LANES];
            Points { t: loaded.to_addends().t_times_2d, ..loaded }.store(&mut prepared);
            addends.extend(prepared[..points.len()].iter().copied().map(Self));
        }
    }

    /// This point in every lane, and its negative in those of `mask`.
    #[inline(always)]
    pub(crate) fn splat_negated_if<F: Field>(&self, mask: Mask) -> Addends<F> {
        let Points { y_plus_x, y_minus_x, z, t } = Points::splat(&self.0);
        Addends {
            y_plus_x: Element::select(mask, y_minus_x, y_plus_x),
            y_minus_x: Element::select(mask, y_plus_x, y_minus_x),
            z: if self.0.coordinate(2) == ONE { None } else { Some(z) },
            t_times_2d: t.negated_if(mask),
        }
    }
}

/// The places 0 to 7, cut off at the last of `count`.
#[inline(always)]
fn first_places(count: usize) -> [usize; LANES] {
    [0, 1, 2, 3, 4, 5, 6, 7].map(|place| place.min(count - 1))
}

/// Adds to each of `sums` the point at the same place in `points`, which must be as long.
pub(crate) fn add_each<F: Field>(sums: &mut [Point], points: &[Point]) {
    assert_eq!(sums.len(), points.len());
    F::enter(
        #[inline(always)]
        || {
            for (sums, points) in sums.chunks_mut(LANES).zip(points.chunks(LANES)) {
                Points::<F>::load(sums).plus(&Points::load(points)).store(sums);
            }
        },
    );
}
