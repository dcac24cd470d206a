//! Results and tasks in words and tables. The CLI prints them, and the console makes pages of them.
//!
//! This crate is internal to Heli and has no stable API.

mod block;
pub mod comparison;
pub mod figures;
mod outline;
pub mod preview;

pub use block::{Block, Table};
pub use outline::outline;
