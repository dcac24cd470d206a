mod drills;
mod load_test;
