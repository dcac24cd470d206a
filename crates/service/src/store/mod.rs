//! The SQL of the tables that both servers have. The journal and streams keep their own.

pub(crate) mod barred;
pub(crate) mod changes;
pub(crate) mod populations;
pub(crate) mod retired;
pub(crate) mod roster;
pub mod roster_sets;
pub(crate) mod server;
pub(crate) mod sign_ins;
pub(crate) mod slots;
pub(crate) mod tokens;
mod weight;

pub use self::weight::StoredWeight;
