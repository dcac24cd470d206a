//! Reports, releases and totals, through the public API.

#[cfg(target_os = "linux")]
mod constant_time;
mod pieces;
mod round;
