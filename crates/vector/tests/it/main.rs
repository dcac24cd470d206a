mod constant_time;
mod encoding;
mod sums;
