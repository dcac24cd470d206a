use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use heli_api::Refusal;

const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(15))
    .without_max_times()
    .with_jitter();

/// Repeats `call` through transient refusals, starting no attempt after `patience` has run out.
pub(crate) async fn retry<T, F>(patience: Duration, call: impl FnMut() -> F) -> Result<T, Refusal>
where
    F: Future<Output = Result<T, Refusal>>,
{
    let start = Instant::now();
    let wait = |refusal: &Refusal, backoff: Option<Duration>| {
        let wait = backoff?.saturating_add(refusal.retry_after.unwrap_or_default());
        (start.elapsed().saturating_add(wait) <= patience).then_some(wait)
    };
    call.retry(BACKOFF).when(Refusal::is_transient).adjust(wait).await
}
