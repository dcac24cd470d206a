use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

/// How far apart, in seconds, the clocks of servers, issuers and clients may be.
pub const CLOCK_SKEW: u64 = 60;

/// The wall clock, which tests replace.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> SystemTime + Send + Sync>);

impl Clock {
    pub fn system() -> Self {
        Self::from_fn(SystemTime::now)
    }

    pub fn from_fn(now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn unix_seconds(&self) -> u64 {
        (self.0)().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
    }
}
