//! Sums of vectors that are too long for a group element a value, with no I/O.
//! `docs/vector-protocol.md` has the scheme, its proof and its noise.
//!
//! This crate is internal to Heli and has no stable API.

mod encoding;
mod error;
mod keystream;
pub mod lattice;
mod levels;
mod member;
mod noise;
mod norm;
mod totals;
mod words;

pub use encoding::Encoding;
pub use error::{InvalidEncoding, InvalidVector, MAX_LENGTH, Spoiled};
pub use keystream::Keystream;
pub use levels::LevelEncoding;
pub use member::MemberEncoding;
pub use norm::{NormEncoding, Scaled};
pub use totals::Totals;
pub use words::{Encoded, Floats, Words};

/// The compiler makes a version of `work` for each width of vector instructions, if it is inlined.
fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}
