#[cfg(target_os = "linux")]
mod constant_time;
mod round;
