mod files;
mod sums;
