//! The group ristretto255, in which Heli's keys, ciphertexts and commitments live.
//!
//! This is the only crate that names the curve library, so a faster back end needs changes here
//! alone. An operation whose time depends on its inputs has `vartime` in its name, and is for
//! public or blinded values only. Every other operation takes constant time, except that decoding shows
//! whether its bytes were valid.
//!
//! [`PublicPoints`] and [`VartimeWalk`] work on many public points at once, through the fastest
//! [`Backend`]. A back end also hashes transcripts and checks signatures in batches.
//! All of that takes variable time, as does a [`PublicScalar`], and no secret may pass through it.
//!
//! This crate is internal to Heli and has no stable API.

mod backend;
mod point;
mod public;
mod public_scalar;
mod range_proof;
mod signatures;
mod tables;
mod transcripts;
mod walk;
mod wide;

pub use backend::Backend;
pub use curve25519_dalek::Scalar;
pub use point::{ENCODED_BYTES, Point, decode_scalar};
pub use public::PublicPoints;
pub use public_scalar::PublicScalar;
pub use range_proof::{RangeProof, RangeProofSetup};
pub use signatures::Signed;
pub use tables::{FixedBase, VartimeBases};
pub use transcripts::{Move, play_script};
pub use walk::{Fingerprint, VartimeWalk};
pub use wide::{AnyScalar, WideSum, inner_product};
