//! Statistics from simulated rounds, against values that are worked out directly.

mod adjusting;
mod anything;
mod calibration;
mod comparisons;
mod fit;
mod frozen;
mod genotype;
mod liars;
mod noise;
mod plain;
mod private;
mod roll_ups;
mod rules;
mod statistics;
mod survey;
