//! Gates, which let a group's exact total out only if enough streams are in the group.
//!
//! No one learns how many are. One server builds a `counter` for each group, and the other runs it on
//! its labels to get a token that says only whether the group is large.
//!
//! In the `two_way` gate each server builds one, and a `comparison` of the tokens catches a builder who
//! lies. The keys of version 1 have labels for the decryptor's counter alone, and use the `one_way` gate.

mod comparison;
mod counter;
mod one_way;
mod ot_extension;
mod two_way;

pub use self::comparison::{Confirmation, Proposal};
pub use self::counter::{Builder, Member};
pub use self::one_way::OneWayOpening;
pub use self::two_way::{AggregatorGate, AggregatorTokens, DecryptorGate, DecryptorTokens};
