mod files;
mod liars;
mod noise;
mod plain;
mod private;
mod statistics;
mod survey;
