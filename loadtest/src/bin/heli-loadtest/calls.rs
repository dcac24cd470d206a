//! Connections, and retries as a client makes them.

use std::time::Duration;

use anyhow::Context;
use heli_api::{Endpoint, Refusal};
use tokio::time::{Instant, sleep};
use tonic::transport::Channel;
use tonic::{Response, Status};

const PAUSE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) fn connections(endpoint: &Endpoint, count: usize) -> anyhow::Result<Vec<Channel>> {
    Ok((0..count).map(|_| endpoint.channel()).collect::<Result<_, _>>()?)
}

pub(crate) async fn persist<T, F>(call: impl Fn() -> F) -> anyhow::Result<T>
where
    F: Future<Output = Result<Response<T>, Status>>,
{
    let patience = Patience::start();
    loop {
        match call().await {
            Ok(response) => return Ok(response.into_inner()),
            Err(status) => patience.wait_out(status.into()).await?,
        }
    }
}

pub(crate) struct Patience(Instant);

impl Patience {
    pub(crate) fn start() -> Self {
        Self(Instant::now())
    }

    /// Returns when it is time to try again, or fails if that is no use.
    pub(crate) async fn wait_out(&self, refusal: Refusal) -> anyhow::Result<()> {
        if !refusal.is_transient() {
            return Err(refusal.into());
        }
        if self.0.elapsed() > PATIENCE {
            return Err(refusal)
                .context(format!("gave up after {} s of retries", PATIENCE.as_secs()));
        }
        sleep(refusal.retry_after.unwrap_or(PAUSE)).await;
        Ok(())
    }
}
