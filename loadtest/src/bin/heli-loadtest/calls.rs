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

/// Makes a call until it is answered, or refused for good.
pub(crate) async fn persist<T, F>(call: impl Fn() -> F) -> anyhow::Result<T>
where
    F: Future<Output = anyhow::Result<T>>,
{
    let mut patience = Patience::default();
    loop {
        match call().await {
            Ok(answer) => return Ok(answer),
            Err(error) => {
                match error.downcast_ref::<Refusal>().filter(|refusal| refusal.is_transient()) {
                    Some(refusal) => patience.wait_out(refusal.clone()).await?,
                    None => return Err(error),
                }
            }
        }
    }
}

pub(crate) fn answer<T>(call: Result<Response<T>, Status>) -> anyhow::Result<T> {
    Ok(call.map_err(Refusal::from)?.into_inner())
}

/// It counts from the first failure.
#[derive(Default)]
pub(crate) struct Patience(Option<Instant>);

impl Patience {
    /// Returns when it is time to try again, or fails if that is no use.
    pub(crate) async fn wait_out(&mut self, refusal: Refusal) -> anyhow::Result<()> {
        if !refusal.is_transient() {
            return Err(refusal.into());
        }
        if self.0.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(refusal)
                .context(format!("gave up after {} s of retries", PATIENCE.as_secs()));
        }
        sleep(refusal.retry_after.unwrap_or(PAUSE)).await;
        Ok(())
    }
}
