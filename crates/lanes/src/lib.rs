//! Arithmetic on public points of Curve25519, and a hash, with one input in each of eight vector lanes.
//!
//! **Nothing here takes constant time, so no secret may pass through it.**
//!
//! From the bottom up:
//!
//! - `limbs` is how a field element lies in memory.
//! - `field` is the arithmetic of eight such elements. `radix51` implements it with 52-bit
//!   multiplications, which `avx512` has and `emulated` imitates. `avx2` has its own.
//! - `edwards`, `ristretto`, `ed25519`, `multiply` and `walk` are the algorithms. Each is written once, for any field.
//! - `keccak` needs no field. It is written once too, over the bitwise operations that each back end has.
//!
//! Vector instructions exist only within a function that enables them, which [`field::Field::enter`] is.
//! So whatever such a function calls is `inline(always)`, and loops take the place of closures.
//!
//! `heli-group` is the only caller, and tests each back end against `curve25519-dalek`.
//! This crate is internal to Heli and has no stable API.
#![allow(clippy::needless_range_loop, reason = "an index is a limb's or a lane's number")]
#![allow(rustdoc::private_intra_doc_links, reason = "this page is for the crate's own readers")]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod backend;
mod ed25519;
mod edwards;
mod emulated;
mod field;
mod keccak;
mod limbs;
mod multiply;
mod radix51;
mod ristretto;
#[cfg(test)]
mod tests;
mod walk;

pub use backend::Backend;
pub use edwards::Point;
pub use keccak::KeccakState;
pub use limbs::LANES;
pub use walk::Walk;
