//! Encryption under ring-LWE that adds in both its keys and its messages.
//!
//! Block `b` of a ciphertext is `a_b*s + t*e + m`, where `t` is 1 for a task with a norm. The sum of
//! ciphertexts opens under the sum of their secrets, which is one element of the ring however long
//! the vectors are.
//!
//! 1. A client calls [`Round::encrypt`], or [`NormRound::encrypt_and_prove`].
//! 2. The aggregator checks any proof with [`NormRound::verify`], and adds the upload to a [`ChunkSum`].
//! 3. Each key holder makes its [`Round::release`], and [`Round::open`] gives the totals.

mod gaussian;
mod key;
mod opening;
mod packing;
mod parameters;
mod proof;
mod ring;
mod round;
mod sum;

pub use self::key::{Secret, Seed};
pub use self::opening::Release;
pub use self::packing::WrongLength;
pub use self::parameters::{Overflow, Parameters, ReleaseCheck};
pub use self::proof::{InvalidProof, NormRound, Seeds, Unconfirmed, answer_query};
pub use self::round::Round;
pub use self::sum::ChunkSum;

#[cfg(test)]
mod tests;
