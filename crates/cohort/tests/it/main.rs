//! Whole rounds of both schemes, with dropouts, with saboteurs, and with an aggregator that lies.

mod cohort;
mod dishonest;
mod noise;
mod pins;
mod saboteurs;
mod sums;
