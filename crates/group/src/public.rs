//! Lists of public points, in the form of the back end that works on them.

use std::iter;

use curve25519_dalek::Scalar;

use crate::{Backend, ENCODED_BYTES, Point, PublicScalar};

const ONE_BACK_END: &str = "points that meet are of one back end";

/// Points that are no secret, such as a report's. Every operation takes variable time.
///
/// Turning a [`Point`] into one of these or back costs a square root, so work stays on one side.
#[derive(Clone, Debug)]
pub struct PublicPoints(List);

#[derive(Clone, Debug)]
enum List {
    Lanes(heli_lanes::Backend, Vec<heli_lanes::Point>),
    Dalek(Vec<Point>),
}

impl PublicPoints {
    /// The identity, `count` times.
    pub fn identities(count: usize) -> Self {
        Self(match Backend::current() {
            Backend::Lanes(lanes) => List::Lanes(lanes, vec![heli_lanes::Point::IDENTITY; count]),
            Backend::Dalek => List::Dalek(vec![Point::default(); count]),
        })
    }

    /// Reads points, or gives `None` unless each encoding is the canonical one of a point.
    pub fn decode(encodings: &[[u8; ENCODED_BYTES]]) -> Option<Self> {
        Self::decode_on(Backend::current(), encodings)
    }

    /// The same on any back end, so that tests can compare them. Lists of two back ends must not meet.
    pub fn decode_on(backend: Backend, encodings: &[[u8; ENCODED_BYTES]]) -> Option<Self> {
        Some(Self(match backend {
            Backend::Lanes(lanes) => List::Lanes(lanes, lanes.decode(encodings)?),
            Backend::Dalek => List::Dalek(Point::decode_batch(encodings)?),
        }))
    }

    /// Reads several lists, each as [`Self::decode`] would. Short lists fill the lanes together.
    pub fn decode_each(lists: &[Vec<[u8; ENCODED_BYTES]>]) -> Vec<Option<Self>> {
        if let (Backend::Lanes(lanes), [_, _, ..]) = (Backend::current(), lists)
            && let Some(points) = lanes.decode(&lists.concat())
        {
            let mut points = points.into_iter();
            let own = |list: &Vec<_>| Vec::from_iter(points.by_ref().take(list.len()));
            return lists.iter().map(own).map(|own| Some(Self(List::Lanes(lanes, own)))).collect();
        }
        lists.iter().map(|list| Self::decode(list)).collect()
    }

    /// Gives each point's canonical encoding.
    pub fn encode(&self) -> Vec<[u8; ENCODED_BYTES]> {
        match &self.0 {
            List::Lanes(lanes, points) => lanes.encode(points),
            List::Dalek(points) => points.iter().map(Point::encode).collect(),
        }
    }

    /// The same points, for constant-time arithmetic.
    pub fn to_points(&self) -> Vec<Point> {
        match &self.0 {
            List::Lanes(..) => Point::decode_batch(&self.encode()).expect("an encoding decodes"),
            List::Dalek(points) => points.clone(),
        }
    }

    /// Adds to each point the one at its place in `other`, which may go on past it.
    ///
    /// # Panics
    /// If `other` is shorter.
    pub fn vartime_add(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (List::Lanes(lanes, sums), List::Lanes(_, points)) => {
                let points = &points[..sums.len()];
                lanes.add_each(sums, points);
            }
            (List::Dalek(sums), List::Dalek(points)) => {
                let points = &points[..sums.len()];
                iter::zip(sums, points).for_each(|(sum, point)| *sum += point);
            }
            _ => unreachable!("{ONE_BACK_END}"),
        }
    }

    /// Computes `sum scalars[i] * points[i]`, where `lists` hold the points one after another.
    ///
    /// # Panics
    /// Unless there is one scalar for each point.
    pub fn vartime_sum_of_products(scalars: &[PublicScalar], lists: &[&Self]) -> Point {
        let mut backend = None;
        let mut in_lanes = Vec::new();
        let mut in_dalek = Vec::<&Point>::new();
        for list in lists {
            match &list.0 {
                List::Lanes(lanes, points) => {
                    backend = Some(*lanes);
                    in_lanes.push(points.as_slice());
                }
                List::Dalek(points) => in_dalek.extend(points),
            }
        }
        let Some(lanes) = backend else {
            let scalars = scalars.iter().copied().map(Scalar::from);
            return Point::vartime_sum_of_products(scalars, in_dalek);
        };
        assert!(in_dalek.is_empty(), "{ONE_BACK_END}");
        let scalars = Vec::from_iter(scalars.iter().copied().map(PublicScalar::encode));
        let sum = lanes.sum_of_products(&scalars, &in_lanes);
        Self(List::Lanes(lanes, vec![sum])).to_points()[0]
    }
}

impl<'a> FromIterator<&'a Point> for PublicPoints {
    fn from_iter<I: IntoIterator<Item = &'a Point>>(points: I) -> Self {
        let points = points.into_iter();
        if Backend::current() == Backend::Dalek {
            return Self(List::Dalek(points.copied().collect()));
        }
        Self::decode(&Vec::from_iter(points.map(Point::encode))).expect("an encoding decodes")
    }
}

impl PartialEq for PublicPoints {
    fn eq(&self, other: &Self) -> bool {
        self.encode() == other.encode()
    }
}

impl Eq for PublicPoints {}
