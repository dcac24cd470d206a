mod cohort;
mod dishonest;
mod sums;
